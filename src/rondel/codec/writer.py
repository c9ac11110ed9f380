"""Values to bytes.

msgspec would write a tuple as a list and an enum as its value, so a value is first *packed*: whatever msgpack can't
bring back as it was is replaced by an extension. Plain parts are passed on untouched.
"""

from collections.abc import Callable
from typing import Any

from msgspec import Raw
from msgspec.msgpack import Ext

from rondel.codec import arrays, messages, shapes, standard
from rondel.codec.classes import name_of
from rondel.codec.plain import PLAIN, SCALARS, is_plain_within
from rondel.codec.wire import (
    BIG_INT,
    BROKEN_TEXT,
    MAX_BYTES,
    MAX_DEPTH,
    MESSAGE,
    OBJECT,
    PAIRS,
    TOO_DEEP,
    Refusal,
    Verbatim,
    encode,
    split,
    type_name,
)
from rondel.errors import EncodeError

Atoms = frozenset[type]
Packer = Callable[[Any, Atoms, int], Any]
"""Packs a value, given the types that need no packing and the levels of nesting that remain."""

_ATOMS: Atoms = SCALARS
# Huge ints, lone surrogates and odd field names are rare, so they are looked for only after msgspec has refused one.
_SAFE_ATOMS = _ATOMS - {int, str}
_FIELD_NAMES = frozenset({"set", "absent"})  # Lists of a model's field names, seldom other than plain text.
_FEW = 12  # Up to this many items, a loop is quicker than a proof.


def dumps(value: Any) -> bytes:
    """`value` as one msgpack value. Raises `EncodeError` unless `loads` will return an equal value of the same type."""
    try:
        try:
            cls = type(value)
            data = encode(value if cls in _ATOMS else _packers[cls](value, _ATOMS, MAX_DEPTH))
        except OverflowError, UnicodeEncodeError, TypeError:
            data = encode(_pack(value, _SAFE_ATOMS, MAX_DEPTH))
    except Refusal as refusal:
        raise EncodeError(str(refusal)) from None
    except RecursionError:
        raise EncodeError(str(Refusal(TOO_DEEP))) from None
    if len(data) > MAX_BYTES:
        raise _too_large(data)
    return data


def dumps_each(items: list[Any]) -> list[bytes]:
    """Each item as it is written inside the list."""
    return list(map(bytes, split(dumps(items))))


def joined(items: list[bytes]) -> bytes:
    """The list of items from `dumps_each`."""
    data = encode(list(map(Raw, items)))
    if len(data) > MAX_BYTES:
        raise _too_large(data)
    return data


def _too_large(data: bytes) -> EncodeError:
    return EncodeError(str(Refusal(f"it takes {len(data):,} bytes, and the limit is {MAX_BYTES:,}")))


def _pack(value: Any, atoms: Atoms, room: int) -> Any:
    return value if type(value) in atoms else _packers[type(value)](value, atoms, room)


def _pack_list(items: list[Any], atoms: Atoms, room: int) -> Any:
    if room <= 0:
        raise Refusal(TOO_DEEP)
    if len(items) > _FEW and atoms is _ATOMS and type(items[0]) in PLAIN and is_plain_within(items, room):
        return items
    room -= 1
    packed: list[Any] = []
    try:
        for item in items:
            cls = type(item)
            packed.append(item if cls in atoms else _packers[cls](item, atoms, room))
    except Refusal as refusal:
        refusal.path.append(f"[{len(packed)}]")
        raise
    return packed


def _pack_dict(entries: dict[Any, Any], atoms: Atoms, room: int, step: str = "[{!r}]") -> Any:
    if room <= 0:
        raise Refusal(TOO_DEEP)
    if len(entries) > _FEW and atoms is _ATOMS and is_plain_within(entries, room):
        return entries
    # Keys first: finding an odd one halfway would mean packing the values twice, at every level.
    for key in entries:
        if type(key) not in atoms:
            return _pack_any_keys(entries, atoms, room, step)
    packed = entries
    for key, item in entries.items():
        cls = type(item)
        if cls not in atoms:
            if packed is entries:
                packed = entries.copy()
            try:
                packed[key] = _packers[cls](item, atoms, room - 1)
            except Refusal as refusal:
                refusal.path.append(step.format(key))
                raise
    return packed


def _pack_any_keys(entries: dict[Any, Any], atoms: Atoms, room: int, step: str) -> Any:
    keys, values = [], []
    for key, item in entries.items():
        try:
            keys.append(_pack(key, atoms, room - 1))
            values.append(_pack(item, atoms, room - 1))
        except Refusal as refusal:
            refusal.path.append(step.format(key))
            raise
    if _ATOMS.issuperset(map(type, keys)):
        return dict(zip(keys, values, strict=True))
    return Ext(PAIRS, encode((keys, values)))


