"""An agent's instructions: its preset, its own prompt, and the rules that every agent is told."""

import re
from dataclasses import asdict, dataclass, field

from .agents import Agent
from .errors import UsageError


@dataclass(frozen=True)
class RunValues:
    """The facts about a run that a prompt can use. They are inserted as text, and never read as a template."""

    kind: str
    start: str
    at: str
    key_label: str
    max_rounds: int
    sources: list[str] = field(default_factory=list[str])
    entity: str = ""
    label: str = ""
    key: str = ""
    briefing: str = ""
    signals: list[str] = field(default_factory=list[str])


def instructions(agent: Agent, run: RunValues, *, strict: bool = False) -> str:
    """Renders the agent's system prompt, or raises PromptError."""
    from .templates import includes_preset, packaged, render, render_here

    values = asdict(run) | {
        "agent": agent.name,
        "concludes": agent.must_conclude,
        "verdicts": [verdict.model_dump() for verdict in agent.all_verdicts],
        "params": agent.params.model_dump(),
    }
    parts: list[str] = []
    if agent.preset and not (agent.prompt and includes_preset(agent.prompt)):
        parts.append(render_here(packaged(agent.preset), values))
    if agent.prompt:
        parts.append(render(agent.prompt, values, strict))
    parts.append(render_here(packaged("_rules"), values | {"own_params": agent.params.model_extra}))
    return "\n\n".join(parts)


def prompt_problem(agent: Agent) -> str | None:
    """Says what is wrong with the agent's own prompt, if anything, by rendering it for a made-up run."""
    if not re.search(r"\{[{%#]", agent.prompt or ""):
        return None
    time = "2000-01-01T00:00:00+00:00"
    kind = "schedule" if agent.trigger else "handoff"
    sample = RunValues(kind, time, time, "a", agent.round_limit, ["a"], "a=b", "a", "b", "text", ["text"])
    try:
        instructions(agent, sample, strict=True)
    except UsageError as error:
        return f"`prompt`: {error}"
    return None
