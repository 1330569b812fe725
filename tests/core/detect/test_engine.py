import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prefect_triage.catalog.agents import Params
from prefect_triage.core.detect.engine import Engine
from support.stores import T0
from support.worlds import D, H, M, World, during


def surges(before, now, services=("cart",), **options):
    world = World()
    for service in services:
        world.runs(service, 0, 1, "." * 500, "home", label="page")
        world.runs(service, 10 * M, 1, "." * 500, "home", label="page")
        world.runs(service, 0, 1, "." * before, "sale", label="page")
        world.runs(service, 10 * M, 1, "." * now, "sale", label="page")
    seen = world.watch(10 * M, 20 * M, summary_by=["page"], **options)
    assert seen.alarms == {}
    return [f"{signal.entity} {signal.text}" for _, signal in seen]


def test_a_surge_is_three_times_and_fifty_more():
    assert surges(25, 75) == ["service=cart page=sale: 75, 3.0x the 25 of the window before"]
    assert surges(0, 50) == ["service=cart page=sale: 50, none in the window before"]
    assert surges(26, 77) == surges(10, 59) == surges(0, 49) == []
    assert len(surges(10, 20, params={"min_ratio": 2, "min_increase": 10})) == 1


def test_a_surge_spread_over_many_entities_is_the_sources():
    assert surges(0, 20, "abc") == ["source=web page=sale: 60, none in the window before"]
    assert surges(0, 90, "abc") == ["source=web page=sale: 270, none in the window before"]


@pytest.mark.parametrize("services", ["a", "abc"])
@pytest.mark.parametrize("period", [H, D])
def test_a_batch_that_comes_every_hour_or_day_is_a_surge_only_twice_or_when_it_triples(period, services):
    world = World()
    for service in services:
        for number, size in enumerate([100, 90, 110, 100, 300]):
            # The fourth starts late, in the next window.
            world.runs(service, number * period + (11 if number == 3 else 1) * M, 1, "." * size, "batch", label="job")
    assert world.watch(0, 4 * period + H).times("surge") == [10 * M, period + 10 * M, 4 * period + 10 * M]


def eventful(until):
    world = World()
    world.traffic("cart", 0, 6 * H, 5, during(3 * H, 4 * H, 0.5, 0.01))
    world.traffic("search", 0, 2 * H, 5)
    world.gauge("db", "used_pct", H, 6 * H, lambda at: 60 + 8 * at / H)
    world.gauge("db", "lag_ms", 2 * H, 6 * H, during(5 * H, 6 * H, 900, 10), 1)
    world.events["web"] = [event for event in world.events["web"] if event["at"] < T0 + until]
    return world


def test_the_engine_sees_nothing_from_its_end_on():
    for end in (3 * H, 3 * H + 10 * M, 5 * H):
        assert eventful(end).watch(H, end) == eventful(6 * H).watch(H, end)


def test_what_the_engine_remembers_changes_nothing(tmp_path):
    store, catalog, trigger = eventful(6 * H).store(tmp_path)
    kept, ongoing, kinds = Engine(store, catalog, trigger, Params()), [], set()
    for start in [*range(0, 6 * H, 17 * M), 3 * H + 0.25, H]:
        window = (T0 + start, T0 + start + 17 * M)
        fresh = Engine(store, catalog, trigger, Params()).signals(*window, ongoing=ongoing)
        ongoing = kept.signals(*window, ongoing=ongoing)
        assert ongoing == fresh
        kinds |= {signal.kind for signal in fresh}
    assert kinds >= {"failures", "silence", "filling", "range"}


EVENTS = st.lists(
    st.tuples(
        st.integers(0, 5 * H),
        st.integers(1, 12),
        st.sampled_from([0, 1, 5 * M]),
        st.sampled_from(["a", "b"]),
        st.sampled_from(
            [{"status": "500"}, {"status": "ok"}, {"status": "404"}, {"reason": "BackOff"}, {"text": "ERROR it broke"}]
        )
        | st.dictionaries(
            st.sampled_from(["used_pct", "free_bytes", "value", "lag_ms", "restarts", "errors_total"]),
            st.sampled_from([0.0, -5.0, 1e-9, 50.0, 99.0, 250.0, 1e18]),
            min_size=1,
        ),
    ),
    min_size=1,
    max_size=25,
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(EVENTS, st.sampled_from(["webhook", "prefect", "alertmanager"]), st.sampled_from([13 * M, 100 * M]))
def test_any_events_give_well_formed_signals(bursts, connector, step):
    world = World()
    for start, count, pause, service, fields in bursts:
        for number in range(count):
            world.event(start + number * pause, service, **fields)
    for end, signal in world.watch(0, 7 * H, every=f"{step // M}m", connector=connector):
        assert 0 < signal.severity <= 10
        assert signal.since < T0 + end
        assert "nan" not in signal.text
        assert "inf" not in signal.text
        assert not signal.alarming or 0 < len(signal.chart.times) == len(signal.chart.values) <= 60
