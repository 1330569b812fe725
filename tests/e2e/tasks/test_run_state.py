import pytest
from prefect import flow

from prefect_triage.tasks.publish.run_state import finish, run_name, run_tags
from support.incidents import failing, imitating, never_concluding, with_model
from support.model_server import ModelServer
from support.timelines import Timeline, chain


@pytest.fixture
def finished(prefect_server, prefect_api):
    """Ends a real flow run with these runs, and returns it as the server has it."""

    def end(timeline, runs, **options):
        @flow(persist_result=False, **options)
        def ending(trigger):
            return finish(timeline.project, runs)

        state = ending("watch", return_state=True)
        return prefect_server.get(f"/flow_runs/{state.state_details.flow_run_id}")

    return end


def look(flow_run):
    return flow_run["name"], flow_run["state_type"], flow_run["state_name"]


def test_quiet_ticks(finished):
    timeline = Timeline(chain())
    quiet = finished(timeline, timeline.judge(10).runs)
    assert look(quiet) == ("triage: Mar 02 00:10 UTC", "COMPLETED", "NoFinding")
    assert quiet["state"]["message"] == "no signals"
    nothing_crossed = finished(timeline, [])
    assert nothing_crossed["name"].startswith("watch: ") and nothing_crossed["state_name"] == "NoFinding"


def test_a_finding_a_capped_and_an_exhausted_run(finished):
    with ModelServer(never_concluding("Unsure.")) as server:
        timeline = failing(with_model(server, max_rounds=1, daily_cap=1), services=("etl/nightly", "search"))
        flagged = timeline.execute(timeline.judge(70).runs[0])
        exhausted = finished(timeline, [timeline.execute(flagged.handoffs[0]).run])
    tick, capped = finished(timeline, [flagged.run]), finished(timeline, [flagged.handoffs[1]])

    assert look(tick) == ("triage: service=etl/nightly and 1 more", "COMPLETED", "Finding")
    assert set(tick["tags"]) == {"prefect-triage", "shop", "triage", "service=etl/nightly", "service=search"}
    assert look(capped) == ("rca: service=search", "COMPLETED", "Capped") and "cap" in capped["state"]["message"]
    assert look(exhausted) == ("rca: service=etl/nightly", "FAILED", "Failed") and "exhausted" in exhausted["tags"]
    assert exhausted["state"]["message"].endswith("raise max rounds: prefect-triage rerun r2 --max-rounds 2")


def test_event_text_in_a_name_is_no_template_and_no_mention(finished):
    timeline = failing(services=("{trigger.__class__} <!channel> 50%",), text=imitating("127.0.0.1:1"))
    (handoff,) = timeline.execute(timeline.judge(70).runs[0]).handoffs
    run = timeline.execute(handoff).run
    flow_run = finished(timeline, [run], flow_run_name=run_name(run))
    assert flow_run["name"] == run_name(run) and "(trigger.__class__)" in flow_run["name"]
    assert set(flow_run["tags"]) == set(run_tags(timeline.project, run))
    assert not set("<>\x1b") & set(flow_run["name"] + flow_run["state"]["message"] + "".join(flow_run["tags"]))
