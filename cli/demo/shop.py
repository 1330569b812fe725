"""The demo's events: a small shop with everyday noise, and three faults that are under way at minute 0.

Minutes count from the demo's start and seed their own randomness, so the story is the same at any time of day.
"""

import random
from collections.abc import Iterator
from typing import Any

from ...catalog.durations import MINUTE

HISTORY_MINUTES = 2 * 24 * 60
HOSTS = {"storefront": "web-1", "search": "web-2", "checkout": "web-1", "payments": "web-2", "orders-db": "db-1"}
WORK = {
    "storefront": "GET /products/{id} 200 in {ms} ms",
    "search": "query matched {id} products in {ms} ms",
    "checkout": "order {id} placed in {ms} ms",
    "payments": "charge {id} captured in {ms} ms",
    "orders-db": "checkpoint wrote {id} buffers in {ms} ms",
}
# web-2's disk is nearly full but steady, which is no incident.
DISKS = {("web-1", "/"): 41, ("web-2", "/"): 86, ("db-1", "/"): 35, ("db-1", "/var"): 61}
DEPLOYS_FAIL_FROM, CRASHES_FROM, DISK_FILLS_FROM = -9, -8, -150

Record = dict[str, Any]
Line = tuple[str, float, Record]
"""One event, as its source, its second within the minute, and its fields."""


def shop_events(origin: float, start: float, end: float) -> dict[str, list[Record]]:
    """Returns each source's events in [start, end), where minute 0 begins at `origin`."""
    found: dict[str, list[Record]] = {"deploys": [], "logs": [], "disks": []}
    for minute in range(int((start - origin) // MINUTE), int((end - origin) // MINUTE) + 1):
        chance = random.Random(f"shop {minute}")
        lines = [*_deploys(minute, chance), *_logs(minute, chance), *_crash_loop(minute), *_disks(minute, chance)]
        for source, second, fields in sorted(lines, key=lambda line: line[1]):
            if start <= (at := round(origin + minute * MINUTE + second, 3)) < end:
                found[source].append({"ts": at, **fields})
    return found


def _deploys(minute: int, chance: random.Random) -> Iterator[Line]:
    def deploy(service: str, status: str, detail: str, second: float = 5) -> Line:
        version = f"v2.{(minute + HISTORY_MINUTES) // 10}.{minute % 10}"
        return "deploys", second, {"service": service, "version": version, "status": status, "detail": detail}

    for turn, service in enumerate(("storefront", "search", "checkout", "payments")):
        if service == "checkout" and minute >= DEPLOYS_FAIL_FROM:
            yield deploy(service, "failed", 'migration add_gift_cards: column "gift_card_id" already exists')
        elif service == "payments" and minute >= CRASHES_FROM:
            if minute == CRASHES_FROM:
                yield deploy(service, "succeeded", "moves the gateway key to the vault")
        elif minute % 24 == turn * 5:
            flaky = service == "search" and chance.random() < 0.15
            yield deploy(service, *(("failed", "image pull timed out") if flaky else ("succeeded", "routine release")))


def _log(service: str, second: float, level: str, message: str) -> Line:
    return "logs", second, {"service": service, "host": HOSTS[service], "level": level, "message": message}


def _logs(minute: int, chance: random.Random) -> Iterator[Line]:
    for service, work in WORK.items():
        if service == "payments" and minute >= CRASHES_FROM:
            continue
        for _ in range(chance.randint(3, 6)):
            message = work.format(id=chance.randint(1000, 9999), ms=chance.randint(8, 240))
            yield _log(service, chance.uniform(0, 59), "info", message)
    if chance.random() < 0.3:
        yield _log("search", chance.uniform(0, 59), "error", "suggestions timed out after 200 ms; serving without them")
    if minute == DISK_FILLS_FROM:
        yield _log(
            "orders-db", 1, "info", "config reloaded: log_statement changed to all, writing to /var/log/postgres"
        )


def _crash_loop(minute: int) -> Iterator[Line]:
    if minute >= CRASHES_FROM:
        for second in (12, 42):
            yield _log("payments", second, "info", "starting payments")
            yield _log("payments", second + 2, "fatal", "cannot start: setting GATEWAY_KEY_PATH is missing")
            yield _log("payments", second + 3, "error", "process exited with code 1, restarting")


def _disks(minute: int, chance: random.Random) -> Iterator[Line]:
    for (host, mountpoint), usual in DISKS.items():
        growth = 0.2 * max(0, minute - DISK_FILLS_FROM) if mountpoint == "/var" else 0
        used = min(100, round(usual + growth + chance.uniform(-0.1, 0.1), 1))
        yield "disks", 30, {"host": host, "mountpoint": mountpoint, "used_pct": used}
