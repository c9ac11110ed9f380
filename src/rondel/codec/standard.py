"""Standard-library types, each as a way to take a value apart and to put it together.

`build` receives the class to make, so that a subclass comes back without its own constructor running.
"""

import builtins
import datetime as dt
import ipaddress
import os
import pathlib
import re
import uuid
from collections import ChainMap, Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from types import MappingProxyType
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from rondel.codec.wire import Refusal


class Kind(NamedTuple):
    code: int
    base: type
    split: Callable[[Any], Any]
    build: Callable[[Any, Any], Any]


# A defaultdict calls its factory later, so the bytes may only choose among harmless ones.
_FACTORIES: dict[str | None, Any] = {None: None} | {
    cls.__name__: cls
    for cls in (list, dict, set, tuple, frozenset, int, float, str, bytes, bool, Counter, OrderedDict, deque, Decimal)
}


def _immutable(code: int, base: Any, split: Callable[[Any], Any]) -> Kind:
    return Kind(code, base, split, lambda cls, parts: base.__new__(cls, parts))


def _mutable(code: int, base: Any, split: Callable[[Any], Any]) -> Kind:
    return Kind(code, base, split, lambda cls, parts: _filled(base, cls, parts))


def _filled(base: Any, cls: type, *parts: Any) -> Any:
    value = base.__new__(cls)
    base.__init__(value, *parts)
    return value


def _exact(code: int, base: type, split: Callable[[Any], Any], build: Callable[[Any], Any] | None = None) -> Kind:
    """A type whose subclasses are refused."""
    make = build or base
    return Kind(code, base, split, lambda _, parts: make(parts))


def _entries(value: Any) -> dict[Any, Any]:
    return dict(dict.items(value))


def _build_ordered(cls: type, entries: dict[Any, Any]) -> Any:
    value: Any = OrderedDict.__new__(cls)
    for key, item in entries.items():
        OrderedDict.__setitem__(value, key, item)
    return value


def _split_defaultdict(value: defaultdict[Any, Any]) -> list[Any]:
    factory = value.default_factory
    name = getattr(factory, "__name__", None)
    if _FACTORIES.get(name) is not factory:
        raise Refusal(f"a defaultdict's factory must be a built-in type such as list or int, not {factory!r}")
    return [name, _entries(value)]


def _zone(value: dt.datetime | dt.time) -> dt.tzinfo | None:
    """Another library's time zone is kept as its offset at that moment."""
    zone = value.tzinfo
    if zone is None or type(zone) is dt.timezone or (type(zone) is ZoneInfo and zone.key):
        return zone
    offset = value.utcoffset()
    return None if offset is None else dt.timezone(offset)


def has_foreign_zone(value: Any) -> bool:
    return isinstance(value, dt.datetime | dt.time) and _zone(value) is not value.tzinfo


def _split_time(value: dt.datetime | dt.time) -> list[Any]:
    return [value.hour, value.minute, value.second, value.microsecond, _zone(value), value.fold]


def _split_date(value: dt.date) -> list[int]:
    return [value.year, value.month, value.day]


