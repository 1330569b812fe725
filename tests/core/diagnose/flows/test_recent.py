from hypothesis import given
from hypothesis import strategies as st

from prefect_triage.core.diagnose.flows.recent import runs_of_each
from prefect_triage.core.sources.parse.times import from_iso
from support.flow_records import flow_run


class Runs:
    """Answers the filters of `runs_of_each` as the server does."""

    def __init__(self, runs):
        self.runs, self.requests = sorted(runs, key=lambda run: -run.expected_start_time), 0

    def filter(self, kind, path, most, flow_runs, flows, sort):
        self.requests += 1
        wanted, seen = set(flow_runs["deployment_id"]["any_"]), set(flow_runs.get("id", {}).get("not_any_", ()))
        before = from_iso(flow_runs["expected_start_time"].get("before_", "2100-01-01"))
        left = (run for run in self.runs if run.deployment_id in wanted and run.id not in seen)
        return [run for run in left if run.expected_start_time <= before][:most]


BUSY = [flow_run(deployment_id="busy", expected_start_time=10_000 + second) for second in range(1000)]
ON_THE_HOUR = [
    [flow_run(deployment_id=str(n), expected_start_time=hour) for hour in range(5, 0, -1)] for n in range(300)
]


@given(st.integers(1, 300), st.integers(1, 5))
def test_neither_a_busy_deployment_nor_equal_times_hide_a_run(deployments, depth):
    server = Runs([*BUSY, *(run for runs in ON_THE_HOUR[:deployments] for run in runs)])
    found = [run.id for run in runs_of_each(server, {}, ["busy", *map(str, range(deployments))], depth, 0)]
    assert {run.id for runs in ON_THE_HOUR[:deployments] for run in runs[:depth]} <= set(found)
    assert server.requests <= 3 + deployments * depth // 200
