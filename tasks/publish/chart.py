"""A signal's chart as an SVG image inside Markdown. Its colours read on a light and on a dark page."""

from base64 import b64encode
from collections.abc import Iterator
from html import escape
from itertools import groupby
from math import isfinite
from typing import TypeGuard

from ...core.model.signal import Chart
from ...core.report.wording import usual_range
from ...core.text.escaping import markdown, one_line
from ...core.text.format import clock, number

WIDTH, HEIGHT = 580, 160
LEFT, RIGHT, TOP, BOTTOM = 56, 520, 32, 134
INK, USUAL, ALARM = "#7d8590", "#2da44e", "#e5484d"


def chart_image(chart: Chart, since: float) -> str:
    """Empty when the chart has nothing to draw."""
    if not any(map(_known, chart.values)):
        return ""
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}" '
        f'font-family="system-ui,sans-serif" font-size="12" fill="{INK}">{"".join(_Plot(chart).draw(since))}</svg>'
    )
    return f"![Chart: {markdown(chart.title, 90)}](data:image/svg+xml;base64,{b64encode(svg.encode()).decode()})"


def _known(value: float | None) -> TypeGuard[float]:
    return value is not None and isfinite(value)


def _text(x: float, y: float, text: str, anchor: str = "start", colour: str = INK) -> str:
    # XML has no way to write U+FFFE and U+FFFF.
    shown = escape(one_line(text, 56)).translate({0xFFFE: None, 0xFFFF: None})
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{shown}</text>'


class _Plot:
    def __init__(self, chart: Chart) -> None:
        self._chart = chart
        self._usual = [bound for bound in (chart.usual_low, chart.usual_high) if _known(bound)]
        levels = [*self._usual, *(value for value in chart.values if _known(value))]
        levels += [0.0] if len(set(levels)) == 1 else []  # a flat line is drawn against zero
        self._low, self._high = min(levels), max(levels)

    def draw(self, since: float) -> Iterator[str]:
        chart = self._chart
        yield _text(LEFT, 14, chart.title)
        yield f'<path d="M{LEFT} {TOP - 6}V{BOTTOM + 4}H{RIGHT}" fill="none" stroke="{INK}" stroke-opacity=".4"/>'
        for level in {self._low, self._high}:
            yield _text(LEFT - 6, self._y(level) + 4, number(level), "end")
        yield _text(LEFT, HEIGHT - 4, clock(chart.times[0]) if len(chart.times) > 1 else "no earlier events")
        yield _text(RIGHT, HEIGHT - 4, clock(chart.times[-1]), "end")
        if self._usual:
            top, bottom = self._y(max(self._usual)), self._y(min(self._usual))
            box = f'x="{LEFT}" y="{top - 2:.1f}" width="{RIGHT - LEFT}" height="{bottom - top + 4:.1f}"'
            yield f'<rect {box} fill="{USUAL}" fill-opacity=".2"/>'
            yield _text(RIGHT, 14, f"usual: {usual_range(chart)}", "end", USUAL)
        yield from self._lines(since)

    def _lines(self, since: float) -> Iterator[str]:
        """Grey until the signal began, then red. A gap in the values is a gap in the line."""
        last: tuple[float, float] | None = None
        for known, group in groupby(zip(self._chart.times, self._chart.values, strict=True), lambda p: _known(p[1])):
            if not known:
                continue
            points = [(at, value or 0.0) for at, value in group]
            before = sum(at < since for at, _ in points)
            yield self._line(points[:before], INK)
            yield self._line(points[max(before - 1, 0) :] if before < len(points) else [], ALARM)
            last = points[-1]
        if last:
            x, y = self._x(last[0]), self._y(last[1])
            yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{ALARM}"/>'
            yield _text(x + 8, y + 4, number(last[1]), colour=ALARM)

    def _line(self, points: list[tuple[float, float]], colour: str) -> str:
        if not points:
            return ""
        # The first point twice, so that a lone one shows as a dot.
        path = " ".join(f"{self._x(at):.1f},{self._y(value):.1f}" for at, value in (points[0], *points))
        style = 'stroke-width="2" stroke-linecap="round" stroke-linejoin="round"'
        return f'<polyline points="{path}" fill="none" stroke="{colour}" {style}/>'

    def _x(self, at: float) -> float:
        first, last = self._chart.times[0], self._chart.times[-1]
        return LEFT + (RIGHT - LEFT) * ((at - first) / (last - first) if last > first else 1)

    def _y(self, value: float) -> float:
        share = (value - self._low) / (self._high - self._low) if self._high > self._low else 0.5
        return BOTTOM - (BOTTOM - TOP) * share
