"""Searching and listing, written once for every backend."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from rondel.store.backend import NO_SIEVE, Address, Backend, Row
from rondel.store.base.ops import ListNamespacesOp, SearchOp, checked, dotted
from rondel.store.filters import Test, with_sieve
from rondel.store.values import labels, unpack
from rondel.store.vectors import VectorCache

Hit = tuple[Row, Any, float | None]
"""A row, its value and its score."""

_EVERYTHING = 2**31 - 1


def page_of(op: SearchOp | ListNamespacesOp) -> tuple[int, int]:
    """Where the page starts and ends."""
    limit = _EVERYTHING if op.limit is None else op.limit
    if limit < 0 or op.offset < 0:
        raise ValueError(f"limit and offset cannot be negative: got limit={limit}, offset={op.offset}.")
    return min(op.offset, _EVERYTHING), min(op.offset + limit, _EVERYTHING)


class Search:
    def __init__(self, backend: Backend, op: SearchOp, lenient: bool) -> None:
        self.backend, self.lenient = backend, lenient
        self.prefix = dotted(checked(op.namespace_prefix))
        self.start, self.end = page_of(op)
        self.test: Test | None
        self.test, self.sieve = with_sieve(op.filter) if op.filter else (None, NO_SIEVE)

    def in_order(self) -> list[Hit]:
        """The page, in the backend's order."""
        if self.start == self.end:
            return []
        if self.test is None:
            rows = self.backend.scan(self.prefix, NO_SIEVE, self.start, self.end - self.start, list)
            return [(row, unpack(row, self.lenient), None) for row in rows]
        # A database has far less to do for a few rows, and with most filters those are enough.
        few = 2 * self.end + 20
        if few < 1000:
            rows = self.backend.scan(self.prefix, self.sieve, 0, few, list)
            hits = self._page(rows)
            if len(hits) == self.end - self.start or len(rows) < few:
                return hits
        return self.backend.scan(self.prefix, self.sieve, 0, None, self._page)

    def by_similarity(self, query: bytes, cache: VectorCache, with_unscored: bool) -> list[Hit]:
        """The page, best first. `with_unscored` lets items that have no vectors follow the rest."""
        if self.start == self.end:
            return []
        asked = self.end if self.test is None else min(4 * self.end, _EVERYTHING)
        ranked = self._nearest(query, cache, asked, None)
        hits = list(islice(self._passing(ranked), self.end))
        if self.test and len(hits) < self.end and len(ranked) == asked:
            # The filter passes few items, so it is cheaper to find those first.
            among = self.backend.scan(self.prefix, self.sieve, 0, None, self._addresses)
            hits = list(self._passing(self._nearest(query, cache, self.end, among))) if among else []
        if with_unscored and len(hits) < self.end:
            scored = {row[:2] for row, _, _ in hits}
            rows = self.backend.scan(self.prefix, self.sieve, 0, None, list)
            hits += islice(self._passing((None, row) for row in rows if row[:2] not in scored), self.end - len(hits))
        return hits[self.start :]

    def _nearest(
        self, query: bytes, cache: VectorCache, count: int, among: list[Address] | None
    ) -> list[tuple[float, Row]]:
        ranked = self.backend.nearest(self.prefix, query, count, among)
        return cache.nearest(self.backend, self.prefix, query, count, among) if ranked is None else ranked

    def _passing(self, scored: Iterable[tuple[float | None, Row]]) -> Iterable[Hit]:
        test, lenient = self.test, self.lenient
        for score, row in scored:
            value = unpack(row, lenient)
            if test is None or test(value):
                yield row, value, score

    def _page(self, rows: Iterable[Row]) -> list[Hit]:
        assert self.test is not None
        test, lenient, hits = self.test, self.lenient, list[Hit]()
        for row in rows:
            if test(value := unpack(row, lenient)):
                hits.append((row, value, None))
                if len(hits) == self.end:
                    break
        return hits[self.start :]

    def _addresses(self, rows: Iterable[Row]) -> list[Address]:
        return [row[:2] for row, _, _ in self._passing((None, row) for row in rows)]


def list_namespaces(backend: Backend, op: ListNamespacesOp) -> list[tuple[str, ...]]:
    start, end = page_of(op)
    literal: tuple[str, ...] = ()
    conditions = []
    for kind, given in op.match_conditions or ():
        if kind not in ("prefix", "suffix"):
            raise ValueError(f"Unsupported match type: {kind!r}. Use 'prefix' or 'suffix'.")
        path = checked(given)
        if kind == "prefix" and not literal:
            literal = path[: path.index("*")] if "*" in path else path
        if (kind, path) != ("prefix", literal):
            conditions.append((kind, path))
    found: Iterable[tuple[str, ...]] = map(labels, backend.namespaces(dotted(literal)))
    if conditions:
        found = (each for each in found if all(_fits(each, *condition) for condition in conditions))
    return sorted(found if op.max_depth is None else {each[: op.max_depth] for each in found})[start:end]


def _fits(namespace: tuple[str, ...], kind: str, path: tuple[str, ...]) -> bool:
    if len(namespace) < len(path):
        return False
    part = namespace if kind == "prefix" else namespace[len(namespace) - len(path) :]
    return all(wanted in ("*", label) for wanted, label in zip(path, part, strict=False))
