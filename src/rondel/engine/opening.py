"""Where a run starts: from a new input, from where its thread stopped, or from a checkpoint in the past."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rondel.checkpoint.ids import Ids, first_ids
from rondel.checkpoint.record import Note, Pending
from rondel.checkpoint.saved import BOOKKEEPING, Saved, node_of
from rondel.codec.plain import SCALARS
from rondel.codec.shadow import restore
from rondel.codec.spares import lend
from rondel.constants import CONF, END, MISSING
from rondel.engine import encoding, questions
from rondel.engine.copies import detach
from rondel.engine.guards import hand_to_handler
from rondel.engine.intake import OWN_WRITES, begin
from rondel.engine.merge import CHANNEL_STATE, adopt_channels, merge, starting_values, take_echoes
from rondel.engine.outputs import accept
from rondel.engine.schedule import schedule, set_tasks
from rondel.engine.setting import without_task_ids
from rondel.engine.task import Task
from rondel.errors import EmptyInputError, InvalidUpdateError, UnknownCheckpointError, UnknownThreadError
from rondel.types import Command

if TYPE_CHECKING:
    from rondel.engine.run import Run

GAPS = BOOKKEEPING + "gaps"
"""Ranges of checkpoint ids that lie on branches which this one has left. A stateful subgraph skips them."""
_TIME_TRAVEL = frozenset({"checkpoint_id", "checkpoint_map"})


def load(run: Run, checkpoint_id: str | None = None, before: str | None = None) -> Saved | None:
    assert run.recorder is not None
    journal = run.recorder.outbox.journal
    saved = journal.load(run.thread_id, run.namespace, checkpoint_id, before=before, decode=run.decode)
    if saved is None and checkpoint_id is not None:
        raise UnknownCheckpointError(f"Thread {run.thread_id!r} has no checkpoint {checkpoint_id!r}.")
    return saved


def open_unsaved(run: Run) -> None:
    given = run.input
    if given is None:
        raise EmptyInputError("Received no input for __start__, and there is no checkpointer to continue from.")
    if type(given) is Command and given.resume is not None and not run.nested:
        raise RuntimeError(
            "Cannot use Command(resume=...) without a checkpointer. "
            "Compile the graph with one, such as InMemorySaver(), and give both runs the same thread_id."
        )
    begin(run)


def open_thread(run: Run, sighting: questions.Sighting | None) -> None:
    """Open a run of the outermost graph, which by now has its turn."""
    assert run.recorder is not None
    base = head = load(run)
    run.recorder.outbox.ids = first_ids() if head is None else Ids(head.id)
    if not _TIME_TRAVEL.isdisjoint(configurable := run.given[CONF]):
        run.targets = _targets(run, configurable)
        if (target := run.targets.get("")) is not None and (head is None or head.id != target):
            base = load(run, target)
    given = run.input
    command = given if isinstance(given, Command) else None
    if command is not None:
        if command.graph is not None:
            raise InvalidUpdateError("There is no parent graph for the input's Command.")
        if command.resume is None and command.update is None and not command.goto:
            raise EmptyInputError("Received an empty Command. To answer with nothing, use Command(resume={id: None}).")
    if base is None:
        if command is not None and command.resume is not None:
            raise UnknownThreadError(f"Thread {run.thread_id!r} has no checkpoint, so there is nothing to resume.")
        if given is None:
            raise EmptyInputError(f"Received no input for __start__, and thread {run.thread_id!r} has no checkpoint.")
        begin(run)
    elif given is not None and command is None:
        restore_state(run, base)
        if base is not head:
            leave_branch(run, {"": base.id})
        begin(run)
    else:
        assert head is not None
        _continue(run, head, base, command, sighting)


def _targets(run: Run, configurable: Mapping[str, Any]) -> dict[str, str]:
    """The checkpoint to start from in each namespace that the config names."""
    assert run.recorder is not None
    targets = dict(configurable.get("checkpoint_map") or {})
    namespace, checkpoint_id = configurable.get("checkpoint_ns") or "", configurable.get("checkpoint_id")
    if checkpoint_id:
        targets[namespace] = checkpoint_id = str(checkpoint_id)
        if namespace:
            saved = run.recorder.outbox.journal.load(run.thread_id, namespace, checkpoint_id, decode=run.decode)
            if saved is None:
                raise UnknownCheckpointError(
                    f"Thread {run.thread_id!r} has no checkpoint {checkpoint_id!r} in {namespace!r}."
                )
            targets = saved.record.parents | targets
    return targets


def _continue(
    run: Run, head: Saved, base: Saved, command: Command[Any] | None, sighting: questions.Sighting | None
) -> None:
    assert run.recorder is not None
    run.resumed = True
    if command is None or command.resume is None:
        _resume_or_replay(run, head, base, answering=False)
    else:
        run.answering = True
        base = _replayed(head, base)
        answered = questions.bind(run.thread_id, base, command.resume, sighting, base is head)
        # On a past checkpoint too, or its question could be answered again and again.
        for slot, note in answered.items():
            run.recorder.outbox.entries.append((base, slot, note))
        asked_before, base.notes = base.notes, {**base.notes, **answered}
        _resume_or_replay(run, head, base, answering=True)
        for task in run.tasks:
            if (slot := task.slot) in answered:
                task.asked_before = asked_before[slot].questions
    if command is not None and (command.update is not None or command.goto):
        _apply_command(run, command)


def _replayed(head: Saved, base: Saved) -> Saved:
    """An answer that names a checkpoint which has since been replayed is meant for the replay."""
    return head if head.record.source == "fork" and head.record.parent == base.id else base


def _resume_or_replay(run: Run, head: Saved, base: Saved, answering: bool) -> None:
    restore_state(run, base)
    targets = run.root.targets
    if base is head and not targets:
        restore_tasks(run, base, base.notes)
        return
    deeper = [namespace for namespace in targets if len(namespace) > len(run.namespace)]
    unused = base.record.source in ("update", "fork") and not base.notes and not deeper
    in_place = base is head and (run.namespace not in targets or answering or unused)
    if in_place or (base is head and not base.record.next):
        restore_tasks(run, base, base.notes)
        return
    restore_tasks(run, base, base.notes if answering else {})
    for position, task in enumerate(run.tasks):
        task.fixed_id = base.task_id(position)
        if not answering and not _leads_to(task, deeper):
            task.fixed_id = task._id = task._namespace = ""
    if not run.nested and not answering:
        leave_branch(run, targets)
    carry_over(run, "fork", dict(run.notes))


def _leads_to(task: Task, namespaces: Sequence[str]) -> bool:
    depth = task.namespace.count("|")
    segments = {namespace.split("|")[depth] for namespace in namespaces if namespace.count("|") >= depth}
    return task.node.name in segments or f"{task.node.name}:{task.id}" in segments


def carry_over(run: Run, source: str, notes: Mapping[str, Note], finished: Sequence[Task] = ()) -> None:
    """Make a checkpoint outside any step. Tasks that it takes over unfinished keep their `notes`."""
    assert run.recorder is not None
    if notes:
        # The questions move to the new checkpoint, and must not also be answerable at the old.
        for slot, note in list(run.notes.items()):
            if any(asked.open for asked in note.questions):
                run.recorder.note(slot, questions.closed(note))
    run.step += 1
    run.source = source
    run.recorder.commit(finished)
    for slot, note in notes.items():
        if not note.done or "/" in slot:
            run.recorder.note(slot, note)
    for task in run.tasks:
        task.noted = False  # Its note was written against the state before.
        if task.done and not run.recorder.behind:
            run.notes.update({task.slot: notes[task.slot]} if task.slot in notes else {})
            run.recorder.note_result(task)


def moved_notes(notes: Mapping[str, Note], moves: Mapping[str, str]) -> dict[str, Note]:
    """The notes of the tasks that are in `moves`, under their new slots."""
    slots = {slot: slot.partition("/") for slot in notes}
    return {moves[own] + bar + rest: notes[slot] for slot, (own, bar, rest) in slots.items() if own in moves}


def _apply_command(run: Run, command: Command[Any]) -> None:
    """Make the input's update and goto a checkpoint, with the tasks that were waiting still waiting."""
    waiting = {task: task.slot for task in run.tasks}
    for task in waiting:
        task.fixed_id = task.id
    editor = Task(run, run.plan.entry)
    editor.position = -1
    accept(editor, Command(update=detach(command.update), goto=command.goto))
    run.values = merge(run.plan, run.values, (editor,))
    editor.node = type(editor.node)(editor.node.name, None)  # Its gotos count, and the entry's edges don't.
    schedule(run, (editor,))
    tasks = [*run.tasks, *waiting]
    due = {task.node.name: task for task in tasks if task.arg is MISSING}
    set_tasks(run, due, [task for task in (*waiting, *run.tasks) if task.arg is not MISSING])
    carry_over(run, "update", moved_notes(run.notes, {slot: task.slot for task, slot in waiting.items()}))


