"""The reducer for lists of chat messages. Its public path is `rondel.graph.message`."""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, overload

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    BaseMessageChunk,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
    convert_to_openai_messages,
    message_chunk_to_message,
)

from rondel.types import Overwrite
from rondel.workers import random_bits

REMOVE_ALL_MESSAGES = "__remove_all__"
_WHOLE = frozenset({AIMessage, HumanMessage, SystemMessage, ToolMessage})

Format = Literal["langchain-openai"]
NameMessage = Callable[[int], str]
"""Gives the id for the message at an index of a write."""


def new_message_id(_index: int = 0) -> str:
    """A version 4 UUID, at a fraction of the cost of `str(uuid.uuid4())`."""
    digits = random_bits(128).to_bytes(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


def input_message_id(run_id: str | uuid.UUID, key: str, index: int) -> str:
    """The id of an input message that has none, in a run whose `configurable` has a `run_id`."""
    return str(uuid.uuid5(uuid.UUID(str(run_id)), f"input:{key}:{index}"))


def _is_whole_message(item: Any) -> bool:
    return isinstance(item, BaseMessage) and not isinstance(item, BaseMessageChunk)


def _as_messages(value: Any, name: NameMessage = new_message_id) -> list[Any]:
    """Whole messages with ids. Those that already are messages get their ids in place."""
    items = value if isinstance(value, list) else [value]
    for item in items:
        if type(item) not in _WHOLE:
            items = _converted(items)
            break
    for index, message in enumerate(items):
        if message.id is None:
            message.__dict__["id"] = name(index)
            message.__pydantic_fields_set__.add("id")
    return items


def _converted(items: list[Any]) -> list[Any]:
    return items if all(map(_is_whole_message, items)) else list(map(_as_message, items))


def copy_with[M: BaseMessage](blank: M, **fields: Any) -> M:
    """For fields that are known to be right. Validating them would take as long as the rest of a step."""
    message = object.__new__(type(blank))
    put = object.__setattr__
    put(message, "__dict__", {**blank.__dict__, "additional_kwargs": {}, "response_metadata": {}, **fields})
    put(message, "__pydantic_fields_set__", blank.__pydantic_fields_set__.copy())
    put(message, "__pydantic_extra__", {})
    put(message, "__pydantic_private__", None)
    return message


_BLANK_BY_ROLE = {role: convert_to_messages([(role, "")])[0] for role in ("user", "human", "assistant", "ai", "system")}


def _as_message(value: Any) -> BaseMessage:
    if type(value) in (tuple, dict) and len(value) == 2:
        role, text = value if type(value) is tuple else (value.get("role"), value.get("content"))
        if type(role) is type(text) is str and (blank := _BLANK_BY_ROLE.get(role)) is not None:
            if type(blank) is AIMessage:
                return copy_with(blank, content=text, id=None, tool_calls=[], invalid_tool_calls=[])
            return copy_with(blank, content=text, id=None)
    return message_chunk_to_message(convert_to_messages([value])[0])


def _normalize(write: Any, name: NameMessage = new_message_id) -> Any:
    if type(write) is Overwrite or (type(write) is dict and ("__overwrite__" in write or "value" in write)):
        return write
    if write is None:
        return []
    messages = _as_messages(write, name)
    return messages if isinstance(write, list) else messages[0]


def give_ids(write: Any, name: NameMessage = new_message_id) -> Any:
    """Give an id to each message object in `write` that lacks one, and leave all else as it is."""
    for index, item in enumerate(write if isinstance(write, list) else (write,)):
        if isinstance(item, BaseMessage) and item.id is None:
            item.id = name(index)
    return write


def _fold(current: Any, writes: Sequence[Any]) -> list[Any]:
    try:
        ids = {message.id for message in current} if type(current) is list else {None}
    except AttributeError:  # Something that is not yet a message was put in the list.
        ids = {None}
    if None in ids:
        current = _as_messages(current)
        ids = {message.id for message in current}
    merged: list[Any] = current.copy()
    for write in writes:
        incoming = _as_messages(write)
        known = len(ids)
        for message in incoming:
            if type(message) is not RemoveMessage:
                ids.add(message.id)
        if len(ids) == known + len(incoming):
            merged += incoming
        else:
            merged = _edit(merged, incoming)
            ids = {message.id for message in merged}
    return merged


def _edit(merged: list[Any], incoming: list[Any]) -> list[Any]:
    for index in reversed(range(len(incoming))):
        if incoming[index].id == REMOVE_ALL_MESSAGES and isinstance(incoming[index], RemoveMessage):
            return incoming[index + 1 :]
    positions = {message.id: position for position, message in enumerate(merged)}
    removed = set()
    for message in incoming:
        position = positions.get(message.id)
        if type(message) is RemoveMessage:
            if position is None:
                raise ValueError(f"Attempting to delete a message with an ID that doesn't exist ('{message.id}')")
            removed.add(message.id)
        elif position is None:
            positions[message.id] = len(merged)
            merged.append(message)
        else:
            removed.discard(message.id)
            merged[position] = message
    return [message for message in merged if message.id not in removed] if removed else merged


def _in_openai_format(message: BaseMessage) -> list[BaseMessage]:
    converted = convert_to_messages(convert_to_openai_messages([message]))
    for index, part in enumerate(converted):
        part.id = new_message_id() if index else message.id
    return converted


@overload
def add_messages(left: Any, right: Any, *, format: Format | None = None) -> list[Any]: ...
@overload
def add_messages(*, format: Format | None = None) -> Callable[[Any, Any], list[Any]]: ...
def add_messages(left: Any = None, right: Any = None, *, format: Format | None = None) -> Any:
    """Append `right` to `left`. A message replaces the one with its id, and a `RemoveMessage` deletes it.

    Strings, `(role, content)` pairs and dicts become messages. With `format="langchain-openai"`, content blocks are
    converted to OpenAI's. Called with `format` alone, it returns a reducer.
    """
    if format not in (None, "langchain-openai"):
        raise ValueError(f"Unrecognized format={format!r}. Expected 'langchain-openai' or None.")
    if left is None and right is None:
        return partial(add_messages, format=format)
    if left is None or right is None:
        raise ValueError(
            f"add_messages needs both 'left' and 'right', and {'left' if left is None else 'right'} is None."
        )
    merged = _fold(_as_messages(left), (right,))
    return [part for message in merged for part in _in_openai_format(message)] if format else merged


# A channel that finds these takes all of a step's writes in one pass.
vars(add_messages).update(rondel_fold=_fold, rondel_normalize=_normalize)
