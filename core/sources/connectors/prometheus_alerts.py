"""Alerts read from Prometheus itself, for teams without an Alertmanager."""

from collections.abc import Iterator

from ....catalog.durations import HOUR
from ...model.event import Rejection
from ...text.masking import Masker
from ..connector import Page, Pull, Record
from ..http_api import HttpApi
from ..parse.fields import digest
from ..partial import RETRIED_FOR, partial_reply, why_partial
from ..remote import Remote
from .alertmanager import Alertmanager, alert_record
from .prometheus import Stretch, ranges

_STEP_S = 15
_ADDED_LABELS = ("__name__", "alertstate")
_HISTORY = 'ALERTS{alertstate="firing"}'
_MISSING_FOR = HOUR
"""An alert that only partial replies leave out may still fire, so it resolves only after this long."""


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
        # A gap holds the time after which replies were partial, and the alerts that were seen in spite of that.
        gap: Record | None = cursor.get("gap")
        step, read_to, why = pull.poll or _STEP_S, cursor["at"], None
        with self.connect(pull) as api:
            listing = api.get("/api/v1/alerts")
            present = {digest(alert["labels"]): alert for alert in _firing(listing)}
            for stretch in ranges(api, _HISTORY, read_to, pull.now - 1, step):
                if why := why_partial(stretch.reply):
                    gap = gap or {"after": read_to, "seen": list(firing)}
                moments, read_to = _moments(stretch, present), stretch.steps[-1]
                gap = gap and gap | {"seen": sorted(set(gap["seen"]).union(*moments.values()))}
                records = [
                    each
                    for at, alerts in moments.items()
                    for each in _changes(firing, alerts, at, pull.masker, is_whole=not why)
                ]
                yield Page(records, {"at": read_to, "firing": firing, "gap": gap}, [partial_reply(why)] if why else [])
            why_listed = why_partial(listing)
            records = _changes(firing, present, pull.now, pull.masker, is_whole=not why_listed)
            gap = gap and gap | {"seen": sorted({*gap["seen"], *present})}
            problems = [partial_reply(why_listed)] if why_listed else []
            yield Page(records, {"at": pull.now, "firing": firing, "gap": gap}, problems)
            if gap and not why and (missed := _missed(api, gap, read_to, step, pull.masker)) is not None:
                yield Page(missed, {"at": pull.now, "firing": firing})


def _moments(stretch: Stretch, present: dict[str, Record]) -> dict[float, dict[str, Record]]:
    """Gives the alerts that fired at each step, oldest first."""
    moments: dict[float, dict[str, Record]] = {at: {} for at in stretch.steps}
    for one in stretch.series:
        labels = {name: value for name, value in one["metric"].items() if name not in _ADDED_LABELS}
        key = digest(labels)
        for at, _ in one["values"]:
            moments.setdefault(at, {})[key] = present.get(key, {"labels": labels})
    return dict(sorted(moments.items()))


def _missed(api: HttpApi, gap: Record, end: float, step: int, masker: Masker) -> list[Record] | None:
    """Finds the alerts that came and went unseen in a gap. Gives None while the replies for it are still partial."""
    firing, records, seen = dict[str, Record](), list[Record](), set(gap["seen"])
    for stretch in ranges(api, _HISTORY, max(gap["after"], end - RETRIED_FOR), end, step):
        if why_partial(stretch.reply):
            return None
        for at, alerts in _moments(stretch, {}).items():
            records += _changes(firing, {key: alerts[key] for key in alerts.keys() - seen}, at, masker)
    return records + _changes(firing, {}, end + 1, masker)


def _firing(reply: Record) -> list[Record]:
    return [alert for alert in reply["data"]["alerts"] or () if alert["state"] == "firing"]


def _changes(
    firing: dict[str, Record], present: dict[str, Record], at: float, masker: Masker, *, is_whole: bool = True
) -> list[Record]:
    """Gives records for what changed, and updates `firing`. That is stored unmasked, so it gets only masked labels."""
    for key in firing.keys() & present.keys():
        firing[key].pop("missing_since", None)
    missing = {key: firing[key].setdefault("missing_since", at) for key in firing.keys() - present.keys()}
    ended = [firing.pop(key) for key, since in missing.items() if is_whole or at - since >= _MISSING_FOR]
    begun = {key: alert for key, alert in present.items() if key not in firing}
    for key, alert in begun.items():
        labels = dict(zip(alert["labels"], masker.texts(list(alert["labels"].values())), strict=True))
        firing[key] = {"labels": labels, "since": at}
    return [
        *(alert_record(alert, "resolved", alert["since"], at) for alert in ended),
        *(alert_record(alert, "firing", at, at) for alert in begun.values()),
    ]
