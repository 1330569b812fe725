"""Remembers delivery keys and event ids as receipts, so that what is sent twice is stored once."""

from collections.abc import Sequence
from hashlib import blake2b

from sqlalchemy import Connection

from ..sql import insert, run_for


def digests(scope: str, keys: Sequence[str | None]) -> list[bytes | None]:
    """Hashes each key. A digest has a fixed size, and does not reveal a secret that the key may hold."""
    return [
        None if key is None else blake2b(f"{scope}\0{key}".encode(errors="surrogatepass"), digest_size=16).digest()
        for key in keys
    ]


def delivery_digest(source: str, key: str) -> list[bytes | None]:
    return digests(f"delivery/{source}", [key])


def recorded(connection: Connection, receipts: Sequence[bytes | None]) -> set[bytes]:
    return {digest for (digest,) in run_for(connection, "SELECT digest FROM receipts WHERE digest IN :ids", receipts)}


def claim(connection: Connection, day: int, receipts: Sequence[bytes | None]) -> list[int]:
    """Records the receipts, and returns the places of those not seen before. None always counts as new."""
    named = sorted({receipt for receipt in receipts if receipt})
    seen = recorded(connection, named)
    insert(connection, "receipts", [{"digest": digest, "day": day} for digest in named if digest not in seen])
    new: list[int] = []
    for place, receipt in enumerate(receipts):
        if receipt not in seen:
            new.append(place)
            if receipt:
                seen.add(receipt)
    return new
