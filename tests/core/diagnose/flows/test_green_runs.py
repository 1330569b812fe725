"""Every series here is newest first."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefect_triage.core.diagnose.flows.green.empty_output import biggest_fall
from prefect_triage.core.diagnose.flows.green.failed_tasks import is_tolerated
from prefect_triage.core.diagnose.flows.green.measures import measures_of_artifact, measures_of_logs, phrase_of
from prefect_triage.core.diagnose.flows.green.retries import growth
from prefect_triage.core.diagnose.flows.green.slowdown import slowdown
from prefect_triage.core.sources.connectors.prefect_rest.records import Artifact
from support.flow_records import flow_run, log


def completed(durations, **fields):
    return [flow_run("COMPLETED", total_run_time=seconds, **fields) for seconds in durations]


@pytest.mark.parametrize(
    ("failures", "tolerated"),
    [([1], False), ([1, 1, 1], True), ([1, 1, 1, 1, 0], False), ([1, 0, 1, 0, 1], True), ([90, 2, 1, 2], False)],
)
def test_a_failing_task_is_tolerated_only_as_a_habit(failures, tolerated):
    assert is_tolerated(failures) is tolerated


@given(st.integers(1, 27), st.floats(5, 5000))
def test_a_slowdown_does_not_become_normal_by_lasting(length, usual):
    shift = slowdown(completed([10 * usual] * length + [usual] * (30 - length)))
    assert (len(shift.runs), shift.usual) == (length, usual)


@given(st.lists(st.floats(0.6, 1.7), min_size=1, max_size=30), st.floats(0.01, 5000))
def test_ordinary_variation_is_no_slowdown(factors, usual):
    assert slowdown(completed([factor * usual for factor in factors])) is None


def test_a_full_load_is_compared_with_other_full_loads():
    full, small = completed([600] * 4, parameters={"full": True}), completed([20] * 20)
    assert slowdown([full[0], *small, *full[1:]]) is None


@pytest.mark.parametrize(
    ("retries", "grows"),
    [([4, 3, 2, 0, 0, 0], True), ([5, 0, 0, 0], False), ([2, 2, 1, 2, 2, 1], False), ([1, 1, 0, 0, 0], False)],
)
def test_retries_must_grow_and_last(retries, grows):
    assert bool(growth(completed(retries), retries)) is grows


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("Loaded 10,400 rows in 12 seconds, 0 errors", [10400]),
        ("rows=0 failed=0 skipped: 0", [0]),
        ("2026-03-03 10:00:00 wrote 0 files to s3://b/2026/0", [0]),
        ("took 0.5s for batch-0, 0% done", []),
        ("Finished in state Completed() 0", []),
    ],
)
def test_only_counts_of_work_are_measures(line, values):
    measures = list(measures_of_logs([log(line, 20)]))
    assert [measure.value for measure in measures] == values
    assert all(phrase_of(measure) in line for measure in measures)


@pytest.mark.parametrize("table", [[{"rows": 7}], {"rows": [7]}, [[7]]])
def test_each_form_of_table_gives_its_length_and_its_cells(table):
    artifact = Artifact(id="a", key="report", type="table", data=json.dumps(table))
    assert [measure.value for measure in measures_of_artifact(artifact)] == [1, 7]


@pytest.mark.parametrize(
    ("counts", "length"),
    [([0, 0, 900, 1100, 1000], 2), ([3, 9000, 11000, 10000], 1), ([0, 900, 0, 1100, 1000], 0), ([0, 2, 1, 3], 0)],
)
def test_a_count_falls_to_nothing_only_from_a_steady_level(counts, length):
    runs = completed(counts)
    lines = (log(f"Loaded {count:,} rows for 2026-03-{day + 10}", 20) for day, count in enumerate(counts))
    measures = {
        run.id: {each.name: each for each in measures_of_logs([line])} for run, line in zip(runs, lines, strict=True)
    }
    fall = biggest_fall(runs, measures)
    assert (len(fall[1].runs) if fall else 0) == length
