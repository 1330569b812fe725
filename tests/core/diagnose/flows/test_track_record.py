import pytest

from prefect_triage.core.diagnose.flows.changes import changes_between
from prefect_triage.core.diagnose.flows.lineage import starts_after
from prefect_triage.core.diagnose.flows.track_record import track_record
from prefect_triage.core.model.diagnosis import Retry
from prefect_triage.core.sources.connectors.prefect_rest.records import Automation, Event
from support.flow_records import flow_run


def record_of(results, values=None, gap=60):
    """Of the last failure. `results` is oldest first, with `x` for a failure and `.` for a Completed run."""
    runs = [
        flow_run(
            *(("FAILED", "KeyError: 'id'") if result == "x" else ("COMPLETED", "")), at=gap * place, parameters=given
        )
        for place, (result, given) in enumerate(zip(results, values or [{}] * len(results), strict=True))
    ]
    return track_record(runs[results.rindex("x")], runs)


@pytest.mark.parametrize(
    ("results", "values", "failing"),
    [
        (".x.", ["us", "eu", "uk"], "p='eu'"),
        ("x.x.", [7, 8, 7, 8], "p=7"),
        ("x.x", [True, False, True], "p=True"),
        ("x.", [True, False], None),
        (".x.", ["2026-03-01", "2026-03-02", "2026-03-03"], None),
        ("x..", ["eu", "us", "eu"], None),
        ("..xx", ["us", "eu", "us", "eu"], None),
    ],
)
def test_the_one_value_that_fails_is_named(results, values, failing):
    record = record_of(results, [{"p": value, "same": "a"} for value in values])
    assert (record.failing_value and str(record.failing_value)) == failing
    assert (record.fixed_by is None) == bool(failing or results.endswith("x"))


@pytest.mark.parametrize(
    ("results", "gap", "by_kind", "retry"),
    [
        ("..x", 60, Retry.NO, Retry.NO),
        (".x.x", 60, Retry.UNKNOWN, Retry.YES),
        (".x.x", 60, Retry.NO, Retry.NO),
        ("x.x.x", 60, Retry.NO, Retry.YES),
        ("..xx", 60, Retry.UNKNOWN, Retry.NO),
        (".xxx", 60, Retry.YES, Retry.YES),
        (".xxx", 3600, Retry.YES, Retry.NO),
    ],
)
def test_history_corrects_whether_a_retry_helps(results, gap, by_kind, retry):
    assert record_of(results, gap=gap).retry(by_kind)[0] is retry


@pytest.mark.parametrize(("results", "is_flaky"), [(".x..x.x.", True), ("..xxx.", False), ("x.x.x....", False)])
def test_failing_now_and_then_is_told_while_it_is_fresh(results, is_flaky):
    assert record_of(results).is_flaky is is_flaky


def test_changes_name_what_differs_and_show_no_secret():
    history = [flow_run("COMPLETED", parameters={"day": day, "size": 5, "password": "one"}) for day in range(3)]
    good = history[0].model_copy(update={"deployment_version": "a" * 40, "labels": {"prefect.worker.name": "w1"}})
    bad = flow_run(
        parameters={"day": 9, "size": 50, "password": "two"},
        job_variables={"env": {"DB": "hunter2"}},
        deployment_version="b" * 40,
        labels={"prefect.worker.name": "w2"},
    )
    clone = "prefect.deployments.steps.git_clone"
    updates = {
        "job_variables": {"from": {"image": "etl:1"}, "to": {"image": "etl:2"}},
        "pull_steps": {"from": [{clone: {"branch": "main"}}], "to": [{clone: {"branch": "next"}}]},
    }
    event = Event(id="e", event="prefect.deployment.updated", occurred=0, payload={"updates": updates})
    assert str(changes_between(good, bad, history, [event])).split("; ") == [
        "commit aaaaaaaa to bbbbbbbb",
        "parameter password [hidden] to [hidden]",
        "parameter size 5 to 50",
        "job variable env.DB added",
        "job variable image 'etl:1' to 'etl:2'",
        "pull step setting git_clone.branch 'main' to 'next'",
        "worker w1 to w2",
    ]


def test_only_an_automation_that_waits_for_this_deployments_success_is_hit():
    related = [{"prefect.resource.role": "deployment", "prefect.resource.name": "prod"}]

    def trigger(name, expect="Completed"):
        return {"expect": [f"prefect.flow-run.{expect}"], "match_related": name and {"prefect.resource.name": name}}

    assert starts_after(Automation(trigger=trigger(["x", "pr*"])), related)
    assert starts_after(Automation(trigger={"triggers": [trigger("x"), trigger("prod")]}), related)
    for other in (trigger("staging"), trigger("prod", "Failed"), trigger(None)):
        assert not starts_after(Automation(trigger=other), related)