def _split_timezone(zone: dt.timezone) -> list[Any]:
    if zone is dt.UTC:
        return [0, None]
    offset, name = zone.utcoffset(None), zone.tzname(None)
    return [offset // dt.timedelta.resolution, None if name == dt.timezone(offset).tzname(None) else name]


def _build_timezone(parts: list[Any]) -> dt.timezone:
    offset = dt.timedelta(microseconds=parts[0])
    return dt.timezone(offset) if parts[1] is None else dt.timezone(offset, parts[1])


def _zone_key(zone: ZoneInfo) -> str:
    if not zone.key:
        raise Refusal("a ZoneInfo read from a file has no key")
    return zone.key


def _build_uuid(cls: type, raw: bytes) -> Any:
    return _filled(uuid.UUID, cls, None, raw)


def _build_pattern(parts: list[Any]) -> re.Pattern[Any]:
    return re.compile(parts[0], parts[1] & ~re.DEBUG.value)


def _local_path(pure: type[pathlib.PurePath], native: bool) -> Callable[[str], pathlib.PurePath]:
    """A path written on the other family of systems can only be a pure one here."""
    return pathlib.Path if native else pure


_ADDRESSES = (
    ipaddress.IPv4Address,
    ipaddress.IPv6Address,
    ipaddress.IPv4Network,
    ipaddress.IPv6Network,
    ipaddress.IPv4Interface,
    ipaddress.IPv6Interface,
)

# msgpack has these itself; they appear here as the bases of subclasses.
NATIVE = (
    _immutable(0, str, str.__str__),
    _immutable(0, int, int.__int__),
    _immutable(0, float, float.__float__),
    _immutable(0, bytes, lambda value: bytes(memoryview(value))),
    _mutable(0, list, list.copy),
    _mutable(0, dict, _entries),
)

EXTENSIBLE = (
    _immutable(16, tuple, lambda value: [*tuple.__iter__(value)]),
    _mutable(17, set, list),
    _immutable(18, frozenset, list),
    _mutable(19, bytearray, bytes),
    Kind(20, OrderedDict, lambda value: dict(OrderedDict.items(value)), _build_ordered),
    Kind(21, Counter, _entries, lambda cls, entries: _filled(dict, cls, entries)),
    Kind(22, defaultdict, _split_defaultdict, lambda cls, p: _filled(defaultdict, cls, _FACTORIES[p[0]], p[1])),
    Kind(23, deque, lambda value: [list(value), value.maxlen], lambda cls, p: _filled(deque, cls, *p)),
    Kind(
        24,
        dt.datetime,
        lambda value: _split_date(value) + _split_time(value),
        lambda cls, p: dt.datetime.__new__(cls, *p[:-1], fold=p[-1]),
    ),
    Kind(25, dt.date, _split_date, lambda cls, p: dt.date.__new__(cls, *p)),
    Kind(26, dt.time, _split_time, lambda cls, p: dt.time.__new__(cls, *p[:-1], fold=p[-1])),
    Kind(27, dt.timedelta, lambda v: [v.days, v.seconds, v.microseconds], lambda cls, p: dt.timedelta.__new__(cls, *p)),
    _immutable(28, Decimal, Decimal.__str__),
    Kind(29, uuid.UUID, lambda value: value.bytes, _build_uuid),
)

FINAL = (
    _exact(40, complex, lambda value: [value.real, value.imag], lambda p: complex(*p)),
    _exact(41, range, lambda value: [value.start, value.stop, value.step], lambda p: range(*p)),
    _exact(42, slice, lambda value: [value.start, value.stop, value.step], lambda p: slice(*p)),
    _exact(43, Fraction, lambda value: [value.numerator, value.denominator], lambda p: Fraction(p[0], p[1])),
    _exact(44, dt.timezone, _split_timezone, _build_timezone),
    _exact(45, ZoneInfo, _zone_key),
    _exact(46, re.Pattern, lambda value: [value.pattern, value.flags], _build_pattern),
    _exact(47, pathlib.PurePosixPath, str),
    _exact(48, pathlib.PureWindowsPath, str),
    _exact(49, pathlib.PosixPath, str, _local_path(pathlib.PurePosixPath, os.name != "nt")),
    _exact(50, pathlib.WindowsPath, str, _local_path(pathlib.PureWindowsPath, os.name == "nt")),
    _exact(51, MappingProxyType, dict),
    _exact(52, ChainMap, lambda value: value.maps, lambda maps: ChainMap(*maps)),
    _exact(53, type(...), lambda _: None, lambda _: ...),
    *([_exact(54, builtins.frozendict, dict)] if hasattr(builtins, "frozendict") else []),  # Python 3.15
    *(_exact(code, cls, str) for code, cls in enumerate(_ADDRESSES, 56)),
)

BY_TYPE = {kind.base: kind for kind in EXTENSIBLE + FINAL}
BY_CODE = {kind.code: kind for kind in EXTENSIBLE + FINAL}
BASES = {kind.base: kind for kind in NATIVE + EXTENSIBLE}
