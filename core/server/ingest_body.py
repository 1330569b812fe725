"""Reading a post's body within the stated limits."""

import asyncio
import gzip
import io
import zlib

from fastapi import Request

from ...catalog.errors import InputError, LimitError
from ..sources.files.lines import GZIP_ERRORS, GZIP_MAGIC
from ..sources.limits import BODY_BYTES, BODY_LINES, MB

UPLOAD_S = 60
_TOO_LARGE = f"the body is over the limit of {BODY_BYTES // MB} MB; send it in parts"


def declared_size(request: Request) -> int | None:
    length = request.headers.get("content-length", "")
    if length.isdecimal() and int(length) > BODY_BYTES:
        raise LimitError(_TOO_LARGE)
    return int(length) if length.isdecimal() else None


async def receive(request: Request) -> bytes:
    body = io.BytesIO()  # gives up its bytes without a copy
    async with asyncio.timeout(UPLOAD_S):
        async for chunk in request.stream():
            body.write(chunk)
            if body.tell() > BODY_BYTES:
                raise LimitError(_TOO_LARGE)
    return body.getvalue()


def decompressed(body: bytes, encoding: str) -> bytes:
    """Never inflates more than the limit."""
    encoding = encoding.strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip", "deflate"):
        raise InputError("this Content-Encoding is not supported; send gzip, deflate or none")
    try:
        if encoding == "deflate":
            inflater = zlib.decompressobj()
            body = inflater.decompress(body, BODY_BYTES + 1)
            if len(body) <= BODY_BYTES and not inflater.eof:
                raise EOFError("it ends early")
        elif "gzip" in encoding or body.startswith(GZIP_MAGIC):
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(BODY_BYTES + 1)
    except GZIP_ERRORS as error:
        raise InputError(f"the body cannot be decompressed: {error}") from None
    if len(body) > BODY_BYTES:
        raise LimitError(f"decompressed, {_TOO_LARGE}")
    return body


def check_lines(body: bytes) -> None:
    if len(body) > BODY_LINES and max(body.count(b"\n"), body.count(b"\r")) > BODY_LINES:
        raise LimitError(f"the body has more than the limit of {BODY_LINES:,} lines; send it in parts")
