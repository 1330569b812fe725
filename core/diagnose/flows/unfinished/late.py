"""Why runs that are due have not started. The rules are asked in order, and each explains some of a pool's runs."""

import shlex
from collections.abc import Callable, Iterable, Iterator

from .....catalog.durations import MINUTE
from ....model.diagnosis import CauseFacts, CauseKind, Severity
from ....model.entity import Entity
from ....sources.connectors.prefect_rest.reader import any_of, in_state
from ....sources.connectors.prefect_rest.records import FlowRun, StateType, WorkPool, WorkQueue
from ....text.format import clock, counted, span
from ..survey import grouped
from .activity import Activity
from .limits import MOST_HOLDERS, WAITS_AFTER_S, deployment_limit, due_at, full_limit, longest_wait
from .trouble import Blockage

_UNPOLLED_AFTER = MINUTE
"""Workers poll every ten seconds, and Prefect itself calls a queue not ready after this long."""
_NEEDS_NO_WORKER = (":push", ":managed")
_BACKLOG = 3

Rule = Callable[[Activity, WorkPool, list[FlowRun]], Iterable[Blockage | None]]


def late_runs(activity: Activity) -> Iterator[Blockage]:
    late = [run for run in activity.due if run.deployment_id and run.state.name != "AwaitingRetry"]
    late = [run for run in late if activity.now - due_at(run) > WAITS_AFTER_S]
    for waiting in grouped(late, lambda run: run.work_pool_name):
        pool = activity.pool(name) if (name := waiting[0].work_pool_name) else None
        if not pool:
            yield from (_served(activity, runs) for runs in grouped(waiting, lambda run: run.deployment_id))
            continue
        for rule in _RULES:
            for found in filter(None, list(rule(activity, pool, waiting)) if waiting else ()):
                explained = {run.id for run in found.waiting}
                waiting = [run for run in waiting if run.id not in explained]
                yield found


def _paused_pool(activity: Activity, pool: WorkPool, waiting: list[FlowRun]) -> Iterator[Blockage]:
    if pool.is_paused:
        next_step = f"Resume the pool: prefect work-pool resume {shlex.quote(pool.name)}"
        yield _stopped(
            activity, _entity(pool), waiting, CauseKind.SCHEDULE, f"work pool {pool.name} is paused", next_step
        )


def _paused_queues(activity: Activity, pool: WorkPool, waiting: list[FlowRun]) -> Iterator[Blockage]:
    for queue, runs in _by_queue(activity, waiting):
        if queue.is_paused:
            what = f"work queue {queue.name} of pool {pool.name} is paused"
            next_step = f"Resume the queue: prefect work-queue resume {shlex.quote(queue.name)} {_in(pool)}"
            yield _stopped(activity, _entity(pool, queue), runs, CauseKind.SCHEDULE, what, next_step)


def _no_worker(activity: Activity, pool: WorkPool, waiting: list[FlowRun]) -> Iterator[Blockage]:
    if pool.type.endswith(_NEEDS_NO_WORKER) or any(worker.is_online for worker in activity.workers(pool.name)):
        return
    last = max(activity.workers(pool.name), key=lambda worker: worker.last_heartbeat_time, default=None)
    what = f"work pool {pool.name} has no worker online"
    summary = (
        f"Its last worker, {last.name}, was last heard at {clock(last.last_heartbeat_time)}."
        if last
        else "It has never had one."
    )
    next_step = f"Start a worker: prefect worker start {_in(pool)}"
    for full in (*_full_pool(activity, pool, waiting), *_full_queues(activity, pool, waiting)):
        summary += f" A worker alone will not be enough, since {full.cause.quote}."
    yield _stopped(activity, _entity(pool), waiting, CauseKind.WORKER, what, next_step, summary)


def _full_pool(activity: Activity, pool: WorkPool, waiting: list[FlowRun]) -> Iterator[Blockage]:
    if (limit := pool.concurrency_limit) is not None and len(holders := _holders(activity, pool, limit)) >= limit:
        what = f"the concurrency limit of {limit} on work pool {pool.name} is full"
        how = f"raise it: prefect work-pool set-concurrency-limit {shlex.quote(pool.name)} {limit + 1}"
        yield full_limit(activity, _entity(pool), what, waiting, longest_wait(activity, waiting), holders, how)


def _full_queues(activity: Activity, pool: WorkPool, waiting: list[FlowRun]) -> Iterator[Blockage]:
    for queue, runs in _by_queue(activity, waiting):
        limit = queue.concurrency_limit
        if limit is not None and len(holders := _holders(activity, pool, limit, queue)) >= limit:
            what = f"the concurrency limit of {limit} on work queue {queue.name} of pool {pool.name} is full"
            how = (
                f"raise it: prefect work-queue set-concurrency-limit {shlex.quote(queue.name)} {limit + 1} {_in(pool)}"
            )
            yield full_limit(activity, _entity(pool, queue), what, runs, longest_wait(activity, runs), holders, how)


def _unpolled_queues(activity: Activity, pool: WorkPool, waiting: list[FlowRun]) -> Iterator[Blockage]:
    """A worker may serve only some of its pool's queues. And one that was killed counts as online for 90 seconds."""
    for queue, runs in () if pool.type.endswith(_NEEDS_NO_WORKER) else _by_queue(activity, waiting):
        if activity.now - (queue.last_polled or 0) > _UNPOLLED_AFTER:
            what = f"no worker polls work queue {queue.name} of pool {pool.name}"
            summary = (
                f"It was last polled at {clock(queue.last_polled)}."
                if queue.last_polled
                else "It has never been polled."
            )
            next_step = (
                f"Start a worker for it: prefect worker start {_in(pool)} --work-queue {shlex.quote(queue.name)}"
            )
            is_default = queue.id == pool.default_queue_id  # this may turn out to be the pool's last worker going
            entity = _entity(pool) if is_default else _entity(pool, queue)
            yield _stopped(activity, entity, runs, CauseKind.WORKER, what, next_step, summary)


