"""What can be wrong on a server. Every check runs for the whole server, for a deployment and for one run."""

from collections.abc import Callable, Iterable

from ....model.finding import Finding
from ..survey import Survey

ServerCheck = Callable[[Survey], Iterable[Finding]]

SERVER_CHECKS: tuple[ServerCheck, ...] = ()
