"""Markdown for artifacts. Whatever is passed in must already be escaped."""

from collections.abc import Iterable, Sequence

DOT = " · "


def link(text: str, address: str | None) -> str:
    return f"[{text}]({address})" if address else text


def small(parts: Iterable[str]) -> str:
    return f"<sub>{DOT.join(parts)}</sub>"


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headers, ["---"] * len(headers), *rows))


def page(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"
