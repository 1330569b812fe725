"""What a notification or a Prefect event says about a conclusion."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..signals.signal import Entity
from ..text.inert import chat
from ..text.phrases import counted
from .records import entity_of, subject_of
from .threads import Step
from .wording import rerun_command, state_of

LONGEST_BODY = 1500
"""With the subject and links it stays inside Discord's 2,000 characters, the least of the services that refuse more."""


@dataclass(frozen=True)
class Gist:
    """A step in three phrases, as they were written."""

    entity: Entity | None
    headline: str
    summary: str
    next_step: str

    @property
    def title(self) -> str:
        """The headline, with the entity if it does not name it."""
        named = self.entity is None or self.entity.key in self.headline
        return self.headline if named else f"{self.entity}: {self.headline}"


def gist_of(step: Step) -> Gist:
    run = step.run
    if step.findings:
        finding = step.findings[0]
        return Gist(entity_of(finding), finding.headline, finding.summary, finding.next_step)
    lines = [f"Unreviewed: {signal.entity} {signal.text}" for signal in step.signals[:3]]
    lines += [f"Partial note: {run.partial_note}"] if run.partial_note else []
    next_step = rerun_command(run) if run.status == "exhausted" else f"prefect-triage show {run.name}"
    return Gist(subject_of(run), f"{state_of(run)}: {run.reason}", "\n".join(lines), next_step)


def compose(project: str, steps: Sequence[Step]) -> tuple[str, str]:
    """The subject and body for one step, or a digest of several. Both are safe in any markup."""
    gists = [gist_of(step) for step in steps]
    if len(gists) == 1:
        (gist,) = gists
        lines = [f"Next step: {chat(gist.next_step, 400)}"] if gist.next_step else []
        details = [chat(line, 400) for line in gist.summary.splitlines() if line.strip() not in ("", gist.headline)]
        return f"[{project}] {chat(gist.title, 160)}", "\n".join(_fitting([*lines, *details], LONGEST_BODY * 2 // 3))
    entries = [
        f"- {chat(gist.title, 140)}"
        + (f" Next step: {chat(gist.next_step, 140)}" if index < 3 and gist.next_step else "")
        for index, gist in enumerate(gists)
    ]
    lines = _fitting(entries, LONGEST_BODY * 2 // 3)
    if rest := gists[len(lines) :]:
        names = _fitting([chat(str(gist.entity or gist.headline), 60) for gist in rest], LONGEST_BODY // 4)
        others = f" and {len(rest) - len(names):,} others" if len(rest) > len(names) else ""
        lines.append(f"Also: {', '.join(names)}{others}. `prefect-triage findings` lists them all.")
    return f"[{project}] {counted(len(gists), 'report')}, worst first: {chat(gists[0].title, 120)}", "\n".join(lines)


def _fitting(parts: Sequence[str], room: int) -> list[str]:
    kept: list[str] = []
    for part in parts:
        room -= len(part) + 2
        if room < 0:
            break
        kept.append(part)
    return kept
