"""Saving and deleting items in SQLite, inside the caller's transaction and many rows to a statement."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from sqlite3 import Connection
from typing import Any

from rondel.store.backend import Address, Write, now
from rondel.store.sqlite.slots import Slots

VALUES, VECTORS = Slots("rondel_store_values"), Slots("rondel_store_vectors")

_MOST_ROWS = 64
_PRESENT = """SELECT slot, size, vectors, vectors_size, created, expires, namespace, key
    FROM (VALUES {}) CROSS JOIN rondel_store ON namespace = column1 AND key = column2"""
_SAVE = "INSERT OR REPLACE INTO rondel_store VALUES {}"
_DELETE = "DELETE FROM rondel_store WHERE namespace = ? AND key = ?"
_ABSENT = (None, 0, None, 0, None, None)
_NOT_EMBEDDED = (None, 0, 0, None)


def save(connection: Connection, writes: Sequence[Write]) -> None:
    """The writes are to different items."""
    mark = _next_mark(connection) if any(vectors for _, vectors in writes) else None
    for chunk in _chunks(writes):
        present = {old[6:]: old for old in _for_rows(connection, _PRESENT, [row[:2] for row, _ in chunk])}
        pairs = [(write, present.get(write[0][:2], _ABSENT)) for write in chunk]
        slots = VALUES.replace(connection, [(old[0], old[1], row[2]) for (row, _), old in pairs])
        rows = []
        for ((row, vectors), old), slot in zip(pairs, slots, strict=True):
            namespace, key, data, created, updated, lifetime, expires = row
            if old[4] is not None and (old[5] is None or old[5] > updated):
                created = old[4]
            embedded: tuple[Any, ...] = _NOT_EMBEDDED
            if vectors or old[2] is not None:
                [place] = VECTORS.replace(connection, [(old[2], old[3], joined := b"".join(vectors))])
                embedded = (place, len(joined), len(vectors[0]), mark) if vectors else embedded
            rows.append((namespace, key, slot, len(data), created, updated, lifetime, expires, *embedded))
        _for_rows(connection, _SAVE, rows)


def delete(connection: Connection, addresses: Sequence[Address]) -> int:
    """Erase the items at these different addresses, and count them."""
    count = 0
    for chunk in _chunks(addresses):
        present = _for_rows(connection, _PRESENT, chunk)
        VALUES.replace(connection, [(old[0], old[1], b"") for old in present])
        VECTORS.replace(connection, [(old[2], old[3], b"") for old in present])
        connection.executemany(_DELETE, [old[6:] for old in present])
        count += len(present)
    return count


def _next_mark(connection: Connection) -> int:
    connection.execute("UPDATE rondel_store_clock SET mark = max(mark + 1, ?)", (now(),))
    mark: int = connection.execute("SELECT mark FROM rondel_store_clock").fetchall()[0][0]
    return mark


def _chunks[T](items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Their sizes are powers of two, so that a few prepared statements serve every batch."""
    start, size = 0, _MOST_ROWS
    while start < len(items):
        while start + size > len(items):
            size //= 2
        yield items[start : start + size]
        start += size


def _for_rows(connection: Connection, sql: str, rows: Sequence[Sequence[Any]]) -> list[Any]:
    return connection.execute(_with_marks(sql, len(rows), len(rows[0])), list(chain.from_iterable(rows))).fetchall()


@cache
def _with_marks(sql: str, height: int, width: int) -> str:
    return sql.format(", ".join([f"({', '.join('?' * width)})"] * height))
