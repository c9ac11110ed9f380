"""Bytes in SQLite that can really be erased.

When a row is deleted or changes size, SQLite moves its neighbours between pages, and even with `secure_delete` a move
can leave a copy behind. So values live in slots that are appended once and then only overwritten at the same size.
A freed slot is zeroed, and waits for the next value of its size.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, count
from sqlite3 import Connection

from rondel.store.sqlite.statements import ForRows

_PAGE = 4096

Change = tuple[int | None, int, bytes]
"""A slot, the size of what it holds, and the data to put in place of that. Slot or data may be nothing."""


class Slots:
    def __init__(self, table: str) -> None:
        self.schema = (
            f"CREATE TABLE {table} (slot INTEGER PRIMARY KEY, data BLOB NOT NULL)",
            f"CREATE TABLE {table}_free (room INTEGER, slot INTEGER, PRIMARY KEY (room, slot)) WITHOUT ROWID",
        )
        self._last = f"SELECT coalesce(max(slot), 0) FROM {table}"
        self._find = f"SELECT slot FROM {table}_free WHERE room = ? ORDER BY slot LIMIT ?"
        self._take = f"DELETE FROM {table}_free WHERE room = ? AND slot <= ?"
        self._release = ForRows(f"INSERT INTO {table}_free VALUES {{}}", "(?, ?)")
        # A join with the rows would be planned from statistics, and stale ones make it scan the table.
        self._write = ForRows(
            f"INSERT INTO {table} VALUES {{}} ON CONFLICT (slot) DO UPDATE SET data = excluded.data", "(?, ?)"
        )

    def replace(self, connection: Connection, changes: Iterable[Change]) -> list[int | None]:
        """Make the changes, each to a different slot, and return where each one's data now is."""
        slots: list[int | None] = []
        contents: dict[int, bytes] = {}
        freed = []
        homeless = defaultdict[int, list[tuple[int, bytes]]](list)
        for slot, size, data in changes:
            room = _room(len(data))
            if slot is not None:
                if size == len(data) or (old_room := _room(size)) == room:
                    contents[slot] = data.ljust(room, b"\0")
                    slots.append(slot)
                    continue
                contents[slot] = bytes(old_room)
                freed.append((old_room, slot))
            if data:
                homeless[room].append((len(slots), data.ljust(room, b"\0")))
            slots.append(None)
        self._release(connection, freed)
        last = connection.execute(self._last).fetchall()[0][0] if homeless else 0
        unused = count(last + 1)
        for room, waiting in homeless.items():
            places = chain(self._reuse(connection, room, len(waiting)), unused)
            for (position, data), slot in zip(waiting, places, strict=False):
                slots[position], contents[slot] = slot, data
        if contents:
            widest, only_appends = max(map(len, contents.values())), homeless and min(contents) > last
            # Each overwrite may be on a page of its own.
            self._write(connection, list(contents.items()), widest if only_appends else widest + _PAGE)
        return slots

    def _reuse(self, connection: Connection, room: int, most: int) -> list[int]:
        free = [slot for (slot,) in connection.execute(self._find, (room, most))]
        if free:
            connection.execute(self._take, (room, free[-1]))
        return free


@lru_cache(maxsize=4096)
def _room(size: int) -> int:
    """Eight sizes for each doubling, so that padding wastes at most an eighth."""
    step = 1 << max(4, size.bit_length() - 4)
    return -(-size // step) * step
