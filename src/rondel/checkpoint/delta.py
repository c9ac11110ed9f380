"""How one value differs from another. A delta is either a whole encoded value (`bytes`) or one of the structs here."""

from collections.abc import Callable, Iterable, Iterator
from itertools import filterfalse, groupby, islice, repeat
from typing import Any

from msgspec import Struct

from rondel.codec import dumps, loads
from rondel.codec.plain import SCALARS, glance_at
from rondel.codec.shadow import (
    Encoded,
    Entries,
    Items,
    Model,
    Packed,
    Unreadable,
    capture,
    capture_and_encode,
    capture_item,
    matches,
)
from rondel.codec.writer import dumps_each, joined
from rondel.constants import MISSING
from rondel.errors import DecodeError, EncodeError

Decode = Callable[[bytes], Any]

_WORTH_SHARING = 256
"""Bytes. A smaller value is simply stored again."""


class _Change(Struct, array_like=True, gc=False):
    pass


class Same(_Change, tag=0):
    pass


class Grow(_Change, tag=1):
    """Items, entries or text added at the end."""

    data: bytes


class Splice(_Change, tag=2):
    """A list put together from ranges of the old one and from encoded lists of new items."""

    parts: list[bytes | tuple[int, int]]


class Pick(_Change, tag=3):
    """One item of a list."""

    index: int


class Patch(_Change, tag=4):
    """A dict with some entries changed, added or (`None`) removed."""

    keys: bytes
    deltas: list[Delta | None]
    order: bytes | None
    """All keys, if their order isn't what the changes leave."""


class Borrow(_Change, tag=5):
    """A delta from the value that the enclosing graph has under the same key, so that a subgraph needn't copy it."""

    delta: Delta


type Delta = bytes | Same | Grow | Splice | Pick | Patch | Borrow

SAME = Same()


def diff(old: Any, value: Any, suspects: list[int] | None = None) -> tuple[Any, Delta]:
    """The shadow of `value`, and the delta that leads to it from the shadow `old` (or from `MISSING`).

    `suspects` is what a `Watch` on `old` says of `value`.
    """
    cls, kind = type(value), type(old)
    if cls in SCALARS:
        if kind is cls:
            if old == value and matches(old, value):
                return old, SAME
            if cls is str and len(old) > _WORTH_SHARING and value.startswith(old):
                return value, Grow(dumps(value[len(old) :]))
        return value, dumps(value)
    glance = data = b""
    if kind is Packed:
        if (glance := glance_at(value)) == old.data:
            return old, SAME
        if len(old.data) > _WORTH_SHARING and (cls is dict or (cls is list and _overlap(old, value))):
            old = old.unfolded()
            kind = type(old)
    found = None
    if kind is Items:
        found = _diff_items(old, value, suspects) if cls is list else None
    elif kind is Entries:
        found = _diff_entries(old, value, suspects) if cls is dict else None
    elif kind is Encoded:
        if suspects == [] or (data := dumps(value)) == old.data:
            return old, SAME
    elif kind is not Packed and old is not MISSING and (suspects == [] or matches(old, value)):
        return old, SAME
    return found or capture_and_encode(value, glance, data)


