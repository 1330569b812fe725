"""Each state is changed in one file, and only by the moves that it allows."""

import ast

import pytest
from test_layout import MAY_IMPORT, ROOT, SOURCES, layer_of

from prefect_triage.core.rules.signal_state import ALLOWED_MOVES, give_to_run
from prefect_triage.core.store.tables.runs import Run, SignalState, TrackedSignal

SIGNAL_FIELDS = "presence run_id failures retry_at waiting_for notified silence_id reviewed_at reviewed_severity"
OWNED = {
    "core/rules/signal_state.py": {"TrackedSignal", "state", "reviewed_rate", *SIGNAL_FIELDS.split()},
    "core/rules/incidents.py": {"Incident", "state", "closed_at", "flagged_at"},
}
OTHER_ROWS = {"self", "outbox"}
"""Variables that hold something else with a field of the same name."""


def changed_in(source):
    """The attributes that `source` assigns, and the classes that it makes or updates in SQL."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(ctx=ast.Store()) if ast.unparse(node.value) not in OTHER_ROWS:
                yield node.attr
            case ast.Call(func=ast.Name(id="update"), args=[ast.Name(id=name)]) | ast.Call(func=ast.Name(id=name)):
                yield name


def can_reach_the_rows(path):
    layer = layer_of(".".join(path.relative_to(ROOT).with_suffix("").parts))
    return "core.rules" in MAY_IMPORT.get(layer, ()) or "tables.runs" in path.read_text()


def test_no_other_file_changes_a_signals_or_an_incidents_state():
    guarded = set().union(*OWNED.values())
    files = filter(can_reach_the_rows, SOURCES)
    changed = {path.relative_to(ROOT).as_posix(): guarded & set(changed_in(path.read_text())) for path in files}
    assert {file: names for file, names in changed.items() if names} == OWNED


def test_a_reviewed_signal_cannot_go_straight_to_a_run():
    assert set(ALLOWED_MOVES) == set(SignalState)
    row = TrackedSignal(state=SignalState.REVIEWED)
    with pytest.raises(ValueError, match="cannot go from reviewed to with_run"):
        give_to_run(row, Run(id=1))
    assert (row.state, row.run_id) == (SignalState.REVIEWED, None)
