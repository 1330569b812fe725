"""An incident closes only when its detector finds proof of health."""

import pytest

from support.timelines import Timeline, chain


def outage():
    shop = Timeline(chain(), watch_from=60)
    shop.traffic(0, 60)
    shop.traffic(0, 200, service="search")
    shop.traffic(60, 70, status="500")
    shop.tick(70)
    return shop


def statuses(shop):
    return [card["status"] for card in shop.cards() if card["key"] == "checkout"]


def test_healthy_events_close_it():
    shop = outage()
    shop.traffic(70, 120)
    shop.ticks(80, 120)
    assert statuses(shop) == ["closed"]


@pytest.mark.parametrize("healthy_minutes", [0, 1])
def test_a_lack_of_events_keeps_it_open_until_health_is_seen(healthy_minutes):
    shop = outage()
    if healthy_minutes:
        shop.traffic(70, 70 + healthy_minutes)
    shop.ticks(80, 150)
    assert statuses(shop) == ["open"]
    shop.traffic(150, 200)
    shop.ticks(160, 200)
    assert statuses(shop) == ["closed"]


def test_it_is_closed_some_days_after_its_entity_is_gone():
    shop = outage()
    shop.ticks(80, 120)
    shop.tick(23 * 60)
    assert statuses(shop) == ["open"]
    shop.tick(26 * 60)
    shop.tick(74 * 60)
    assert statuses(shop) == ["closed"]