def _overlap(old: Packed, items: list[Any]) -> bool:
    return bool(items) and (old.may_hold(items[0]) or old.may_hold(items[len(items) // 2]))


def _diff_items(old: Items, items: list[Any], suspects: list[int] | None) -> tuple[Any, Delta] | None:
    if len(items) >= old.count:
        few = old.count // 4
        changed = old.changed_among(items, suspects, few + 1)
        if not changed:
            return (old, SAME) if len(items) == old.count else grow(old, items)
        if len(changed) <= few:
            return _replace(old, items, changed)
    return None if old.kind is float else _splice(old.parts(), items)


def _replace(old: Items, items: list[Any], changed: list[int]) -> tuple[Any, Delta]:
    """For a list in which a few items have changed, and none has moved."""
    parts: list[bytes | tuple[int, int]] = []
    start = 0
    for index in changed:
        parts += [(start, index), dumps([items[index]])]
        start = index + 1
    added = items[old.count :]
    parts += [(start, old.count), dumps(added)]
    shadow = old.replaced({index: capture_item(items[index]) for index in changed})
    return shadow.extended(list(map(capture_item, added))) if added else shadow, Splice(parts)


def grow(old: Items, items: list[Any]) -> tuple[Any, Delta]:
    """`diff` for a list that is known to start with the items of `old`."""
    added = items[old.count :]
    data = dumps(added)
    return old.extended([capture_item(item) for item in added]), Grow(data)


def _signature(shadow: Any) -> Any:
    return shadow if type(shadow) in SCALARS else shadow.signature()


def _splice(old: list[Any], items: list[Any]) -> tuple[Any, Delta] | None:
    """Find the items that were there before, wherever they have moved."""
    positions = {_signature(old[index]): index for index in reversed(range(len(old)))}
    shadows: list[Any] = []
    parts: list[Any] = []
    expected = 0
    # Where comparing takes encoding, that is quicker done for all at once.
    for item, data in zip(items, dumps_each(items) if Encoded in map(type, old) else repeat(b""), strict=False):
        index: int | None = expected
        if expected >= len(old) or not _holds(old[expected], item, data):
            shadow = capture_item(item, data := data or _encoded(item, items))
            index = positions.get(_signature(shadow))
            if index is not None and not _holds(old[index], item, data):
                index = None
        if index is None:
            if not parts or type(parts[-1]) is tuple:
                parts.append([])
            parts[-1].append(data)
            shadows.append(shadow)
        else:
            continues = parts and type(parts[-1]) is tuple and parts[-1][1] == index
            parts.append((parts.pop()[0] if continues else index, index + 1))
            shadows.append(old[index])
            expected = index + 1
    if any(type(part) is tuple for part in parts):
        return Items.of(shadows), Splice([part if type(part) is tuple else joined(part) for part in parts])
    # A list that turns out to be plain is better known as a whole.
    return (Items.of(shadows), joined(parts[0])) if {Encoded, Model} & {*map(type, shadows)} else None


def _encoded(item: Any, items: list[Any]) -> bytes:
    try:
        return dumps_each([item])[0]
    except EncodeError:
        dumps(items)  # Its error names the item's place.
        raise


def _holds(shadow: Any, item: Any, data: bytes) -> bool:
    return shadow.data == data if type(shadow) is Encoded else matches(shadow, item)


def _diff_entries(old: Entries, entries: dict[Any, Any], suspects: list[int] | None) -> tuple[Any, Delta] | None:
    keys = list(entries)
    changed = old.values.changed_among(list(entries.values()), suspects) if old.keys.leads(keys) else None
    if changed == []:
        if len(entries) == old.keys.count:
            return old, SAME
        added = dict(islice(entries.items(), old.keys.count, None))
        if not SCALARS.issuperset(map(type, added)):
            return None
        data = dumps(added)
        return old.extended(added, added.values()), Grow(data)
    if not SCALARS.issuperset(map(type, entries)):
        return None
    shadows = old.parts()
    changes: dict[Any, Delta | None] = dict.fromkeys(filterfalse(entries.__contains__, shadows))
    for key in changes:
        del shadows[key]
    for key in keys if changed is None else [*map(keys.__getitem__, changed), *keys[old.keys.count :]]:
        before, value = shadows.get(key, MISSING), entries[key]
        if before is not value:
            shadows[key], delta = diff(before, value)
            if delta is not SAME:
                changes[key] = delta
    order = None
    if changed is None and not all(map(matches, shadows, entries)):
        order = dumps(list(entries))
        shadows = {key: shadows[key] for key in entries}
    return Entries.of(shadows), Patch(dumps(list(changes)), list(changes.values()), order)


def apply(old: Any, delta: Delta, decode: Decode) -> Any:
    """The shadow that `delta` leads to from the shadow `old`."""
    try:
        if type(delta) is bytes:
            return capture(decode(delta))
        if type(delta) is Same or type(old) is Unreadable:
            return old
        return _edit(old.unfolded() if type(old) is Packed else old, delta, decode)
    except DecodeError as error:
        return Unreadable(str(error))


def apply_all(old: Any, deltas: Iterable[Delta], decode: Decode) -> Any:
    """`apply` in turn, with each run of additions to a list taken as one."""
    for grows, group in groupby(deltas, lambda delta: type(delta) is Grow):
        run: Iterator[Any] = iter(group)
        for delta in run:
            if grows and type(old) is Items:
                try:
                    old = old.extended([capture_item(item) for each in (delta, *run) for item in decode(each.data)])
                except DecodeError as error:
                    old = Unreadable(str(error))
            else:
                old = apply(old, delta, decode)
    return old


def _edit(old: Any, delta: Delta, decode: Decode) -> Any:
    match delta, old:
        case Grow(data), Items():
            return old.extended(list(map(capture_item, decode(data))))
        case Grow(data), Entries():
            added = decode(data)
            return old.extended(added, added.values())
        case Grow(data), str():
            return old + loads(data)
        case Splice(parts), Items():
            shadows: list[Any] = []
            for part in parts:
                shadows += map(capture_item, decode(part)) if isinstance(part, bytes) else old.parts(*part)
            return Items.of(shadows)
        case Pick(index), Items() if index < old.count:
            return old.parts(index, index + 1)[0]
        case Patch(keys, deltas, order), Entries():
            entries = old.parts()
            for key, change in zip(loads(keys), deltas, strict=True):
                if change is None:
                    entries.pop(key, None)
                else:
                    entries[key] = apply(entries.get(key, MISSING), change, decode)
            return Entries.of({key: entries[key] for key in loads(order)} if order else entries)
    raise DecodeError("A stored change doesn't fit the value before it.")
