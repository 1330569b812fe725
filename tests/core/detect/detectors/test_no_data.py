import pytest

from prefect_triage.core.model.entity import Entity
from support.worlds import D, H, M, World, daily, during


def shop(cart, search=10, until=34 * H):
    world = World()
    world.traffic("cart", 0, until, cart)
    world.traffic("search", 0, until, search)
    return world


@pytest.mark.parametrize("every", [1, 10, 60])
def test_silence_lasts_until_events_return(every):
    seen = shop(during(26 * H, 32 * H, 0, 10)).watch(25 * H, 34 * H, every=f"{every}m")
    assert seen.alarms == {("cart", "silence"): (26 * H + max(every, 10) * M, 32 * H)}


def test_an_hour_of_history_is_enough():
    assert shop(during(0, H, 10, 0), until=2 * H).watch(0, 2 * H).alarms == {("cart", "silence"): (70 * M, 2 * H)}


def test_a_restart_a_short_visit_and_office_hours_are_quiet():
    world = shop(during(26 * H, 26 * H + 6 * M, 0, 5), 5, 2 * D)
    world.traffic("visitor", 30 * H, 31 * H, 20)
    world.traffic("office", -D, 2 * D, lambda at: 10 * (8 * H <= at % D < 18 * H))
    assert world.watch(25 * H, 2 * D).times("silence") == []


def test_a_gap_in_the_whole_source_is_no_incident_unless_it_lasts():
    def pace(at):
        return 0 if 4 * H <= at < 4 * H + 20 * M or 6 * H <= at < 9 * H else 10

    seen = shop(pace, pace, 10 * H).watch(3 * H, 10 * H)
    assert seen.alarms == {("web", "silence"): (6 * H + 30 * M, 9 * H)}
    assert seen.first("silence").entity == Entity("source", "web")


def test_a_source_that_cannot_be_read_or_is_late_is_not_silent():
    world = shop(during(0, 4 * H, 10, 0), until=5 * H)
    assert world.watch(4 * H, 6 * H, blind=["web"]).alarms == {}
    late = world.watch(4 * H, 5 * H, lags={Entity("service", "cart"): 30 * M})
    assert late.alarms == {("cart", "silence"): (4 * H + 40 * M, 5 * H)}


def test_a_heartbeat_is_missed_after_a_few_beats():
    world = World()
    world.gauge("a", "load", 0, 5 * H, 1)
    world.gauge("b", "load", 0, 4 * H, 1)
    assert world.watch(3 * H, 5 * H).alarms == {("b", "silence"): (4 * H + 20 * M, 5 * H)}


def test_an_hourly_job_that_stops():
    world = World()
    world.runs("hourly", 60, H, "." * 48)
    world.runs("other", 120, H, "." * 60)
    ((key, (first, _)),) = world.watch(D, 60 * H, every="30m").alarms.items()
    assert key == ("hourly", "silence")
    assert first <= 52 * H


def test_a_nightly_job_that_does_not_run():
    world = World()
    world.runs("backup", 2 * H, D, "." * 8)
    world.runs("other", 120, H, "." * 24 * 9)
    assert world.watch(7 * D, 9 * D, every="1h").alarms["backup", "silence"][0] == 8 * D + 4 * H


def test_the_first_weekend_is_no_incident():
    world = World()
    world.traffic("office", 0, 5 * D, lambda at: 2 * (8 * H <= at % D < 18 * H))
    world.traffic("shop", 0, 7 * D, 1)
    assert world.watch(4 * D, 7 * D, every="1h").alarms == {}


def test_a_drop_lasts_until_traffic_returns():
    seen = shop(lambda at: 20 * daily(at) * (0.1 if 28 * H <= at < 31 * H else 1)).watch(25 * H, 34 * H)
    assert seen.alarms == {("cart", "drop"): (28 * H + 20 * M, 31 * H)}


def test_a_drop_everywhere_is_the_sources():
    world = World()
    for name in "abcde":
        world.traffic(name, 0, 28 * H, during(26 * H, 27 * H, 0.8, 8))
    assert list(world.watch(25 * H, 28 * H).alarms) == [("web", "drop")]


def test_one_run_of_an_hourly_job_ends_its_silence():
    world = World()
    world.runs("hourly", 60, H, "." * 48)
    world.runs("hourly", 54 * H + 60, H, "." * 6)
    world.traffic("other", 0, 60 * H, 1)
    assert world.watch(47 * H, 60 * H, remembers=True).alarms["hourly", "silence"][1] == 54 * H


def test_the_end_of_a_busy_spell_in_a_sparse_source_is_no_silence():
    world = World()
    world.runs("cart", 10 * M, 40 * M, "." * 15)
    world.runs("cart", 10 * H, 20, "." * 3 * 70)
    assert world.watch(10 * H, 12 * H + 30 * M).alarms == {}
