"""Statements that take many rows at once.

`executemany` lets go of the interpreter for each row, and beside a busy thread waits milliseconds to get it back.
"""

from collections.abc import Sequence
from itertools import chain
from sqlite3 import Connection
from typing import Any

_MOST_BYTES = 48 << 10
"""A statement copies the pages that it changes, and from 64 KiB on it does so to a temporary file."""


class ForRows:
    """`sql` has `{}` where the rows go, and `row` is the SQL for one."""

    def __init__(self, sql: str, row: str) -> None:
        # Powers of two, so that a few prepared statements serve every batch.
        self._by_size = [(size, sql.format(", ".join([row] * size))) for size in (64, 32, 16, 8, 4, 2)]
        self._lone = sql.format(row)

    def __call__(self, connection: Connection, rows: Sequence[Sequence[Any]], row_bytes: int = 0) -> list[Any]:
        """`row_bytes` is the most of the file that one row changes."""
        found: list[Any] = []
        start = 0
        for size, sql in self._by_size if len(rows) > 1 else ():
            while len(rows) - start >= size and size * row_bytes <= _MOST_BYTES:
                found += connection.execute(sql, list(chain.from_iterable(rows[start : start + size])))
                start += size
        for row in rows[start:]:
            found += connection.execute(self._lone, row)
        return found
