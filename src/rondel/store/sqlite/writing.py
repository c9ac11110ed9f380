"""Saving and deleting items in SQLite, inside the caller's transaction and many rows to a statement."""

from collections.abc import Sequence
from sqlite3 import Connection

from msgspec import Struct
from msgspec.json import Decoder

from rondel.store.backend import Address, Write, now
from rondel.store.sqlite.slots import Slots
from rondel.store.sqlite.statements import ForRows

VALUES, VECTORS = Slots("rondel_store_values"), Slots("rondel_store_vectors")

# The answer is one row of JSON, since sqlite3 also lets go of the interpreter for each row that it reads.
_find = ForRows(
    """SELECT printf('[%s]', group_concat(printf('[%d,%d,%d,%s,%d,%d,%s]',
        column1, slot, size, ifnull(vectors, 'null'), vectors_size, created, ifnull(expires, 'null'))))
    FROM (VALUES {}) CROSS JOIN rondel_store ON namespace = column2 AND key = column3""",
    "(?, ?, ?)",
)
_SAVE = "INSERT OR REPLACE INTO rondel_store VALUES {}"
_save = ForRows(_SAVE, "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")
# Most items have neither a lifetime nor vectors, and sqlite3 is slow to bind None.
_save_simple = ForRows(_SAVE, "(?, ?, ?, ?, ?, ?, NULL, NULL, NULL, 0, 0, NULL)")
_delete = ForRows(
    """DELETE FROM rondel_store INDEXED BY sqlite_autoindex_rondel_store_1
    WHERE (namespace, key) IN (SELECT * FROM (VALUES {}))""",
    "(?, ?)",
)


class _Stored(Struct, array_like=True, gc=False):
    """What the table has at the address in one `position` of a batch."""

    position: int
    slot: int | None
    size: int
    vectors: int | None
    vectors_size: int
    created: int
    expires: int | None


_ABSENT = _Stored(0, None, 0, None, 0, 0, 0)  # As if long expired.
_decode = Decoder(list[_Stored]).decode


def save(connection: Connection, writes: Sequence[Write]) -> None:
    """The writes are to different items."""
    present = [_ABSENT] * len(writes)
    for old in _stored(connection, [(at, write[0][0], write[0][1]) for at, write in enumerate(writes)]):
        present[old.position] = old
    pairs = list(zip(writes, present, strict=True))
    slots = VALUES.replace(connection, [(old.slot, old.size, write[0][2]) for write, old in pairs])
    places = VECTORS.replace(connection, [(old.vectors, old.vectors_size, b"".join(write[1])) for write, old in pairs])
    simple, others, mark = [], list[tuple[int | str | None, ...]](), 0
    for ((row, vectors), old), slot, place in zip(pairs, slots, places, strict=True):
        namespace, key, data, created, updated, lifetime, expires = row
        if old.expires is None or old.expires > updated:
            created = old.created
        cells = (namespace, key, slot, len(data), created, updated)
        if vectors:
            mark = mark or _next_mark(connection)
            others.append((*cells, lifetime, expires, place, sum(map(len, vectors)), len(vectors[0]), mark))
        elif expires is not None:
            others.append((*cells, lifetime, expires, None, 0, 0, None))
        else:
            simple.append(cells)
    _save_simple(connection, simple)
    _save(connection, others)


def delete(connection: Connection, addresses: Sequence[Address]) -> int:
    """Erase the items at these different addresses, and count them."""
    present = _stored(connection, [(at, *address) for at, address in enumerate(addresses)])
    VALUES.replace(connection, [(old.slot, old.size, b"") for old in present])
    VECTORS.replace(connection, [(old.vectors, old.vectors_size, b"") for old in present])
    _delete(connection, [addresses[old.position] for old in present])
    return len(present)


def _stored(connection: Connection, numbered: Sequence[tuple[int, str, str]]) -> list[_Stored]:
    return [old for (found,) in _find(connection, numbered) for old in _decode(found)]


def _next_mark(connection: Connection) -> int:
    connection.execute("UPDATE rondel_store_clock SET mark = max(mark + 1, ?)", (now(),))
    mark: int = connection.execute("SELECT mark FROM rondel_store_clock").fetchall()[0][0]
    return mark
