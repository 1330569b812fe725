"""What a measurement's name says about how to judge it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from ..text.failure_words import words_of

METRIC_LABELS = ("__name__", "event_type", "metric", "metric_name", "measurement", "name")
"""Where a measurement is only called `value`, one of these labels says what it is."""
_PERCENT = {"pct", "perc", "percent", "percentage", "util", "utilisation", "utilization"}
_FRACTION = {"fraction", "ratio"}
_STORES = {
    *("capacity", "disk", "filesystem", "fs", "full", "heap", "inode", "inodes", "mem", "memory", "pool", "pvc"),
    *("quota", "ram", "space", "storage", "swap", "used", "usage", "volume", "fd", "fds", "connections"),
}
_FLOWS = {"cpu", "gpu", "io", "busy", "load", "net", "network", "bandwidth", "hit", "read", "write", "idle"}
_ROOM = {"avail", "available", "free", "headroom", "left", "remaining"}
_GOOD = {"apdex", "availability", "health", "healthy", "hit", "ok", "ready", "success", "successful", "up", "uptime"}
_DELAYS = {"age", "delay", "duration", "elapsed", "lag", "latency", "ms", "p50", "p90", "p95", "p99", "rtt", "wait"}
_FAILURES = {"dropped", "error", "errors", "failed", "failures", "timeouts"}
_BAD = _FAILURES | {"backlog", "cpu", "heap", "mem", "memory", "queue", "rss"}
_TRAFFIC = {"ops", "orders", "qps", "requests", "rps", "rx", "sessions", "throughput", "tps", "tx", "users", "visits"}


@dataclass(frozen=True, slots=True)
class Gauge:
    limit: float | None = None
    """It is judged by the time left until it gets here."""
    worse: int = 0
    """1 if only a rise matters, -1 if only a fall does."""
    full_scale: float | None = None
    """100 for a percentage, 1 for a fraction."""
    least_change: float = 0.05
    """A smaller change, as a share of the usual level, is of no interest however rare."""
    has_outliers: bool = False
    """One reading far out is in its nature, as with a latency."""
    totals: Literal["restarts", "failures", "other"] | None = None
    """What it is a running total of, if it is one."""
    is_probe: bool = False
    """1 when a check passed and 0 when it failed, as Prometheus's `up`."""
    is_traffic: bool = False
    """More of it is worth a look, but is no incident."""


@lru_cache(maxsize=4096)
def gauge_named(name: str, limit: float | None = None) -> Gauge:
    """`limit` is the team's own, which outranks the name. A limit of 0 is approached from above."""
    words = set(words_of(name)) | set(name.lower().split("_"))
    scale = 100.0 if words & _PERCENT or "%" in name else 1.0 if words & _FRACTION else None
    if limit is not None:
        return Gauge(limit, 1 if limit > 0 else -1, scale)
    if name.lower() in ("up", "probe_success") or name.lower().endswith("_up"):
        return Gauge(worse=-1, is_probe=True)
    if words & {"restart", "restarts"}:
        return Gauge(totals="restarts")
    # Prometheus names a counter so; `total_latency_ms` is none.
    if name.lower().endswith(("_total", ".total")) or ("uptime" in words and not scale):
        return Gauge(totals="failures" if words & _FAILURES else "other")
    if words & _ROOM and not words & _FLOWS and (scale or words & (_STORES | {"bytes", "gb", "gib", "mb", "mib"})):
        return Gauge(0.0, -1, scale)
    if scale and words & _STORES and not words & (_FLOWS | _GOOD | _FAILURES):
        return Gauge(scale, 1, scale)
    if words & _DELAYS:
        return Gauge(worse=1, least_change=0.5, has_outliers=True)
    if words & (_GOOD | _ROOM | {"idle"}):
        return Gauge(worse=-1, full_scale=scale, least_change=0.01 if scale else 0.05)
    if words & _BAD:
        return Gauge(worse=1, full_scale=scale)
    return Gauge(full_scale=scale, is_traffic=bool(words & _TRAFFIC))


@lru_cache(maxsize=4096)
def measurement_names(name: str, labels: str) -> tuple[str, str]:
    """What is measured, and that with the labels of its series: `used_pct` and `used_pct{mountpoint=/var}`."""
    pairs = labels.split(",") if labels else []
    if name == "value":
        for pair in (pair for label in METRIC_LABELS for pair in pairs if pair.startswith(f"{label}=")):
            pairs.remove(pair)
            name = pair.partition("=")[2]
            break
    return name, f"{name}{{{','.join(pairs)}}}" if pairs else name
