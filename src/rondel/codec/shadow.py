"""Shadows: private, unchanging images of values.

A shadow answers two questions quickly: is a live value still the same (`matches`), and what would a fresh copy of it be
(`restore`)? That is how an edit in place is noticed, and how a thread's state is handed out without being shared.
"The same" means equal and of the same type, so `1`, `1.0` and `True` all differ.

A scalar is its own shadow.
"""

import datetime as dt
import enum
import pathlib
import threading
import uuid
from collections.abc import Buffer, Hashable, Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from itertools import compress, islice
from itertools import count as counting
from operator import attrgetter, is_, ne, not_
from typing import Any

from pydantic import BaseModel

from rondel.codec import MAX_BYTES, dumps, loads
from rondel.codec.bulk import paused_for
from rondel.codec.models import copy_models, is_simple_model, mirror, models_match, shared_set
from rondel.codec.plain import PLAIN, SCALARS, TEXT, decode_plain, glance_at, is_exact
from rondel.codec.standard import has_foreign_zone
from rondel.codec.wire import split
from rondel.errors import DecodeError

_BLOCK = 32
_BLOCK_HEADER = len(glance_at([None] * _BLOCK)) - _BLOCK
_HEAVY_PART = 16_384
_IMMUTABLE = (dt.datetime, dt.date, dt.time, dt.timedelta, Decimal, uuid.UUID, type(pathlib.Path()))


class Shadow:
    """`shadow == value` is `matches`, so that a list or dict of shadows is compared with a live one in one call."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    def copy(self) -> Any:
        raise NotImplementedError

    def signature(self) -> Hashable:
        """Equal for shadows of the same value, and seldom otherwise."""
        return None


def matches(shadow: Any, value: Any) -> bool:
    if shadow is value:
        return True
    cls = type(shadow)
    if cls in SCALARS:
        return cls is type(value) and (repr(shadow) == repr(value) if cls is float else bool(shadow == value))
    return bool(shadow == value)


def restore(shadow: Any) -> Any:
    return shadow if type(shadow) in SCALARS else shadow.copy()


def capture(value: Any, data: Buffer = b"") -> Any:
    """The shadow of `value`. `data` is `dumps(value)`, if at hand. Raises `EncodeError` for most unstorable values."""
    cls: Any = type(value)
    if cls in SCALARS:
        return value
    if cls is list or cls is dict:
        return _capture_plain(value, glance) if is_exact(value, glance := glance_at(value)) else unfold(value)
    if is_simple_model(cls) and not value.__pydantic_extra__ and value.__pydantic_private__ is None:
        return Model(value)
    return Fixed(value) if is_immutable(cls) and not has_foreign_zone(value) else Encoded(bytes(data) or dumps(value))


def capture_item(item: Any, data: Buffer = b"") -> Any:
    """`capture` for an item of a list. One that changes is stored whole, so its parts need no shadows of their own."""
    if type(item) is not dict and type(item) is not list:
        return capture(item, data)
    return Packed(glance) if is_exact(item, glance := glance_at(item)) else Encoded(bytes(data) or dumps(item))


@lru_cache(maxsize=1024)
def is_immutable(cls: type) -> bool:
    return cls in _IMMUTABLE or issubclass(cls, enum.Enum)


def _capture_plain(value: Any, data: bytes) -> Shadow:
    # Text compares fastest by identity, string for string.
    if len(data) > _HEAVY_PART * (len(value) + 1) or (
        len(value) >= 8 and TEXT.issuperset(map(type, value if type(value) is list else value.values()))
    ):
        return unfold(value)
    return Packed(data)


def capture_and_encode(value: Any, glance: bytes = b"", data: bytes = b"") -> tuple[Any, bytes]:
    """`glance` is `glance_at(value)` and `data` is `dumps(value)`, where those are at hand."""
    if type(value) is not list and type(value) is not dict:
        data = data or dumps(value)
        return capture(value, data), data
    glance = glance or glance_at(value)
    if len(glance) <= MAX_BYTES and is_exact(value, glance):
        return _capture_plain(value, glance), data or glance
    data = data or dumps(value)  # First, since it is what refuses a cycle.
    if type(value) is dict:
        return unfold(value), data
    with paused_for(value):
        return Items.of(list(map(capture_item, value, split(data)))), data


def least_size(shadow: Any) -> int:
    """Roughly the bytes that the value would take if stored, and seldom more."""
    cls = type(shadow)
    if cls is Items:
        return sum(map(least_size, shadow.parts()))
    if cls is Entries:
        return least_size(shadow.keys) + least_size(shadow.values)
    if cls is Model:
        return sum([len(value) for value in shadow.fields.values() if type(value) is str])
    if cls is Packed or cls is Encoded:
        return len(shadow.data)
    return len(shadow) if cls is str or cls is bytes else 1


def unfold(value: list[Any] | dict[Any, Any]) -> Shadow:
    """A shadow with a part for each item or entry, which later shadows can share."""
    if isinstance(value, list):
        return Items.of(list(map(capture_item, value)))
    if SCALARS.issuperset(map(type, value)):
        return Entries(Items.of(list(value)), Items.of(list(map(capture, value.values()))))
    return Encoded(dumps(value))


class Packed(Shadow):
    """What JSON could hold, which is known again by a glance."""

    __slots__ = ("data",)

    def __init__(self, data: bytes) -> None:
        self.data = data

    def __eq__(self, value: Any) -> bool:
        return glance_at(value) == self.data

    def may_hold(self, value: Any) -> bool:
        return bool(data := glance_at(value)) and data in self.data

    def copy(self) -> Any:
        return decode_plain(self.data)

    def unfolded(self) -> Shadow:
        value = self.copy()
        if type(value) is list and {list, dict}.issuperset(map(type, value)):
            return Items.of(list(map(Packed, map(glance_at, value))))
        return unfold(value)

    def signature(self) -> Hashable:
        return self.data


class Fixed(Shadow):
    """An object that can't be edited, such as a date, and so needs no copies."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, value: Any) -> bool:
        return value is self.value or (type(value) is type(self.value) and dumps(value) == dumps(self.value))

    def copy(self) -> Any:
        return self.value

    def signature(self) -> Hashable:
        return dumps(self.value)


