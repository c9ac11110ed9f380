"""Items in plain Redis or Valkey. `scripts` shows the layout."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from msgspec.msgpack import decode

from rondel.codec.wire import encode
from rondel.db import Schema
from rondel.db.redis import RedisDatabase
from rondel.errors import DecodeError, StorageError
from rondel.store.backend import Address, Embedded, Row, Sieve, Write, end_of, now
from rondel.store.database import DatabaseBackend
from rondel.store.redis import scripts
from rondel.store.sieves import needles_of

SCHEMA = Schema("store", 1)

_ITEMS, _VECTORS = scripts.PREFIX + "items", scripts.PREFIX + "vectors"
_STEP = 1000  # Redis serves nobody else while a script runs, so long work is done in steps.


class RedisBackend(DatabaseBackend[RedisDatabase]):
    def __init__(self, source: Any, read_only: bool, options: dict[str, Any]) -> None:
        super().__init__(RedisDatabase(source, SCHEMA, read_only=read_only, **options))

    def find_legacy(self) -> bool:
        """LangGraph's items can't be read without its modules, and must not pass for an empty store."""
        if self.db.run(_holds_only_langgraphs_items):
            raise StorageError(
                f"{self.db.name} holds a store in LangGraph's Redis layout, which rondel can't read. Open another "
                "database number, and copy the items into it with LangGraph's search() and rondel's put()."
            )
        return False

    def get_one(self, namespace: str, key: str) -> Row | None:
        return self.get([(namespace, key)])[0]

    def get(self, addresses: Sequence[Address]) -> list[Row | None]:
        stored = self.db.run(lambda client: client.hmget(_ITEMS, _ids(addresses))) if addresses else []
        moment = now()
        rows = (data and _row(*address, data) for address, data in zip(addresses, stored, strict=True))
        return [row if row and (row[6] is None or row[6] > moment) else None for row in rows]

    def scan[T](
        self, prefix: str, sieve: Sieve, offset: int, limit: int | None, take: Callable[[Iterable[Row]], T]
    ) -> T:
        needles = needles_of(sieve)
        if limit is not None and limit <= _STEP and not (needles and offset):
            count = max(limit, 200) if needles else limit
            if page := self._call(scripts.PAGE, _listed(needles), prefix, offset, count):
                rows = _rows(page[1])
                if len(rows) >= limit or page[0] < count:
                    return take(rows[:limit])
        return take(islice(self._walk(prefix, needles), offset, None if limit is None else offset + limit))

    def namespaces(self, prefix: str) -> list[str]:
        names: list[str] = decode(self._call(scripts.NAMESPACES, prefix, end_of(prefix)))
        return names

    def write(self, writes: Sequence[Write], deletes: Sequence[Address]) -> None:
        entries = [
            (f"{row[0]}\0{row[1]}".encode(), _stored(row), encode((row[4], vectors)) if vectors else b"")
            for row, vectors in writes
        ]
        self._call(scripts.WRITE, encode(_ids(deletes)), _listed(entries))

    def refresh(self, addresses: Sequence[Address]) -> None:
        self._call(scripts.REFRESH, encode(_ids(addresses)))

    def sweep(self) -> int:
        return sum(iter(lambda: self._call(scripts.SWEEP), 0))

    def vectors(self, prefix: str, since: int, take: Callable[[Iterable[Embedded]], Any]) -> int:
        mark = int(self.db.run(lambda client: client.get(scripts.PREFIX + "clock")) or 1)
        if not since:
            take(self._embedded(self._ids_below(prefix)))
        elif mark != since:
            recent = self.db.run(lambda client: client.zrangebyscore(scripts.PREFIX + "marks", f"({since}", "+inf"))
            take(self._embedded([name for name in map(bytes.decode, recent) if name.startswith(prefix)]))
        return mark

    def _call(self, script: str, *arguments: Any) -> Any:
        return self.db.script(script, (), (now(), *arguments))

    def _ids_below(self, prefix: str) -> list[str]:
        ids: list[str] = decode(self._call(scripts.IDS, prefix))
        return ids

    def _walk(self, prefix: str, needles: Sequence[Sequence[bytes]]) -> Iterator[Row]:
        ids = self._ids_below(prefix)
        for start in range(0, len(ids), _STEP):
            yield from _rows(self._call(scripts.FETCH, _listed(needles), encode(ids[start : start + _STEP])))

    def _embedded(self, ids: list[str]) -> Iterator[Embedded]:
        for start in range(0, len(ids), _STEP):
            step = ids[start : start + _STEP]
            for name, data in zip(step, self._vectors_of(step), strict=True):
                updated, vectors = decode(data) if data else (0, ())
                namespace, _, key = name.partition("\0")
                yield from ((namespace, key, updated, vector) for vector in vectors)

    def _vectors_of(self, ids: list[str]) -> list[bytes | None]:
        return self.db.run(lambda client: client.hmget(_VECTORS, ids))  # type: ignore[no-any-return]


def _holds_only_langgraphs_items(client: Any) -> bool:
    if client.exists(_ITEMS):
        return False
    cursor = 0
    for _ in range(20):  # A sample, so that a large shared database opens quickly too.
        cursor, names = client.scan(cursor, "store:0" + "[0-9A-Z]" * 25, _STEP)
        if names or not cursor:
            return bool(names)
    return False


def _ids(addresses: Sequence[Address]) -> list[str]:
    return [f"{namespace}\0{key}" for namespace, key in addresses]


def _listed(groups: Sequence[Sequence[bytes]]) -> bytes:
    """Lists of bytes for `cmsgpack`, which predates msgpack's binary type and takes any bytes as a string."""
    parts = [b"\xdd" + len(groups).to_bytes(4)]
    for group in groups:
        parts.append(b"\xdd" + len(group).to_bytes(4))
        for data in group:
            parts += (b"\xdb" + len(data).to_bytes(4), data)
    return b"".join(parts)


def _stored(row: Row) -> bytes:
    return b"%016d%016d%016d%016d%b" % (row[3], row[4], row[5] or 0, row[6] or 0, row[2])


def _row(namespace: str, key: str, data: bytes) -> Row:
    try:
        expires = int(data[48:64]) or None
        return namespace, key, data[64:], int(data[:16]), int(data[16:32]), expires and int(data[32:48]), expires
    except ValueError:
        raise DecodeError(f"Item {key!r} in {namespace[:-1]} is damaged.") from None


def _rows(reply: bytes) -> list[Row]:
    parts = decode(reply)
    return [_row(*name.decode().split("\0"), data) for name, data in zip(parts[::2], parts[1::2], strict=True)]  # type: ignore[call-arg]
