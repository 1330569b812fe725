"""What can be wrong on a server. Every check runs for the whole server, for a deployment and for one run."""

from collections.abc import Callable, Iterable

from ....model.finding import Finding
from ..survey import Survey
from .failed_runs import failed_runs
from .green_runs import green_runs

ServerCheck = Callable[[Survey], Iterable[Finding]]

SERVER_CHECKS: tuple[ServerCheck, ...] = (failed_runs, green_runs)
