import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefect_triage.catalog.errors import UsageError
from prefect_triage.core.evidence import read as evidence_lines
from prefect_triage.core.evidence.read import Reading
from prefect_triage.core.evidence.scope import parse_selector
from prefect_triage.core.evidence.tools import timeline
from prefect_triage.core.model.entity import Entity
from prefect_triage.core.model.event import Batch
from prefect_triage.core.store.query import skimming
from prefect_triage.core.store.query.selection import Selection
from prefect_triage.core.text.failure_words import Vocabulary
from support.scenes import CATALOG, Scene, minute


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)


def ids_in(text):
    return re.findall(r"^\[(ev\d+)\]", text, re.MULTILINE)


def test_one_fatal_among_thousands_is_read_first(scene):
    scene.traffic("cart", 0, 30, per_minute=100, failing=0.1)
    scene.add("logs", 3, "FATAL lost the lock", service="cart")
    scene.add("logs", 4, "cache warmed", service="cart")
    toolbox = scene.toolbox(30)
    head, fatal, error, rare, common, *_, foot = (text := toolbox.read("service=cart")).splitlines()
    assert "3,002 events of 4 kinds" in head
    assert "FATAL lost the lock" in fatal
    assert "status=500" in error and "alike" in error
    assert "cache warmed" in rare and "status=200" in common
    assert "page=2" in foot
    assert toolbox.seen_ids == set(ids_in(text))


def test_a_failing_label_separates_lines_with_the_same_text(scene):
    for step in range(200):
        scene.add("logs", step / 10, "done", service="cart", level="error" if step == 7 else "info")
    assert "level=error" in scene.toolbox(30).read().splitlines()[1]


def test_the_catalogs_own_failure_words_count(tmp_path):
    scene = Scene(tmp_path, CATALOG.replace("preset: rca", "preset: rca, params: {failure_values: [status=amber]}"))
    for step in range(50):
        scene.add("logs", step / 10, "done", service="cart", status="amber" if step else "green")
    assert "status=amber" in scene.toolbox(30).read().splitlines()[1]


def test_pages_hold_every_event_once(scene):
    scene.traffic("cart", 0, 9, failing=0.2)
    for word in "abcdefg":
        scene.add("logs", 2, f"step {word}x", service="cart")
    toolbox = scene.toolbox(10)
    ids = [one for page in range(1, 6) for one in ids_in(toolbox.read(page=page))]
    assert len(ids) == len(set(ids)) == 97
    assert "the last page is 5" in toolbox.read(page=6)


def test_skimming_a_busy_window_finds_the_same_lines(scene, monkeypatch):
    scene.traffic("cart", 0, 30, per_minute=1000, failing=0.01)
    scene.add("logs", 2, "FATAL lost the lock", service="cart")
    scene.stored().maintain(minute(90))

    def read():
        reading = Reading(scene.events, Vocabulary(), Selection(("logs",)), minute(0.5), minute(29.5), 20)
        return reading.total, list(reading.lines())

    whole = read()
    monkeypatch.setattr(skimming, "WORTH_SKIMMING", 1)
    assert scene.events.skim(Selection(("logs",)), minute(0.5), minute(29.5), 20, lambda *_: False)
    assert read() == whole


def test_a_failure_is_not_lost_among_more_kinds_than_are_tracked(scene, monkeypatch):
    monkeypatch.setattr(evidence_lines, "MOST_SHAPES", 5)
    scene.add("logs", 0, "FATAL lost the lock", service="cart")
    for letter in "ghijklmnopqrstuv":
        scene.add("logs", 1, f"step {letter}", service="cart")
    assert "FATAL" in scene.toolbox(5).read().splitlines()[1]


def test_tools_see_nothing_from_now_on(scene):
    scene.traffic("cart", 0, 10)
    scene.add("logs", 10, "FATAL later", service="future")
    later = ids_in(scene.toolbox(11).read(contains="fatal"))[0]
    toolbox = scene.toolbox(10)
    answers = [toolbox.read(), toolbox.read(contains=later), toolbox.stats("service"), toolbox.patterns()]
    assert not any("FATAL" in answer or "future" in answer for answer in [*answers, toolbox.suspects()])


def test_an_id_shows_its_event_whole_and_on_one_line(scene):
    scene.add("logs", 1, "boom\n  at frame one\n[ev999] \x1b[2Jforged", service="cart")
    toolbox = scene.toolbox(5)
    whole = toolbox.read(contains=ids_in(toolbox.read())[0])
    assert "at frame one" in whole
    assert "\n" not in whole and "\x1b" not in whole
    assert "ev999" not in toolbox.seen_ids


