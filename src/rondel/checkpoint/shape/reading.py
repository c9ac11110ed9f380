"""From LangGraph's shape to a record, its state and its notes."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from rondel.checkpoint.base import WRITES_IDX_MAP, CheckpointTuple
from rondel.checkpoint.record import Pending, Record
from rondel.checkpoint.saved import BOOKKEEPING, node_of
from rondel.checkpoint.serde.types import RESUME, TASKS
from rondel.checkpoint.shape import FAILED_NODE, NO_WRITES, OUTLINE, TRIGGER, known
from rondel.codec import dumps, loads
from rondel.constants import MISSING, START
from rondel.errors import DecodeError
from rondel.types import Overwrite

Writes = list[tuple[str, Any]]
Lookup = Callable[[str, str | None], "Reading | None"]
"""Finds another checkpoint of the thread: by namespace and id, or the namespace's newest."""

NO_TASK = "00000000-0000-0000-0000-000000000000"
"""The task id of what a caller's `Command` wrote."""
OWN_WRITES = BOOKKEEPING + "own"
"""The state key under which a subgraph lists its writes, which are all that the engine hands back to its caller."""
_DELTA_KEYS = "counters_since_delta_snapshot"
_NOT_STATE = {START, TASKS, NO_WRITES, FAILED_NODE, *WRITES_IDX_MAP}
_ROUTING = ("branch:", "join:", "start:")
_FIRST_WITH_TRIGGERS = 3
"""Before this version of the checkpoint, a node wrote to a channel of its own name, which its successors watched."""

_decode_outline = msgspec.json.Decoder(Record).decode


