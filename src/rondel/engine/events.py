"""What a run tells the streams that listen to it: its own, and those of enclosing runs that asked for subgraphs."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from langchain_core.messages import BaseMessage

from rondel.constants import END, INTERRUPT, MISSING, ROOT
from rondel.engine import configs, snapshots
from rondel.engine.copies import as_now
from rondel.engine.edits import same
from rondel.engine.merge import select
from rondel.engine.message_events import messages_in
from rondel.engine.outputs import RETURN
from rondel.engine.plan import Values
from rondel.engine.streams import Path, Stream
from rondel.engine.task import Task
from rondel.errors import GraphBubbleUp
from rondel.messages import new_message_id
from rondel.types import Interrupt

if TYPE_CHECKING:
    from rondel.engine.run import Run

Listeners = Mapping[str, Sequence[Stream]]

_STANDARD_METADATA = frozenset({"thread_id", "checkpoint_id", "checkpoint_ns", "ls_integration"})


def _was_edited(before: Any, now: Any) -> bool:
    if type(before) is type(now) is dict:
        return any(not same(value, now[key]) for key, value in before.items() if key in now)
    return before is not None and not same(before, now)


class Events:
    def __init__(self, run: Run, listeners: Listeners) -> None:
        self.run = run
        self.listeners = listeners
        self._last_values: Any = None
        self.of_tasks = "tasks" in listeners or "debug" in listeners
        self._sees_all = run.keys is run.plan.stream_keys and not (run.plan.managed or run.plan.custom)
        self.of_checkpoints = "checkpoints" in listeners or "debug" in listeners

    @cached_property
    def path(self) -> Path:
        return tuple(self.run.namespace.split("|")) if self.run.namespace else ()

    def for_subgraph(self) -> Listeners:
        wanted = {mode: [stream for stream in streams if stream.subgraphs] for mode, streams in self.listeners.items()}
        return {mode: streams for mode, streams in wanted.items() if streams}

    def emit(self, mode: str, data: Any) -> None:
        for stream in self.listeners.get(mode, ()):
            stream.put(self.path, mode, data)

    def _emit_with_debug(self, mode: str, kind: str, step: int, payload: dict[str, Any]) -> None:
        self.emit(mode, payload)
        if "debug" in self.listeners:
            now = datetime.now(UTC).isoformat()
            self.emit("debug", {"step": step, "timestamp": now, "type": kind, "payload": payload.copy()})

    def values(self, only_if_edited: bool = False) -> None:
        """A step without updates is shown only if it has edited, in place, what the last chunk had copied."""
        if streams := self.listeners.get("values"):
            run = self.run
            keys, values = run.keys, run.values
            if type(keys) is str:
                if keys not in values:
                    return
                shown = as_now(values[keys])
            elif not (shown := as_now(values if self._sees_all else select(values, keys))):
                return
            if only_if_edited and not _was_edited(self._last_values, shown):
                return
            self._last_values = shown
            for stream in streams:
                stream.put(self.path, "values", shown)

    def checkpoint(self) -> None:
        if self.of_checkpoints and self.run.recorder is not None:
            self._emit_with_debug("checkpoints", "checkpoint", self.run.step, snapshots.checkpoint_payload(self.run))

    def task_started(self, task: Task) -> None:
        if not self.of_tasks or task.node.hidden:
            return
        run = self.run
        state = task.node.read(run.values) if task.arg is MISSING else task.arg
        payload = {"id": task.id, "name": task.node.name, "input": as_now(state), "triggers": task.triggers}
        metadata = {**run.config["metadata"], **(task.node.metadata or {})}
        metadata = {
            key: value for key, value in metadata.items() if key not in _STANDARD_METADATA and key[:10] != "langgraph_"
        }
        if tags := [tag for tag in run.config["tags"] if not tag.startswith("seq:step")]:
            metadata["tags"] = tags
        if metadata:
            payload["metadata"] = metadata
        self._emit_with_debug("tasks", "task", run.step + 1, payload)

    def task_ended(self, task: Task) -> None:
        if task.node.hidden or task.abandoned:
            return
        if task.done and (streams := self.listeners.get("updates")):
            shown = task.shown
            simple = len(shown) == 1 and type(self.run.keys) is tuple and self._sees_all and task.caller is None
            chunk: dict[str, Any] = {task.node.name: as_now(shown[0]) or None if simple else self._update_of(task)}
            if task.cached:
                chunk["__metadata__"] = {"cached": True}
            for stream in streams:
                stream.put(self.path, "updates", chunk)
        if self.of_tasks and not task.cached:
            payload = {
                "id": task.id,
                "name": task.node.name,
                "error": None if isinstance(task.error, GraphBubbleUp) else task.error,
                "result": snapshots.result_of(
                    self._visible(task.shown) if task.done and task.caller is None else task.shown
                ),
                "interrupts": list(map(snapshots.interrupt_fields, task.interrupts)),
            }
            self._emit_with_debug("tasks", "task_result", self.run.step + 1, payload)

    def _visible(self, updates: Sequence[Values]) -> Sequence[Values]:
        keys = self.run.keys
        if keys is self.run.plan.stream_keys and not isinstance(keys, str):
            return updates
        wanted = (keys,) if isinstance(keys, str) else keys
        return [{key: update[key] for key in update if key in wanted} for update in updates]

    def _update_of(self, task: Task) -> Any:
        if task.caller is not None:
            return task.shown[0][RETURN]
        updates = self._visible(task.shown)
        if isinstance(key := self.run.keys, str):
            writes = [update[key] for update in updates if key in update]
            return writes[0] if len(writes) == 1 else writes or None
        if len(updates) == 1:
            return as_now(dict(updates[0])) or None
        pairs = [pair for update in updates for pair in update.items()]
        return dict(pairs) or None if len(dict(pairs)) == len(pairs) else [{key: value} for key, value in pairs]

    def paused(self, tasks: Sequence[Task]) -> None:
        """At a breakpoint there are no `tasks`."""
        asked = [tuple(task.interrupts) for task in tasks if task.interrupts]
        for interrupts in asked:
            self._emit_question("updates", {INTERRUPT: interrupts})
            if "values" in self.listeners:
                self._emit_question("values", self._with_interrupts(interrupts))
        if not asked and not self.run.nested:
            self.emit("updates", {INTERRUPT: ()})

    def _with_interrupts(self, interrupts: tuple[Interrupt, ...]) -> Values:
        keys = self.run.keys
        values = {} if keys in (END, ROOT) else select(self.run.values, keys)
        return {**(values if isinstance(values, dict) else {}), INTERRUPT: interrupts}

    def _emit_question(self, mode: str, data: Any) -> None:
        for stream in self.listeners.get(mode, ()):
            if stream is self.run.stream:
                stream.put(self.path, mode, data)
            else:
                stream.held.append((self.path, mode, data))

    def message(self, message: BaseMessage, metadata: Mapping[str, Any], *, only_new: bool = False) -> None:
        if message.id is None:
            message.id = new_message_id()
        for stream in self.listeners.get("messages", ()):
            if not (only_new and message.id in stream.seen):
                stream.seen.add(message.id)
                stream.put(self.path, "messages", (message, metadata))

    def messages_given(self, state: Any) -> None:
        ids = [message.id for message in messages_in(state)]
        for stream in self.listeners["messages"]:
            stream.seen.update(ids)

    def messages_returned(self, task: Task) -> None:
        if not task.node.hidden and not task.from_subgraph:
            metadata = None
            for message in [message for update in task.shown for message in messages_in(update)]:
                metadata = metadata or {"ls_integration": "langgraph", **configs.task_metadata(task)}
                self.message(message, metadata, only_new=True)