def _pack_int(number: int, atoms: Atoms, room: int) -> Any:
    if -(2**63) <= number < 2**64:
        return number
    return Ext(BIG_INT, number.to_bytes(number.bit_length() // 8 + 1, signed=True))


def _pack_str(text: str, atoms: Atoms, room: int) -> Any:
    try:
        text.encode()
    except UnicodeEncodeError:
        return Ext(BROKEN_TEXT, text.encode(errors="surrogatepass"))
    return text


def _kind_packer(kind: standard.Kind) -> Packer:
    code, take_apart = kind.code, kind.split
    if kind.base is tuple:
        return lambda value, atoms, room: Ext(code, encode(_pack_list(value, atoms, room)))
    if kind.base in (set, frozenset):
        # Sorted, so that equal sets make equal bytes: those are compared to notice edits, and hashed for caches.
        return lambda value, atoms, room: Ext(code, encode(sorted(_pack_list(list(value), atoms, room), key=encode)))
    return lambda value, atoms, room: Ext(code, encode(_pack(take_apart(value), atoms, room)))


def _object_packer(shape: shapes.Shape) -> Packer:
    name = name_of(shape.cls)
    proven = False

    def pack(value: Any, atoms: Atoms, room: int) -> Ext:
        nonlocal proven
        fields, rest = shape.split(value)
        if not proven:
            _prove_rebuildable(shape, fields, rest)
            proven = True
        if type(shape) is shapes.Error and rest:
            return Ext(OBJECT, encode((name, *_pack_error(fields, rest["args"], atoms, room))))
        if rest and not (atoms is _ATOMS and _FIELD_NAMES.issuperset(rest)):
            rest = _pack_dict(rest, atoms, room, "")
        return Ext(OBJECT, encode((name, _pack_dict(fields, atoms, room, ".{}"), rest)))

    return pack


def _prove_rebuildable(shape: shapes.Shape, fields: shapes.Parts, rest: shapes.Parts | None) -> None:
    """A class with a base written in C holds state that only its own constructor can restore."""
    try:
        shape.build(
            dict(fields), {key: item.copy() if type(item) is dict else item for key, item in (rest or {}).items()}
        )
    except Exception as error:
        raise Refusal(f"a {type_name(shape.cls)} can't be rebuilt from its fields ({error})") from error


def _pack_error(fields: shapes.Parts, args: list[Any], atoms: Atoms, room: int) -> tuple[Any, Any]:
    """Exceptions carry sockets, responses and each other. A description of one is better than losing the error."""
    if room <= 0:
        raise Refusal(TOO_DEEP)

    def pack(value: Any) -> Any:
        try:
            return _pack(value, atoms, min(room - 2, 16))
        except Refusal:
            return _pack(repr(value), atoms, room)

    return {name: pack(value) for name, value in fields.items()}, {"args": list(map(pack, args))}


def _message_packer(cls: type, number: int, in_full: Packer) -> Packer:
    blanks = messages.blank_fields(cls)
    size = len(blanks)
    optional = [(name, blank, type(blank)) for name, blank in blanks.items() if name not in ("content", "id")]
    mask_of = messages.mask_of

    def pack(message: Any, atoms: Atoms, room: int) -> Any:
        fields = message.__dict__
        if len(fields) != size or message.__pydantic_extra__ or message.__pydantic_private__:
            return in_full(message, atoms, room)
        mask = mask_of(frozenset(message.__pydantic_fields_set__))
        if mask is None:
            return in_full(message, atoms, room)
        others = {}
        for name, blank, blank_type in optional:
            item = fields[name]
            if item is not blank and (type(item) is not blank_type or item != blank):
                others[name] = item
        content, message_id = fields["content"], fields["id"]
        if type(content) not in atoms or type(message_id) not in atoms:
            content, message_id = _pack_dict({"content": content, "id": message_id}, atoms, room, ".{}").values()
        packed = _pack_dict(others, atoms, room, ".{}") if others else None
        return Ext(MESSAGE, encode((number, mask, content, message_id, packed)))

    return pack


class _Packers(dict[type, Packer]):
    def __missing__(self, cls: type) -> Packer:
        if len(self) > 1024:  # Classes made inside functions must not pile up.
            self.clear()
        packer = self[cls] = _packer_for(cls)
        return packer


def _packer_for(cls: type) -> Packer:
    native: dict[type, Packer] = {list: _pack_list, dict: _pack_dict, int: _pack_int, str: _pack_str}
    if cls in native:
        return native[cls]
    if cls is Verbatim:
        return lambda value, atoms, room: Ext(value.code, value.data)
    if kind := standard.BY_TYPE.get(cls) or arrays.kind_of(cls):
        return _kind_packer(kind)
    if (shape := shapes.shape_of(cls)) is None:
        raise Refusal(
            f"rondel can't rebuild a {type_name(cls)}. Use plain data, a dataclass or a pydantic model; "
            "pass live objects such as clients through the run's context"
        )
    number = messages.number_of(cls)
    packer = _object_packer(shape)
    return packer if number is None else _message_packer(cls, number, packer)


_packers = _Packers()
