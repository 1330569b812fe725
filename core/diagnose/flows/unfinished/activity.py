"""What the unfinished runs on a server are doing. Each part is read when it is first needed, and only once."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property
from urllib.parse import quote

from .....catalog.durations import MINUTE
from ....sources.connectors.prefect_rest.reader import any_of, in_state
from ....sources.connectors.prefect_rest.records import (
    ConcurrencyLimit,
    FlowRun,
    Log,
    StateType,
    TaskRun,
    Worker,
    WorkPool,
    WorkQueue,
)
from ....text.format import iso
from ..survey import Pipeline, Survey

UNDER_WAY = (StateType.PENDING, StateType.RUNNING, StateType.CANCELLING)
MOST_RUNS = 1000
_MOST_DETAILS = 20
_ENOUGH_HISTORY = 3
_HEARTBEAT = "prefect.flow-run.heartbeat"
_RECENT_BEATS_S, _RUNS_AT_ONCE, _EVENTS_PAGE = 7 * MINUTE, 16, 50
"""At the default pace, one page of events holds these minutes' heartbeats of this many runs."""


class Activity:
    def __init__(self, survey: Survey) -> None:
        self.survey, self.reader, self.now = survey, survey.reader, survey.now
        self.pool, self.queue, self.workers = cache(self._pool), cache(self._queue), cache(self._workers)
        self.open_tasks, self.last_logs = cache(self._open_tasks), cache(self._last_logs)
        self.last_progress = cache(self._last_progress)
        self._beats: dict[str, list[float]] = {}

    @cached_property
    def under_way(self) -> list[FlowRun]:
        """A subflow whose upstream task failed stays Pending for ever, as `NotReady`, and is not under way."""
        runs = self._target_runs(*UNDER_WAY)
        return [run for run in runs if run.state.name != "NotReady"]

    @cached_property
    def due(self) -> list[FlowRun]:
        """The runs that are still Scheduled although their time has come."""
        return self._target_runs(StateType.SCHEDULED, expected_start_time={"before_": iso(self.now)})

    def _target_runs(self, *types: StateType, **which: object) -> list[FlowRun]:
        if (run := self.survey.target.run) and run.state.type not in types:
            return []
        return self.survey.flow_runs(in_state(*types) | which, MOST_RUNS)

    @cached_property
    def full_limits(self) -> list[ConcurrencyLimit]:
        limits = self.reader.filter(ConcurrencyLimit, "/v2/concurrency_limits/filter")
        return [limit for limit in limits if limit.is_full]

    def running(self, ids: set[str]) -> list[FlowRun]:
        """Those of the runs that are under way, whether or not they belong to the target."""
        return self.reader.flow_runs(in_state(*UNDER_WAY) | {"id": any_of(ids)}, len(ids)) if ids else []

    def named(self, run: FlowRun) -> str:
        return f"{self.survey.entity(run).key} run {run.name}"

    def durations(self, run: FlowRun, least: int = _ENOUGH_HISTORY) -> list[float]:
        """How long its deployment's recent completed runs took. Empty if there are fewer than `least`."""
        seconds = [each.total_run_time for each in self.survey.history(Pipeline.of(run)) if each.has_completed]
        return seconds if len(seconds) >= least else []

    def lost_worker(self, run: FlowRun) -> Worker | None:
        """The worker that took the run, if it has gone offline."""
        workers = self.workers(run.work_pool_name) if run.work_pool_name and run.worker else []
        return next((worker for worker in workers if worker.name == run.worker and not worker.is_online), None)

    def learn_heartbeats(self, runs: Sequence[FlowRun]) -> None:
        """Reads the recent heartbeats of many runs at once. Without this, `heartbeats` makes a request for each."""
        since = self.now - _RECENT_BEATS_S
        for first in range(0, len(runs), _RUNS_AT_ONCE):
            group = {_resource(run): run for run in runs[first : first + _RUNS_AT_ONCE]}
            events, beats = (
                self.reader.events([_HEARTBEAT], list(group), since, self.now),
                defaultdict[str, list[float]](list),
            )
            for event in events:
                beats[event.resource["prefect.resource.id"]].append(event.occurred)
            for resource, run in group.items():
                if len(beats[resource]) > 1 or (len(events) < _EVENTS_PAGE and run.state.timestamp > since):
                    self._beats[run.id] = beats[resource]

    def heartbeats(self, run: FlowRun) -> list[float]:
        """The times of its last heartbeats, newest first. Older clients send none, and events expire after a week."""
        if run.id not in self._beats:
            events = self.reader.last_events(_HEARTBEAT, _resource(run), (run.start_time or 0) - MINUTE, self.now, 5)
            self._beats[run.id] = [event.occurred for event in events]
        return self._beats[run.id]

    def _last_progress(self, run_id: str) -> float:
        """When the run last logged or started a task, or 0."""
        newest = self.reader.task_runs({"flow_run_id": any_of([run_id])}, 1, "EXPECTED_START_TIME_DESC")
        times = [*(task.state.timestamp for task in newest), *(log.timestamp for log in self.last_logs(run_id))]
        return max(times, default=0)

    def _last_logs(self, run_id: str) -> list[Log]:
        return self.reader.last_logs({"flow_run_id": any_of([run_id])}, _MOST_DETAILS)

    def _open_tasks(self, run_id: str) -> list[TaskRun]:
        which = in_state(StateType.SCHEDULED, *UNDER_WAY) | {"flow_run_id": any_of([run_id])}
        return self.reader.task_runs(which, _MOST_DETAILS)

    def _pool(self, name: str) -> WorkPool | None:
        return self.reader.one(WorkPool, f"/work_pools/{quote(name, safe='')}")

    def _queue(self, queue_id: str) -> WorkQueue | None:
        return self.reader.one(WorkQueue, f"/work_queues/{queue_id}")

    def _workers(self, pool: str) -> list[Worker]:
        """The server lists those that it heard from last first."""
        path = f"/work_pools/{quote(pool, safe='')}/workers/filter"
        return self.reader.filter(Worker, path, self.reader.page_size) if self.pool(pool) else []


def _resource(run: FlowRun) -> str:
    return f"prefect.flow-run.{run.id}"
