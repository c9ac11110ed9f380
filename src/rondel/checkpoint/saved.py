"""A checkpoint in memory: its record, and the state that the record leads to."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import xxhash
from msgspec import Struct

from rondel.checkpoint.delta import Borrow, Decode, Delta, apply
from rondel.checkpoint.record import Note, Pending, Record
from rondel.codec import loads
from rondel.codec.shadow import restore
from rondel.constants import MISSING
from rondel.errors import DecodeError

State = dict[str, Any]
"""Shadows by key. A state is never changed once it belongs to a checkpoint."""

NO_STATE: State = {}
_NO_NOTES: Mapping[str, Note] = MappingProxyType({})

BOOKKEEPING = "__rondel_"
"""The prefix of state keys that the engine keeps for itself."""


def task_id(namespace: str, checkpoint_id: str, position: int | str) -> str:
    digits = xxhash.xxh3_128_hexdigest(f"{checkpoint_id}/{position}/{namespace}".encode())
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def node_of(pending: str | Pending) -> str:
    return pending if isinstance(pending, str) else pending.node


def resolve(key: str, delta: Delta, state: State, outer: State, decode: Decode) -> Any:
    """The shadow that `delta` leads to from `state[key]`, or from `outer[key]` if it borrows."""
    if type(delta) is Borrow:
        state, delta = outer, delta.delta
    old = state.get(key, MISSING)
    if old is MISSING and type(delta) is not bytes:
        raise DecodeError(f"A stored change to {key!r} has no value to start from.")
    return apply(old, delta, decode)


class Saved(Struct, eq=False, gc=False):
    namespace: str
    id: str
    record: Record
    state: State
    decode: Decode = loads
    outer: State = {}
    """The enclosing graph's state, if the record borrows from it."""
    data: bytes = b""
    """The record as a row."""
    weight: int = 0
    """What loading it costs, in bytes read since the last snapshot."""
    notes: Mapping[str, Note] = _NO_NOTES
    """By slot."""
    successor: Saved | None = None
    """The checkpoint whose `results` say what this one's tasks wrote, where the journal was asked for it."""
    newest_until: object = None
    """A write. Until another follows it, the checkpoint is its thread's newest, and `notes` has all its notes."""

    def values(self) -> dict[str, Any]:
        """A fresh copy of the state."""
        return {key: restore(shadow) for key, shadow in self.state.items() if not key.startswith(BOOKKEEPING)}

    def value(self, key: str, delta: Delta) -> Any:
        """The value that a delta from this checkpoint's state stands for."""
        if type(delta) is bytes:
            return self.decode(delta)
        return restore(resolve(key, delta, self.state, self.outer, self.decode))

    def argument(self, pending: str | Pending) -> Any:
        """A pending task's own input, or `MISSING` if it reads the state."""
        if isinstance(pending, str) or pending.arg is None:
            return MISSING
        if isinstance(pending.arg, bytes):
            return self.decode(pending.arg)
        return {key: self.value(pending.aliases.get(key, key), delta) for key, delta in pending.arg.items()}

    def task_id(self, position: int) -> str:
        pending = self.record.next[position]
        return (not isinstance(pending, str) and pending.id) or task_id(self.namespace, self.id, position)

    def metadata(self) -> dict[str, Any]:
        record = self.record
        own = {"source": record.source, "step": record.step, "parents": dict(record.parents)}
        return own | self.decode(record.metadata) if record.metadata else own

    def last_ran(self) -> list[str]:
        record = self.record
        if record.source == "loop" and record.results:
            results = record.results
            return [results[0].node] if len(results) == 1 else list({result.node: None for result in results})
        return record.ran
