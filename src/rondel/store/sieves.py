"""What a filter says about the bytes of the values that can pass it, so that a database can skip the rest.

In msgpack a field's value directly follows its name, and values of one kind and size are in the order of their bytes.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rondel.codec.wire import encode
from rondel.store.backend import NOT_PLAIN, Sieve
from rondel.store.filters import is_operator

_MAX_NEEDLES = 16
_MAX_TESTS = 4
_IS_CEILING = {"$lt": True, "$lte": True, "$gt": False, "$gte": False}
# Where the encodings of numbers that aren't negative start and end.
_LARGE_INTS, _SMALL_INTS, _FLOATS = (b"\xcc", b"\xd0"), (b"\x00", b"\x80"), (b"\xcb\x00", b"\xcb\x80")


class _Bound(NamedTuple):
    """A plain value fails if it holds `name` just once, and the next `width` bytes lie in a span, ends included."""

    name: bytes
    width: int
    spans: Sequence[tuple[bytes, bytes]]


def needles_of(sieve: Sieve) -> list[list[bytes]]:
    """A plain value fails unless it contains some bytes from each group."""
    needles = []
    for field, operator, operand in _comparisons("", sieve.conditions):
        if operator in ("$eq", "$in"):
            choices = [_spellings(choice) for choice in (operand if operator == "$in" else [operand])]
            # A position in a list has no name in the bytes.
            name = re.search(r"[^\W\d]*\Z", field)[0].encode()  # type: ignore[index]
            if all(choices) and 0 < sum(map(len, choices)) <= _MAX_NEEDLES:
                needles.append([name + spelling for choice in choices for spelling in choice])
    return needles[:_MAX_TESTS]


def _bounds_of(sieve: Sieve) -> list[_Bound]:
    bounds = []
    for field, operator, operand in _comparisons("", sieve.conditions):
        if operator in _IS_CEILING and field.isidentifier() and (spans := _beyond(operand, _IS_CEILING[operator])):
            width = max(9, len(encode(operand)))
            bounds.append(_Bound(encode(field), width, [(start, _just_before(end, width)) for start, end in spans]))
    return bounds[:_MAX_TESTS]


def as_sql(sieve: Sieve, column: str, find: str, parameter: Callable[[Any], str]) -> str:
    """A condition on `column`. `find` is the SQL for where `{needle}` is in `{data}`; `parameter` binds a value."""
    if not sieve.conditions:
        return ""
    tests = [
        " OR ".join(find.format(needle=parameter(needle), data=column) + " > 0" for needle in group)
        for group in needles_of(sieve)
    ]
    for bound in _bounds_of(sieve):
        name = parameter(bound.name)
        position = find.format(needle=name, data=column)
        found = f"substr({column}, {position} + {len(bound.name)}, {bound.width})"
        fails = " OR ".join(f"{found} BETWEEN {parameter(start)} AND {parameter(end)}" for start, end in bound.spans)
        again = find.format(needle=name, data=f"substr({column}, {position} + 1)")
        tests.append(f"{position} > 0 AND (NOT ({fails}) OR {again} > 0)")
    if not tests:
        return ""
    is_odd = f"{column} BETWEEN {parameter(bytes([NOT_PLAIN]))} AND {parameter(bytes([NOT_PLAIN + 1]))}"
    return f"({' AND '.join(f'({test})' for test in tests)} OR {is_odd})"


def _comparisons(field: str, conditions: Mapping[Any, Any]) -> Iterator[tuple[str, str, Any]]:
    for name, wanted in conditions.items():
        if is_operator(name):
            yield field, name, wanted
        elif isinstance(name, str) and not isinstance(wanted, list | tuple):
            yield from _comparisons(name, wanted if isinstance(wanted, Mapping) else {"$eq": wanted})


def _spellings(value: Any) -> list[bytes]:
    """Every way in which a plain value that equals this one is written, or none when that isn't known."""
    if type(value) is bool or (type(value) is str and value.isprintable()):
        return [encode(value)]
    if type(value) not in (int, float) or not 0 < abs(value) < 2**53:
        return [encode(zero) for zero in (0, 0.0, -0.0)] if type(value) in (int, float) and value == 0 else []
    return [encode(float(value)), *([encode(int(value))] if value == int(value) else [])]


def _beyond(limit: Any, is_ceiling: bool) -> list[tuple[bytes, bytes]]:
    """Spans of encodings that hold only values on the wrong side of `limit`. They need not hold all of those."""
    if type(limit) in (int, float) and abs(limit) < 2**53:
        whole = math.floor(limit) + 1 if is_ceiling else math.ceil(limit)
        fraction = math.nextafter(limit, math.inf) if is_ceiling else float(limit)
        int_cut, float_cut = encode(max(0, whole)), encode(max(0.0, fraction))
        kinds = [(_LARGE_INTS, int_cut), (_SMALL_INTS, int_cut), (_FLOATS, float_cut)]
    elif type(limit) is str and limit.isprintable() and not _spells_number(limit):
        # Text of the same length, as dates are. UTF-8 has no byte 0xff.
        data = encode(limit)
        header = data.removesuffix(limit.encode())
        kinds = [((header, header + b"\xff"), data[:-1] + bytes([data[-1] + is_ceiling]))] if limit else []
    else:
        return []
    spans = [(max(start, cut), end) if is_ceiling else (start, min(end, cut)) for (start, end), cut in kinds]
    return [(start, end) for start, end in spans if start < end]


def _just_before(data: bytes, width: int) -> bytes:
    return (int.from_bytes(data.ljust(width, b"\0")) - 1).to_bytes(width)


def _spells_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