def leave_branch(run: Run, checkpoints: Mapping[str, str]) -> None:
    """Each subgraph goes back to the checkpoint of the nearest namespace around it, since its caller starts there."""
    assert run.recorder is not None
    lows = {"": min(checkpoints.values())} | {without_task_ids(where): low for where, low in checkpoints.items()}
    run.extras = {**run.extras, GAPS: [*run.extras.get(GAPS, ()), [lows, run.recorder.outbox.ids.next()]]}


def needs_lookup(run: Run) -> bool:
    """Whether a subgraph may have checkpoints already. In a step that has just been made, most can't."""
    caller = run.parent
    assert caller is not None
    first_try = caller.attempts == 1 and (caller.caller is None or caller.top.attempts == 1)
    return run.stateful or not (caller.run.fresh and first_try) or bool(run.root.targets)


def open_subgraph(run: Run) -> None:
    assert run.recorder is not None
    head = base = None
    if needs_lookup(run):
        if run.stateful or run.recorder.outbox.durability != "exit":
            run.recorder.outbox.flush()
        head = base = load(run)
        target = run.root.targets.get(run.namespace)
        if target is not None and head is not None:
            base = head if head.id == target else load(run, target)
            assert base is not None
            _resume_or_replay(run, head, _replayed(head, base) if run.root.answering else base, run.root.answering)
            del run.root.targets[run.namespace]
            run.resumed = True
            return
        for lows, high in reversed(run.root.extras.get(GAPS, ())) if run.stateful else ():
            low = lows[max(where for where in lows if not where or f"{run.namespace}|".startswith(f"{where}|"))]
            if base is not None and low < base.id < high:
                base = load(run, before=low)
    if base is not None:
        restore_state(run, base)
        if not run.stateful or base.record.caller == run.recorder.caller or run.input is None:
            restore_tasks(run, base, base.notes)
            run.resumed = True
            return
    if run.input is None:
        raise EmptyInputError("Received no input for __start__ of a subgraph.")
    begin(run)


