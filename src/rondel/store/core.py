"""The store that every backend gets: batches, lifetimes and search."""

import asyncio
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from rondel.db import Closing
from rondel.store import values
from rondel.store.backend import Address, Backend, Row, Write, now
from rondel.store.base import BaseStore, GetOp, IndexConfig, Item, ListNamespacesOp, Op, PutOp, Result, SearchItem
from rondel.store.base.interface import Index, _make, minutes_to_live, refreshes, writable
from rondel.store.base.ops import NOT_PROVIDED, NotProvided, SearchOp, TTLConfig, checked, dotted, is_storable
from rondel.store.indexing import Indexer, Vectors
from rondel.store.search import Search, list_namespaces
from rondel.store.sweeper import Sweeper
from rondel.store.vectors import VectorCache

MAX_ADDRESS_BYTES = 2600  # PostgreSQL can't index more.
_MINUTE = 60_000_000
_LONGEST_LIFETIME = 100 * 366 * 24 * 60 * _MINUTE
_NO_VECTORS: Vectors = {}


class Store(BaseStore, Closing):
    """In a batch, the reads see the store as it was before; then the writes land together, or none does."""

    supports_ttl = True
    _lists_unscored = False
    """Whether a semantic search goes on to the items that have no vectors."""

    def __init__(
        self, backend: Backend, index: IndexConfig | None, ttl: TTLConfig | None, read_only: bool = False
    ) -> None:
        self.index_config = index or None
        self.ttl_config = ttl
        self.read_only = read_only
        self._backend = backend
        self._indexer = Indexer(index) if index else None
        self.embeddings = self._indexer and self._indexer.embeddings
        self._vectors = VectorCache(self._indexer.distance if self._indexer else "")
        self._sweeper = Sweeper()
        self._last_write = 0
        self._next_sweep = 0

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        return self._run(ops, self._indexer.embed(ops) if self._indexer else _NO_VECTORS)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        return await self._arun(ops, await self._indexer.aembed(ops) if self._indexer else _NO_VECTORS)

    def sweep_ttl(self) -> Any:
        """Delete the expired items, and count them. Writing does this too, about once a minute."""
        return self._sweep()

    def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> Any:
        """Delete expired items in the background. Returns a future that is done once the sweeper has stopped."""
        minutes = sweep_interval_minutes or (self.ttl_config or {}).get("sweep_interval_minutes") or 5
        return self._sweeper.start(self, type(self)._sweep, minutes * 60)

    def stop_ttl_sweeper(self, timeout: float | None = None) -> Any:
        """Whether the sweeper stopped within `timeout` seconds."""
        return self._sweeper.stop(timeout)

    def close(self) -> None:
        self._sweeper.stop(None)
        self._backend.close()

    def _sweep(self) -> int:
        return self._backend.ready().sweep()

    async def _arun(self, ops: Sequence[Op], vectors: Vectors) -> list[Result]:
        return await asyncio.to_thread(self._run, ops, vectors)

    def get(self, namespace: tuple[str, ...], key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        # A lone get or put needs none of a batch's bookkeeping, unless a subclass wants to see every batch.
        if type(self).batch is not _OWN_BATCH:
            return super().get(namespace, key, refresh_ttl=refresh_ttl)
        backend = self._backend.ready()
        row = backend.get_one(*_address(namespace, key))
        if row is None:
            return None
        if row[5] is not None and refreshes(self, refresh_ttl):
            self._refresh(backend, [row])
        return values.as_item(Item, row, values.unpack(row, self.read_only))

    def put(
        self,
        namespace: tuple[str, ...],
        key: str,
        value: Mapping[str, Any],
        index: Index = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        if type(self).batch is not _OWN_BATCH or value is None or (self._indexer and index is not False):
            return super().put(namespace, key, value, index, ttl=ttl)
        row = self._row(_address(namespace, key, _writable), value, minutes_to_live(self, ttl))
        return self._writer().write_one(row)

    def _do(self, op: Op) -> Any:
        if type(self).batch is _OWN_BATCH:
            if type(op) is SearchOp and not op.query:
                return self._search(self._backend.ready(), op, None)
            if type(op) is ListNamespacesOp:
                return list_namespaces(self._backend.ready(), op)
        return self.batch([op])[0]

    def _run(self, ops: Sequence[Op], vectors: Vectors) -> list[Result]:
        backend = self._backend.ready()
        results: list[Result] = [None] * len(ops)
        gets: dict[int, GetOp] = {}
        changes: dict[Address, Write | None] = {}
        for position, op in enumerate(ops):
            if isinstance(op, PutOp):
                if op.value is None:
                    changes[_address(op.namespace, op.key)] = None
                else:
                    row = self._row(_address(op.namespace, op.key), op.value, op.ttl)
                    changes[row[:2]] = _make(Write, (row, vectors.get(position, ())))
            elif isinstance(op, GetOp):
                gets[position] = op
            elif isinstance(op, SearchOp):
                results[position] = self._search(backend, op, vectors.get(position))
            elif isinstance(op, ListNamespacesOp):
                results[position] = list_namespaces(backend, op)
            else:
                raise ValueError(f"Unknown operation type: {type(op).__name__}.")
        if gets:
            for position, item in zip(gets, self._get(backend, list(gets.values())), strict=True):
                results[position] = item
        if changes:
            deletes = [address for address, write in changes.items() if write is None]
            self._writer().write([write for write in changes.values() if write], deletes)
        return results

    def _get(self, backend: Backend, ops: Sequence[GetOp]) -> list[Item | None]:
        rows = backend.get([_address(op.namespace, op.key) for op in ops])
        self._refresh(backend, [row for op, row in zip(ops, rows, strict=True) if row and op.refresh_ttl])
        return [row and values.as_item(Item, row, values.unpack(row, self.read_only)) for row in rows]

    def _search(self, backend: Backend, op: SearchOp, query: list[bytes] | None) -> list[SearchItem]:
        search = Search(backend, op, self.read_only)
        hits = search.by_similarity(query[0], self._vectors, self._lists_unscored) if query else search.in_order()
        items, mortal = [], []
        for row, value, score in hits:
            item = values.as_item(SearchItem, row, value)
            item.score = score
            items.append(item)
            if row[5] is not None:
                mortal.append(row)
        if mortal and op.refresh_ttl:
            self._refresh(backend, mortal)
        return items

    def _refresh(self, backend: Backend, rows: Sequence[Any]) -> None:
        # A read becomes a write only if that gains the item a second, or a hundredth of its lifetime.
        moment = now()
        due = [row[:2] for row in rows if row[5] and moment + row[5] - row[6] > min(row[5] // 100, 1_000_000)]
        if due and not self.read_only:
            backend.refresh(due)

    def _row(self, address: Address, value: Any, ttl: float | None) -> Row:
        namespace, key = address
        if len(namespace) + len(key) > MAX_ADDRESS_BYTES // 4 and len((namespace + key).encode()) > MAX_ADDRESS_BYTES:
            raise ValueError(f"A namespace and key may take {MAX_ADDRESS_BYTES} bytes together: {key[:40]!r}...")
        data = values.pack(value, namespace, key)
        # Strictly increasing, so that this store's writes keep their order on a coarse clock.
        moment = now()
        moment = self._last_write = moment if moment > self._last_write else self._last_write + 1
        if ttl is None:
            return namespace, key, data, moment, moment, None, None
        if math.isnan(ttl) or ttl < 0:
            raise ValueError(f"ttl is a number of minutes and cannot be {ttl}.")
        lifetime = round(min(ttl * _MINUTE, _LONGEST_LIFETIME))
        return namespace, key, data, moment, moment, lifetime, moment + lifetime

    def _writer(self) -> Backend:
        backend = self._backend.ready()
        if self._last_write >= self._next_sweep:
            self._next_sweep = self._last_write + _MINUTE
            backend.sweep()
        return backend


_OWN_BATCH = Store.batch


@lru_cache(maxsize=4096)
def _writable(namespace: tuple[str, ...]) -> str:
    return dotted(writable(namespace))


def _address(namespace: Any, key: Any, as_text: Callable[[tuple[str, ...]], str] = dotted) -> Address:
    try:
        text = as_text(namespace if type(namespace) is tuple else checked(namespace))
    except TypeError:
        text = as_text(checked(namespace))
    key = str(key)
    if not (key.isprintable() or is_storable(key)):
        raise ValueError(f"The key {key!r} cannot contain NUL or lone surrogates.")
    return text, key
