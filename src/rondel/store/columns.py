"""The fields that filters have asked about, kept decoded, so that a search in memory decodes only what it returns."""

from collections.abc import Iterable, Iterator
from typing import Any

from rondel.codec.plain import SCALARS
from rondel.store.backend import NOT_PLAIN, Field, Row
from rondel.store.values import unpack

MAX_COLUMNS = 16
_UNSEEN = object()


class Columns:
    """A column has at most one entry for each stored value. The caller keeps other threads out."""

    def __init__(self) -> None:
        self.recent: dict[str, dict[bytes, Any]] = {}
        """For each field's name, what it is in each value that a search has met."""

    def passing(self, rows: Iterable[Row], field: Field) -> Iterator[Row]:
        name, find, test = field
        column = self.recent[name] = self.recent.pop(name, {})
        if len(self.recent) > MAX_COLUMNS:
            del self.recent[next(iter(self.recent))]
        for row in rows:
            try:
                if (found := column.get(row[2], _UNSEEN)) is _UNSEEN:
                    found = find(unpack(row))
                    if type(found) in SCALARS or row[2][0] != NOT_PLAIN:  # An object's class may be defined again.
                        column[row[2]] = found
                if not test(found):
                    continue
            except Exception:
                pass  # The search raises it, unless its page is full before this row.
            yield row

    def forget(self, row: Row) -> None:
        for column in self.recent.values():
            column.pop(row[2], None)
