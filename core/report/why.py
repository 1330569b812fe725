"""What is wrong now, for `why` and the MCP server: on the Prefect server, and in a project's open incidents."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ...catalog.errors import SourceError, UsageError
from ..diagnose.flows.diagnosis import diagnose_flows
from ..diagnose.flows.survey import WHOLE_SERVER
from ..diagnose.flows.target import find_target
from ..model.diagnosis import Diagnosis
from ..model.entity import Entity
from ..model.finding import Finding
from ..sources.connectors.prefect import Prefect
from ..sources.connectors.prefect_rest.expectations import DEFAULT_EXPECTATIONS, Expectations
from ..sources.connectors.prefect_rest.profile import current_connection
from ..sources.connectors.prefect_rest.reader import PrefectReader, open_reader
from .diagnosis_rows import Answer, worst_first

if TYPE_CHECKING:
    from ..rules.project import Project

_NAMED_BY_PREFECT = ("deployment", "flow", "flow_run", "flow_run_id")

Server = tuple[AbstractContextManager[PrefectReader], Expectations]


@dataclass
class Report:
    answers: list[Answer] = field(default_factory=list[Answer])
    looked_at: list[str] = field(default_factory=list[str])
    """Such as `run brave-otter, which is Running`."""
    problems: list[str] = field(default_factory=list[str])
    """Why a server could not be read, so that the answers may be incomplete."""

    @property
    def all_clear(self) -> str:
        return f"Found nothing wrong with {' or '.join(self.looked_at)}."


def what_is_wrong(target: str | None, project: "Project | None", now: float) -> Report:
    """Without a project, it looks only at the server that Prefect's settings name."""
    label, equals, key = (target or "").partition("=")
    entity = Entity(label.strip(), key) if equals and "://" not in label else None
    name = target if not entity else key if entity.label in _NAMED_BY_PREFECT else None
    report, unknown = Report(), list[UsageError]()
    for server in _servers(project):
        try:
            _ask(report, server, name, now)
        except UsageError as error:
            unknown.append(error)
        except SourceError as error:
            if not project:
                raise
            report.problems.append(str(error))
    if entity and not name:
        report.answers = [answer for answer in report.answers if _concerns(answer, entity)]
        report.looked_at = [str(entity)]
    if project:
        _add_incidents(report, project, target, entity)
    if name and not report.answers and not report.looked_at:
        if report.problems:
            raise SourceError("\n".join(report.problems))
        raise (
            unknown[0] if unknown else UsageError(f"no open incident is about {name!r}, and no Prefect server is named")
        )
    report.answers = worst_first(report.answers)
    return report


def _servers(project: "Project | None") -> list[Server]:
    """A catalog's `prefect` sources say which servers and runs it watches, and what it expects of them."""
    configs = [source.config for source in project.catalog.sources if not source.paused] if project else []
    if project and (watched := [config for config in configs if isinstance(config, Prefect)]):
        return [(config.connect(project.resolve), config.expectations) for config in watched]
    profile = current_connection()
    return [(open_reader(profile), DEFAULT_EXPECTATIONS)] if profile.api_url or not project else []


def _ask(report: Report, server: Server, name: str | None, now: float) -> None:
    opening, expected = server
    with opening as reader:
        target = find_target(reader, name) if name else WHOLE_SERVER
        answers = map(_answer, diagnose_flows(reader, now, target, expected))
        report.answers += [answer for answer in answers if answer not in report.answers]
        of_run = target.run and f"run {target.run.name}, which is {target.run.state.name}"
        report.looked_at.append(of_run or name or f"the flows on the Prefect server at {reader.host}")


def _answer(finding: Finding) -> Answer:
    return Answer(finding, {each.id: each.text for each in (finding.diagnosis or Diagnosis()).excerpts})


def _concerns(answer: Answer, entity: Entity) -> bool:
    return answer.finding.entity == entity or str(entity) in answer.diagnosis.affected


def _add_incidents(report: Report, project: "Project", target: str | None, entity: Entity | None) -> None:
    """What the server says now is fresher than an incident about the same entity, so that incident is left out."""
    from .open_incidents import open_incidents

    live = list(report.answers)
    for name, answer in open_incidents(project):
        is_asked = _concerns(answer, entity) if entity else target in (None, name, answer.finding.key)
        if is_asked and not any(_concerns(each, answer.finding.entity) for each in live):
            report.answers.append(answer)
    if not target:
        report.looked_at.append(f"the project {project.catalog.name}, which has no open incident")
