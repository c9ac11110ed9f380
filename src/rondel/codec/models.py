"""Comparing and copying pydantic models field by field, with none of pydantic's own code on the way."""

import gc
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import is_
from types import MethodType
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from rondel.codec.bulk import paused_for
from rondel.codec.plain import SCALARS, TEXT
from rondel.codec.shapes import shape_of

if TYPE_CHECKING:
    from rondel.codec.shadow import Model

_MAX_DEPTH = 32


class _Pinned:
    """Equal only to one very object. With `__eq__` as a slot that holds a builtin, comparing runs no Python code."""

    __slots__ = ("__eq__",)
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, number: object) -> None:
        self.__eq__ = MethodType(is_, number)  # type: ignore[method-assign]


_SMALL_PINS = list(map(_Pinned, range(257)))
"""Python has one object for each of these numbers."""

_Makers = tuple[tuple[Any, Callable[[], Any]], ...]
_SMALL = 32
_BLANK: dict[type, Any] = {dict: {}, list: []}


def mirror(container: Any, capture: Callable[[Any], Any], room: int = _MAX_DEPTH) -> tuple[Any, Any, _Makers]:
    """For a small list or dict: what to compare it with, its scalars, and what makes each of its other parts anew."""
    probe = scalars = container.copy()
    makers: list[tuple[Any, Any]] = []
    for key, value in enumerate(container) if type(container) is list else container.items():
        cls = type(value)
        if cls in TEXT:
            continue
        if cls in _BLANK and not value:
            scalars[key] = probe[key] = _BLANK[cls]
            makers.append((key, cls))
            continue
        if probe is scalars:
            probe = scalars.copy()
        if cls in SCALARS:
            probe[key] = _SMALL_PINS[value] if cls is int and 0 <= value <= 256 else _Pinned(value)
            continue
        scalars[key] = None
        if cls in _BLANK and room and len(value) <= _SMALL:
            probe[key], inner, inner_makers = mirror(value, capture, room - 1)
            makers.append((key, partial(_rebuild, inner, inner_makers) if inner_makers else inner.copy))
        else:
            probe[key] = capture(value)
            makers.append((key, probe[key].copy))
    return probe, scalars, _shared(tuple(makers)) if probe is scalars else tuple(makers)


def _rebuild(scalars: Any, makers: _Makers) -> Any:
    container = scalars.copy()
    for key, make in makers:
        container[key] = make()
    return container


_shared = lru_cache(maxsize=1024)(lambda value: value)
shared_set: Callable[[frozenset[str]], set[str]] = lru_cache(maxsize=1024)(set)


class _Blank(BaseModel):
    """Has a model's layout and none of its checks. Filling one in and then changing its class takes half the time."""


for _name in ("__setattr__", "__delattr__"):
    type.__setattr__(_Blank, _name, getattr(object, _name))

_new = object.__new__


@lru_cache(maxsize=1024)
def is_simple_model(cls: type) -> bool:
    """A cached property keeps its value among the fields, where it would pass for an edit."""
    if not issubclass(cls, BaseModel) or getattr(shape_of(cls), "has_cached", True):
        return False
    try:
        _new(_Blank).__class__ = cls  # type: ignore[assignment]
    except TypeError:  # It has slots of its own.
        return False
    return True


def copy_models(shadows: Sequence[Model]) -> list[Any]:
    with paused_for(shadows):
        return _copy_models(shadows)


def _copy_models(shadows: Sequence[Model]) -> list[Any]:
    models = []
    for shadow in shadows:
        fields = shadow.fields.copy()
        for name, make in shadow.makers:
            fields[name] = {} if make is dict else [] if make is list else make()
        model: Any = _new(_Blank)
        model.__dict__ = fields
        model.__pydantic_fields_set__ = shadow.given.copy()
        model.__pydantic_extra__ = {} if shadow.extra else None
        model.__pydantic_private__ = None
        model.__class__ = shadow.cls
        models.append(model)
    return models


def models_match(models: list[Any], classes: list[type], probes: list[Any]) -> bool:
    """Whether each model has its class and its probe's fields, and no extra ones."""
    # The garbage collector lists a model's parts in a third of the time that pydantic's attribute lookup takes.
    parts = gc.get_referents(*models)
    if _LISTS_PARTS and len(parts) == 5 * len(models) and parts[4::5] == classes:
        return not any(parts[::5]) and probes == parts[3::5]
    is_typed = classes == list(map(type, models))
    return is_typed and probes == [model.__dict__ for model in models if not model.__pydantic_extra__]


def _lists_parts() -> bool:
    """Whether this Python and this pydantic list them in the order that `models_match` expects."""
    model = _Blank()
    model.__pydantic_extra__ = {"extra": True}
    return gc.get_referents(model) == [{"extra": True}, set(), None, {}, _Blank]


_LISTS_PARTS = _lists_parts()
