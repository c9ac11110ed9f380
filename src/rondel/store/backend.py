"""The port between a store's logic and the place where its items live.

A namespace is its `dotted` text here, and times are microseconds since the epoch. No read returns an expired row.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import starmap
from typing import Any, NamedTuple

Address = tuple[str, str]
"""Namespace and key."""
Row = tuple[str, str, bytes, int, int, int | None, int | None]
"""Namespace, key, value, created, updated, lifetime, expiry."""
NOT_PLAIN = 0x92
"""The first byte of a value that is more than a dict of JSON's types."""
Embedded = tuple[str, str, int, bytes]
"""One of an item's vectors: namespace, key, the item's `updated`, and little-endian float32s."""


class Field(NamedTuple):
    """A value fails unless what `find` picks from it passes `test`. Fields of one name pick the same."""

    name: str
    find: Callable[[Any], Any]
    test: Callable[[Any], bool]


class Sieve(NamedTuple):
    """A filter, for a backend to skip rows by: their bytes through `rondel.store.sieves`, or else their fields."""

    conditions: Mapping[str, Any]
    fields: Sequence[Field]


NO_SIEVE = Sieve({}, ())


class Write(NamedTuple):
    row: Row
    vectors: Sequence[bytes] = ()


def now() -> int:
    return time.time_ns() // 1000


def end_of(prefix: str) -> str:
    """The first text after all that start with a namespace's."""
    return prefix[:-1] + "/" if prefix else "\U0010ffff"


class Backend(ABC):
    @abstractmethod
    def get_one(self, namespace: str, key: str) -> Row | None: ...

    def get(self, addresses: Sequence[Address]) -> Sequence[Row | None]:
        return list(starmap(self.get_one, addresses))

    @abstractmethod
    def scan[T](
        self, prefix: str, sieve: Sieve, offset: int, limit: int | None, take: Callable[[Iterable[Row]], T]
    ) -> T:
        """Give `take` the rows in and below a namespace, in a stable order. It may stop early, or be called again."""

    @abstractmethod
    def namespaces(self, prefix: str) -> Iterable[str]: ...

    @abstractmethod
    def write(self, writes: Sequence[Write], deletes: Sequence[Address]) -> None:
        """Do all or nothing. An item that is replaced keeps its `created` and loses its old vectors."""

    def write_one(self, row: Row) -> None:
        self.write((Write(row),), ())

    @abstractmethod
    def refresh(self, addresses: Sequence[Address]) -> None:
        """Start the lifetimes of these items again."""

    @abstractmethod
    def sweep(self) -> int:
        """Delete the items that have expired, and count them."""

    @abstractmethod
    def vectors(self, prefix: str, since: int, take: Callable[[Iterable[Embedded]], Any]) -> int:
        """Give `take` the vectors written after a mark (0: all of them), an item's together. Returns the next mark."""

    def nearest(
        self, prefix: str, query: bytes, count: int, among: Collection[Address] | None
    ) -> list[tuple[float, Row]] | None:
        """The `count` best rows with their scores, or `None` when the backend leaves ranking to this process."""
        return None

    def ready(self) -> Backend:
        """The backend to use for the next batch."""
        return self

    def close(self) -> None:  # noqa: B027 (not every backend holds something)
        pass
