import json
from datetime import datetime

import pytest

from prefect_triage.catalog.errors import CatalogError
from prefect_triage.core.sources.connectors.prefect_rest.records import Schedule
from prefect_triage.core.sources.connectors.prefect_rest.slots import last_slot
from prefect_triage.core.sources.connectors.prefect_runs import Judge
from support.incidents import saved
from support.timelines import chain


def slow_marks(durations):
    judge, state = Judge({}, {}, 300, 3600), {"type": "COMPLETED", "timestamp": "2026-03-03T00:00:00Z"}
    run = {"id": "r", "flow_id": "f", "state": state, "end_time": state["timestamp"]}
    ended = ([record["state"] for record in judge.ended(run | {"total_run_time": each})] for each in durations)
    return "".join("S" if "Slow" in states else "." for states in ended)


def test_a_slowdown_stays_slow_until_it_is_all_that_the_history_holds():
    assert slow_marks([10] * 6 + [100] * 22) == "." * 6 + "S" * 20 + ".."
    assert slow_marks([10] * 6 + [100, 100, 10, 100]) == "......SS.S"


def test_deadlines_are_read_as_times_of_day(source):
    config = source("prefect", deadlines={"a/prod": "6:00", "b/prod": "18:30 Europe/Berlin"}).source.config
    first, second = config.expectations.deadlines.values()
    assert (first.hour, first.tzinfo, second.minute, str(second.tzinfo)) == (6, None, 30, "Europe/Berlin")


@pytest.mark.parametrize("deadline", ["6am", "24:00", 990, "06:00 Mars/Olympus", "06:00 ../x"])
def test_a_deadline_that_is_no_time_of_day_is_refused(source, deadline):
    with pytest.raises(CatalogError, match="is not a time"):
        source("prefect", deadlines={"a/prod": deadline})


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ({"cron": "0 6 * * 1-5", "timezone": "Europe/Berlin"}, "2026-03-27T05:00Z"),
        ({"cron": "0 6 * * *", "timezone": "Europe/Berlin"}, "2026-03-29T04:00Z"),
        ({"interval": 900.0, "anchor_date": "2026-01-01T00:01:00Z", "timezone": "UTC"}, "2026-03-29T11:46Z"),
        ({"rrule": "DTSTART:20260101T030000\nRRULE:FREQ=MONTHLY", "timezone": "UTC"}, "2026-03-01T03:00Z"),
        ({"cron": "not a schedule"}, None),
    ],
)
def test_the_last_slot_of_a_schedule(schedule, expected):
    noon = datetime.fromisoformat("2026-03-29T12:00Z").timestamp()
    assert last_slot(Schedule(id="s", schedule=schedule), noon) == (
        expected and datetime.fromisoformat(expected).timestamp()
    )


def test_saved_flow_runs_are_replayed_with_no_server(cli, tmp_path):
    def run(hour, kind, message=None):
        at = f"2026-03-03T{hour:02}:00:00Z"
        state = {"id": f"s{hour}", "type": kind, "name": kind.title(), "timestamp": at, "message": message}
        return {"id": f"r{hour}", "flow_id": "orders", "state": state, "start_time": at, "end_time": at}

    failure = "Flow run encountered an exception: KeyError: 'customer_id'"
    runs = [*(run(hour, "COMPLETED") for hour in range(6)), *(run(hour, "FAILED", failure) for hour in (6, 7))]
    (tmp_path / "runs.json").write_text(json.dumps(runs))
    sources = [{"name": "web", "connector": "prefect"}]
    saved(chain(sources=sources, trigger={"condition": {"every": "1h"}}))
    (message,) = cli("replay", "--events", f"web={tmp_path / 'runs.json'}", "--messages", "--json").rows
    assert message["key"] == "orders" and "KeyError" in message["cause"]["quote"]
