"""What the writer and the reader agree on. Extension codes are stored, so none may change its meaning."""

import msgspec

MAX_DEPTH = 128
MAX_BYTES = 500_000_000  # Under Redis's limit for one value, the lowest of any backend.
TOO_DEEP = f"it contains itself, or nests deeper than {MAX_DEPTH} levels"

MESSAGE = 1  # [class number, set-fields mask, content, id, other fields or None]
OBJECT = 2  # [class name, fields, whatever else the class's shape keeps or None]
PAIRS = 3  # [keys, values] of a dict whose keys aren't all scalars
BIG_INT = 4  # Signed big-endian bytes
BROKEN_TEXT = 5  # UTF-8 with lone surrogates
# Codes from 16 up belong to `standard` and `arrays`.

encode = msgspec.msgpack.Encoder().encode
split = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode
"""A list's items, still encoded."""


class Verbatim(msgspec.Struct, frozen=True):
    """An extension that is already encoded. It is written as it is, and so read back as whatever it stands for."""

    code: int
    data: bytes


class Refusal(Exception):
    """A value can't be stored. Each container that the error passes through adds its step to `path`."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.path: list[str] = []

    def __str__(self) -> str:
        steps = self.path[::-1]
        where = "".join(steps[:8]) + ("..." if len(steps) > 8 else "")
        return f"value{where} can't be stored: {self.reason}"


def type_name(cls: type) -> str:
    return cls.__qualname__ if cls.__module__ == "builtins" else f"{cls.__module__}.{cls.__qualname__}"