class Encoded(Shadow):
    """Anything else that the codec takes."""

    __slots__ = ("data",)

    def __init__(self, data: bytes) -> None:
        self.data = data

    def __eq__(self, value: Any) -> bool:
        return dumps(value) == self.data

    def copy(self) -> Any:
        return loads(self.data)

    def signature(self) -> Hashable:
        return self.data


class Unreadable(Shadow):
    """A stored value whose class is missing. That is an error only for someone who needs the value."""

    __slots__ = ("reason",)

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def __eq__(self, value: Any) -> bool:
        return False

    def copy(self) -> Any:
        raise DecodeError(self.reason)


class Model(Shadow):
    """A pydantic model, and so every message."""

    __slots__ = ("cls", "extra", "fields", "given", "makers", "probe")

    def __init__(self, model: BaseModel) -> None:
        self.cls = type(model)
        self.given = shared_set(frozenset(model.__pydantic_fields_set__))
        self.extra = model.__pydantic_extra__ is not None
        self.probe, self.fields, self.makers = mirror(model.__dict__, capture)

    def __eq__(self, value: Any) -> bool:
        try:
            if type(value) is not self.cls or self.probe != value.__dict__ or value.__pydantic_extra__:
                return False
        except ValueError:  # An array took a field's place, and has no truth value.
            return False
        fields = value.__dict__  # An enum's member equals its text, and a `defaultdict` a dict.
        return all(type(fields[name]) is type(part) for name, part in self.probe.items() if type(part) in PLAIN)

    def copy(self) -> Any:
        return copy_models((self,))[0]

    def signature(self) -> Hashable:
        return tuple(value for value in self.fields.values() if type(value) in TEXT)


def _kind_of(shadows: list[Any]) -> type | None:
    """What the shadows have in common, which decides how they are compared."""
    classes = set(map(type, shadows))
    if classes <= SCALARS:
        return str if classes <= TEXT else float
    return only if len(classes) == 1 and (only := classes.pop()) in (Model, Packed) else None


_growing = threading.RLock()
_data_of = attrgetter("data")


