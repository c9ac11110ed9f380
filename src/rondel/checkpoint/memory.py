"""Threads kept in this process's memory."""

import threading
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from msgspec import Struct

from rondel.checkpoint.backend import Backend, Row, ThreadInfo, Write
from rondel.checkpoint.ids import moment
from rondel.checkpoint.saver import Saver
from rondel.errors import ThreadLostError

__all__ = ["InMemorySaver", "MemorySaver"]


class _Namespace(Struct, gc=False):
    ids: list[str] = []
    """In order."""
    records: dict[str, bytes] = {}
    notes: dict[str, dict[str, bytes]] = {}

    def put(self, checkpoint_id: str, slot: str, data: bytes | None) -> None:
        rows, key = (self.notes.setdefault(checkpoint_id, {}), slot) if slot else (self.records, checkpoint_id)
        if data is None:
            rows.pop(key, None)
        else:
            rows[key] = data
        index = bisect_left(self.ids, checkpoint_id)
        listed = self.ids[index : index + 1] == [checkpoint_id]
        has_rows = checkpoint_id in self.records or bool(self.notes.get(checkpoint_id))
        if listed != has_rows:
            self.ids[index : index + listed] = [checkpoint_id] * has_rows

    def rows(self, ids: list[str]) -> list[Row]:
        rows: list[Row] = []
        for found in ids:
            if found in self.records:
                rows.append((found, "", self.records[found]))
            if found in self.notes:
                for slot, data in sorted(self.notes[found].items()):
                    rows.append((found, slot, data))
        return rows


_NOTHING = _Namespace()
_MOST_UNFILED = 256
_data_of = itemgetter(3)


class MemoryBackend(Backend):
    blocking = False
    in_process = True

    def __init__(self) -> None:
        self._threads: dict[str, dict[str, _Namespace]] = {}
        self._unfiled = defaultdict[str, list[Write]](list)
        """Writes are filed when their thread is next read, which many never are, or when one deletes a row."""
        self._updated: dict[str, float] = {}
        self._owners: dict[str, str] = {}
        self._lock = threading.RLock()

    def claim(self, thread_id: str, owner: str) -> bool:
        return self._owners.setdefault(thread_id, owner) == owner

    def release(self, thread_id: str, owner: str) -> None:
        if self._owners.get(thread_id) == owner:
            del self._owners[thread_id]

    def write(self, thread_id: str, owner: str, writes: Sequence[Write]) -> None:
        with self._lock:
            if self._owners.get(thread_id) != owner:
                raise ThreadLostError(f"Thread {thread_id!r} has gone to another run.")
            self._updated[thread_id] = moment()
            unfiled = self._unfiled[thread_id]
            unfiled += writes
            if len(unfiled) > _MOST_UNFILED or (len(writes) > 1 and None in map(_data_of, writes)):
                self._filed(thread_id)

    def _filed(self, thread_id: str) -> dict[str, _Namespace]:
        """The thread's namespaces, with all that has been written to them. Call this under the lock."""
        if thread_id not in self._unfiled:
            return self._threads.get(thread_id, {})
        thread = self._threads.setdefault(thread_id, {})
        for namespace, checkpoint_id, slot, data in self._unfiled.pop(thread_id):
            space = thread.get(namespace) or thread.setdefault(namespace, _Namespace())
            if not slot and data is not None and (not space.ids or space.ids[-1] < checkpoint_id):
                space.ids.append(checkpoint_id)
                space.records[checkpoint_id] = data
            elif slot and data is not None and checkpoint_id in space.records:
                space.notes.setdefault(checkpoint_id, {})[slot] = data
            else:
                space.put(checkpoint_id, slot, data)
        return thread

    def erase(self, thread_id: str, owner: str, keep: Sequence[Write] = ()) -> None:
        with self._lock:
            updated = self._updated.get(thread_id, moment())
            self.write(thread_id, owner, ())
            self._filed(thread_id)
            del self._threads[thread_id], self._updated[thread_id]
            if keep:
                self.write(thread_id, owner, keep)
                self._updated[thread_id] = updated

    def updated_at(self, thread_id: str) -> float | None:
        return self._updated.get(thread_id)

    def last_write(self, thread_id: str) -> Write | None:
        unfiled = self._unfiled.get(thread_id)
        return unfiled[-1] if unfiled else None

    def latest(self, thread_id: str, namespace: str, before: str | None = None, limit: int = 1) -> list[Row]:
        if thread_id not in self._updated:
            return []
        with self._lock:
            space = self._filed(thread_id).get(namespace, _NOTHING)
            if before is None and limit == 1 and space.ids and space.ids[-1] in space.records:
                return space.rows(space.ids[-1:])
            found: list[str] = []
            index = len(space.ids) if before is None else bisect_left(space.ids, before)
            while index and len(found) < limit:
                index -= 1
                if space.ids[index] in space.records:
                    found.append(space.ids[index])
            return space.rows(found[::-1])

    def read(
        self, thread_id: str, namespace: str, first: str = "", last: str | None = None, limit: int | None = None
    ) -> list[Row]:
        with self._lock:
            space = self._filed(thread_id).get(namespace, _NOTHING)
            ids = space.ids
            start, stop = bisect_left(ids, first), len(ids) if last is None else bisect_right(ids, last)
            return space.rows(ids[start : stop if limit is None else min(stop, start + limit)])[:limit]

    def namespaces(self, thread_id: str) -> list[str]:
        with self._lock:
            return sorted(name for name, space in self._filed(thread_id).items() if space.ids)

    def threads(self) -> list[ThreadInfo]:
        with self._lock:
            found = [ThreadInfo(*entry) for entry in self._updated.items() if self.namespaces(entry[0])]
        return sorted(found, key=lambda info: info.updated_at, reverse=True)


class InMemorySaver(Saver):
    """Keeps every promise but one: its threads end with the process."""

    def __init__(self, *, serde: Any = None, wait_timeout: float = 300.0) -> None:
        super().__init__(MemoryBackend(), serde=serde, wait_timeout=wait_timeout)


MemorySaver = InMemorySaver
