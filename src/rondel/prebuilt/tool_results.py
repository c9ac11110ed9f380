"""Check what tools return, and gather it into the node's update."""

import dataclasses
import json
from typing import Any

from langchain_core.messages import RemoveMessage, ToolCall, ToolMessage, convert_to_messages
from langchain_core.tools.base import TOOL_MESSAGE_BLOCK_TYPES

from rondel.graph.message import REMOVE_ALL_MESSAGES
from rondel.types import Command, Send


def msg_content_output(output: Any) -> str | list[Any]:
    """A tool's output as message content: text and content blocks stay, anything else becomes JSON text."""
    if isinstance(output, str) or (isinstance(output, list) and all(map(_is_block, output))):
        return output
    try:
        return json.dumps(output, ensure_ascii=False)
    except TypeError, ValueError:
        return str(output)


def _is_block(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") in TOOL_MESSAGE_BLOCK_TYPES


def checked(output: Any, call: ToolCall, key: str | None) -> Any:
    """Return a tool's output, sure that it answers the call: providers refuse a history in which a call has no answer.

    `key` is where the state keeps its messages, or None when the state is the list of messages.
    """
    if isinstance(output, ToolMessage):
        if not isinstance(output.content, str):
            output.content = msg_content_output(output.content)
        return output
    if isinstance(output, Command):
        command, messages = _normalised(output, call, key)
        clears_history = any(isinstance(m, RemoveMessage) and m.id == REMOVE_ALL_MESSAGES for m in messages)
        exempt = command.graph is not None or not isinstance(command.update, dict | list) or clears_history
        if not exempt and not _count_answers(messages, call):
            raise ValueError(
                f"Expected to have a matching ToolMessage in Command.update for tool '{call['name']}', "
                f"got: {messages}. Add ToolMessage(..., tool_call_id=runtime.tool_call_id) to the update's messages."
            )
        return command
    if isinstance(output, list) and all(isinstance(part, ToolMessage | Command) for part in output):
        return _checked_parts(output, call, key)
    raise TypeError(f"The tool '{call['name']}' returned {type(output).__name__}, not a ToolMessage or a Command")


def _checked_parts(output: list[Any], call: ToolCall, key: str | None) -> list[Any]:
    parts = [
        _normalised(part, call, key) if isinstance(part, Command) else (checked(part, call, key), [part])
        for part in output
    ]
    answers = sum(_count_answers(messages, call) for _, messages in parts)
    if answers != 1:
        raise ValueError(
            f"The tool '{call['name']}' returned a list with {answers} messages bound to "
            f"tool_call_id {call['id']!r}; it needs exactly one."
        )
    return [part for part, _ in parts]


def _count_answers(messages: list[Any], call: ToolCall) -> int:
    return sum(isinstance(message, ToolMessage) and message.tool_call_id == call["id"] for message in messages)


def _normalised(command: Command[Any], call: ToolCall, key: str | None) -> tuple[Command[Any], list[Any]]:
    """A copy of the command whose answer carries the tool's name, and the messages in its update."""
    update = command.update
    if not isinstance(update, dict | list):
        return command, []
    if isinstance(update, dict) != (key is not None):
        wanted = f"a dict with the key '{key}'" if key else "a list of messages, as the node's input is"
        raise ValueError(f"The tool '{call['name']}' returned Command(update={update!r}); the update must be {wanted}.")
    given = update.get(key) if isinstance(update, dict) else update
    if not given:
        return command, []
    if not isinstance(given, list | tuple):
        # One message, or a wrapper such as Overwrite, which has to reach the reducer as it is.
        inner: Any = getattr(given, "value", given)
        return command, convert_to_messages(inner if isinstance(inner, list) else [inner])
    messages = [
        message.model_copy(update={"name": call["name"]}) if _count_answers([message], call) else message
        for message in convert_to_messages(given)
    ]
    named = {**update, key: messages} if isinstance(update, dict) else messages
    return dataclasses.replace(command, update=named), messages


def combined(outputs: list[Any], key: str | None) -> Any:
    """The node's result: one update with every message or, when there are commands, a list of updates and commands."""
    if set(map(type, outputs)) == {ToolMessage}:
        return outputs if key is None else {key: outputs}
    parts = [part for output in outputs for part in (output if isinstance(output, list) else (output,))]
    if not any(isinstance(part, Command) for part in parts):
        return parts if key is None else {key: parts}
    updates: list[Any] = []
    sends: list[Send] = []
    for part in parts:
        if not isinstance(part, Command):
            updates.append([part] if key is None else {key: [part]})
        elif _only_sends_to_parent(part):
            sends += part.goto  # type: ignore[arg-type]
        else:
            updates.append(part)
    return [*updates, Command(graph=Command.PARENT, goto=sends)] if sends else updates


def _only_sends_to_parent(command: Command[Any]) -> bool:
    goto = command.goto
    plain = command.graph == Command.PARENT and command.update is None and command.resume is None
    return plain and isinstance(goto, list) and bool(goto) and all(isinstance(target, Send) for target in goto)
