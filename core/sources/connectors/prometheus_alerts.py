"""Alerts read from Prometheus itself, for teams without an Alertmanager."""

from collections.abc import Iterator

from ...model.event import Rejection
from ...text.masking import Masker
from ..connector import Page, Pull, Record
from ..parse.fields import digest
from ..remote import Remote
from .alertmanager import Alertmanager, alert_record
from .prometheus import ranges

_STEP_S = 15
_ADDED_LABELS = ("__name__", "alertstate")
_HISTORY = 'ALERTS{alertstate="firing"}'


class PrometheusAlerts(Remote, Alertmanager):
    """The alerting rules of a Prometheus server: an event when an alert fires, and one when it resolves."""

    sample_paths = ("data.alerts",)

    def unpack(self, payload: Record, memory: Record) -> Iterator[Record | Rejection]:
        """Reads a saved reply of `/api/v1/alerts`, or an Alertmanager's post."""
        if "data" not in payload:
            return super().unpack(payload, memory)
        return (alert_record(alert, "firing", alert["activeAt"], alert["activeAt"]) for alert in _firing(payload))

    def pull(self, pull: Pull) -> Iterator[Page]:
        """Reads what fired and resolved since the last reading from the ALERTS series, and annotations from the API."""
        cursor: Record = pull.cursor or {"at": pull.now, "firing": {}}
        if cursor["at"] > pull.now:
            return
        firing: dict[str, Record] = cursor["firing"]
        with self.connect(pull) as api:
            present = {digest(alert["labels"]): alert for alert in _firing(api.get("/api/v1/alerts"))}
            for series, steps in ranges(api, _HISTORY, cursor["at"], pull.now - 1, pull.poll or _STEP_S):
                moments: dict[float, dict[str, Record]] = {at: {} for at in steps}
                for one in series:
                    labels = {name: value for name, value in one["metric"].items() if name not in _ADDED_LABELS}
                    key = digest(labels)
                    for at, _ in one["values"]:
                        moments.setdefault(at, {})[key] = present.get(key, {"labels": labels})
                records = [
                    record for at in sorted(moments) for record in _changes(firing, moments[at], at, pull.masker)
                ]
                yield Page(records, {"at": steps[-1], "firing": firing})
        yield Page(_changes(firing, present, pull.now, pull.masker), {"at": pull.now, "firing": firing})


def _firing(reply: Record) -> list[Record]:
    return [alert for alert in reply["data"]["alerts"] or () if alert["state"] == "firing"]


def _changes(firing: dict[str, Record], present: dict[str, Record], at: float, masker: Masker) -> list[Record]:
    """Gives records for what changed, and updates `firing`. That is stored unmasked, so it gets only masked labels."""
    ended = [firing.pop(key) for key in firing.keys() - present.keys()]
    begun = {key: alert for key, alert in present.items() if key not in firing}
    for key, alert in begun.items():
        labels = dict(zip(alert["labels"], masker.texts(list(alert["labels"].values())), strict=True))
        firing[key] = {"labels": labels, "since": at}
    return [
        *(alert_record(alert, "resolved", alert["since"], at) for alert in ended),
        *(alert_record(alert, "firing", at, at) for alert in begun.values()),
    ]