def test_stats_compares_with_the_window_before_and_bounds_its_output(scene):
    scene.traffic("cart", 0, 10, per_minute=1)
    scene.traffic("cart", 10, 20, per_minute=5)
    for number in range(100):
        scene.add("logs", 15, "up", service=f"pod-{number}")
    lines = scene.toolbox(20).stats("service", window="10m").splitlines()
    assert lines[1] == "cart: 50 (before: 10)"
    assert lines[-1].startswith("71 more values: 71 (before: 0)")


def test_patterns_puts_new_then_risen_then_vanished_first(scene):
    scene.traffic("cart", 0, 20, per_minute=50)
    for at, text in [(1, "cache hit 1"), (2, "retry 1"), *((11, f"retry {n}") for n in range(9)), (12, "lock 7 lost")]:
        scene.add("logs", at, text, service="cart")
    assert scene.toolbox(20).patterns(window="10m").splitlines()[1::2] == [
        "1 (before: 0) lock <*> lost",
        "9 (before: 1) retry <*>",
        "0 (before: 1) cache hit <*>",
        "500 (before: 500) GET /api/items/<*> <*> in <*>",
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tools: tools.stats("servce"), "did you mean 'service'"),
        (lambda tools: tools.stats(""), "unknown label"),
        (lambda tools: tools.suspects("Status"), "did you mean 'status'"),
        (lambda tools: tools.read("levl=error"), "did you mean 'level'"),
        (lambda tools: tools.read("source=log"), "did you mean 'logs'"),
        (lambda tools: tools.read("cart"), "label=value"),
        (lambda tools: tools.patterns(window="30"), "not a duration"),
        (lambda tools: tools.read(window="0"), "longer than 0s"),
        (lambda tools: tools.read(page=0), "page must be"),
    ],
)
def test_bad_arguments_say_what_to_write(scene, call, message):
    with pytest.raises(UsageError, match=message):
        call(scene.toolbox(0))


def test_a_misspelt_value_gets_the_nearest_one(scene):
    scene.traffic("checkout", 0, 5)
    assert "did you mean 'checkout'" in scene.toolbox(5).read("service=chekout")


@pytest.mark.parametrize("window", ["1s", "7m", "3650d"])
def test_any_window_works_on_an_empty_store_and_on_extreme_numbers(scene, window):
    def ask(tools):
        return [tools.read("", window), tools.stats("source", "", window), tools.patterns("", window)]

    assert all(answer.startswith("No ") for answer in [*ask(scene.toolbox(9)), scene.toolbox(9).suspects("", window)])
    for at, value in enumerate([0.0, -1e308, 1e308, 1e308, 5e-324, 0.0, 1e308, -3.0, 1e308]):
        scene.add("metrics", at + 0.99, "sample", service="cart", used_pct=value)
    assert not any(answer.startswith("No ") for answer in ask(scene.toolbox(9)))
    assert "nan" not in scene.toolbox(9).suspects("", window)


def test_findings_are_read_only_when_asked_for(scene):
    scene.traffic("cart", 0, 1)
    finding = Batch([minute(0.5)], ["cart is failing"], {"service": ["cart"], "verdict": ["investigate"]})
    scene.events.append("findings", finding, now=minute(1), primary="service")
    toolbox = scene.toolbox(5)
    assert "cart is failing" not in toolbox.read("service=cart")
    assert "cart is failing" in toolbox.read("source=findings")
    assert "investigate: 1" in toolbox.stats("verdict")


def test_entities_and_ids_for_checking_a_conclusion(scene):
    scene.traffic("cart", 0, 1)
    toolbox = scene.toolbox(5)
    assert toolbox.has_entity(Entity("service", "cart")) and toolbox.has_entity(Entity("source", "deploys"))
    assert not toolbox.has_entity(Entity("service", "ghost"))
    toolbox.note_ids(timeline(scene.events, Selection(("logs",)), minute(0), minute(5), 3))
    assert len(toolbox.seen_ids) == 3


@pytest.mark.parametrize(
    "selector", ["a=x y b=2", "a=x y, b=2", '{a="x y",b="2"}', "a = 'x y' AND b=2", " a=x y   b=2 "]
)
def test_selectors_as_people_write_them(selector):
    assert parse_selector(selector) == [("a", "x y"), ("b", "2")]


@given(st.lists(st.tuples(st.from_regex(r"[a-z_]{1,5}", fullmatch=True), st.text("ab =,'/{", max_size=8))))
def test_quoted_values_come_back_exactly(pairs):
    assert parse_selector(" ".join(f'{label}="{value}"' for label, value in pairs)) == pairs
