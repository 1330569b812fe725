"""Scores the signals on generated fleets, and shows how much the score depends on each main constant."""

import argparse
import sys
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from support.fleets import Fleet

CONSTANTS = (
    *("CERTAIN", "CLEARLY", "_RECOVERED", "_UNLIKELY", "ENTITY_GAP", "SOURCE_GAP", "_DROP_FACTOR", "_REACH"),
    *("_PAST_RECORD", "_PAST_USUAL", "_PAST_NOISE"),
)


@contextmanager
def scaled(constant: str, factor: float) -> Generator[None]:
    """In every module of the signals that has it."""
    modules = [module for name, module in sys.modules.items() if name.startswith("prefect_triage.core.signals.")]
    before = {module: getattr(module, constant) for module in modules if hasattr(module, constant)}
    assert before, f"no constant {constant}"
    for module, value in before.items():
        setattr(module, constant, value * factor)
    try:
        yield
    finally:
        for module, value in before.items():
            setattr(module, constant, value)


def scored(fleets: Sequence[Fleet]) -> str:
    missed: Counter[str] = Counter()
    false: Counter[str] = Counter()
    for fleet in fleets:
        late, alarms = fleet.score()
        missed.update(incident.kind for incident in late)
        false.update(f"{signal.entity.key} {signal.kind}" for _, signal in alarms)
    total = sum(len(fleet.incidents) for fleet in fleets)
    return f"{total - missed.total()} of {total} in time {dict(missed)}, {false.total()} false {dict(false)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 120), metavar=("FROM", "TO"))
    parser.add_argument("--constants", action="store_true", help="also with each constant at two thirds and at 1.5")
    options = parser.parse_args()
    fleets = [Fleet(seed) for seed in range(*options.seeds)]
    print("defaults:", scored(fleets), flush=True)
    for constant in CONSTANTS if options.constants else ():
        for factor in (2 / 3, 1.5):
            with scaled(constant, factor):
                print(f"{constant} x {factor:.2f}:", scored(fleets), flush=True)


if __name__ == "__main__":
    main()
