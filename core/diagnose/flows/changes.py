"""What differs between the last run that worked and the first that did not."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from ...sources.connectors.prefect_rest.records import Event, FlowRun
from ...text.escaping import one_line
from ...text.masking import is_secret_name, mask

_HASH = re.compile(r"[0-9a-f]{32,}")
_COMMIT_CHARS, _SHORT_HASH, _VALUE_CHARS = 40, 8, 60
_SETTINGS = {"job_variables": "job variable", "pull_steps": "pull step setting", "entrypoint": ""}
_ENOUGH_RUNS = 3


@dataclass(frozen=True)
class Changes:
    good_version: str | None = None
    bad_version: str | None = None
    """Such as `version 2.0.0`. Both are None unless the code changed."""
    settings: tuple[str, ...] = ()
    """Each parameter, job variable or pull step that differs."""
    placement: tuple[str, ...] = ()
    """The work pool and the worker, which matter less, since a worker gets a new name whenever it restarts."""

    def __str__(self) -> str:
        code = [f"{self.good_version} to {self.bad_version.rpartition(' ')[2]}"] if self.bad_version else []
        return "; ".join((*code, *self.settings, *self.placement))


def changes_between(good: FlowRun, bad: FlowRun, history: Sequence[FlowRun], updates: Sequence[Event] = ()) -> Changes:
    """`updates` are the deployment's `prefect.deployment.updated` events between the two runs, newest first."""
    steady = {name for name in good.parameters | bad.parameters if not _differs_each_time(name, history)}
    parameters = ({name: run.parameters[name] for name in steady & run.parameters.keys()} for run in (good, bad))
    settings = [
        *_differences("parameter", *parameters),
        *_differences("job variable", good.job_variables, bad.job_variables),
    ]
    for field, noun in _SETTINGS.items():
        if edits := [edit for event in updates if (edit := event.payload.get("updates", {}).get(field))]:
            before, after = edits[-1].get("from"), edits[0].get("to")
            settings += _differences(noun, *((each if noun else {field: each}) for each in (before, after)))
    places = (("work pool", good.work_pool_name, bad.work_pool_name), ("worker", good.worker, bad.worker))
    placement = tuple(f"{noun} {old} to {new}" for noun, old, new in places if old and new and old != new)
    return Changes(*_versions(good, bad), tuple(settings), placement)


def shown(name: str, value: object) -> str:
    return "[hidden]" if is_secret_name(name.rpartition(".")[2]) else one_line(mask(repr(value)), _VALUE_CHARS)


def same_code(one: FlowRun, other: FlowRun) -> bool:
    return _versions(one, other) == (None, None)


def _versions(good: FlowRun, bad: FlowRun) -> tuple[str | None, str | None]:
    """A flow's own version is by default a hash of its file, so it shows an edit that was never deployed."""
    pairs = (
        ("version", good.deployment_version, bad.deployment_version),
        ("flow version", good.flow_version, bad.flow_version),
    )
    for noun, old, new in pairs:
        if old and new and old != new:
            return _version(noun, old), _version(noun, new)
    return None, None


def _version(noun: str, version: str) -> str:
    if not _HASH.fullmatch(version):
        return f"{noun} {'_'.join(version.split())}"
    return f"{'commit' if len(version) == _COMMIT_CHARS else noun} {version[:_SHORT_HASH]}"


def _differs_each_time(name: str, history: Sequence[FlowRun]) -> bool:
    """Such a parameter, like a date, is no news. Unless it is what fails, and the error then quotes it."""
    values = [repr(run.parameters.get(name)) for run in history if run.has_completed]
    return len(values) >= _ENOUGH_RUNS and len(set(values)) == len(values)


def _differences(noun: str, before: object, after: object) -> Iterator[str]:
    old, new = dict(_leaves(before)), dict(_leaves(after))
    for name in sorted(old | new):
        if old.get(name) == new.get(name):
            continue
        if name.startswith("env."):  # Any of these may be a secret, whatever its name.
            change = "added" if name not in old else "changed" if name in new else "removed"
        else:
            change = " to ".join(shown(name, side[name]) if name in side else "unset" for side in (old, new))
        yield f"{noun} {name} {change}".strip()


def _leaves(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    """Names each value of nested mappings by its dotted path. Pull steps are a list of mappings."""
    if isinstance(value, list) and not path:
        for step in cast(list[object], value):
            yield from _leaves(step)
    elif isinstance(value, Mapping):
        for name, inner in cast(Mapping[str, Any], value).items():
            yield from _leaves(inner, f"{path}{name.removeprefix('prefect.deployments.steps.')}.")
    elif path:
        yield path.removesuffix("."), value
