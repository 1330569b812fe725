"""A deployment that is not done by the time of day that its team declared."""

import shlex
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

from .....catalog.durations import DAY
from .....catalog.errors import unknown
from ....model.diagnosis import CauseFacts, CauseKind, Diagnosis, Severity
from ....model.entity import Entity
from ....model.finding import Finding
from ....sources.connectors.prefect_rest.expectations import parse_deadline
from ....sources.connectors.prefect_rest.reader import any_of, in_state
from ....sources.connectors.prefect_rest.records import Deployment, StateType
from ....sources.connectors.prefect_rest.slots import last_slot
from ....text.format import clock, iso
from ..survey import WHOLE_SERVER, Survey
from .schedules import STOPPED_ON_PURPOSE_AFTER

TAG_PREFIX = "done-by:"


def deadlines(survey: Survey) -> Iterator[Finding]:
    declared, names = survey.expected.deadlines, list[str]()
    if declared:
        survey.learn_flow_names(deployment.flow_id for deployment in survey.deployments)
    for deployment in survey.deployments:
        tags = [tag.removeprefix(TAG_PREFIX) for tag in deployment.tags if tag.startswith(TAG_PREFIX)]
        if not (tags or declared):
            continue
        names.append((entity := survey.entity(deployment)).key)
        try:
            times = [declared[entity.key]] if entity.key in declared else [parse_deadline(tag) for tag in tags]
        except ValueError as error:
            yield _unusable(entity, str(error), f"Correct the tag of {entity.key}, as in {TAG_PREFIX}06:00.")
        else:
            yield from filter(None, (_missed(survey, deployment, each) for each in times))
    for name in declared if survey.target == WHOLE_SERVER else ():
        if name not in names:
            next_step = f"Correct or remove {name} under `deadlines` in the catalog."
            yield _unusable(Entity("deployment", name), unknown("deployment", name, names), next_step)


def _missed(survey: Survey, deployment: Deployment, deadline: time) -> Finding | None:
    if deployment.paused and survey.now - deployment.updated > STOPPED_ON_PURPOSE_AFTER:
        return None
    zone = deadline.tzinfo or _zone_of(deployment)
    today = datetime.combine(datetime.fromtimestamp(survey.now, zone).date(), deadline, zone)
    due = (today if today.timestamp() <= survey.now else today - timedelta(days=1)).timestamp()
    # The run that counts is the last one that a schedule called for. A day with none has no deadline.
    since = max((last_slot(each, due - 1) or 0 for each in deployment.schedules), default=due - DAY)
    if since < due - DAY or deployment.created > (since if deployment.schedules else due):
        return None
    own = {"deployment_id": any_of([deployment.id])}
    if survey.reader.flow_runs(own | in_state(StateType.COMPLETED) | {"end_time": {"after_": iso(since)}}, 1):
        return None
    entity = survey.entity(deployment)
    runs = survey.reader.flow_runs(own | {"expected_start_time": {"after_": iso(since), "before_": iso(survey.now)}}, 1)
    reason, next_step = "it has had no run", f"Start one: prefect deployment run {shlex.quote(entity.key)}"
    if runs:
        reason = f"its run {runs[0].name} is {runs[0].state.name}"
        next_step = f"Tell whoever relies on {entity.key}, and see what holds it up: prefect-triage why {runs[0].id}"
    cause, links = CauseFacts(CauseKind.SCHEDULE, reason), tuple(map(survey.link, runs or [deployment]))
    return Finding(
        *entity,
        summary=f"It was to be done at {clock(due)}, and no run has completed since {clock(since)}.",
        headline=f"{entity.key} missed its deadline of {deadline:%H:%M} {zone}: {reason}",
        next_step=next_step,
        diagnosis=Diagnosis(Severity.CRITICAL, (str(entity),), cause, links),
    )


def _zone_of(deployment: Deployment) -> tzinfo:
    names = (name for each in deployment.schedules if (name := each.schedule.get("timezone")))
    try:
        return next(map(ZoneInfo, names), UTC)
    except (KeyError, ValueError):  # an interval's zone may be a bare offset
        return UTC


def _unusable(entity: Entity, reason: str, next_step: str) -> Finding:
    diagnosis = Diagnosis(Severity.WARNING, (str(entity),), CauseFacts(CauseKind.CONFIGURATION, reason))
    headline = f"The deadline of {entity.key} cannot be checked: {reason}"
    return Finding(*entity, "Nobody would be told if it were missed.", None, headline, next_step, diagnosis=diagnosis)
