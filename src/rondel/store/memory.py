"""A store in this process's memory."""

import asyncio
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice, takewhile
from typing import Any

from rondel.store.backend import Address, Backend, Embedded, Row, Sieve, Write, now
from rondel.store.base import IndexConfig, Item, Op, Result, TTLConfig
from rondel.store.base.interface import Index
from rondel.store.base.ops import NOT_PROVIDED, NotProvided
from rondel.store.columns import Columns
from rondel.store.core import Store
from rondel.store.indexing import Vectors

_OWN_BATCHES = (Store.batch, Store.abatch)


class MemoryBackend(Backend):
    def __init__(self) -> None:
        self._rows: dict[str, dict[str, Row]] = {}
        self._below: dict[str, dict[str, dict[str, Row]]] = {}
        """For each prefix, the namespaces in and below it, oldest first."""
        self._mortal: set[Address] = set()
        self._vectors: dict[Address, tuple[int, Sequence[bytes]]] = {}
        """With the mark of their write, oldest first."""
        self._mark = 0
        self._columns = Columns()
        self._lock = threading.RLock()

    def get_one(self, namespace: str, key: str) -> Row | None:
        rows = self._rows.get(namespace)
        row = rows.get(key) if rows else None
        return row if row is None or row[6] is None or row[6] > now() else None

    def get(self, addresses: Sequence[Address]) -> Sequence[Row | None]:
        with self._lock:  # So that no batch is seen half written.
            return super().get(addresses)

    def scan[T](
        self, prefix: str, sieve: Sieve, offset: int, limit: int | None, take: Callable[[Iterable[Row]], T]
    ) -> T:
        with self._lock:
            rows = self._live(chain.from_iterable(map(dict.values, self._below.get(prefix, {}).values())))
            for field in sieve.fields:
                rows = self._columns.passing(rows, field)
            return take(islice(rows, offset, None if limit is None else offset + limit))

    def namespaces(self, prefix: str) -> list[str]:
        with self._lock:
            below = self._below.get(prefix, {})
            return [name for name, rows in below.items() if not self._mortal or any(self._live(rows.values()))]

    def write(self, writes: Sequence[Write], deletes: Sequence[Address]) -> None:
        with self._lock:
            for address in deletes:
                self._delete(address)
            for row, vectors in writes:
                self.write_one(row)
                if vectors:
                    self._mark += 1
                    self._vectors[row[:2]] = (self._mark, vectors)

    def write_one(self, row: Row) -> None:
        namespace, key, data, _, updated, lifetime, expires = row
        with self._lock:
            rows = self._rows.get(namespace) or self._open(namespace)
            if old := rows.get(key):
                if old[6] is not None or self._vectors or self._columns.recent:
                    self._forget_extras(old)
                if old[6] is None or old[6] > updated:
                    row = (namespace, key, data, old[3], updated, lifetime, expires)
            rows[key] = row
            if expires is not None:
                self._mortal.add((namespace, key))

    def refresh(self, addresses: Sequence[Address]) -> None:
        with self._lock:
            for row in self.get(addresses):
                if row is not None and row[5] is not None:
                    self._rows[row[0]][row[1]] = (*row[:6], now() + row[5])

    def sweep(self) -> int:
        with self._lock:
            mortal = list(self._mortal)
            expired = [address for address, row in zip(mortal, self.get(mortal), strict=True) if row is None]
            self.write((), expired)
        return len(expired)

    def vectors(self, prefix: str, since: int, take: Callable[[Iterable[Embedded]], Any]) -> int:
        with self._lock:
            addresses: Iterable[Address]
            if since:
                recent = takewhile(lambda address: self._vectors[address][0] > since, reversed(self._vectors))
                addresses = (address for address in recent if address[0].startswith(prefix))
            else:
                addresses = ((name, key) for name, rows in self._below.get(prefix, {}).items() for key in rows)
            take(
                (name, key, self._rows[name][key][4], vector)
                for name, key in addresses
                for vector in self._vectors.get((name, key), (0, ()))[1]
            )
            return self._mark

    def _live(self, rows: Iterable[Row]) -> Iterable[Row]:
        if not self._mortal:
            return rows
        moment = now()
        return (row for row in rows if row[6] is None or row[6] > moment)

    def _open(self, namespace: str) -> dict[str, Row]:
        rows = self._rows[namespace] = {}
        for prefix in _prefixes(namespace):
            self._below.setdefault(prefix, {})[namespace] = rows
        return rows

    def _delete(self, address: Address) -> None:
        namespace, key = address
        rows = self._rows.get(namespace, {})
        if (old := rows.pop(key, None)) is None:
            return
        self._forget_extras(old)
        if not rows:
            del self._rows[namespace]
            for prefix in _prefixes(namespace):
                del self._below[prefix][namespace]
                if not self._below[prefix]:
                    del self._below[prefix]

    def _forget_extras(self, row: Row) -> None:
        self._mortal.discard(address := row[:2])
        self._vectors.pop(address, None)
        self._columns.forget(row)


def _prefixes(namespace: str) -> list[str]:
    return ["", *(namespace[: position + 1] for position, character in enumerate(namespace) if character == ".")]


class InMemoryStore(Store):
    """Searches return items in the order in which they were first stored, one namespace after another."""

    _lists_unscored = True

    def __init__(self, *, index: IndexConfig | None = None, ttl: TTLConfig | None = None) -> None:
        super().__init__(MemoryBackend(), index, ttl)

    async def aget(self, namespace: tuple[str, ...], key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        # There is nothing to wait for, unless a subclass has its own way with batches.
        if (type(self).batch, type(self).abatch) == _OWN_BATCHES:
            return Store.get(self, namespace, key, refresh_ttl=refresh_ttl)
        return await super().aget(namespace, key, refresh_ttl=refresh_ttl)

    async def aput(
        self,
        namespace: tuple[str, ...],
        key: str,
        value: Mapping[str, Any],
        index: Index = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        if (type(self).batch, type(self).abatch) == _OWN_BATCHES and value is not None and self._indexer is None:
            return Store.put(self, namespace, key, value, index, ttl=ttl)
        return await super().aput(namespace, key, value, index, ttl=ttl)

    async def _arun(self, ops: Sequence[Op], vectors: Vectors) -> list[Result]:
        # Ranking many vectors takes long enough to hold up the event loop.
        return await asyncio.to_thread(self._run, ops, vectors) if vectors else self._run(ops, vectors)