class Items(Shadow):
    """A list. Its shadows as it grows share one backing list, and each uses the first `count` of it."""

    __slots__ = ("_classes", "_probes", "_shadows", "count", "kind", "spares")

    count: int
    kind: type | None
    _shadows: list[Any]
    _probes: list[Any]
    _classes: list[type]
    spares: list[Any]
    """Copies of the list that `rondel.codec.spares` has handed out."""

    @staticmethod
    def of(shadows: list[Any]) -> Items:
        items = Items()
        items.kind, items._shadows, items._probes, items._classes = _kind_of(shadows), [], [], []
        items.spares = []
        items._take(shadows)
        return items

    def _take(self, shadows: list[Any]) -> None:
        self._shadows += shadows
        self.count = len(self._shadows)
        if self.kind is Model:
            for shadow in shadows:
                self._probes.append(shadow.probe)
                self._classes.append(shadow.cls)
        elif self.kind is Packed:
            self._probes += map(_data_of, shadows)

    def parts(self, start: int = 0, stop: int | None = None) -> list[Any]:
        return self._shadows[start : self.count if stop is None else min(stop, self.count)]

    def extended(self, shadows: list[Any]) -> Items:
        kind = self.kind
        fits = kind is None or (len(shadows) == 1 and type(shadows[0]) is kind is Model) or kind is _kind_of(shadows)
        if self.count and fits:
            with _growing:
                if len(self._shadows) == self.count:
                    longer = Items()
                    longer.kind, longer._shadows = kind, self._shadows
                    longer._probes, longer._classes, longer.spares = self._probes, self._classes, self.spares
                    longer._take(shadows)
                    return longer
        return Items.of(self.parts() + shadows)

    def leads(self, live: list[Any], first: int = 0) -> bool:
        """Whether `live` starts with these items, or with the `first` so many."""
        count, kind = first or self.count, self.kind
        if len(live) != count:
            if len(live) < count:
                return False
            live = live[:count]
        try:
            if kind is Model:
                if count == len(self._probes):
                    return models_match(live, self._classes, self._probes)
                return models_match(live, self._classes[:count], self._probes[:count])
            if kind is Packed:
                return not self._changed_plain(live)
            if kind is str:
                return self._shadows[:count] == live and TEXT.issuperset(map(type, live))
        except ValueError:
            return False
        return (kind is float and all(map(is_, self._shadows, live))) or all(map(matches, self._shadows, live))

    def changed_among(self, live: list[Any], suspects: list[int] | None, enough: int | None = None) -> list[int]:
        """The indices, up to the end of the shorter, at which `live` differs. With `suspects`, only those can.

        The search may stop once it has `enough` of them.
        """
        if suspects is not None:
            return list(islice((index for index in suspects if not matches(self._shadows[index], live[index])), enough))
        if self.kind is Packed:
            return self._changed_plain(live[: self.count])
        if self.kind is not None and self.leads(live):
            return []
        return list(islice(compress(counting(), map(not_, map(matches, self.parts(), live))), enough))

    def _changed_plain(self, live: list[Any]) -> list[int]:
        changed: list[int] = []
        for start in range(0, len(live), _BLOCK):
            block, kept = live[start : start + _BLOCK], self._probes[start : start + _BLOCK]
            if len(block) < _BLOCK or glance_at(block)[_BLOCK_HEADER:] != b"".join(kept):
                changed += compress(counting(start), map(ne, kept, map(glance_at, block)))
        return changed

    def replaced(self, shadows: dict[int, Any]) -> Items:
        """With other items at those indices."""
        if _kind_of([*shadows.values(), self._shadows[0]]) is not self.kind:
            return Items.of([shadows.get(index, shadow) for index, shadow in enumerate(self.parts())])
        other = Items.of(list(shadows.values()))
        items = Items.of([])
        items.kind, items.count = self.kind, self.count
        for name in ("_shadows", "_probes", "_classes"):
            column = getattr(self, name)[: self.count]
            for index, part in zip(shadows if column else (), getattr(other, name), strict=False):
                column[index] = part
            setattr(items, name, column)
        return items

    def __eq__(self, value: Any) -> bool:
        return type(value) is list and len(value) == self.count and self.leads(value)

    def copy(self) -> list[Any]:
        kind = self.kind
        if kind is Model:
            return copy_models(self.parts())
        if kind is Packed:
            return list(map(decode_plain, self._probes[: self.count]))
        return list(map(restore, self.parts())) if kind is None else self.parts()


class Entries(Shadow):
    """A dict with scalar keys."""

    __slots__ = ("keys", "values")

    def __init__(self, keys: Items, values: Items) -> None:
        self.keys = keys
        self.values = values

    @staticmethod
    def of(shadows: Mapping[Any, Any]) -> Entries:
        return Entries(Items.of(list(shadows)), Items.of(list(shadows.values())))

    def parts(self) -> dict[Any, Any]:
        return dict(zip(self.keys.parts(), self.values.parts(), strict=True))

    def extended(self, keys: Iterable[Any], values: Iterable[Any]) -> Entries:
        return Entries(self.keys.extended(list(keys)), self.values.extended(list(map(capture, values))))

    def leads(self, live: dict[Any, Any]) -> bool:
        return self.keys.leads(list(live)) and self.values.leads(list(live.values()))

    def __eq__(self, value: Any) -> bool:
        return type(value) is dict and len(value) == self.keys.count and self.leads(value)

    def copy(self) -> dict[Any, Any]:
        return dict(zip(self.keys.parts(), self.values.copy(), strict=True))
