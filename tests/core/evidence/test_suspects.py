import pytest

from prefect_triage.core.evidence.suspects import spans as evidence_spans
from prefect_triage.core.evidence.suspects.search import SuspectSearch
from support.faults import END, FAULTS, FAULTY_MINUTES, System
from support.scenes import Scene, minute

REASONS = {
    "busy": "cpu_pct rose to 97",
    "slow_code": "time inside it",
    "slow_network": "time on the way",
    "throws": "KeyError",
    "returns_early": "nothing to do",
    "dead": "names it",
    "bad_deploy": "KeyError",
}
NEEDS_TRACES = ("slow_code", "slow_network")


def lineup(scene, end=END, minutes=FAULTY_MINUTES):
    scope = scene.toolbox(end).scope
    return SuspectSearch(scope, scope.select(), "service", minute(end - minutes), minute(end)).suspects


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("fault", "traced"), [(fault, True) for fault in FAULTS] + [(f, False) for f in FAULTS if f not in NEEDS_TRACES]
)
def test_the_origin_ranks_first_with_its_reason(tmp_path, fault, traced, seed):
    scene = Scene(tmp_path, seed=seed)
    system = System(scene, fault, traced=traced).play()
    first = lineup(scene)[0]
    assert (first.key, first.is_clear) == (system.culprit, True)
    assert any(REASONS[fault] in reason or "errors begin in it" in reason for reason in first.reasons)


@pytest.mark.parametrize("seed", range(4))
def test_nothing_stands_out_in_a_healthy_system(tmp_path, seed):
    scene = Scene(tmp_path, seed=seed)
    System(scene, None).play()
    assert "None stands out" in scene.toolbox(END).suspects(window="3m")


def test_spans_beyond_the_limit_do_not_look_like_stopped_calls(tmp_path, monkeypatch):
    monkeypatch.setattr(evidence_spans, "MOST_SPANS", 1)
    scene = Scene(tmp_path)
    System(scene, None).play()
    assert not any(suspect.is_clear for suspect in lineup(scene, minutes=20))


def test_usual_comes_from_whatever_earlier_data_exists(tmp_path):
    scene = Scene(tmp_path)
    for service in ("cart", "stock"):
        scene.traffic(service, 0, 10, failing=0.3 if service == "stock" else 0)
        scene.traffic(service, 3000, 3003, failing=0.3, per_minute=30)
    assert [suspect.key for suspect in lineup(scene, 3003) if suspect.is_clear] == ["cart"]


def test_a_fault_in_the_last_minutes_of_a_long_window_is_seen(tmp_path):
    scene = Scene(tmp_path)
    for at in range(120):
        for service in ("cart", "stock"):
            level = 900 if service == "stock" and at >= 115 else scene.chance.uniform(90, 110)
            scene.add("metrics", at, "sample", service=service, latency_ms=float(level))
    assert lineup(scene, 120, 30)[0].reasons[0].startswith("latency_ms rose to 900")


def test_a_change_counts_only_against_an_entity_in_trouble(tmp_path):
    scene = Scene(tmp_path)
    for service in ("cart", "stock", "mail"):
        scene.traffic(service, 0, 60)
        scene.traffic(service, 60, 70, failing=0 if service == "mail" else 0.8)
    scene.deploy("stock", 59)
    scene.deploy("mail", 59)
    found = [suspect for suspect in lineup(scene, 70, 10) if suspect.is_clear]
    assert [suspect.key for suspect in found] == ["stock", "cart"]
    assert "changed at Mar 02 00:59 UTC" in " ".join(found[0].reasons)
