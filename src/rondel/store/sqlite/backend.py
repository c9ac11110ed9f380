"""Items in SQLite."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import Any

from rondel.db import Schema
from rondel.db.sqlite import SqliteDatabase
from rondel.store.backend import Address, Embedded, Row, Sieve, Write, end_of, now
from rondel.store.database import DatabaseBackend, Legacy, not_outdated
from rondel.store.sieves import as_sql
from rondel.store.sqlite import legacy
from rondel.store.sqlite.writing import VALUES, VECTORS, delete, save

_COLUMNS = "namespace, key, slot, size, created, updated, lifetime, expires"

SCHEMA = Schema(
    "store",
    1,
    (
        """CREATE TABLE rondel_store (
            namespace TEXT, key TEXT, slot INTEGER, size INTEGER,
            created INTEGER, updated INTEGER, lifetime INTEGER, expires INTEGER,
            vectors INTEGER, vectors_size INTEGER, vector_size INTEGER, mark INTEGER,
            PRIMARY KEY (namespace, key)) WITHOUT ROWID""",
        """CREATE INDEX rondel_store_order
            ON rondel_store (namespace, updated DESC, key DESC, slot, size, created, lifetime, expires)""",
        "CREATE INDEX rondel_store_expiry ON rondel_store (expires) WHERE expires IS NOT NULL",
        "CREATE INDEX rondel_store_marks ON rondel_store (mark) WHERE mark IS NOT NULL",
        "CREATE TABLE rondel_store_clock AS SELECT 1 AS mark",
        "CREATE TABLE rondel_store_seen (prefix TEXT, key TEXT, stamp TEXT, PRIMARY KEY (prefix, key)) WITHOUT ROWID",
        *VALUES.schema,
        *VECTORS.schema,
    ),
)

# ?1 is always the time.
_LIVE = "(expires IS NULL OR expires > ?1)"
_ROW = "SELECT namespace, key, substr(data, 1, size), created, updated, lifetime, expires"
_WITH_VALUE = "CROSS JOIN rondel_store_values USING (slot)"
_GET = f"{_ROW} FROM rondel_store {_WITH_VALUE} WHERE namespace = ?2 AND key = ?3 AND {_LIVE}"
_FIRST_NAMESPACE = (
    f"SELECT namespace FROM rondel_store WHERE {{}} AND namespace < ?3 AND {_LIVE} ORDER BY namespace LIMIT 1"
)
# Hops from each namespace to the next, without reading the items in between.
_NAMESPACES = f"""WITH RECURSIVE found (name) AS (
        SELECT ({_FIRST_NAMESPACE.format("namespace >= ?2")})
        UNION ALL SELECT ({_FIRST_NAMESPACE.format("namespace > name")}) FROM found WHERE name IS NOT NULL)
    SELECT name FROM found WHERE name IS NOT NULL"""
_REFRESH = """UPDATE rondel_store SET expires = ?1 + lifetime
    WHERE namespace = ?2 AND key = ?3 AND expires > ?1 AND lifetime IS NOT NULL"""
_EXPIRED = "SELECT namespace, key FROM rondel_store WHERE expires <= ? LIMIT 5000"
_EMBEDDED = """SELECT namespace, key, updated, vectors_size, vector_size, data
    FROM rondel_store {} CROSS JOIN rondel_store_vectors ON rondel_store_vectors.slot = vectors
    WHERE mark > ? AND namespace >= ? AND namespace < ?"""


def _scan_sql(passes: str) -> str:
    """The namespace's own items come in order from the index, and are merged with those below, which need sorting."""
    where = f"{_WITH_VALUE} WHERE {passes} AND" if passes else "WHERE"
    source = f"SELECT {_COLUMNS} FROM rondel_store INDEXED BY rondel_store_order {where} {_LIVE}"
    return f"""{_ROW} FROM (
        {source} AND namespace = ?2 UNION ALL {source} AND namespace > ?2 AND namespace < ?3
        ORDER BY updated DESC, namespace DESC, key DESC LIMIT ?4 OFFSET ?5) {_WITH_VALUE}"""


class SqliteBackend(DatabaseBackend[SqliteDatabase]):
    def __init__(self, source: Any, read_only: bool = False) -> None:
        super().__init__(SqliteDatabase(source, SCHEMA, read_only=read_only))

    def get_one(self, namespace: str, key: str) -> Row | None:
        found = self.db.query(_GET, (now(), namespace, key))
        return found[0] if found else None

    def scan[T](
        self, prefix: str, sieve: Sieve, offset: int, limit: int | None, take: Callable[[Iterable[Row]], T]
    ) -> T:
        parameters = [now(), prefix, end_of(prefix), -1 if limit is None else limit, offset]

        def bind(value: Any) -> str:
            parameters.append(value)
            return f"?{len(parameters)}"

        sql = _scan_sql(as_sql(sieve, "data", "instr({data}, {needle})", bind))
        if limit is not None:
            return take(self.db.query(sql, parameters))
        with self.db.connection() as connection, closing(connection.execute(sql, parameters)) as rows:
            return take(rows)

    def namespaces(self, prefix: str) -> list[str]:
        return [name for (name,) in self.db.query(_NAMESPACES, (now(), prefix, end_of(prefix)))]

    def write(self, writes: Sequence[Write], deletes: Sequence[Address]) -> None:
        with self.db.transaction() as connection:
            if self.has_legacy and self.find_legacy():
                legacy.stamp(connection, [write.row[:2] for write in writes])
                if legacy.stamp(connection, deletes):
                    self.warn_of_copies()
            erased = deletes and delete(connection, deletes)
            save(connection, writes)
        if erased:
            self.db.scrub()

    def refresh(self, addresses: Sequence[Address]) -> None:
        with self.db.transaction() as connection:
            connection.executemany(_REFRESH, [(now(), *address) for address in addresses])

    def sweep(self) -> int:
        moment, count = now(), 0
        while self.db.query(_EXPIRED, (moment,)):
            with self.db.transaction() as connection:
                count += delete(connection, connection.execute(_EXPIRED, (moment,)).fetchall())
        if count:
            self.db.scrub()
        return count

    def vectors(self, prefix: str, since: int, take: Callable[[Iterable[Embedded]], Any]) -> int:
        mark: int = self.db.query("SELECT mark FROM rondel_store_clock")[0][0]
        if mark != since:
            sql = _EMBEDDED.format("INDEXED BY rondel_store_marks" if since else "")
            with (
                self.db.connection() as connection,
                closing(connection.execute(sql, (since, prefix, end_of(prefix)))) as rows,
            ):
                take(
                    (namespace, key, updated, data[start : start + size])
                    for namespace, key, updated, total, size, data in rows
                    for start in range(0, total, size)
                )
        return mark

    def find_legacy(self) -> bool:
        return legacy.is_present(self.db)

    def unseen(self, after: Address) -> list[Legacy]:
        return legacy.unseen(self.db, after)

    def adopt(self, items: Sequence[Legacy]) -> None:
        with self.db.transaction() as connection:
            writes = [item.as_write() for item in items if legacy.claim(connection, item)]
            present = self.get([write.row[:2] for write in writes])
            save(connection, not_outdated(writes, present, slack=1_000_000))
