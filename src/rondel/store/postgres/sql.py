"""Pieces of SQL and parameter formats that the PostgreSQL store's modules share."""

from array import array
from collections.abc import Collection
from typing import Any

import msgspec

from rondel.store.backend import Address

COLUMNS = "namespace, key, value, created, updated, lifetime, expires"
LIVE = "(expires IS NULL OR expires > %(now)s)"
BELOW = "namespace >= %(prefix)s AND namespace < %(end)s"
ADDRESSES = "unnest(%(namespaces)b::text[], %(keys)b::text[]) wanted (namespace, key)"


def hidden(expression: str) -> str:
    """Keeps a value from the planner, which plans a statement on every call if a parameter makes it look cheaper."""
    return f"(SELECT {expression})"


PREFIX, END = hidden("%(prefix)s::text"), hidden("%(end)s::text")


def columns_of(addresses: Collection[Address]) -> dict[str, Any]:
    """The parameters of `ADDRESSES`."""
    return {"namespaces": [address[0] for address in addresses], "keys": [address[1] for address in addresses]}


def as_literal(vector: bytes, brackets: str = "{}") -> str:
    """A vector as the text of a `real[]`, or in square brackets as that of pgvector's type."""
    return brackets[0] + msgspec.json.encode(array("f", vector).tolist())[1:-1].decode() + brackets[1]


def from_array_send(data: bytes) -> bytes:
    """A `real[]` in binary is a header of five words, then a length and a big-endian number for each element."""
    words = array("I", data)[6::2]
    words.byteswap()
    return words.tobytes()
