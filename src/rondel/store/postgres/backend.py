"""Items in PostgreSQL. Every operation is one statement, and so one round trip."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import nullcontext
from functools import cache, partial
from itertools import chain
from typing import Any

from rondel.db import Schema
from rondel.db.postgres import Connection, PostgresDatabase
from rondel.store.backend import Address, Embedded, Row, Sieve, Write, end_of, now
from rondel.store.database import DatabaseBackend, Legacy, not_outdated
from rondel.store.postgres import legacy, scans
from rondel.store.postgres.pgvector import Pgvector, PostgresIndexConfig
from rondel.store.postgres.sql import ADDRESSES, BELOW, COLUMNS, LIVE, as_literal, columns_of, from_array_send
from rondel.store.sieves import as_sql

SCHEMA = Schema(
    "store",
    1,
    (
        """CREATE TABLE rondel_store (
            namespace text COLLATE "C", key text COLLATE "C", value bytea NOT NULL,
            created bigint NOT NULL, updated bigint NOT NULL, lifetime bigint, expires bigint,
            PRIMARY KEY (namespace, key))""",
        "CREATE INDEX rondel_store_order ON rondel_store (namespace, updated DESC, key DESC)",
        "CREATE INDEX rondel_store_expiry ON rondel_store (expires) WHERE expires IS NOT NULL",
        # A vector counts only while `updated` is its item's. Where pgvector is installed, `embedding` becomes a vector.
        """CREATE TABLE rondel_store_vectors (
            namespace text COLLATE "C", key text COLLATE "C", updated bigint, mark bigint, embedding real[],
            FOREIGN KEY (namespace, key) REFERENCES rondel_store ON DELETE CASCADE)""",
        "CREATE INDEX rondel_store_vectors_item ON rondel_store_vectors (namespace, key)",
        "CREATE INDEX rondel_store_vectors_mark ON rondel_store_vectors (mark)",
        # Writers of vectors hold this row until they commit, so marks become visible in order.
        "CREATE TABLE rondel_store_clock (mark bigint PRIMARY KEY)",
        "INSERT INTO rondel_store_clock VALUES (1)",
        "CREATE TABLE rondel_store_seen (prefix text, key text, stamp text, PRIMARY KEY (prefix, key))",
    ),
)

_GET_ONE = f"SELECT {COLUMNS} FROM rondel_store WHERE namespace = %(namespace)s AND key = %(key)s AND {LIVE}"
_GET = f"SELECT {COLUMNS} FROM {ADDRESSES} JOIN rondel_store USING (namespace, key) WHERE {LIVE}"
_FIRST_NAMESPACE = (
    f"SELECT namespace FROM rondel_store WHERE {{}} AND namespace < %(end)s AND {LIVE} ORDER BY 1 LIMIT 1"
)
# Hops from each namespace to the next, without reading the items in between.
_NAMESPACES = f"""WITH RECURSIVE found (name) AS (
        SELECT ({_FIRST_NAMESPACE.format("namespace >= %(prefix)s")})
        UNION ALL SELECT ({_FIRST_NAMESPACE.format("namespace > name")}) FROM found WHERE name IS NOT NULL)
    SELECT name FROM found WHERE name IS NOT NULL"""
_IS_ADDRESSED = f"(namespace, key) IN (SELECT * FROM {ADDRESSES})"
_DELETE = f"DELETE FROM rondel_store WHERE {_IS_ADDRESSED}"
_REFRESH = f"""UPDATE rondel_store SET expires = %(now)s + lifetime
    WHERE {_IS_ADDRESSED} AND expires > %(now)s AND lifetime IS NOT NULL"""
_SWEEP = "DELETE FROM rondel_store WHERE expires <= %s"
_EMBEDDED = f"""SELECT namespace, key, updated, array_send(embedding::real[])
    FROM rondel_store_vectors JOIN rondel_store USING (namespace, key, updated)
    WHERE mark > %(since)s AND {BELOW} ORDER BY namespace, key"""
_TYPES = ("text", "text", "bytea", "bigint", "bigint", "bigint", "bigint")


@cache
def _save_sql(is_single: bool, has_vectors: bool) -> str:
    casts = ", ".join(f"%b::{name}{'' if is_single else '[]'}" for name in _TYPES)
    upsert = """INSERT INTO rondel_store AS old SELECT * FROM new ON CONFLICT (namespace, key) DO UPDATE SET
        value = excluded.value, updated = excluded.updated, lifetime = excluded.lifetime, expires = excluded.expires,
        created = CASE WHEN old.expires <= excluded.updated THEN excluded.created ELSE old.created END"""
    start = f"""WITH new ({COLUMNS}) AS ({f"VALUES ({casts})" if is_single else f"SELECT * FROM unnest({casts})"}),
        outdated AS (
            DELETE FROM rondel_store_vectors v USING new WHERE (v.namespace, v.key) = (new.namespace, new.key))"""
    if not has_vectors:
        return f"{start} {upsert}"
    return f"""{start}, saved AS ({upsert}),
        clock AS (UPDATE rondel_store_clock SET mark = greatest(mark + 1, %b::bigint) RETURNING mark)
        INSERT INTO rondel_store_vectors SELECT namespace, key, updated, mark, embedding::real[]
        FROM clock, unnest(%b::text[], %b::text[], %b::bigint[], %b::text[]) v (namespace, key, updated, embedding)"""


class PostgresBackend(DatabaseBackend[PostgresDatabase]):
    def __init__(self, source: Any, index: PostgresIndexConfig | None, read_only: bool) -> None:
        super().__init__(PostgresDatabase(source, SCHEMA, read_only=read_only))
        self._pgvector = Pgvector(self.db, index) if index else None

    def prepare(self) -> None:
        if self._pgvector:
            self._pgvector.prepare()

    def get_one(self, namespace: str, key: str) -> Row | None:
        found = self.db.query(_GET_ONE, {"namespace": namespace, "key": key, "now": now()})
        return found[0] if found else None

    def get(self, addresses: Sequence[Address]) -> Sequence[Row | None]:
        return super().get(addresses) if len(addresses) < 2 else self.db.run(partial(_get, addresses=addresses))

    def scan[T](
        self, prefix: str, sieve: Sieve, offset: int, limit: int | None, take: Callable[[Iterable[Row]], T]
    ) -> T:
        given = _below(prefix) | {"limit": limit, "offset": offset, "reach": limit and offset + limit}

        def bind(value: Any) -> str:
            given[name := f"n{len(given)}"] = value
            return f"%({name})s"

        passes = as_sql(sieve, "value", "position({needle} IN {data})", bind)
        if limit is None:
            return self._stream(scans.page(passes), given, take)
        rows = self.db.query(scans.page_unless_crowded(passes), given)
        is_crowded = rows and rows[0][0] is None
        return take(self.db.query(scans.crowded_page(passes), given) if is_crowded else rows)

    def namespaces(self, prefix: str) -> list[str]:
        return [name for (name,) in self.db.query(_NAMESPACES, _below(prefix))]

    def write(self, writes: Sequence[Write], deletes: Sequence[Address]) -> None:
        has_legacy = self.has_legacy and self.find_legacy()

        def apply(connection: Connection) -> None:
            with connection.transaction() if has_legacy or (writes and deletes) else nullcontext():
                if has_legacy:
                    legacy.stamp(connection, [write.row[:2] for write in writes])
                    if legacy.stamp(connection, deletes):
                        self.warn_of_copies()
                if deletes:
                    connection.execute(_DELETE, columns_of(deletes))
                _save(connection, writes)

        self.db.run(apply)

    def refresh(self, addresses: Sequence[Address]) -> None:
        self.db.query(_REFRESH, columns_of(addresses) | {"now": now()})

    def sweep(self) -> int:
        return self.db.run(lambda connection: connection.execute(_SWEEP, (now(),)).rowcount)

    def vectors(self, prefix: str, since: int, take: Callable[[Iterable[Embedded]], Any]) -> int:
        mark: int = self.db.query("SELECT mark FROM rondel_store_clock")[0][0]
        if mark != since:
            given = _below(prefix) | {"since": since}
            self._stream(_EMBEDDED, given, lambda rows: take(map(_as_embedded, rows)))
        return mark

    def nearest(
        self, prefix: str, query: bytes, count: int, among: Collection[Address] | None
    ) -> list[tuple[float, Row]] | None:
        if not (self._pgvector and self._pgvector.is_installed):
            return None
        return self._pgvector.nearest(_below(prefix), query, count, among)

    def find_legacy(self) -> bool:
        return legacy.is_present(self.db)

    def unseen(self, after: Address) -> list[Legacy]:
        return legacy.unseen(self.db, after)

    def adopt(self, items: Sequence[Legacy]) -> None:
        def apply(connection: Connection) -> None:
            with connection.transaction():
                writes = [item.as_write() for item in legacy.claim(connection, items)]
                _save(connection, not_outdated(writes, _get(connection, [write.row[:2] for write in writes])))

        self.db.run(apply)

    def _stream[T](self, sql: str, parameters: dict[str, Any], take: Callable[[Iterable[Any]], T]) -> T:
        def read(connection: Connection) -> T:
            with connection.transaction(), connection.cursor("rondel_store", binary=True) as cursor:
                cursor.execute(sql, parameters)
                return take(chain.from_iterable(iter(lambda: cursor.fetchmany(2000), [])))

        return self.db.run(read)


def _below(prefix: str) -> dict[str, Any]:
    return {"prefix": prefix, "end": end_of(prefix), "now": now()}


def _as_embedded(row: Any) -> Embedded:
    return row[0], row[1], row[2], from_array_send(row[3])


def _get(connection: Connection, addresses: Sequence[Address]) -> list[Row | None]:
    rows = connection.execute(_GET, columns_of(addresses) | {"now": now()}, binary=True).fetchall()
    return list(map({row[:2]: row for row in rows}.get, addresses))


def _save(connection: Connection, writes: Sequence[Write]) -> None:
    if not writes:
        return
    # In one order for all writers, so that two batches don't deadlock.
    rows = sorted(write.row for write in writes)
    parameters: list[Any] = list(rows[0]) if len(rows) == 1 else [list(column) for column in zip(*rows, strict=True)]
    vectors = [(row[0], row[1], row[4], as_literal(vector)) for row, vectors in writes for vector in vectors]
    if vectors:
        parameters += [now(), *map(list, zip(*vectors, strict=True))]
    connection.execute(_save_sql(len(rows) == 1, bool(vectors)), parameters)