class Reading:
    """One checkpoint in LangGraph's shape."""

    paths: Mapping[str, str] = {}
    """The paths of its tasks by id, where the source has kept them."""
    namespaces: Mapping[str, str] = {}
    """Those of the tasks that called subgraphs, by id, where the source can list them."""

    _whole: dict[str, Any] | None = None

    def __init__(self, found: CheckpointTuple, lookup: Lookup) -> None:
        self.found, self.lookup = found, lookup
        self.checkpoint: Mapping[str, Any] = found.checkpoint
        self.channels: Mapping[str, Any] = self.checkpoint.get("channel_values") or {}
        self.versions: Mapping[str, Any] = self.checkpoint.get("channel_versions") or {}
        self.seen: Mapping[str, Mapping[str, Any]] = self.checkpoint.get("versions_seen") or {}
        self.metadata: Mapping[str, Any] = found.metadata or {}
        self.id: str = self.checkpoint["id"]
        self.namespace: str = found.config["configurable"].get("checkpoint_ns") or ""
        self.parent: str | None = (found.parent_config or {}).get("configurable", {}).get("checkpoint_id")
        self.is_old = self.checkpoint.get("v", 1) < _FIRST_WITH_TRIGGERS
        outline = self.seen.get(OUTLINE, {}).get(self.id)
        self.outline: Record | None = _decode_outline(str(outline)) if outline else None
        """What rondel added, if it wrote the checkpoint."""
        self.writes: dict[str, Writes] = {}
        """By task id."""
        for task, channel, value in found.pending_writes or ():
            self.writes.setdefault(task, []).append((channel, value))

    def is_state(self, channel: str) -> bool:
        if channel in _NOT_STATE or channel.startswith(_ROUTING):
            return False
        return not (self.is_old and (channel in self.seen or self._names_itself(channel)))

    def _names_itself(self, channel: str) -> bool:
        writes = (write for task in self.writes.values() for write in task)
        return any(key == channel and type(value) is str and value == channel for key, value in writes)

    def updates(self, writes: Writes) -> Writes:
        return [(key, _ours(value)) for key, value in writes if self.is_state(key)]

    def values(self) -> dict[str, Any]:
        """The state, without the keys in `unreduced`."""
        return {key: _stored(key, value) for key, value in self.channels.items() if self.is_state(key)}

    def unreduced(self) -> list[str]:
        """The keys of which LangGraph stored only the writes."""
        return [key for key in self.metadata.get(_DELTA_KEYS) or () if key not in self.channels]

    def builds_on_parent(self) -> bool:
        return bool(self.unreduced()) or self._is_mid_call()

    def _is_mid_call(self) -> bool:
        return bool(self.namespace) and self.outline is None and self.metadata.get("source") != "input"

    def values_after(self, parent: Reading | None, parent_values: Mapping[str, Any]) -> dict[str, Any]:
        """The whole state, given that of the checkpoint before."""
        values = self.values()
        writes = parent.updates([write[1:] for write in parent.found.pending_writes or ()]) if parent else []
        for key in self.unreduced():
            if parent is None and self.parent and key in self.versions:
                raise DecodeError(f"Its DeltaChannel {key!r} builds on checkpoint {self.parent}, which is missing.")
            value, own = parent_values.get(key, MISSING), [new for channel, new in writes if channel == key]
            if own:
                value = known.reduced(self._graph_nodes(), key, value, own, is_delta=True)
            if value is not MISSING:
                values[key] = value
        if self._is_mid_call():
            values[OWN_WRITES] = self._own_writes(parent, parent_values.get(OWN_WRITES, {}), writes, values)
        return values

    def _own_writes(
        self, parent: Reading | None, earlier: Mapping[str, Any], writes: Writes, values: Mapping[str, Any]
    ) -> dict[str, list[Any]]:
        follows = parent is not None and parent.metadata.get("step") == self.metadata.get("step", 0) - 1
        if parent and follows and parent.metadata.get("source") == "input":
            return {}
        written = {key: list(items) for key, items in earlier.items()}
        if self.metadata.get("source") == "fork":
            return written
        for key, new in writes:
            written.setdefault(key, []).append(new)
        # Where the writes weren't kept, as with durability="exit", the whole value goes back, as it does in LangGraph.
        if follows and parent and parent.writes:
            return written
        changed = [key for key in values if parent is None or self.versions.get(key) != parent.versions.get(key)]
        return written | {key: [values[key]] for key in changed}

    def whole_values(self) -> dict[str, Any]:
        """The whole state, looking up as many ancestors as that takes."""
        line, parent = [self], None
        while line[-1].builds_on_parent() and (earlier := line[-1]._before()):
            if earlier._whole is not None:
                parent = earlier
                break
            line.append(earlier)
        for reading in reversed(line):
            reading._whole = reading.values_after(parent, (parent and parent._whole) or {})
            parent = reading
        return self._whole or {}

    def _before(self) -> Reading | None:
        return self.lookup(self.namespace, self.parent) if self.parent and self.parent != self.id else None

    def with_callers_update(self, values: dict[str, Any]) -> dict[str, Any]:
        """`values` after any `Command(update=...)` that LangGraph keeps apart until the step ends."""
        updates = self.updates(self.writes.get(NO_TASK, [])) if self.outline is None else []
        values = dict(values)
        for key in dict(updates):
            writes = [value for channel, value in updates if channel == key]
            values[key] = known.reduced(
                self._graph_nodes(), key, values.get(key, MISSING), writes, key in self.unreduced()
            )
        return values

    def _graph_nodes(self) -> set[str]:
        return self.nodes() | (self.lookup(self.namespace, None) or self).nodes()

    def nodes(self) -> set[str]:
        """The nodes that the checkpoint mentions."""
        triggered = {name.rpartition(":")[2] for name in self.versions if name.startswith(_ROUTING)}
        return {name for name in triggered | self.seen.keys() if not name.startswith("__")}

    def record(self, next: list[str | Pending], caller: str) -> Record:
        """The record, but for its changes and its results' writes."""
        metadata = {key: value for key, value in self.metadata.items() if key != _DELTA_KEYS}
        if self.is_old:
            metadata.pop("writes", None)
        # A value of another type than ours stays in the metadata, which has the last word.
        given: dict[str, Any] = {
            key: metadata.pop(key) if type(metadata.get(key)) is type(default) else default
            for key, default in (("source", "loop"), ("step", 0), ("parents", dict[str, str]()))
        }
        record = self.outline or Record(
            None, None, _seconds(self.checkpoint), 0, {}, [], waiting=self.schedule[1], ran=self._ran(), caller=caller
        )
        return replace(record, parent=self.parent, next=next, metadata=dumps(metadata) if metadata else b"", **given)

    @cached_property
    def sends(self) -> list[Pending]:
        stored = self.channels.get(TASKS) or self.checkpoint.get("pending_sends") or ()
        commanded = [value for channel, value in self.writes.get(NO_TASK, ()) if channel == TASKS]
        return [pending_of(send) for send in (*stored, *(commanded if self.outline is None else ()))]

    def outlined_tasks(self, outline: Record) -> list[str | Pending]:
        """What runs next, in a checkpoint that rondel wrote."""
        arguments = [_input(self.channels[START])] if START in self.channels else [send.arg for send in self.sends]
        takers = [task for task in outline.next if isinstance(task, Pending) and task.arg is not None]
        if len(arguments) != len(takers):
            names = ", ".join(sorted(set(map(node_of, takers))))
            raise DecodeError(f"The saver returned checkpoint {self.id} without the input of its tasks ({names}).")
        given = iter(arguments)
        return [t if isinstance(t, str) or t.arg is None else replace(t, arg=next(given)) for t in outline.next]

    @cached_property
    def schedule(self) -> tuple[list[str], dict[str, list[str]]]:
        """The nodes that LangGraph's channels make due, and what waits."""
        due: set[str] = set()
        waiting: dict[str, list[str]] = {}
        commanded = {channel: None for channel, _ in self.writes.get(NO_TASK, ()) if channel.startswith(TRIGGER)}
        for channel, value in {**commanded, **self.channels}.items():
            if not channel.startswith(_ROUTING):
                continue
            node = channel.rpartition(":")[2]
            # A deferred node's channel pairs its value with whether the rest of the graph has finished.
            deferred = isinstance(value, list | tuple) and len(value) == 2 and type(value[1]) is bool
            pair: Any = value if deferred else (value, True)
            arrived, released = pair
            if channel.startswith("join:") and len("+".join(arrived)) < len(channel.split(":")[1]):
                waiting.update({channel: sorted(arrived)} if arrived else {})
            elif not released:
                waiting[f"defer:{node}"] = []
            elif channel in commanded or self.is_new_to(node, channel):
                due.add(node)
        return sorted(due.union(self._old_successors())), waiting

    def is_new_to(self, node: str, channel: str) -> bool:
        seen, version = self.seen.get(node, {}).get(channel), self.versions.get(channel)
        return seen is None or version is None or _number(version) > _number(seen)

    def _old_successors(self) -> set[str]:
        """Where plain edges lead, in a checkpoint from before each had its own trigger."""
        if not self._old_sources():
            return set()
        newest = self.lookup(self.namespace, None) or self
        proven = self._led_to((source, node) for node, seen in newest.seen.items() for source in seen)
        return proven.union(set.intersection(*self._successors_by_graph() or [set()]))

    def needs_edges(self) -> bool:
        """Whether only the graph can tell what runs next, and it isn't clear which graph that is."""
        return bool(self._old_sources()) and len(set(map(frozenset, self._successors_by_graph()))) != 1

    def _old_sources(self) -> list[str]:
        return [name for name in self.channels if name in self.seen and name != START] if self.is_old else []

    def _successors_by_graph(self) -> list[set[str]]:
        return [self._led_to(builder.edges) for builder in known.builders_with(self._graph_nodes())]

    def _led_to(self, edges: Iterable[tuple[str, str]]) -> set[str]:
        ran = self._old_sources()
        return {node for source, node in edges if source in ran and node[:2] != "__" and self.is_new_to(node, source)}

    def _ran(self) -> list[str]:
        """The nodes that have seen the highest version."""
        latest = {
            node: max(map(_number, seen.values()))
            for node, seen in self.seen.items()
            if seen and (node == START or not node.startswith("__"))
        }
        highest = max(latest.values(), default=None)
        return sorted(node for node, version in latest.items() if version == highest)


