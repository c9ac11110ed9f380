"""Plain data, which is lists and dicts with nothing but scalars below: ways to look at a whole value in C."""

import gc
from typing import Any

import ormsgpack
from msgspec.msgpack import Decoder

from rondel.codec.wire import MAX_DEPTH, TOO_DEEP, Refusal

SCALARS = frozenset({type(None), bool, int, float, str, bytes})
TEXT = frozenset({type(None), str, bytes})
"""The scalars that equal nothing of another type."""
PLAIN = SCALARS | {list, dict}

_JSON_SCALARS = SCALARS - {bytes}
_EXACT_TYPES = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_TUPLE
    | ormsgpack.OPT_PASSTHROUGH_UUID
)
_NESTING_MARKS = bytes([*range(0x80, 0xA0), *range(0xDC, 0xE0)])
_BINARY_MARKS = bytes([*range(0xC4, 0xCA), *range(0xD4, 0xD9)])
"""How msgpack starts lists and dicts, and bytes and extensions. The same bytes also occur inside numbers and text."""
_UNMARKED = bytes(set(range(256)).difference(_NESTING_MARKS, _BINARY_MARKS))
_SHORT = 1024

decode_plain = Decoder().decode


def is_plain(container: Any, scalars: frozenset[type] = SCALARS, acyclic: bool = False) -> bool:
    """Whether a list or dict is plain, and not too deep to be stored. One that could be encoded is `acyclic`."""
    try:
        return is_plain_within(container, MAX_DEPTH - 1, scalars, acyclic)
    except Refusal:
        return False


def is_plain_within(container: Any, room: int, scalars: frozenset[type] = SCALARS, acyclic: bool = False) -> bool:
    """Checks a whole level at a time, and refuses more than `room` of them.

    The garbage collector lists a container's children. It leaves out a dict's keys only when all are exactly `str`.
    """
    level = container if type(container) is list else gc.get_referents(container)
    while True:
        types = set(map(type, level))
        if types <= scalars:
            return True
        if not types - scalars <= {list, dict}:
            return False
        room -= 1
        if room <= 0:
            raise Refusal(TOO_DEEP)
        # Each container once: in a cycle, the levels would otherwise grow without bound.
        tracked = () if acyclic else list(filter(gc.is_tracked, level))
        if len(set(map(id, tracked))) < len(tracked):
            level = list(dict(zip(map(id, level), level, strict=True)).values())
        level = gc.get_referents(*level)


def glance_at(value: Any) -> bytes:
    """The value as msgpack, or empty unless it is plain and its keys are strings. A `bytearray` passes for `bytes`.

    msgspec would write a tuple as a list and a date as text, so each type would have to be checked in a second pass.
    """
    try:
        return ormsgpack.packb(value, None, _EXACT_TYPES)
    except TypeError:  # Also for a cycle, a huge int or a lone surrogate.
        return b""


def is_exact(container: Any, glance: bytes) -> bool:
    """Whether a glance at a list or dict stands for it alone, and can be stored: it has no bytes and isn't too deep."""
    if len(glance) < _SHORT:
        marks = glance.translate(None, _UNMARKED)
        if len(marks) < MAX_DEPTH and not marks.strip(_NESTING_MARKS):
            return bool(glance)
    return is_plain(container, _JSON_SCALARS, acyclic=True)
