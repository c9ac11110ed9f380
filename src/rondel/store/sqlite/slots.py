"""Bytes in SQLite that can really be erased.

When a row is deleted or changes size, SQLite moves its neighbours between pages, and even with `secure_delete` a move
can leave a copy behind. So values live in slots that are appended once and then only overwritten at the same size.
A freed slot is zeroed, and waits for the next value of its size.
"""

from collections.abc import Iterable
from functools import lru_cache
from sqlite3 import Connection

Change = tuple[int | None, int, bytes]
"""A slot, the size of what it holds, and the data to put in place of that. Slot or data may be nothing."""


class Slots:
    def __init__(self, table: str) -> None:
        self.schema = (
            f"CREATE TABLE {table} (slot INTEGER PRIMARY KEY, data BLOB NOT NULL)",
            f"CREATE TABLE {table}_free (room INTEGER, slot INTEGER, PRIMARY KEY (room, slot)) WITHOUT ROWID",
        )
        self._append = f"INSERT INTO {table} (data) VALUES (?)"
        self._overwrite = f"UPDATE {table} SET data = ? WHERE slot = ?"
        self._find = f"SELECT slot FROM {table}_free WHERE room = ? LIMIT 1"
        self._take = f"DELETE FROM {table}_free WHERE room = ? AND slot = ?"
        self._release = f"INSERT INTO {table}_free VALUES (?, ?)"

    def replace(self, connection: Connection, changes: Iterable[Change]) -> list[int | None]:
        """Make the changes, each to a different slot, and return where each one's data now is."""
        slots: list[int | None] = []
        overwrites = []
        used_up = set[int]()
        for slot, size, data in changes:
            room = _room(len(data))
            if slot is not None and (old_room := _room(size)) != room:
                connection.execute(self._overwrite, (bytes(old_room), slot))
                connection.execute(self._release, (old_room, slot))
                used_up.discard(old_room)
                slot = None
            if data:
                data = data.ljust(room, b"\0")
                if slot is None and room not in used_up:
                    slot = self._reuse(connection, room)
                if slot is None:
                    used_up.add(room)
                    slot = connection.execute(self._append, (data,)).lastrowid
                else:
                    overwrites.append((data, slot))
            slots.append(slot)
        if overwrites:
            connection.executemany(self._overwrite, overwrites)
        return slots

    def _reuse(self, connection: Connection, room: int) -> int | None:
        free = connection.execute(self._find, (room,)).fetchall()
        if not free:
            return None
        slot: int = free[0][0]
        connection.execute(self._take, (room, slot))
        return slot


@lru_cache(maxsize=4096)
def _room(size: int) -> int:
    """Eight sizes for each doubling, so that padding wastes at most an eighth."""
    step = 1 << max(4, size.bit_length() - 4)
    return -(-size // step) * step
