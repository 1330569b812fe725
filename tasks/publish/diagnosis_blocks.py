"""The parts of a diagnosis that a card and a flow run's note both show."""

from collections.abc import Iterator

from ...core.model.diagnosis import Diagnosis, Retry
from ...core.text.escaping import code_block, markdown
from .links import Links
from .markup import DOT, link

MOST_LINES = 40
MOST_AFFECTED = 10
_RETRY = {Retry.YES: "may help", Retry.NO: "will not help", Retry.UNKNOWN: None}


def cause_blocks(diagnosis: Diagnosis, links: Links) -> Iterator[str]:
    cause, affected = diagnosis.cause, diagnosis.affected
    facts: dict[str, str | None] = {}
    if cause:
        facts = {"Where": cause.where, "Changed": cause.changed, "A retry": _RETRY[cause.retry]}
    if len(affected) > 1:
        more = f" and {len(affected) - MOST_AFFECTED:,} more" if len(affected) > MOST_AFFECTED else ""
        facts["Affected"] = ", ".join(affected[:MOST_AFFECTED]) + more
    lines = [f"- **{name}:** {markdown(text)}" for name, text in facts.items() if text]
    if pages := [link(*links.named(address)) for address in diagnosis.links]:
        lines.append(f"- **Open:** {DOT.join(pages)}")
    yield "\n".join(lines)
    if diagnosis.traceback:
        yield code_block(diagnosis.traceback)


def paragraphs(text: str) -> str:
    lines = [markdown(line) for line in text.splitlines() if line.strip()]
    return "\n\n".join(lines[:MOST_LINES] + ["…"] * (len(lines) > MOST_LINES))
