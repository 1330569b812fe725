"""Columns as bytes. A blob is named sections, each compressed alone so that a reader opens only what it needs."""

import json
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
import zstandard

from .columns import Floats, Ints

_HEADER_BYTES = 4


class _Codecs(threading.local):
    """zstandard's contexts are dear to make and not safe to share."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1)
        self.decompressor = zstandard.ZstdDecompressor()


_codecs = _Codecs()


def pack_json(value: object) -> bytes:
    try:
        data = orjson.dumps(value)
    except orjson.JSONEncodeError:  # half a surrogate pair, which must not cost its delivery
        data = json.dumps(value, ensure_ascii=False).encode(errors="replace")
    return _codecs.compressor.compress(data)


def unpack_json(data: bytes | memoryview) -> Any:
    return orjson.loads(_codecs.decompressor.decompress(data))


def pack_ints(values: Ints) -> bytes:
    """In the fewest bytes that hold them all, with like bytes together, which compress better."""
    width = next(w for w in (1, 2, 4, 8) if -(1 << 8 * w - 1) <= values.min() and values.max() < 1 << 8 * w - 1)
    planes = values.astype(f"<i{width}").view(np.uint8).reshape(-1, width).T
    return bytes([width]) + _codecs.compressor.compress(planes.tobytes())


def unpack_ints(data: memoryview) -> Ints:
    width = data[0]
    planes = np.frombuffer(_codecs.decompressor.decompress(data[1:]), np.uint8).reshape(width, -1)
    values = np.empty((planes.shape[1], width), np.uint8)
    for place in range(width):
        values[:, place] = planes[place]
    return values.view(f"<i{width}").ravel()


def pack_steps(values: Ints) -> bytes:
    """For values that change little from one to the next."""
    steps = np.diff(values, prepend=values[0])
    return int(values[0]).to_bytes(8, "little", signed=True) + pack_ints(steps)


def unpack_steps(data: memoryview) -> Ints:
    steps = unpack_ints(data[8:]).astype(np.int64)
    steps[0] = int.from_bytes(data[:8], "little", signed=True)
    return np.cumsum(steps, out=steps)


def pack_floats(values: Floats) -> bytes:
    return _codecs.compressor.compress(values.astype("<f8").tobytes())


def unpack_floats(data: memoryview) -> Floats:
    return np.frombuffer(_codecs.decompressor.decompress(data), "<f8")


def pack_values(values: Floats) -> bytes:
    """Rows of total, lowest and highest. One row stands for all three where each cell has a single sample."""
    return pack_floats(values[0] if (values == values[0]).all() else values)


def unpack_values(data: memoryview, cells: int) -> Floats:
    return np.broadcast_to(unpack_floats(data).reshape(-1, cells), (3, cells))


def join_sections(sections: Mapping[str, bytes]) -> bytes:
    header = orjson.dumps({name: len(data) for name, data in sections.items()})
    return b"".join((len(header).to_bytes(_HEADER_BYTES, "little"), header, *sections.values()))


def split_sections(blob: bytes) -> dict[str, memoryview]:
    view = memoryview(blob)
    start = _HEADER_BYTES + int.from_bytes(view[:_HEADER_BYTES], "little")
    sections: dict[str, memoryview] = {}
    for name, length in orjson.loads(view[_HEADER_BYTES:start]).items():
        sections[name] = view[start : start + length]
        start += length
    return sections
