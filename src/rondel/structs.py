"""A base for the objects that each run and each step makes anew."""

from abc import ABCMeta
from typing import Any, ClassVar

from msgspec import Struct, StructMeta

LATER: Any = None
"""What a field holds while nothing reads it."""


class _FieldsMeta(StructMeta, ABCMeta):
    def __init__(cls, *arguments: Any, **options: Any) -> None:
        # msgspec's own hook makes each assignment four times as slow. It serves structs that the collector doesn't
        # track because they were made of scalars alone.
        for name in ("__setattr__", "__delattr__"):
            setattr(cls, name, getattr(object, name))


class Fields(Struct, metaclass=_FieldsMeta, eq=False):
    """Like a dataclass with slots, and made in a third of the time. It must be given some object that is no scalar."""

    # msgspec would show every field, and so the whole state to anyone who prints a config.
    __repr__ = object.__repr__
    __rich_repr__: ClassVar[Any] = None
