"""A renamed trigger goes on where it was."""

import pytest

from prefect_triage.core.rules.watermarks import watermark_of
from support.timelines import Timeline, chain, minute


def renamed(triage=None, **trigger):
    return chain(trigger={"name": "look", **trigger}, triage={"trigger": "look", **(triage or {})})


def flagged(rows):
    return {finding["key"] for row in rows for finding in row["findings"]}


@pytest.fixture
def shop():
    shop = Timeline(chain(), watch_from=120)
    shop.traffic(0, 200)
    shop.traffic(0, 200, "search")
    shop.traffic(110, 200, status="500")
    return shop


@pytest.mark.parametrize(
    "catalog",
    [renamed(), renamed({"name": "first"}), renamed(condition={"every": "5m"})],
    ids=["alone", "with its agent", "with a new step"],
)
def test_it_judges_its_backlog_and_does_not_page_again(shop, catalog):
    assert flagged(shop.tick(130)) == {"checkout"}
    shop.traffic(140, 150, "search", "500")
    shop.now = minute(190)
    shop.deploy(catalog)
    assert flagged(shop.tick(200, "look")) == {"search"}
    assert [card["status"] for card in shop.cards() if card["key"] == "checkout"] == ["open"]


def test_a_run_that_waits_during_the_rename_still_concludes(shop):
    (run,) = shop.judge(130).runs
    shop.deploy(renamed())
    assert shop.execute(run).run.outcome == "finding"


@pytest.mark.parametrize("other", [{"key_field": "status"}, {"condition": {"aggregate": "count"}}])
def test_a_trigger_that_watches_something_else_starts_from_now(shop, other):
    shop.now = minute(190)
    shop.deploy(renamed(**other))
    assert watermark_of(shop.project, shop.project.catalog.trigger("look")).judged_to == minute(190)
