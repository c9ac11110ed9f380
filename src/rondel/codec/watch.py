"""Noticing that a live value is as it was, from the identity of its parts.

The garbage collector lists what each object holds. If every part of a value still holds the very same objects, nothing
has been edited. Looking costs the same for a date or a megabyte of text as for a number, and runs no Python code.
"""

import gc
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, compress, count
from operator import is_, is_not
from typing import Any

from rondel.codec import shapes
from rondel.codec.plain import SCALARS
from rondel.codec.shadow import Encoded, Entries, Items, Model, is_immutable

_WORTH_WATCHING = 32
"""Python calls. A comparison that makes fewer is about as quick as a look."""
_MAPPINGS = frozenset({dict, OrderedDict, Counter, defaultdict})
_SIZED = _MAPPINGS | {list, set, deque}
_OPEN_SHAPES = (shapes.Shape, shapes.Model, shapes.OldModel, shapes.NamedTuple)


def is_slow_to_compare(shadow: Any) -> bool:
    return _python_calls(shadow) > _WORTH_WATCHING


def _python_calls(shadow: Any) -> int:
    """Roughly how many a comparison makes. Plain data, text and lists of messages are compared in C."""
    cls = type(shadow)
    if cls is Items:
        return 0 if shadow.kind is not None else shadow.count + sum(map(_python_calls, shadow.parts()))
    if cls is Entries:
        return _python_calls(shadow.values)
    if cls is Model:
        return sum(map(_python_calls, shadow.probe.values()))
    return len(shadow.data) // 16 if cls is Encoded else 0


@lru_cache(maxsize=1024)
def _is_leaf(cls: type) -> bool:
    return cls in SCALARS or is_immutable(cls) or issubclass(cls, type)


@lru_cache(maxsize=1024)
def _is_open(cls: type) -> bool:
    """Whether the collector lists all that can change in one. An array's numbers, for one, are hidden from it."""
    return cls in _SIZED or cls is tuple or cls is frozenset or type(shapes.shape_of(cls)) in _OPEN_SHAPES


def _of_types(types: Any, objects: list[Any]) -> list[Any]:
    return list(compress(objects, map(types.__contains__, map(type, objects))))


@dataclass(slots=True)
class _Parts:
    """Objects that hold others, and what they held. Keeping both alive keeps their addresses from being reused."""

    holders: list[Any]
    held: list[Any]
    sized: list[Any]
    lengths: list[int]
    """`held` doesn't show where one container ends and the next begins."""
    mappings: list[Any]
    keys: list[Any]
    """Nor does it show keys that are strings."""

    def with_those_of(self, level: list[Any]) -> _Parts | None:
        """`None` if something in `level` can change unseen."""
        found: dict[int, Any] = {}
        while types := {cls for cls in set(map(type, level)) if not _is_leaf(cls)}:
            if not all(map(_is_open, types)):
                return None
            level, known = _of_types(types, level), len(found)
            found.update(zip(map(id, level), level, strict=True))
            level = gc.get_referents(*list(found.values())[known:])
        holders = list(found.values())
        sized = _of_types(_SIZED, holders)
        mappings = _of_types(_MAPPINGS, sized)
        return _Parts(
            self.holders + holders,
            self.held + gc.get_referents(*holders),
            self.sized + sized,
            [*self.lengths, *map(len, sized)],
            self.mappings + mappings,
            [*self.keys, *chain.from_iterable(mappings)],
        )

    def are_intact(self) -> bool:
        held = gc.get_referents(*self.holders)
        return (
            len(held) == len(self.held)
            and all(map(is_, held, self.held))
            and list(map(len, self.sized)) == self.lengths
            and list(chain.from_iterable(self.mappings)) == self.keys
        )


_NO_PARTS = _Parts([], [], [], [], [], [])


class Watch:
    """One state key's value, from step to step. Its items may move to another list or dict."""

    __slots__ = ("_first_size", "_items", "_parts", "_patience", "_rest", "shadow")

    def __init__(self) -> None:
        self.shadow: Any = None
        """What the value matched when it was last looked at. Whoever compares the two sets this."""
        self._items: list[Any] = []
        self._parts: _Parts | None = None
        self._first_size = (0, 0)
        """How many parts and items the value had when it was last taken in whole."""
        self._rest, self._patience = 0, 1

    def look(self, old: Any, value: Any) -> list[int] | None:
        """The places where another object now stands, the rest being as in the shadow `old`. `None` if unknown.

        Call this before comparing, so that an edit by another thread falls to the comparison or to the next look.
        """
        kind = type(old), type(value)
        items = value.copy() if kind == (Items, list) else [*value.values()] if kind == (Entries, dict) else [value]
        before, parts, suspects = self._items, self._parts, None
        if parts is not None and self.shadow is old and parts.are_intact():
            suspects = list(compress(count(), map(is_not, items, before)))
            if 2 * len(suspects) > len(items):
                self._take_a_rest()
                return suspects
            # The parts of items that have gone stay watched, until they could outnumber the rest.
            if len(parts.held) <= 2 * self._first_size[0] and 2 * len(items) >= self._first_size[1]:
                if new := [*map(items.__getitem__, suspects), *items[len(before) :]]:
                    self._parts = parts.with_those_of(new)
                self._items = items
                return suspects
        elif self._rest:
            self._rest -= 1
            return None
        elif before:
            self._take_a_rest()
            return None
        self._items, self._parts = items, _NO_PARTS.with_those_of(items)
        self._first_size = len(self._parts.held) if self._parts else 0, len(items)
        return suspects

    def _take_a_rest(self) -> None:
        """A value that changes at each step, or can't be watched, would pay for looks that show nothing."""
        self._items, self._parts = [], None
        self._rest, self._patience = self._patience - 1, self._patience * 2
