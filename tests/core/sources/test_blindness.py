import time

import pytest

from support.sources import NOON, ndjson


def test_a_file_without_times_is_a_problem_and_a_post_without_times_is_none(source):
    it = source(format="text")
    assert (it.post("started\n").warnings, it.problems) == ([], [])
    (warning,) = it.load("started\nstopped\n").warnings
    (problem,) = it.problems
    assert "2 events of source it were not read" in problem.text and "`pattern`" in problem.fix
    assert problem.text in warning and problem.fix in warning


def test_a_followed_file_without_times_is_a_problem(source, tmp_path):
    (tmp_path / "app.log").write_text(ndjson([{"eventTime": NOON}]))
    it = source("file", path="app.log")
    it.pull()
    assert "`event_time_field` to the field that holds the time, which seems to be 'eventTime'" in it.problems[0].fix


@pytest.mark.parametrize("first", ["", "2026-03-02 12:00:00 started\n"])
def test_lines_whose_time_is_in_an_unknown_place_are_a_problem(source, first):
    it = source(format="text")
    it.post(first + "cart password=hunter2 03-02 12:00:07 up\n" * 3)
    assert "One starts with 'cart password=[masked] 03-02 12:00:07 up'" in it.problems[0].text


def test_a_posts_unread_time_matters_only_when_it_is_not_about_now(source):
    it = source()
    assert it.post({"ts": time.time() - 5}).warnings == []
    assert "'ts'" in it.post({"ts": NOON}).warnings[0]


@pytest.mark.parametrize(("good", "bad", "is_problem"), [(0, 2, True), (20, 10, True), (100, 10, False), (1, 2, False)])
def test_a_file_that_is_largely_rejected_is_a_problem(source, good, bad, is_problem):
    it = source(event_time_field="ts")
    it.load(ndjson([{"ts": NOON}] * good + [{"ts": "soon"}] * bad))
    assert [f"rejected {bad} of {good + bad} lines" in each.text for each in it.problems] == [True] * is_problem


def test_single_posts_are_a_problem_once_many_are_rejected(source):
    it = source(event_time_field="ts")
    assert [bool(it.post({"when": NOON}).warnings) for _ in range(10)] == [False] * 9 + [True]
    assert "it has no ts" in it.problems[0].text
