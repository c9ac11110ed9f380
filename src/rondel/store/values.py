"""Items to rows and back."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from rondel import codec
from rondel.codec.plain import glance_at, is_exact
from rondel.codec.wire import encode
from rondel.errors import DecodeError, EncodeError
from rondel.store.backend import NOT_PLAIN, Row
from rondel.store.base.items import Item

# Whatever is more than a dict of JSON's types is stored as the first of a list of two.
_START, _END = bytes([NOT_PLAIN]), encode(b"\xc1\xc1")
_new = object.__new__
_moment = datetime.fromtimestamp


def pack(value: Any, namespace: str, key: str) -> bytes:
    if type(value) is dict:
        if is_exact(value, data := glance_at(value)) and len(data) <= codec.MAX_BYTES:
            return data
    elif isinstance(value, Mapping) and not isinstance(value, dict):
        return pack(dict(value), namespace, key)
    try:
        data = codec.dumps(value)
    except EncodeError as error:
        raise EncodeError(f"Item {key!r} in {labels(namespace)}: {error}") from None
    return _START + data + _END


def unpack(row: Row, lenient: bool = False) -> Any:
    """The row's value. `lenient` shows an object whose class isn't loaded as its fields."""
    try:
        value = codec.view(row[2]) if lenient else codec.loads(row[2])
    except DecodeError as error:
        raise DecodeError(f"Item {row[1]!r} in {labels(row[0])}: {error}") from None
    return value[0] if type(value) is list and value else value


@lru_cache(maxsize=4096)
def labels(namespace: str) -> tuple[str, ...]:
    return tuple(namespace.split(".")[:-1])


def as_item[ItemT: Item](cls: type[ItemT], row: Row, value: Any) -> ItemT:
    item = _new(cls)
    item.value = value
    item.key = row[1]
    item.namespace = labels(row[0])
    item.created_at = created = _moment(row[3] / 1e6, UTC)
    item.updated_at = created if row[4] == row[3] else _moment(row[4] / 1e6, UTC)
    return item