def restore_state(run: Run, saved: Saved) -> None:
    assert run.recorder is not None
    record, state = saved.record, saved.state
    values = starting_values(run.plan) if run.plan.starting or run.plan.custom else {}
    restored: dict[str, Any] = {}
    for key in run.plan.channels:
        if key in state:
            restored[key] = shadow if type(shadow := state[key]) in SCALARS else lend(shadow)
        elif key in values:
            restored[key] = values[key]
    run.values = restored
    if run.plan.functional and record.next:
        run.values.pop(END, None)
    for key in run.plan.custom:
        if CHANNEL_STATE + key in state:
            run.values[CHANNEL_STATE + key] = restore(state[CHANNEL_STATE + key])
        else:
            adopt_channels(run.plan, run.values, state.keys() & {key})
    if GAPS in state or OWN_WRITES in state:
        run.extras = {key: restore(state[key]) for key in (GAPS, OWN_WRITES) if key in state}
    run.recorder.saved, run.checkpoint_id = saved, saved.id
    run.step, run.source, run.waiting, run.ran = record.step, record.source, record.waiting, saved.last_ran()
    run.stop = record.step + run.limit + 2
    run.restored = True


def restore_tasks(run: Run, saved: Saved, notes: Mapping[str, Note]) -> None:
    run.notes = dict(notes)
    run.tasks, run.pulls = [], 0
    stored = run.values
    for position, pending in enumerate(saved.record.next):
        task = Task(run, encoding.node_named(run.plan, node_of(pending)))
        task.position = position
        if isinstance(pending, Pending):
            task.arg, task.chosen, task.fixed_id = saved.argument(pending), pending.chosen, pending.id
            task.timeout = encoding.timeout_of(saved, pending)
            # A `Send` that carried the state's own lists has to carry them still, or handing them back doubles them.
            for key, state_key in pending.aliases.items():
                task.arg[key] = run.values.get(state_key, task.arg[key])
        if note := notes.get(str(position)):
            task.askers = {}
            if note.done:
                encoding.restore_outcome(run.plan, task, saved, note)
                if task.echoes:
                    # Into the state itself, where the tasks that are yet to run will make their own edits.
                    run.values = run.values.copy()
                    take_echoes(stored, run.values, task.echoes)
                    task.echoes = None
                task.shown = task.updates
                task.done = task.cached = task.noted = True
            elif note.failure and task.node.handler is not None:
                hand_to_handler(task, saved.decode(note.failure))
        run.tasks.append(task)
        run.pulls += task.arg is MISSING