def _full_deployments(activity: Activity, _pool: WorkPool, waiting: list[FlowRun]) -> Iterator[Blockage | None]:
    return (deployment_limit(activity, runs) for runs in grouped(waiting, lambda run: run.deployment_id))


def _busy_workers(activity: Activity, pool: WorkPool, waiting: list[FlowRun]) -> Iterator[Blockage]:
    """The API does not show a worker's `--limit`. It is what is left when workers poll, are busy, and take no more."""
    online = {worker.name for worker in activity.workers(pool.name) if worker.is_online}
    holders = [run for run in _holders(activity, pool, MOST_HOLDERS) if run.worker in online]
    # A run that has just been refused a deployment's slot is not tried again at once.
    if not (waiting := [run for run in waiting if (run.next_scheduled_start_time or 0) < activity.now - WAITS_AFTER_S]):
        return
    waited = longest_wait(activity, waiting)
    if holders:
        names = ", ".join(sorted({str(run.worker) for run in holders})[:_BACKLOG])
        what = f"the workers of pool {pool.name} take no more, so their own --limit seems to be full"
        yield full_limit(
            activity, _entity(pool), what, waiting, waited, holders, f"raise the --limit of worker {names}"
        )
    elif waited > activity.survey.expected.late_after or activity.survey.target.run:
        summary = f"Work pool {pool.name} is polled, nothing is paused, and no limit is full."
        next_step = f"Read the log of the worker {', '.join(sorted(online)[:_BACKLOG])} of pool {pool.name}."
        next_step = next_step if online else f"Check the credentials and quota of work pool {pool.name}."
        severity = Severity.WARNING if waited > activity.survey.expected.late_after else Severity.INFO
        yield Blockage(_entity(pool), waiting, CauseFacts(), severity, "cause not found", summary, next_step)


def _served(activity: Activity, waiting: list[FlowRun]) -> Blockage:
    """A deployment without a work pool is run by the script that calls `serve`."""
    deployment, entity = activity.survey.deployment(waiting[0].deployment_id), activity.survey.entity(waiting[0])
    if not deployment or activity.now - (deployment.last_polled or 0) > _UNPOLLED_AFTER:
        what = f"no process serves {entity.key}, and it has no work pool"
        next_step = f"Start the script that calls `serve` for {entity.key}, or deploy it to a work pool."
        return _stopped(activity, entity, waiting, CauseKind.WORKER, what, next_step)
    what, how = f"the process that serves {entity.key} takes no more runs", "raise the `limit` in its call of `serve`"
    holders = [run for run in activity.under_way if run.deployment_id == deployment.id]
    waited = longest_wait(activity, waiting)
    return deployment_limit(activity, waiting) or full_limit(activity, entity, what, waiting, waited, holders, how)


def _stopped(
    activity: Activity,
    entity: Entity,
    waiting: list[FlowRun],
    kind: CauseKind,
    what: str,
    next_step: str,
    summary: str = "",
) -> Blockage:
    """Nothing will start until a person acts."""
    waited = longest_wait(activity, waiting)
    summary = f"{summary} The oldest was due at {clock(activity.now - waited)}, {span(waited)} ago.".strip()
    if len(waiting) >= _BACKLOG:
        backlog = f"The {counted(len(waiting), 'late run')} will all start at once, so first cancel any that can go."
        next_step = f"{backlog} {next_step}"
    severity = Severity.CRITICAL if waited > activity.survey.expected.late_after else Severity.WARNING
    return Blockage(entity, waiting, CauseFacts(kind, what), severity, what, summary, next_step)


def _holders(activity: Activity, pool: WorkPool, limit: int, queue: WorkQueue | None = None) -> list[FlowRun]:
    """The runs that Prefect counts against a pool's or a queue's limit."""
    return activity.reader.filter(
        FlowRun,
        "/flow_runs/filter",
        max(limit, MOST_HOLDERS),
        flow_runs=in_state(StateType.PENDING, StateType.RUNNING),
        work_pools={"id": any_of([pool.id])},
        work_pool_queues={"id": any_of([queue.id])} if queue else None,
        sort="EXPECTED_START_TIME_ASC",
    )


def _by_queue(activity: Activity, waiting: list[FlowRun]) -> Iterator[tuple[WorkQueue, list[FlowRun]]]:
    for runs in grouped(waiting, lambda run: run.work_queue_id):
        if runs[0].work_queue_id and (queue := activity.queue(runs[0].work_queue_id)):
            yield queue, runs


def _entity(pool: WorkPool, queue: WorkQueue | None = None) -> Entity:
    return Entity("work_queue", f"{pool.name}/{queue.name}") if queue else Entity("work_pool", pool.name)


def _in(pool: WorkPool) -> str:
    return f"--pool {shlex.quote(pool.name)}"


_RULES: tuple[Rule, ...] = (
    _paused_pool,
    _paused_queues,
    _no_worker,
    _full_pool,
    _full_queues,
    _unpolled_queues,
    _full_deployments,
    _busy_workers,
)
