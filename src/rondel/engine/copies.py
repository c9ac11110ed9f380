"""Copies of a user's values, for when two parties must not see each other's edits."""

import contextlib
import marshal
from collections import Counter, OrderedDict, defaultdict, deque
from functools import lru_cache
from typing import Any

from langchain_core.runnables import Runnable
from pydantic import BaseModel

from rondel.channels.last_value import CONTAINERS
from rondel.codec.bulk import paused_for
from rondel.codec.models import is_simple_model
from rondel.codec.plain import SCALARS, is_plain
from rondel.codec.shadow import Shadow, capture, restore, unfold
from rondel.errors import DecodeError, EncodeError

_CONTAINERS = frozenset(CONTAINERS)
_DATA = (BaseModel, deque, defaultdict, OrderedDict, Counter)
_MANY = 16


def as_now(values: Any) -> Any:
    """For a stream's chunk: `values`, safe from what later nodes append in place."""
    if type(values) is not dict:
        return values.copy() if type(values) in _CONTAINERS else values
    shown = values.copy()
    for key, value in values.items():
        if type(value) in _CONTAINERS:
            shown[key] = value.copy()
    return shown


def detach(value: Any, copies: dict[int, Any] | None = None) -> Any:
    """A copy that shares no data with `value`. What couldn't be stored may be a client, and stays shared."""
    cls: Any = type(value)
    if cls in SCALARS or cls is tuple:
        return value
    if cls is list or cls is dict:
        if SCALARS.issuperset(map(type, value if cls is list else value.values())):
            return value.copy()
        if copies is None and len(value) > _MANY:
            with paused_for(value):
                return marshal.loads(marshal.dumps(value)) if is_plain(value) else detach(value, {})
        copies = {} if copies is None else copies
        if id(value) not in copies:
            copy = copies[id(value)] = value.copy()
            for key, item in enumerate(value) if cls is list else value.items():
                if type(item) not in SCALARS:
                    copy[key] = detach(item, copies)
        return copies[id(value)]
    if cls is set:
        return value.copy()
    if not _is_data(cls):
        return value
    try:
        return restore(capture(value))
    except EncodeError, DecodeError, RecursionError:
        return value


def detach_with_shadow(value: Any) -> tuple[Any, Shadow | None]:
    """`detach`. A long list of models is copied through a shadow, which is then of use to the recorder."""
    is_long = type(value) is list and len(value) > _MANY
    if is_long and all(is_simple_model(cls) and _is_data(cls) for cls in set(map(type, value))):
        with contextlib.suppress(EncodeError, DecodeError, RecursionError), paused_for(value):
            shadow = unfold(value)
            return shadow.copy(), shadow
    return detach(value), None


@lru_cache(maxsize=1024)
def _is_data(cls: type) -> bool:
    return (issubclass(cls, _DATA) or hasattr(cls, "__dataclass_fields__")) and not issubclass(cls, Runnable)
