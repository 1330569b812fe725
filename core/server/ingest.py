"""The ingest endpoint. A reply of 200 means that the events are on disk."""

import asyncio
import hmac
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import asdict
from functools import cache
from typing import cast

import orjson
from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect

from ...catalog.errors import InputError, LimitError, StoreError, TriageError, unknown
from ...catalog.references import Resolver
from ...catalog.sources import Source
from ..rules.project import Project
from ..sources.connector import connector_of
from ..sources.files.lines import GZIP_MAGIC
from ..sources.intake import Receipt, load_body
from ..sources.limits import MB
from ..text.masking import mask
from .ingest_body import UPLOAD_S, check_lines, declared_size, decompressed, receive
from .ingest_token import ingest_token

_REJECTED_KEYS = {"logs": "rejectedLogRecords", "metrics": "rejectedDataPoints", "traces": "rejectedSpans"}
_PROTOBUF = "application/x-protobuf"


class _RefusedError(TriageError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


_UNAUTHORIZED = 401, "send `Authorization: Bearer` with the ingest token, or the source's signature"


def _json(status: int, content: object) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


class _Endpoint:
    def __init__(self, project: Project) -> None:
        self._project, self._token = project, ingest_token(project.settings).encode()
        self._sources = {source.name: source for source in project.catalog.sources}
        # Memory stays bounded however many clients post, and a small post never waits behind the large ones.
        self._large_uploads, self._unproven_uploads = asyncio.Semaphore(2), asyncio.Semaphore(1)
        self._large_work, self._small_work = ThreadPoolExecutor(1), ThreadPoolExecutor(4)
        self._resolve = cast(Resolver, cache(project.resolve))
        self._signing = {source.name for source in project.catalog.sources if self._checks_signatures(source)}

    def _checks_signatures(self, source: Source) -> bool:
        """Resolves its secret now, so that a stranger's post never makes us look anything up."""
        try:
            connector_of(source).is_signed({}, b"", self._resolve)
        except TriageError as error:
            logging.getLogger(__name__).warning("source %s takes no signed posts: %s", source.name, error)
            return False
        return connector_of(source).takes_signatures()

    async def health(self, _: Request) -> Response:
        return _json(200, {"status": "ok"})

    async def events(self, request: Request) -> Response:
        try:
            receipt = await self._accept(request, self._source(request), lambda body: body)
        except TriageError as error:
            return _failure(request, error)
        is_unreadable = receipt.rejected and not receipt.accepted + receipt.duplicates
        return _json(400 if is_unreadable else 200, asdict(receipt))

    async def otlp(self, request: Request) -> Response:
        signal, is_protobuf = request.url.path.rpartition("/")[2], _is_protobuf(request)

        def as_json(body: bytes) -> bytes:
            from ..sources.connectors.otlp_protobuf import json_lines

            return json_lines(signal, body)

        try:
            receipt = await self._accept(request, self._otlp_source(request, signal), as_json if is_protobuf else bytes)
            if receipt.rejected and not receipt.accepted + receipt.duplicates:
                raise InputError(receipt.errors[0])
        except TriageError as error:
            return _failure(request, error)
        partial = {_REJECTED_KEYS[signal]: str(receipt.rejected), "errorMessage": "; ".join(receipt.errors[:3])}
        reply = {"partialSuccess": partial} if receipt.errors else {}
        if not is_protobuf:
            return _json(200, reply)
        from ..sources.connectors.otlp_protobuf import encode_reply

        return Response(encode_reply(signal, reply), media_type=_PROTOBUF)

    def _has_token(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode("latin-1"), self._token)

    def _source(self, request: Request) -> Source:
        """A stranger learns nothing of which sources exist, and has no body read unless it could be signed."""
        source = self._sources.get(name := request.path_params["source"])
        if not (self._has_token(request) or name in self._signing):
            raise _RefusedError(*_UNAUTHORIZED)
        if source is None:
            raise _RefusedError(404, unknown("source", name[:100], self._sources))
        return source

    def _otlp_source(self, request: Request, signal: str) -> Source:
        if not self._has_token(request):
            raise _RefusedError(*_UNAUTHORIZED)
        sources = {name: source for name, source in self._sources.items() if connector_of(source).traits.takes_otlp}
        name = request.path_params.get("source") or (next(iter(sources)) if len(sources) == 1 else signal)
        if name not in sources:
            choices = ", ".join(f"/ingest/{name}/v1/{signal}" for name in sources)
            raise _RefusedError(404, f"post to one of {choices}" if sources else "no source has `connector: otlp`")
        return sources[name]

    async def _accept(self, request: Request, source: Source, convert: Callable[[bytes], bytes]) -> Receipt:
        size, has_token = declared_size(request), self._has_token(request)
        is_large = size is None or size > MB
        async with (self._large_uploads if has_token else self._unproven_uploads) if is_large else nullcontext():
            try:
                body = await receive(request)
            except (TimeoutError, ClientDisconnect):
                raise _RefusedError(408, f"the body did not arrive within {UPLOAD_S}s") from None
            config, headers = connector_of(source), request.headers
            if not (has_token or await asyncio.to_thread(config.is_signed, headers, body, self._resolve)):
                raise _RefusedError(*_UNAUTHORIZED)

            def store() -> Receipt:
                content = convert(config.content(decompressed(body, headers.get("content-encoding", ""))))
                check_lines(content)
                key, is_csv = config.delivery_key(headers, body), "text/csv" in headers.get("content-type", "")
                return load_body(source, content, self._project.events, now=time.time(), key=key, is_csv=is_csv)

            may_be_large = len(body) > MB or "content-encoding" in headers or body.startswith(GZIP_MAGIC)
            return await asyncio.wrap_future((self._large_work if may_be_large else self._small_work).submit(store))


def _is_protobuf(request: Request) -> bool:
    return "protobuf" in request.headers.get("content-type", "")


def _failure(request: Request, error: TriageError) -> Response:
    statuses = ((LimitError, 413), (InputError, 400), (StoreError, 503))
    status = (
        error.status
        if isinstance(error, _RefusedError)
        else next((n for kind, n in statuses if isinstance(error, kind)), 500)
    )
    message = str(error) if isinstance(error, _RefusedError) else mask(str(error))
    if _is_protobuf(request):
        from ..sources.connectors.otlp_protobuf import encode_error

        response = Response(encode_error(message), status, media_type=_PROTOBUF)
    else:
        response = _json(status, {"error": message})
    response.headers.update({401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}.get(status, {}))
    return response


def create_app(project: Project) -> FastAPI:
    endpoint = _Endpoint(project)
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.add_route("/ingest/{source}", endpoint.events, ["POST"])
    app.add_route("/health", endpoint.health, ["GET"])
    for signal in _REJECTED_KEYS:
        app.add_route(f"/v1/{signal}", endpoint.otlp, ["POST"])
        app.add_route(f"/ingest/{{source}}/v1/{signal}", endpoint.otlp, ["POST"])
    return app
