"""A cluster's events and pod states, from its API or from `kubectl get -o json`."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Annotated, Any, Self
from urllib.parse import urlencode

from pydantic import model_validator

from ....catalog.errors import SourceError
from ....catalog.fields import Name, OneOrMany, Text
from ....catalog.sources import Label
from ...model.event import Rejection
from ..connector import Page, Pull, Record, Traits
from ..formats.json_lines import parse_json
from ..parse.fields import lookup
from ..parse.records import MISSHAPEN, describe_error
from ..remote import Remote
from .kubernetes_objects import Totals, owner_of, records_of

_PAGE = 250
_REMEMBERED = 20_000
Get = Callable[[str, dict[str, str]], Any]


class Kubernetes(Remote):
    """Kubernetes events, container restarts and pods that cannot start, by workload."""

    sample_paths = ("involvedObject", "items.0.involvedObject", "items.0.regarding", "items.0.spec.containers")
    traits = Traits(speaks_only_of_changes=True, reports_state=True)
    default_labels = (
        Label(name="workload", primary=True),
        Label(name="namespace"),
        Label(name="reason"),
        Label(name="type"),
        Label(name="kind"),
    )
    details = ("pod", "container", "node")
    remembers = True

    context: Text | None = None
    """Read through `kubectl` with this context, in place of `url`."""
    kubeconfig: Text | None = None
    """Read through `kubectl` with this file, in place of `url`."""
    namespaces: Annotated[list[Name], OneOrMany] = []
    """Default: all."""

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if self.url is not None and (self.context or self.kubeconfig):
            raise ValueError("give `url`, or else `context` and `kubeconfig`, not both")
        return self

    def is_pulled(self) -> bool:
        return bool(self.url or self.context or self.kubeconfig)

    def unpack(self, payload: Record, memory: Record) -> Iterator[Record | Rejection]:
        """Reads a list, one object, or a line of `--watch`. Occurrences that are already stored count as duplicates."""
        items: list[Record] = payload["items"] or [] if "items" in payload else [payload.get("object", payload)]
        yield from _entries(items, Totals(memory, repeats=True), _owners(items))
        for key in list(islice(memory, max(len(memory) - _REMEMBERED, 0))):
            del memory[key]

    def pull(self, pull: Pull) -> Iterator[Page]:
        memory: Record = pull.cursor or {}
        totals, owners = Totals(memory, repeats=False), dict[tuple[str, str], str]()
        with ExitStack() as stack:
            get: Get = stack.enter_context(self.connect(pull)).get if self.url else self._kubectl(pull)
            for kind in ("pods", "events"):  # Pods come first, since they say which workload an event belongs to.
                for scope in [f"/namespaces/{name}" for name in self.namespaces] or [""]:
                    for items in _pages(get, f"/api/v1{scope}/{kind}"):
                        owners |= _owners(items)
                        if entries := list(_entries(items, totals, owners)):
                            yield Page(entries, memory)
        yield Page([], {key: total for key, total in memory.items() if key in totals.seen})

    def _kubectl(self, pull: Pull) -> Get:
        """Gives a function that reads the API through kubectl, which knows every way of signing in to a cluster."""
        options = [f"--request-timeout={self.timeout}s"]
        options += [f"--context={self.context}"] if self.context else []
        options += [f"--kubeconfig={pull.path(self.kubeconfig)}"] if self.kubeconfig else []

        def get(path: str, params: dict[str, str]) -> Any:
            command = ["kubectl", *options, "get", f"--raw={path}?{urlencode(params)}"]
            try:
                done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=2 * self.timeout)
            except FileNotFoundError:
                raise SourceError("kubectl is not installed where this runs; install it, or give `url`") from None
            except subprocess.TimeoutExpired:
                raise SourceError(f"cannot reach the cluster: no answer within {2 * self.timeout}s") from None
            if done.returncode:
                raise SourceError(f"kubectl: {done.stderr.decode(errors='replace').strip().rpartition(chr(10))[2]}")
            return parse_json(done.stdout)

        return get


def _pages(get: Get, path: str) -> Iterator[list[Record]]:
    params = {"limit": str(_PAGE)}
    while True:
        listing = get(path, params)
        yield listing["items"] or []
        if not (token := listing.get("metadata", {}).get("continue")):
            return
        params["continue"] = token


def _owners(items: list[Record]) -> dict[tuple[str, str], str]:
    pods = (item["metadata"] for item in items if lookup(item, "spec") is not None and lookup(item, "metadata.name"))
    return {(pod.get("namespace", ""), pod["name"]): owner_of(pod) for pod in pods}


def _entries(items: list[Record], totals: Totals, owners: dict[tuple[str, str], str]) -> Iterator[Record | Rejection]:
    """Rejects an object that cannot be read, so that it does not keep the rest of the cluster from being read."""
    for position, item in enumerate(items, 1):
        try:
            yield from records_of(item, totals, owners)
        except MISSHAPEN as error:
            yield Rejection(position, describe_error(error), str(lookup(item, "metadata.name")))
