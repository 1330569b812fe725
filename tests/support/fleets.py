"""Seeded fleets with known incidents among look-alikes, each with its own words, volumes and tick length."""

import math
from dataclasses import dataclass

from support.stores import T0
from support.worlds import D, H, M, World, daily, during

DAYS = 3
WORDS = [
    ({"status": "200"}, {"status": "502"}),
    ({"level": "info"}, {"level": "ERROR"}),
    ({"text": "INFO handled order 12 in 40ms"}, {"text": "ERROR upstream reset after 31 tries"}),
    ({"outcome": "Succeeded"}, {"outcome": "TimedOut"}),
    ({"text": 'level=info msg="ok" errors=0'}, {"text": 'level=error msg="write rejected"'}),
]


@dataclass(frozen=True)
class Incident:
    kind: str
    key: str
    start: int
    due: int
    end: int


class Fleet(World):
    """The first day has no incident and is not scored."""

    def __init__(self, seed):
        super().__init__(seed)
        self.incidents = []
        self.every = [5, 10, 15, 30][seed % 4] * M
        self.good, self.bad = WORDS[seed % len(WORDS)]
        self.surge, self.gap = self.moment(), self.moment()
        for add in (self.services, self.builds, self.pods, self.machines):
            add()
        self.events["web"] = [event for event in self.events["web"] if not 0 <= event["at"] - T0 - self.gap < 15 * M]

    def moment(self):
        return int(self.random.integers(D // M + 60, (DAYS * D - 10 * H) // M)) * M

    def incident(self, kind, lasts, within):
        start = self.moment()
        while abs(start - self.gap) < 2 * H or abs(start - self.surge) < 2 * H:
            start = self.moment()
        self.incidents.append(Incident(kind, kind, start, start + within + self.every, start + lasts))
        return start, start + lasts

    def service(self, name, scale=1, failing=None):
        pace, usual = self.random.uniform(4, 12), self.random.choice([0, 0.002, 0.01, 0.03])

        def per_minute(at):
            surge = 4 if self.surge <= at < self.surge + 40 * M else 1
            return pace * daily(at) * surge * (scale(at) if callable(scale) else scale)

        share = (lambda at: usual + failing(at)) if failing else usual
        self.traffic(name, 0, DAYS * D, per_minute, share, self.good, self.bad)

    def services(self):
        self.service("spike", failing=during(*self.incident("spike", 40 * M, 15 * M), 0.5, 0))
        start, end = self.incident("ramp", 3 * H, 2 * H)
        self.service("ramp", failing=lambda at: 0.35 * (at - start) / (end - start) * (start <= at < end))
        self.service("silent", scale=during(*self.incident("silent", 70 * M, 25 * M), 0, 1))
        self.service("starved", scale=during(*self.incident("starved", 90 * M, 40 * M), 0.2, 3))
        self.service("message")
        for at in self.arrivals(*self.incident("message", H, 20 * M), 0.6):
            self.event(at, "message", **{**self.good, "text": f"FATAL lease {at:.0f} lost to another holder"})
        self.service("flaky", failing=lambda at: 0.12)
        self.service("nightly", failing=lambda at: 0.4 * (2 * H <= at % D - at // D * 7 * M < 2 * H + 20 * M))
        self.service("launched", scale=during(0, self.moment(), 0, 1))
        self.service("office", scale=lambda at: 8 * H <= at % D < 18 * H)
        self.service("batch", scale=lambda at: 10 * (at % H < 3 * M))
        self.service("scanned")
        for at in self.arrivals(start := self.moment(), start + 20 * M, 40):
            self.event(at, "scanned", "GET /wp-login.php 404", status="404")

    def builds(self):
        for name in ("broken", "app", "docs", "infra"):
            for at in self.arrivals(0, DAYS * D, 1 / 60):
                self.runs(name, at, 0, "x" if self.random.random() < 0.04 else ".", bad="FAILURE", source="ci")
        self.runs("broken", self.incident("broken", 15 * M, 15 * M)[0], 2 * M, "x" * 7, bad="FAILURE", source="ci")
        start, end = self.incident("hourly", 6 * H, 4 * H)
        outcomes = ["x" if start <= hour * H + 90 < end else "." for hour in range(DAYS * 24)]
        self.runs("hourly", 90, H, outcomes, "Completed", "Crashed", "state", "flows")
        self.runs("steady", 30, H, "." * 30 + "x" + "." * 41, "Completed", "Failed", "state", "flows")

    def pods(self):
        for name in ("looping", "api", "queue"):
            for start in self.arrivals(0, DAYS * D, 1 / 400):
                for pod in range(int(self.random.integers(3, 20))):
                    for step, reason in enumerate(("Killing", "Pulled", "Created", "Started")):
                        self.event(start + pod * 70 + step, name, source="pods", reason=reason)
            self.event(self.moment(), name, source="pods", reason="OOMKilled")
        for at in range(*self.incident("looping", H, 15 * M), 4 * M):
            self.event(at, "looping", source="pods", reason="CrashLoopBackOff")

    def machines(self):
        def gauge(key, name, level, noise):
            self.gauge(key, name, 0, DAYS * D, level, noise, every=2 * M, source="metrics")

        def climb(start, end, low, high):
            return lambda at: low + (high - low) * (at - start) / (end - start) * (start <= at < end)

        gauge("filling", "disk_used_percent", climb(*self.incident("filling", 6 * H, 5 * H), 45, 99), 0.3)
        gauge("draining", "free_bytes", climb(*self.incident("draining", 5 * H, 4 * H), 8e10, 1e9), 2e8)
        gauge("leaking", "rss_mb", climb(*self.incident("leaking", 9 * H, 5 * H), 500, 1000), 10)
        slow = during(*self.incident("slow", H, 15 * M), 3, 1)
        gauge("slow", "latency_ms", lambda at: 80 * slow(at) * (1 + 0.2 * daily(at)) * self.random.lognormal(0, 0.1), 0)
        gauge("refusing", "success_pct", during(*self.incident("refusing", H, 10 * M), 91, 99.6), 0.1)
        start, end = self.incident("restarting", H, 20 * M)
        gauge("restarting", "restart_count", lambda at: 1 + (min(max(at, start), end) - start) // (5 * M), 0)
        gauge("high", "disk_used_percent", 88, 0.3)
        gauge("stepped", "disk_used_percent", during(0, self.moment(), 55, 80), 0.3)
        gauge("rotated", "disk_used_percent", lambda at: 55 + 30 * (at % (8 * H)) / (8 * H), 0.3)
        gauge("cycling", "memory_pct", lambda at: 70 + 12 * math.sin(2 * math.pi * at / D), 1)
        gauge("improved", "latency_ms", during(0, self.moment(), 200, 60), 5)
        gauge("counting", "requests_total", lambda at: at * 3, 0)
        gauge("backup", "cpu_pct", lambda at: 90 if 3 * H <= at % D < 3.5 * H else 20, 3)
        for name in ("a", "b", "c"):
            gauge(name, "cpu_pct", lambda at: 30 * daily(at), 3)
            gauge(name, "latency_ms", lambda at: self.random.lognormal(4, 0.3), 0)

    def score(self, **params):
        """The incidents that were not caught in time, and the first window of each alarm that belongs to none."""
        seen = self.watch(D, DAYS * D, params, every=f"{self.every // M}m")
        alarms = [(at, signal) for at, signal in seen if signal.alarming]
        missed = [
            incident
            for incident in self.incidents
            if not any(s.entity.key == incident.key and incident.start <= at <= incident.due for at, s in alarms)
        ]
        false = {}
        for at, signal in alarms:
            expected = (signal.entity.key == i.key and i.start <= at <= i.end + H + self.every for i in self.incidents)
            if signal.since >= T0 + D and not any(expected):
                false.setdefault((signal.entity, signal.kind, signal.since), (at, signal))
        return missed, list(false.values())