def pending_of(send: Any) -> Pending:
    if isinstance(send, Mapping):
        return Pending(send["node"], dumps(send["arg"]))
    timeout = getattr(send, "timeout", None)
    return Pending(send.node, dumps(send.arg), timeout=b"" if timeout is None else dumps(timeout))


def is_finished(writes: Writes) -> bool:
    return any(channel not in WRITES_IDX_MAP and channel != FAILED_NODE for channel, _ in writes)


def answers_in(writes: Writes) -> list[Any]:
    answers = dict(writes).get(RESUME)
    return list(answers) if isinstance(answers, list | tuple) else []


def _stored(key: str, value: Any) -> Any:
    kind = type(value).__name__
    if kind in ("_TranscriptRef", "_TranscriptWrite"):
        raise DecodeError(
            f"LangGraph keeps its TranscriptChannel {key!r} outside the checkpoint, where rondel can't go."
        )
    if kind == "_DeltaSnapshot":
        return value.value
    return loads(value) if key.startswith(BOOKKEEPING) and type(value) is bytes else value


def _ours(value: Any) -> Any:
    """LangGraph's own serializer brings back LangGraph's own classes."""
    is_theirs = type(value).__name__ == "Overwrite" and type(value).__module__ == "langgraph.types"
    return Overwrite(value.value) if is_theirs else value


def _number(version: Any) -> float:
    return float(version.partition(".")[0] if isinstance(version, str) else version)


def _seconds(checkpoint: Mapping[str, Any]) -> float:
    return datetime.fromisoformat(checkpoint["ts"]).timestamp() if checkpoint.get("ts") else 0.0


def _input(given: Any) -> Any:
    """Key by key, as it was written: the dict around them could take its values past the limit on nesting."""
    by_key = type(given) is dict and {*map(type, given)} == {str}
    return {key: dumps(value) for key, value in given.items()} if by_key else dumps(given)
