"""An agent's instructions: its preset, its own prompt, and the rules that every agent is told."""

import re
from dataclasses import asdict, dataclass, field
from typing import Any

from .agents import Agent
from .errors import unknown


@dataclass(frozen=True)
class RunValues:
    """What a prompt may say about the run. Only ever values: none of it is read as a template."""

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


def _values(agent: Agent, run: RunValues) -> dict[str, Any]:
    return asdict(run) | {
        "agent": agent.name,
        "concludes": agent.must_conclude,
        "verdicts": [verdict.model_dump() for verdict in agent.all_verdicts],
        "params": agent.params.prompt_values(),
    }


def instructions(agent: Agent, run: RunValues, *, strict: bool = False) -> str:
    """The system prompt. Raises PromptError."""
    from .templates import includes_preset, packaged, render, render_here

    values = _values(agent, run)
    parts: list[str] = []
    if agent.preset and not (agent.prompt and includes_preset(agent.prompt)):
        parts.append(render_here(packaged(agent.preset), values))
    if agent.prompt:
        parts.append(render(agent.prompt, values, strict))
    parts.append(render_here(packaged("_rules"), values | {"own_params": agent.params.model_extra}))
    return "\n\n".join(parts)


def prompt_problem(agent: Agent) -> str | None:
    """What is wrong with the agent's own prompt, found by rendering it for a made-up run."""
    if not re.search(r"\{[{%#]", agent.prompt or ""):
        return None

    from .templates import PromptError

    time = "2000-01-01T00:00:00+00:00"
    kind = "schedule" if agent.trigger else "handoff"
    sample = RunValues(kind, time, time, "a", agent.round_limit, ["a"], "a=b", "a", "b", "text", ["text"])
    try:
        instructions(agent, sample, strict=True)
    except PromptError as error:
        values = _values(agent, sample)
        names = [*values, *(f"params.{name}" for name in values["params"])]
        if missing := re.fullmatch(r"'(\w+)' is undefined|'dict object' has no attribute '(\w+)'", str(error)):
            name = missing[1] or missing[2]
            if name in values["params"]:
                return f"`prompt`: unknown value {name!r}; did you mean 'params.{name}'?"
            return f"`prompt`: {unknown('value', missing[1] or f'params.{name}', names)}"
        return f"`prompt`: {error}"
    return None
