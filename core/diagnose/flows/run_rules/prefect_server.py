"""Runs that failed in talking to Prefect's own server."""

import re

from ....model.diagnosis import CauseKind, Retry
from ....model.entity import Entity
from ....sources.connectors.prefect_rest.records import StateType
from ..failed_run import FailedRun, RunCause
from ..real_error import RealError, real_error

_STATUS = re.compile(r"PrefectHTTPStatusError\W+\w+ error '(\d{3})[^']*' for url '[^']*'")
_UNANSWERED = re.compile(r"Request to \S+ failed|Request failed while attempting to contact the server")
_NO_API = "Failed to reach API at"
_OLD_SERVER = re.compile(r"Found incompatible versions|extra_forbidden|Extra inputs are not permitted")
_REFUSED_SOCKET = "server rejected WebSocket connection: HTTP 403"


def _said(failed: FailedRun) -> str:
    error = real_error(failed)
    return f"{error.quote}\n{error.context}\n{failed.run.state.message}" if error else ""


def _on_server(failed: FailedRun, kind: CauseKind, what: str, step: str, retry: Retry, quote: str) -> RunCause:
    error, origin = real_error(failed) or RealError(quote), Entity("prefect_server", failed.server)
    return RunCause(kind, what, step, retry, quote, error.where, error.traceback, error.task, origin)


def versions_differ(failed: FailedRun) -> RunCause | None:
    said = _said(failed)
    status = _STATUS.search(said)
    # A 422 about a value is the flow's own mistake. One about a field that the server does not know is not.
    is_unknown_request = status and status[1] == "422" and (_OLD_SERVER.search(said) or "Response:" not in said)
    from_engine = (error := real_error(failed)) and not error.where
    if not (
        is_unknown_request
        or "Found incompatible versions" in said
        or (from_engine and ((status and status[1] in ("405", "422")) or _REFUSED_SOCKET in said))
    ):
        return None
    what = f"the Prefect server at {failed.server} rejects its requests, so their Prefect versions likely differ"
    step = (
        f"Compare `prefect version` where {failed.name} runs with the version of the server at {failed.server}. "
        "Upgrade the server first, or pin the client to the server's version."
    )
    quote = status[0] if status else said.partition("\n")[0]
    return _on_server(failed, CauseKind.CONFIGURATION, what, step, Retry.NO, quote)


def server_failed(failed: FailedRun) -> RunCause | None:
    said, server = _said(failed), f"the Prefect server at {failed.server}"
    status = _STATUS.search(said)
    if status and status[1] in ("401", "403"):
        step = f"Renew PREFECT_API_KEY or PREFECT_API_AUTH_STRING where {failed.name} runs."
        return _on_server(failed, CauseKind.CREDENTIALS, f"{server} refuses its key", step, Retry.NO, status[0])
    if status and (status[1].startswith("5") or status[1] in ("408", "429")):
        what, quote = f"{server} answers {status[1]}", status[0]
    elif _is_unanswered(failed, said):
        what, quote = f"{server} does not answer it", failed.run.state.message or said
    else:
        return None
    step = (
        f"Check the load, logs and database of {server}; if that is SQLite, move to PostgreSQL. "
        "Then retry the runs that are safe to repeat."
    )
    return _on_server(failed, CauseKind.INFRASTRUCTURE, what, step, Retry.YES, quote)


def _is_unanswered(failed: FailedRun, said: str) -> bool:
    """The flow's own requests end it as Failed. Only those of the engine, which go to the server, crash it."""
    crashed = failed.run.state.type is StateType.CRASHED and _UNANSWERED.match(failed.run.state.message)
    return bool(crashed) or _NO_API in said
