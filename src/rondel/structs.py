"""A base for the objects that each run and each step makes anew."""

from abc import ABCMeta
from typing import Any

from msgspec import Struct, StructMeta

LATER: Any = None
"""The default of a field that is always set before it is read."""


class _FieldsMeta(StructMeta, ABCMeta):
    def __init__(cls, *arguments: Any, **options: Any) -> None:
        # msgspec's own hook makes each assignment four times as slow. It serves structs that the collector doesn't
        # track because they were made of scalars alone.
        for name in ("__setattr__", "__delattr__"):
            setattr(cls, name, getattr(object, name))


class Fields(Struct, metaclass=_FieldsMeta, eq=False):
    """Like a dataclass with slots, and made in a third of the time. It must be given some object that is no scalar."""

    __repr__ = object.__repr__
