"""`presets`."""

from ...catalog.agents import PRESET_VERDICTS
from ...catalog.errors import UsageError, unknown
from ..options import COMMON, Common
from ..output import emit, say


def presets(name: str | None = None, /, *, common: Common = COMMON) -> None:
    """Print the built-in prompts.

    Parameters
    ----------
    name
        Only this preset, as a template to start your own prompt from.
    """
    from ...catalog.templates import PRESETS, packaged

    if name is not None and name not in PRESETS:
        raise UsageError(unknown("preset", name, PRESETS))
    for preset in [name] if name else PRESETS:
        verdicts = [verdict for verdict, _ in PRESET_VERDICTS.get(preset, [])]
        if common.json:
            emit(
                {
                    "name": preset,
                    "concludes": preset in PRESET_VERDICTS,
                    "verdicts": verdicts,
                    "prompt": packaged(preset),
                }
            )
            continue
        if not name:
            say(f"# {preset}" + (f" (concludes; verdicts: {', '.join(verdicts)})" if verdicts else "") + "\n")
        say(packaged(preset))
