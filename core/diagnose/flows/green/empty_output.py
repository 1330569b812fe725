"""Runs that complete while a count that they log or publish has fallen to nothing."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import median

from ....model.diagnosis import CauseFacts, CauseKind
from ....model.finding import Finding
from ....sources.connectors.prefect_rest.reader import PAGE, any_of
from ....sources.connectors.prefect_rest.records import Artifact, FlowRun, Log
from ....text.format import number
from ..recent import some_of_each
from ..survey import Survey
from .measures import Measure, measures_of_artifact, measures_of_logs, phrase_of
from .trend import Shift, comparable, completed_up_to, find_shift, finding_of, logs_with

_NOTHING, _SOMETHING, _SMALLEST_USUAL = 0.01, 0.1, 5
_EXAMINED_ANYWAY = 20
"""With at most this many deployments, all are examined. With more, only those that give a count of exactly 0."""
_MOST_PHRASES = 10

Measures = dict[str, dict[str, Measure]]
"""By the run's id, and then by the measure's name."""


def is_nothing(value: float, usual: Sequence[float]) -> bool:
    """A count that has been near nothing before, as at weekends, may be so again."""
    typical = median(usual)
    return typical >= _SMALLEST_USUAL and 0 <= value <= _NOTHING * typical and min(usual) > _SOMETHING * typical


def suspects(survey: Survey, latest: Sequence[FlowRun]) -> Sequence[FlowRun]:
    if len(latest) <= _EXAMINED_ANYWAY:
        return latest
    found = _measures(logs_with(survey, latest, (" 0", "=0", "0 ")), _artifacts(survey, latest))
    return [run for run in latest if any(not each.value for each in found.get(run.id, {}).values())]


def examine(survey: Survey, run: FlowRun) -> Finding | None:
    logs, artifacts = survey.reader.last_logs({"flow_run_id": any_of([run.id])}, PAGE), _artifacts(survey, [run])
    if not (latest := _measures(logs, artifacts)):
        return None
    runs = comparable(completed_up_to(survey, run))
    lowest_first = sorted(measures_of_logs(logs), key=lambda measure: measure.value)
    phrases = list({phrase: None for each in lowest_first if (phrase := phrase_of(each))})[:_MOST_PHRASES]
    earlier_logs = logs_with(survey, runs[1:], phrases) if phrases else []
    earlier = _measures(earlier_logs, _artifacts(survey, runs[1:]) if artifacts else [])
    if not (found := biggest_fall(runs, earlier | latest)):
        return None
    measure, shift = found
    what = f'completes with next to nothing: "{measure.quote}", where {number(shift.usual)} is usual'
    step = f'Check the source and the filters of {survey.entity(run).key}, which now reports "{measure.quote}".'
    return finding_of(survey, shift, what, step, CauseFacts(CauseKind.DATA, measure.quote))


def biggest_fall(
    runs: Sequence[FlowRun], measures: Mapping[str, Mapping[str, Measure]]
) -> tuple[Measure, Shift] | None:
    falls: list[tuple[Measure, Shift]] = []
    for name, measure in measures[runs[0].id].items():
        having = [run for run in runs if name in measures.get(run.id, {})]
        if shift := find_shift(having, [measures[run.id][name].value for run in having], is_nothing):
            falls.append((measure, shift))
    return max(falls, key=lambda fall: fall[1].usual, default=None)


def _artifacts(survey: Survey, runs: Sequence[FlowRun]) -> list[Artifact]:
    def read(ids: list[str]) -> list[Artifact]:
        which = {"flow_run_id": any_of(ids), "type": any_of(("table", "markdown"))}
        return survey.reader.filter(Artifact, "/artifacts/filter", PAGE, artifacts=which)

    return some_of_each(read, (run.id for run in runs), lambda artifact: artifact.flow_run_id or "")


def _measures(logs: Iterable[Log], artifacts: Iterable[Artifact]) -> Measures:
    """A line that a run logs several times, as for each page of results, counts with its largest number."""
    logged = ((log.flow_run_id, measure) for log in logs for measure in measures_of_logs([log]))
    published = ((each.flow_run_id, measure) for each in artifacts for measure in measures_of_artifact(each))
    found: Measures = {}
    for run_id, measure in sorted((*logged, *published), key=lambda pair: pair[1].value):
        found.setdefault(run_id or "", {})[measure.name] = measure
    return found
