"""Why a flow run failed or crashed. The first rule that gives a cause wins, so the most particular ones stand first."""

from collections.abc import Callable

from ..failed_run import FailedRun, RunCause

RunRule = Callable[[FailedRun], RunCause | None]

RUN_RULES: tuple[RunRule, ...] = ()
