"""What a search's `filter` means. Backends may skip rows that can't match, but only this module decides what does."""

import operator
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from rondel.codec import shapes
from rondel.store.backend import Field, Sieve

Test = Callable[[Any], bool]

_MISSING: Any = object()
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = "$eq, $ne, $gt, $gte, $lt, $lte, $in, $nin, $exists, $and, $or"
_SCALARS = frozenset({str, int, float, bool})
_NUMBERS = frozenset({int, float})
_MAX_FIELDS = 4
_STEP = re.compile(r"[^.\[\]]+")


def compile_filter(conditions: Mapping[str, Any]) -> Test:
    """A test of an item's value. Raises `ValueError` for a filter that has no meaning."""
    return with_sieve(conditions)[0]


def with_sieve(conditions: Mapping[str, Any]) -> tuple[Test, Sieve]:
    """The test, and what a backend may skip rows by."""
    if not isinstance(conditions, Mapping):
        raise ValueError(f"A filter is a dict of conditions, not {conditions!r}.")
    tests, fields = [], list[Field]()
    for name, wanted in conditions.items():
        if is_operator(name):
            tests.append(_operator(name, wanted))
        else:
            tests.append(_whole(field := _field(name, wanted)))
            if type(name) is str and len(fields) < _MAX_FIELDS:
                fields.append(field)
    return _all(tests), Sieve(conditions, fields)


def _all(tests: list[Test]) -> Test:
    if len(tests) == 1:
        return tests[0]

    def passes(value: Any) -> bool:
        for test in tests:  # noqa: SIM110 (a generator would double the cost)
            if not test(value):
                return False
        return True

    return passes


def _field(name: Any, wanted: Any) -> Field:
    """The two halves of a condition on a field."""
    steps = _STEP.findall(name) if isinstance(name, str) else [name]

    def find(value: Any) -> Any:
        found = value.get(name, _MISSING) if type(value) is dict else _child(value, name)
        if found is _MISSING and len(steps) > 1:
            found = value
            for step in steps:
                found = _child(found, step)
        return found

    return Field(name, find, _pattern(wanted))


def _whole(field: Field) -> Test:
    _, find, test = field
    return lambda value: test(find(value))


def _pattern(wanted: Any) -> Test:
    """A dict matches by the fields it names, a list item by item, and anything else by equality."""
    if isinstance(wanted, Mapping):
        return compile_filter(wanted) if wanted else lambda found: isinstance(found, Mapping)
    if isinstance(wanted, list | tuple):
        tests = [_pattern(item) for item in wanted]
        return lambda found: (
            isinstance(found, list | tuple) and len(found) == len(tests) and all(map(operator.call, tests, found))
        )
    return _equal_to(wanted)


def _operator(name: str, operand: Any) -> Test:
    if name in ("$in", "$nin", "$and", "$or") and not isinstance(operand, list | tuple | set | frozenset):
        raise ValueError(f"The filter operator {name} takes a list, not {operand!r}.")
    match name:
        case "$eq":
            return _equal_to(operand)
        case "$ne":
            return lambda found: not _equal(operand, found)
        case "$in" | "$nin":
            return lambda found: any(_equal(choice, found) for choice in operand) == (name == "$in")
        case "$exists":
            return lambda found: (found is not _MISSING) == bool(operand)
        case "$and":
            return _all([_pattern(part) for part in operand])
        case "$or":
            tests = [_pattern(part) for part in operand]
            return lambda found: any(test(found) for test in tests)
    if name not in _ORDERINGS:
        raise ValueError(f"Unsupported operator in a filter: {name}. The operators are {_OPERATORS}.")
    compare = _ORDERINGS[name]
    if type(operand) in _NUMBERS:
        return lambda found: compare(found, operand) if type(found) in _NUMBERS else _ordered(compare, operand, found)
    return partial(_ordered, compare, operand)


def _child(value: Any, step: Any) -> Any:
    if isinstance(value, Mapping):
        return value.get(step, _MISSING)
    if isinstance(value, list | tuple) and re.fullmatch(r"-?[0-9]+", str(step)):
        return value[int(step)] if -len(value) <= int(step) < len(value) else _MISSING
    shape = shapes.shape_of(type(value))
    return shape.split(value)[0].get(step, _MISSING) if shape else _MISSING


def _equal_to(wanted: Any) -> Test:
    kind = type(wanted) if type(wanted) in _SCALARS else None
    return lambda found: wanted == found if type(found) is kind else _equal(wanted, found)


def _equal(wanted: Any, found: Any) -> bool:
    """As in JSON: 1 equals 1.0 but not true, and a tuple is a list. A missing field equals None."""
    if type(wanted) is type(found) and type(found) in _SCALARS:
        return bool(wanted == found)
    if found is _MISSING:
        return wanted is None
    if isinstance(wanted, list | tuple):
        return isinstance(found, list | tuple) and len(found) == len(wanted) and all(map(_equal, wanted, found))
    if isinstance(wanted, Mapping):
        same_keys = isinstance(found, Mapping) and wanted.keys() == found.keys()
        return same_keys and all(_equal(item, found[key]) for key, item in wanted.items())
    same = wanted == found
    # NumPy answers with its own booleans, and for an array with another array.
    return _is_boolean(wanted) == _is_boolean(found) and _is_boolean(same) and bool(same)


def _is_boolean(value: Any) -> bool:
    return type(value).__name__ in ("bool", "bool_")


def _ordered(compare: Callable[[Any, Any], Any], bound: Any, found: Any) -> bool:
    """Values that have no order between them don't match. Text that spells a number compares as that number."""
    if type(found) is bool or type(bound) is bool:
        return False
    try:
        if type(found) is str or type(bound) is str:
            try:
                return bool(compare(float(found), float(bound)))
            except ValueError:
                pass
        return bool(compare(found, bound))
    except TypeError, ValueError, ArithmeticError:
        return False


def is_operator(name: Any) -> bool:
    return isinstance(name, str) and name.startswith("$")
