from prefect_triage.core.diagnose.examined import with_examined_facts
from prefect_triage.core.evidence.scope import Scope
from prefect_triage.core.model.diagnosis import CauseFacts, CauseKind, Diagnosis, Excerpt, Retry, Severity
from prefect_triage.core.model.finding import Finding
from support.stores import T0
from support.timelines import Timeline, chain

FACTS = Diagnosis(
    Severity.CRITICAL,
    ("deployment=orders/prod",),
    CauseFacts(CauseKind.DATA, "KeyError: 'größe'", "pipes.py:7 in load", None, Retry.NO),
    ("http://prefect:4200/runs/flow-run/1",),
    "Traceback (most recent call last):\nKeyError: 'größe'",
    (Excerpt("1", "brave-otter Failed"),),
)
FAILING = Finding("deployment", "orders/prod", "It fails.", None, "orders/prod fails", "Mend it.", diagnosis=FACTS)


def test_a_diagnosis_comes_back_whole_and_ends_when_it_is_no_longer_found(store):
    store.diagnoses.record("web", [FAILING], T0)
    assert [(each.finding, each.ended_at) for each in store.diagnoses.of(["web"])] == [(FAILING, None)]
    store.diagnoses.record("web", [], T0 + 60)
    store.diagnoses.record("web", [FAILING], T0 + 30)  # an older look changes nothing
    assert [each.ended_at for each in store.diagnoses.of(["web"])] == [T0 + 60]


def test_a_models_finding_keeps_its_words_and_gains_the_stored_facts():
    project = Timeline(chain(sources=[{"name": "web", "connector": "prefect"}])).project
    project.events.diagnoses.record("web", [FAILING], T0)
    scope = Scope(project.events, project.catalog)
    said = with_examined_facts(Finding("deployment", "orders/prod", "A column is gone."), scope, [], T0)
    assert (said.summary, said.diagnosis) == ("A column is gone.", FACTS)
    other = Finding("deployment", "stock/prod", "It is slow.")
    assert with_examined_facts(other, scope, [], T0) == other
