"""What can be wrong on a server. Every check runs for the whole server, for a deployment and for one run."""

from collections.abc import Callable, Iterable

from ....model.finding import Finding
from ..survey import Survey
from .deadlines import deadlines
from .failed_runs import failed_runs
from .green_runs import green_runs
from .schedules import scheduled_runs
from .unfinished_runs import unfinished_runs

ServerCheck = Callable[[Survey], Iterable[Finding]]

SERVER_CHECKS: tuple[ServerCheck, ...] = (failed_runs, green_runs, unfinished_runs, deadlines, scheduled_runs)
