"""Checkpoints as callers see them: `StateSnapshot`s, and the payloads of the `checkpoints` stream."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from rondel.checkpoint.journal import Journal, naming
from rondel.checkpoint.record import Note, Pending, Result
from rondel.checkpoint.saved import Saved, node_of
from rondel.codec.shadow import restore
from rondel.constants import CONF, MISSING, PULL, PUSH, START
from rondel.engine import encoding
from rondel.engine.configs import place_config
from rondel.engine.copies import as_now
from rondel.engine.merge import Outcome, adopt_channels, merge, select, starting_values
from rondel.engine.plan import Host, Plan, Values
from rondel.engine.questions import as_interrupt
from rondel.engine.setting import without_task_ids
from rondel.errors import UnknownCheckpointError
from rondel.types import Interrupt, PregelTask, StateSnapshot

if TYPE_CHECKING:
    from rondel.engine.run import Run


def result_of(updates: Sequence[Values]) -> Values:
    writes: dict[str, list[Any]] = {}
    for update in updates:
        for key, value in update.items():
            writes.setdefault(key, []).append(value)
    return {key: values[0] if len(values) == 1 else {"$writes": values} for key, values in writes.items()}


def interrupt_fields(question: Interrupt) -> dict[str, Any]:
    return {"value": question.value, "id": question.id, "response_schema": question.response_schema}


def _child_config(graph: Host, thread_id: Any, namespace: str, node: str, task_id: str) -> Any:
    if graph.subgraph_of(node) is None:
        return None
    return {CONF: {"thread_id": thread_id, "checkpoint_ns": f"{namespace}|{node}:{task_id}".removeprefix("|")}}


def checkpoint_payload(run: Run) -> dict[str, Any]:
    assert run.recorder is not None
    thread_id, saved = run.thread_id, run.recorder.saved
    tasks = []
    for task in run.tasks[run.pulls :] + run.tasks[: run.pulls]:
        entry: dict[str, Any] = {"id": task.id, "name": task.node.name}
        note = run.notes.get(task.slot)
        if note is not None and note.error:
            entry["error"] = note.error
        else:
            asked = [as_interrupt(question, run.decode) for question in note.questions] if note else []
            entry |= {"result": result_of(task.updates)} if task.done else {}
            entry["interrupts"] = tuple(map(interrupt_fields, asked))
        tasks.append(entry | {"state": _child_config(run.graph, thread_id, run.namespace, task.node.name, task.id)})
    given = saved.record.metadata if saved is not None and saved.id == run.checkpoint_id else run.recorder.metadata
    parent = None if saved is None else saved.record.parent
    return {
        "config": place_config(thread_id, run.namespace, run.checkpoint_id, run.parents),
        "parent_config": place_config(thread_id, run.namespace, parent, run.parents) if parent else None,
        "values": as_now(select(run.values, run.plan.stream_keys)),
        "metadata": {
            "source": run.source,
            "step": run.step,
            "parents": run.parents,
            **(run.decode(given) if given else {}),
        },
        "next": [task["name"] for task in tasks],
        "tasks": tasks,
    }


class Reader:
    """Reads one namespace of a thread with the graph that wrote it."""

    def __init__(self, graph: Host, journal: Journal, thread_id: Any, namespace: str) -> None:
        self.graph, self.plan, self.journal, self.thread_id = graph, graph.plan, journal, str(thread_id)
        self.namespace = without_task_ids(namespace) if graph.checkpointer is True else namespace

    def get(self, checkpoint_id: str | None, subgraphs: bool) -> StateSnapshot | None:
        past = checkpoint_id is not None
        thread_id = self.thread_id
        saved = self.journal.load(
            thread_id, self.namespace, checkpoint_id, decode=self.plan.decode, with_successor=past
        )
        if saved is None and past:
            raise UnknownCheckpointError(f"Thread {thread_id!r} has no checkpoint {checkpoint_id!r}.")
        if saved is None:
            return None
        if not past and not self.namespace:
            self.journal.remember(thread_id, saved)
        with naming(thread_id):
            return self._snapshot(saved, current=not past, subgraphs=subgraphs)

    def history(self, before: str | None, filter: Mapping[str, Any] | None) -> Iterator[StateSnapshot]:
        thread_id = self.thread_id
        with naming(thread_id):
            for saved in self.journal.history(
                thread_id, self.namespace, before=before, filter=filter, decode=self.plan.decode
            ):
                yield self._snapshot(saved, current=False, subgraphs=False)

    def _snapshot(self, saved: Saved, current: bool, subgraphs: bool) -> StateSnapshot:
        """The `current` view has the writes of finished tasks applied, and only the questions that are still open."""
        plan, record, state = self.plan, saved.record, saved.state
        values = starting_values(plan) | {key: restore(state[key]) for key in plan.channels if key in state}
        adopt_channels(plan, values, state)
        order = _listing_order(plan, record.next)
        results = {result.position: result for result in saved.successor.record.results} if saved.successor else {}
        tasks = tuple(self._task(saved, position, results.get(position), current, subgraphs) for position in order)
        upcoming = [task.name for task in tasks]
        finished = {int(slot): note for slot, note in saved.notes.items() if current and note.done and slot.isdigit()}
        if finished:
            values = _with_finished(plan, values, saved, finished)
            upcoming = [
                task.name for position, task in zip(order, tasks, strict=True) if position not in finished
            ] or upcoming
        return StateSnapshot(
            select(values, plan.stream_keys),
            tuple(upcoming),
            place_config(self.thread_id, self.namespace, saved.id, record.parents),
            saved.metadata(),
            datetime.fromtimestamp(record.time, UTC).isoformat(),
            place_config(self.thread_id, self.namespace, record.parent, record.parents) if record.parent else None,
            tasks,
            tuple(question for task in tasks for question in task.interrupts),
        )

    def _task(self, saved: Saved, position: int, result: Result | None, current: bool, subgraphs: bool) -> PregelTask:
        pending = saved.record.next[position]
        name, task_id = node_of(pending), saved.task_id(position)
        note = saved.notes.get(str(position))
        sent = _is_sent(self.plan, pending)
        pulls = (
            sum(not _is_sent(self.plan, other) for other in saved.record.next[: len(self.plan.nodes)]) if sent else 0
        )
        state = _child_config(self.graph, self.thread_id, self.namespace, name, task_id)
        if subgraphs and state is not None and (child := self.graph.subgraph_of(name)) is not None:
            reader = Reader(child, self.journal, self.thread_id, state[CONF]["checkpoint_ns"])
            state = reader.get(None, subgraphs=True) or empty_snapshot(state)
        asked = [question for question in note.questions if question.open or not current] if note else []
        return PregelTask(
            task_id,
            name,
            (PUSH, position - pulls, False) if sent else (PULL, name),
            note.error or None if note else None,
            tuple(as_interrupt(question, saved.decode) for question in asked),
            state,
            self._result(saved, pending, result, note),
        )

    def _result(self, saved: Saved, pending: str | Pending, result: Result | None, note: Note | None) -> Any:
        keys = self.plan.stream_keys
        if result is not None and result.node == node_of(pending) and saved.successor is not None:
            if result.node == START and not result.writes and (given := saved.argument(pending)) is not MISSING:
                return getattr(given, "update", None) if type(given).__name__ == "Command" else given
            writes = [
                {key: saved.successor.value(key, delta)} for key, delta in result.writes if key in self.plan.channels
            ]
        elif note is not None and note.done:
            writes = [{key: saved.decode(data)} for key, data in note.writes if key in self.plan.channels]
        else:
            return None
        return result_of(writes).get(keys) if isinstance(keys, str) else result_of(writes)


def empty_snapshot(config: Any) -> StateSnapshot:
    return StateSnapshot({}, (), config, None, None, None, (), ())


def _is_sent(plan: Plan, pending: str | Pending) -> bool:
    return isinstance(pending, Pending) and pending.arg is not None and pending.node != plan.entry.name


def _listing_order(plan: Plan, tasks: Sequence[str | Pending]) -> Sequence[int]:
    """`Send`s first, then nodes in the order in which they were added."""
    if len(tasks) < 2:
        return range(len(tasks))
    ranks = [-1 if _is_sent(plan, task) else plan.positions.get(node_of(task), 0) for task in tasks]
    return sorted(range(len(tasks)), key=ranks.__getitem__)


def _with_finished(plan: Plan, values: Values, saved: Saved, finished: Mapping[int, Note]) -> Values:
    # Writes that can't be merged are why the run failed, and no reason for its state to be unreadable.
    with contextlib.suppress(Exception):
        outcomes = []
        for position in sorted(finished):
            outcome = Outcome(None, plan.nodes[node_of(saved.record.next[position])])
            encoding.restore_outcome(plan, outcome, saved, finished[position])
            outcomes.append(outcome)
        return merge(plan, values, outcomes)
    return values
