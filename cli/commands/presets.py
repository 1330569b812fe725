"""The `presets` command, which prints the built-in prompts."""

from typing import Annotated

from cyclopts import Parameter

from ...catalog.agents import PRESET_VERDICTS
from ...catalog.errors import UsageError, unknown
from ...catalog.templates import PRESETS, packaged
from ..options import COMMON, Common
from ..output import emit, say

Name = Annotated[str | None, Parameter(help="Only this preset, as a template to start your own prompt from.")]


def presets(name: Name = None, /, *, common: Common = COMMON) -> None:
    """Print the built-in prompts."""
    if name is not None and name not in PRESETS:
        raise UsageError(unknown("preset", name, PRESETS))
    for preset in [name] if name else PRESETS:
        verdicts = [verdict for verdict, _ in PRESET_VERDICTS.get(preset, [])]
        prompt = packaged(preset)
        if common.json:
            emit({"name": preset, "concludes": preset in PRESET_VERDICTS, "verdicts": verdicts, "prompt": prompt})
            continue
        if not name:
            say(f"# {preset}" + (f" (concludes; verdicts: {', '.join(verdicts)})" if verdicts else "") + "\n")
        say(prompt)
