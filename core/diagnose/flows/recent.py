"""Reads a little about many deployments at once, in requests that follow their number and not their history's size."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from ...sources.connectors.prefect_rest.reader import PAGE, Filter, PrefectReader, any_of
from ...sources.connectors.prefect_rest.records import FlowRun
from ...text.format import iso

ItemT = TypeVar("ItemT")
KeyT = TypeVar("KeyT", bound=Hashable)

_MILLISECOND = 0.001


def some_of_each(
    read: Callable[[list[KeyT]], list[ItemT]], keys: Iterable[KeyT], key_of: Callable[[ItemT], KeyT]
) -> list[ItemT]:
    """`read` gives one page for the keys. It is called again for the keys that others crowded out of that page."""
    found: list[ItemT] = []
    wanted: list[KeyT] = list(keys)
    while wanted:
        found += (page := read(wanted))
        seen = set(map(key_of, page))
        wanted = [key for key in wanted if key not in seen and len(page) == PAGE]
    return found


def runs_of_each(
    reader: PrefectReader,
    which: Filter,
    deployment_ids: Iterable[str] | None,
    depth: int,
    since: float,
    oldest_first: bool = False,
) -> list[FlowRun]:
    """At least `depth` runs of each deployment that has so many. None stands for the flows that run without one.

    Each page leaves out whatever has enough runs by then, so one busy deployment cannot hide the others.
    """
    wanted = None if deployment_ids is None else list(deployment_ids)
    found: dict[str, FlowRun] = {}
    counts = Counter[str]()
    due: Filter = {"after_": iso(since)}
    while wanted is None or wanted:
        sated = {key for key, count in counts.items() if count >= depth}
        # Many runs may be due at the same moment, so a page starts at that moment and skips those that were seen.
        seen = [run.id for run in found.values() if (run.deployment_id or run.flow_id) not in sated]
        runs = which | {"expected_start_time": due} | ({"id": {"not_any_": seen}} if seen else {})
        page = reader.filter(
            FlowRun,
            "/flow_runs/filter",
            PAGE,
            flow_runs=runs | {"deployment_id": {"is_null_": True} if wanted is None else any_of(wanted)},
            flows={"id": {"not_any_": list(sated)}} if wanted is None and sated else None,
            sort="EXPECTED_START_TIME_ASC" if oldest_first else "EXPECTED_START_TIME_DESC",
        )
        found |= {run.id: run for run in page}
        counts.update(run.deployment_id or run.flow_id for run in page)
        if len(page) < PAGE:
            break
        reached = page[-1].expected_start_time or since
        due = due | (
            {"after_": iso(reached - _MILLISECOND)} if oldest_first else {"before_": iso(reached + _MILLISECOND)}
        )
        wanted = wanted and [id for id in wanted if counts[id] < depth]
    return list(found.values())
