"""`update_state`: a step in which the caller says what the nodes return, merged and recorded like any other."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from msgspec.structs import replace

from rondel.checkpoint.ids import Ids
from rondel.checkpoint.saved import Saved, node_of
from rondel.codec import dumps
from rondel.constants import CONF, END, MISSING, START
from rondel.engine import opening
from rondel.engine.configs import place_config
from rondel.engine.copies import detach
from rondel.engine.execute import attempt
from rondel.engine.intake import begin
from rondel.engine.merge import Outcome, merge, select, starting_values
from rondel.engine.plan import Node, Values
from rondel.engine.run import Run
from rondel.engine.schedule import hint, schedule, set_tasks, stop_waiting
from rondel.engine.starting import prepare_turn
from rondel.engine.task import Task
from rondel.errors import EncodeError, InvalidUpdateError, UnknownThreadError
from rondel.types import Send, StateUpdate

_INPUT, _COPY = "__input__", "__copy__"


async def edit(run: Run, supersteps: Sequence[Sequence[Any]]) -> RunnableConfig:
    if not supersteps:
        raise ValueError("No supersteps provided")
    if not all(supersteps):
        raise ValueError("No updates provided")
    turn, driver = prepare_turn(run), run.driver
    recorder = run.recorder
    assert recorder is not None
    editor = _Editor(run)
    try:
        if not await turn.call(driver, turn.try_take):
            await turn.take(driver)
        await turn.call(driver, editor.load)
        for updates in supersteps:
            await editor.apply([StateUpdate(*update) for update in updates])
    except BaseException:
        recorder.outbox.entries.clear()
        raise
    finally:
        run.over = True
        await turn.call(driver, recorder.outbox.close)
    if recorder.saved is not None:
        turn.journal.remember(run.thread_id, recorder.saved)
    return place_config(run.thread_id, run.namespace, run.checkpoint_id, run.parents)


class _Editor:
    def __init__(self, run: Run) -> None:
        assert run.recorder is not None
        self.run = run
        self.recorder = run.recorder
        self.at_head = True
        """Whether the checkpoint is the thread's newest, whose finished tasks and open questions still count."""

    def load(self) -> None:
        run = self.run
        head = opening.load(run)
        newest = head if not run.namespace else self.recorder.outbox.journal.load(run.thread_id, "", decode=run.decode)
        self.recorder.outbox.ids = Ids(max((saved.id for saved in (head, newest) if saved is not None), default=""))
        target = run.given[CONF].get("checkpoint_id")
        self.at_head = not target or (head is not None and head.id == target)
        base = head if self.at_head else opening.load(run, str(target))
        if base is None:
            if run.namespace:
                raise UnknownThreadError(f"Thread {run.thread_id!r} has no checkpoint in {run.namespace!r}.")
            run.values = starting_values(run.plan)
            return
        opening.restore_state(run, base)
        run.parents, self.recorder.caller = base.record.parents, base.record.caller
        if all(node_of(pending) in run.plan.nodes for pending in base.record.next):
            opening.restore_tasks(run, base, base.notes if self.at_head else {})

    async def apply(self, updates: list[StateUpdate]) -> None:
        values, as_node, _ = updates[0]
        special = as_node in (_INPUT, _COPY) or (as_node == END and values is None)
        if special and len(updates) > 1:
            raise InvalidUpdateError(f"Cannot apply multiple updates together with one as {as_node}.")
        if as_node == _INPUT:
            self._leave_branch()
            self.run.input = values
            self.run.restored = bool(self.run.checkpoint_id)
            begin(self.run)
            self.recorder.pristine = {}
        elif as_node == _COPY:
            self._copy()
            if isinstance(values, list) and values:
                await self._update([StateUpdate(*update) for update in values])
        elif special:
            self._clear()
        else:
            await self._update(updates)
        self.at_head = True

    def _leave_branch(self) -> None:
        run = self.run
        if not run.namespace and run.checkpoint_id and (run.tasks or not self.at_head):
            opening.leave_branch(run, {"": run.checkpoint_id})

    def _copy(self) -> None:
        """A sibling of the checkpoint, from which nothing has run yet."""
        run, original = self.run, self.recorder.saved
        if original is None:
            raise InvalidUpdateError("Cannot copy a non-existent checkpoint.")
        pending = [task if isinstance(task, str) else replace(task, id="") for task in original.record.next]
        record = replace(original.record, time=time.time(), step=run.step + 1, source="fork", next=pending, ran=run.ran)
        record.results, record.metadata, record.foreign = [], self.recorder.metadata, b""
        copy = Saved(run.namespace, self.recorder.outbox.ids.next(), record, original.state, run.decode)
        copy.outer, copy.weight, copy.data = original.outer, original.weight, self.recorder.outbox.journal.seal(record)
        self.recorder.outbox.entries.append((copy, "", None))
        opening.restore_state(run, copy)
        opening.restore_tasks(run, copy, {})
        self.at_head = False

    def _clear(self) -> None:
        """Drop the waiting tasks, and keep what those that have finished wrote."""
        run = self.run
        self._leave_branch()
        if finished := [task for task in run.tasks if task.done]:
            run.values = merge(run.plan, run.values, finished)
        stop_waiting(run, run.plan.nodes)
        set_tasks(run, {}, [])
        opening.carry_over(run, "update", {})

    async def _update(self, updates: list[StateUpdate]) -> None:
        run = self.run
        waiting, named = run.tasks, any(update.as_node is not None for update in updates)
        if len(updates) > 1 and not all(update.as_node for update in updates):
            raise InvalidUpdateError("as_node is required when applying multiple updates")
        unanswered = [task for task in waiting[run.pulls :] + waiting[: run.pulls] if not task.done]
        tasks = [self._task(update, unanswered) for update in updates]
        # An update that stands in for a waiting task completes the step, so the tasks that had finished count too.
        finished = [task for task in waiting if task.done] if any(task.position >= 0 for task in tasks) else []
        run.tasks = tasks
        for task in tasks:
            await attempt(task, run.driver)
        outcomes: list[Outcome] = [*finished, *tasks]
        before, after = run.values, None if finished else tasks[0].after
        run.values = merge(run.plan, before, outcomes) if after is None else after
        if (not named or {task.node.name for task in tasks} == set(run.ran)) and not any(task.gotos for task in tasks):
            edited = [key for task in tasks for update in task.updates for key in update]
            outcomes.append(_chosen_routes(waiting, select(before, edited), select(run.values, edited)))
        if run.namespace:
            run.log_own_writes([*finished, *tasks], frozenset(run.plan.channels))
        schedule(run, outcomes)
        moves = {} if finished or any(task.position >= 0 for task in tasks) else self._keep_progress(waiting)
        if not moves:
            run.tasks, scheduled = waiting, run.tasks
            self._leave_branch()
            run.tasks = scheduled
        for task in tasks:
            task.arg = MISSING
        opening.carry_over(run, "update", opening.moved_notes(run.notes, moves), [*finished, *tasks])

    def _task(self, update: StateUpdate, unanswered: list[Task]) -> Task:
        run = self.run
        name = update.as_node or self._last_node()
        node = run.plan.nodes.get(name)
        if node is None:
            raise InvalidUpdateError(f"Node {name} does not exist.{hint(name, run.plan.nodes)}")
        task = Task(run, dataclasses.replace(node, call=None, cache=None, fields=None))
        task.arg, task.position = detach(update.values), -1
        for candidate in unanswered if update.as_node else ():
            if candidate.node is node and update.task_id in (None, candidate.id):
                task.position = candidate.position
                unanswered.remove(candidate)
                break
        return task

    def _last_node(self) -> str:
        run = self.run
        ran = [name for name in run.ran if name in run.plan.nodes]
        if len(ran) > 1:
            raise InvalidUpdateError(f"Ambiguous update, specify as_node: the nodes {ran} ran together.")
        if ran:
            return ran[0]
        handled = [node.name for node in run.plan.nodes.values() if node.handler and node.handler.name in run.ran]
        return handled[0] if handled else run.plan.entry.name

    def _keep_progress(self, waiting: list[Task]) -> dict[str, str]:
        """Let a task that is still due keep its id, its open question or its result. Returns old and new slots."""
        run = self.run
        if not any(note.questions for note in run.notes.values()):
            return {}
        moves, earlier = {}, list(waiting)
        for index, task in enumerate(run.tasks):
            twin = next((old for old in earlier if old.node is task.node and _same_kind(old, task)), None)
            if twin is not None:
                earlier.remove(twin)
                moves[twin.slot], twin.fixed_id = task.slot, twin.id
                twin.position, twin.arg, twin.chosen = task.position, task.arg, task.chosen
                run.tasks[index] = twin
        return moves


def _same_kind(old: Task, new: Task) -> bool:
    """A `Send` with another argument is another task, and the old one's question isn't about it."""
    try:
        return old.arg is new.arg or bool(old.arg == new.arg)
    except ValueError:
        return False


def _chosen_routes(waiting: list[Task], before: Values, after: Values) -> Outcome:
    """Where the last node's commands had sent the run, which its edges alone would not do again."""
    outcome = Outcome(None, Node(START, None))
    outcome.gotos = [
        task.node if task.arg is MISSING else Send(task.node.name, task.arg, timeout=task.timeout)
        for task in waiting
        if task.chosen and (task.arg is MISSING or not _was_edited_out(task.arg, before, after))
    ]
    return outcome


def _was_edited_out(payload: Any, before: Values, after: Values) -> bool:
    """Whether a `Send` carries something, such as a tool call, that the update took out of the state."""
    try:
        old, new = dumps(list(before.values())), dumps(list(after.values()))
        parts = [dumps(part) for part in (payload, *(payload.values() if isinstance(payload, dict) else ()))]
    except EncodeError:
        return True
    return any(part in old and part not in new for part in parts)
