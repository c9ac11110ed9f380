"""What the stores on SQLite, PostgreSQL and Redis share, including how they take over LangGraph's items.

LangGraph's items are copied into rondel's tables on a store's first use. A stamp records which version of each has been
seen, and a write or delete here stamps the item too. So only what LangGraph writes afterwards is ever copied again.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, Self

import msgspec

from rondel.db import Database
from rondel.errors import EncodeError
from rondel.store import values
from rondel.store.backend import NO_SIEVE, Address, Backend, Embedded, Row, Write
from rondel.store.base import IndexConfig, Op, TTLConfig
from rondel.store.base.batch import in_company
from rondel.store.core import Store

CHUNK = 500

logger = logging.getLogger(__name__)


class Legacy(NamedTuple):
    """An item in LangGraph's tables."""

    prefix: str
    key: str
    stamp: str
    json: bytes
    created: int
    updated: int
    ttl_minutes: float | None
    expires: int | None
    vectors: Sequence[bytes]

    def as_write(self) -> Write:
        try:
            data = values.pack(msgspec.json.decode(self.json), "", self.key)
        except msgspec.DecodeError, EncodeError, RecursionError, UnicodeError:
            data = b"\xc1"  # Reading it is an error that names the item, and the others stay readable.
        lifetime = None if self.ttl_minutes is None or self.expires is None else round(self.ttl_minutes * 60e6)
        return Write(
            (self.prefix + ".", self.key, data, self.created, self.updated, lifetime, self.expires), self.vectors
        )


class DatabaseBackend[DatabaseT: Database](Backend):
    """Scans return the most recently written items first."""

    def __init__(self, database: DatabaseT) -> None:
        self.db = database
        self.has_legacy = False
        self._is_ready = False
        self._has_warned = False
        self._snapshot: tuple[Backend, float] = (self, 0.0)

    def find_legacy(self) -> bool:
        """Whether LangGraph's tables are in this database."""
        return False

    def unseen(self, after: Address) -> list[Legacy]:
        """The next `CHUNK` of LangGraph's items that have no stamp for their present version."""
        return []

    def adopt(self, items: Sequence[Legacy]) -> None:
        """Stamp the items and, in the same transaction, write those that nobody had stamped meanwhile."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Whatever else a first use calls for."""

    def ready(self) -> Backend:
        if self._is_ready:
            return self
        if time.monotonic() < self._snapshot[1]:
            return self._snapshot[0]
        exists = self.db.exists()
        self.has_legacy = self.find_legacy()
        if self.db.read_only and (not exists or next(self._unseen_chunks(), None)):
            return self._take_snapshot()
        if not self.db.read_only:
            for items in self._unseen_chunks():
                self.adopt(items)
        self.prepare()
        self._is_ready = True
        return self

    def everything(self) -> Iterator[list[Write]]:
        """The items, rondel's and then those of LangGraph's that are unseen, without changing anything."""
        if self.db.exists():
            vectors: dict[Address, list[bytes]] = {}

            def collect(embedded: Iterable[Embedded]) -> None:
                vectors.update((at, [entry[3] for entry in group]) for at, group in groupby(embedded, itemgetter(0, 1)))

            self.vectors("", 0, collect)
            addresses = self.scan("", NO_SIEVE, 0, None, lambda rows: [row[:2] for row in rows])
            for start in range(0, len(addresses), CHUNK):
                rows = filter(None, self.get(addresses[start : start + CHUNK]))
                yield [Write(row, vectors.get(row[:2], ())) for row in rows]
        self.has_legacy = self.find_legacy()
        for items in self._unseen_chunks():
            yield [item.as_write() for item in items]

    def warn_of_copies(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "A deleted item stays hidden, but LangGraph's tables in %s still hold a copy. Once you no longer need "
                "them, run: DROP TABLE IF EXISTS store_vectors; DROP TABLE store;",
                self.db.name,
            )

    def close(self) -> None:
        self._is_ready = False
        self.db.close()

    def _unseen_chunks(self) -> Iterator[list[Legacy]]:
        after = ("", "")
        while self.has_legacy and (items := self.unseen(after)):
            yield items
            after = (items[-1].prefix, items[-1].key)

    def _take_snapshot(self) -> Backend:
        """A reader may not copy LangGraph's items into the database, so it copies everything into memory."""
        from rondel.store.sqlite.backend import SqliteBackend

        snapshot = SqliteBackend(":memory:")
        started = time.monotonic()
        for writes in self.everything():
            snapshot.write(writes, ())
        took = time.monotonic() - started
        self._snapshot = (snapshot, started + 20 * took if took > 0.1 else 0.0)
        return snapshot


def not_outdated(writes: Sequence[Write], present: Sequence[Row | None], slack: int = 0) -> list[Write]:
    """The writes that would replace no later version. `slack` allows for times that were rounded down."""
    return [write for write, row in zip(writes, present, strict=True) if row is None or row[4] <= write.row[4] + slack]


class DatabaseStore(Store):
    """Serves sync and async callers, with or without `with`. Searches return the latest written first."""

    _backend: DatabaseBackend[Any]

    def __init__(
        self, conn: Any, backend: DatabaseBackend[Any], index: IndexConfig | None, ttl: TTLConfig | None
    ) -> None:
        super().__init__(backend, index, ttl, backend.db.read_only)
        self.conn = conn

    @classmethod
    def from_conn_string(cls, conn_string: Any, **options: Any) -> Self:
        """The store at a path or URL. `options` are the class's own: `index`, `ttl`, `read_only`..."""
        return cls(conn_string, **options)

    def setup(self) -> Any:
        """Connect and make the tables now. Otherwise the first use does."""
        self._backend.ready()

    def _sweep(self) -> int:
        self._backend.db.require_writable()
        return super()._sweep()

    def _writer(self) -> Backend:
        self._backend.db.require_writable()
        return super()._writer()

    def _ado(self, op: Op) -> Awaitable[Any]:
        return in_company(self, op)


class AsyncNames(DatabaseStore):
    """The methods that LangGraph's `Async...` stores have their callers await."""

    async def setup(self) -> None:
        await asyncio.to_thread(super().setup)

    async def sweep_ttl(self) -> int:
        return await asyncio.to_thread(self._sweep)

    async def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> asyncio.Future[None]:
        return asyncio.wrap_future(super().start_ttl_sweeper(sweep_interval_minutes))

    async def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        return await asyncio.to_thread(self._sweeper.stop, timeout)
