import pytest

from support.worlds import D, H, M, World


def flagged_runs(outcomes, every, connector, bad="Failed"):
    """Which runs' windows end with an alarm, as a string beside `outcomes`."""
    world = World()
    world.runs("etl", 30, every, outcomes, "Completed", bad, "state")
    times = world.watch(0, len(outcomes) * every, every=f"{every // M}m", connector=connector).times("failures")
    return "".join("!" if (run + 1) * every in times else " " for run in range(len(outcomes)))


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        ("..x....x...", "           "),
        ("......xx...", "           "),
        ("......xxxx..", "        !!  "),
        ("xxx.", "  ! "),
        (".x.xx.x.xx.xxx.", "               "),
    ],
)
def test_builds(outcomes, expected):
    assert flagged_runs(outcomes, 10 * M, "webhook") == expected


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [("xx.", "!! "), ("....x....", "         "), ("....xxx..", "     !!  "), ("." + "x" * 60, "  " + "!" * 59)],
)
def test_hourly_flow_runs(outcomes, expected):
    assert flagged_runs(outcomes, H, "prefect") == expected


def test_one_stuck_run_is_enough():
    assert flagged_runs("....x.", H, "prefect", "Stuck") == "    ! "


def test_a_nightly_flow_that_fails_once_stays_flagged_until_it_succeeds():
    world = World()
    world.runs("nightly", 2 * H, D, "..x.", "Completed", "Crashed", "state")
    times = world.watch(D, 4 * D, every="1h", connector="prefect").times("failures")
    assert times == list(range(2 * D + 3 * H, 3 * D + 3 * H, H))


def test_runs_that_failed_before_the_first_window_are_reported():
    world = World()
    world.runs("etl", 0, 1, ".....xxx", "Completed", "Failed", "state")
    world.runs("fine", 0, 1, "..x..", "Completed", "Failed", "state")
    assert list(world.watch(3 * H, 3 * H + 10 * M, connector="prefect").alarms) == [("etl", "failures")]


def test_many_flows_that_each_fail_once_are_one_incident_of_the_source():
    world = World()
    for number in range(30):
        world.runs(
            f"flow-{number}", number * M, H, "......x." if number % 2 else "." * 8, "Completed", "Failed", "state"
        )
    seen = world.watch(5 * H, 8 * H, every="30m", connector="prefect")
    assert seen.alarms == {("web", "failures"): (6.5 * H, 6.5 * H)}
    assert seen.first("failures").text.endswith("spread over 15 entities")


def test_unfinished_states_are_not_successes():
    world = World()
    world.runs("app", 0, 60, "..x" * 3, "in_progress", "failure")
    assert list(world.watch(0, 10 * M).alarms) == [("app", "failures")]


def test_an_alert_is_a_signal_until_it_resolves():
    world = World()
    world.runs("DiskFull", 5 * M, H, "x.", "resolved", "firing")
    assert world.watch(0, 5 * H, connector="alertmanager").alarms == {("DiskFull", "alert"): (10 * M, H)}


@pytest.mark.parametrize(("apart", "alarms"), [(4 * M, [("app", "failures")]), (H, [])])
def test_three_failures_of_a_flaky_deploy_count_when_they_come_in_a_rush(apart, alarms):
    world = World()
    world.runs("app", 0, H, "......x" * 4 + ".")
    world.runs("app", 29 * H, apart, "xxx")
    assert list(world.watch(28 * H, 32 * H).alarms) == alarms
