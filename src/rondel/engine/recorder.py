"""Turns what a run does into records and notes for its outbox."""

import contextlib
from collections.abc import Sequence
from copy import copy
from time import time
from typing import TYPE_CHECKING

from msgspec import field
from msgspec.structs import replace

from rondel.checkpoint.chain import RECORD_WEIGHT
from rondel.checkpoint.outbox import Outbox
from rondel.checkpoint.record import Note, Pending, Record
from rondel.checkpoint.saved import NO_STATE, Saved, State
from rondel.codec import dumps
from rondel.codec.shadow import least_size, restore
from rondel.codec.watch import Watch
from rondel.constants import MISSING, START
from rondel.drivers import Driver
from rondel.engine import encoding, questions
from rondel.engine.plan import Values
from rondel.engine.task import Task
from rondel.errors import DecodeError, EncodeError, GraphBubbleUp, GraphInterrupt
from rondel.structs import Fields

if TYPE_CHECKING:
    from rondel.engine.run import Run

_SNAPSHOT_FROM = 1 << 16
_SNAPSHOT_RATIO = 3
"""A snapshot is written once loading would read this many times what the state itself takes."""
_NOBODY: list[str] = []
JOB = "__job__"


class Recorder(Fields):
    run: Run
    outbox: Outbox
    metadata: bytes
    saved: Saved | None = None
    """The newest checkpoint that has a record."""
    behind: bool = False
    """With `durability="exit"`: whether the run has moved past `saved`."""
    outer: State = field(default_factory=dict)
    """The enclosing graph's state, until a subgraph has taken in its input."""
    pristine: Values = field(default_factory=dict)
    """The values that were loaded, or `Given` as input, for as long as only the engine has seen them."""
    caller: str = ""
    watches: dict[str, Watch] = field(default_factory=dict)
    _seen: State | None = None

    def commit(self, finished: Sequence[Task]) -> None:
        """Record the run's new checkpoint, which the `finished` tasks led to."""
        run, earlier, outbox = self.run, self.saved, self.outbox
        checkpoint_id = outbox.ids.next()
        if outbox.durability == "exit":
            self.behind = True
        else:
            self._record(checkpoint_id, finished)
        run.checkpoint_id = checkpoint_id
        self._seen = None
        if run.notes:
            notes, run.notes = run.notes, {}
            if finished and earlier is not None and not self.behind:
                self._tidy(earlier, notes)

    def _record(self, checkpoint_id: str, finished: Sequence[Task]) -> None:
        run, before, outer = self.run, self.saved, self.outer
        plan, values = run.plan, run.values
        state: State
        if before is None:
            state, parent, base, weight = {}, None, None, 0
        else:
            state, parent, weight = before.state.copy(), before.id, before.weight
            base = before.record.base or parent
        changes = encoding.changes_in(values, state, outer, plan.unstored, self.watches, self.pristine)
        if run.extras:
            changes |= encoding.changes_in(run.extras, state, NO_STATE, plan.unstored, self.watches)
        for key in plan.volatile:
            if key in state and key not in values:
                del state[key]
                changes[key] = None
        pending: list[str | Pending] = []
        for task in run.tasks:
            if task.arg is MISSING and not task.chosen and not task.fixed_id:
                pending.append(task.node.name)
            else:
                pending.append(encoding.pending_of(plan, task, state, outer))
        results = encoding.results_of(plan, finished, values, state) if finished else []
        source = run.source
        ran = _NOBODY if source == "loop" and finished else run.ran
        record = Record(
            parent,
            base,
            time(),
            run.step,
            changes,
            pending,
            results,
            self.metadata,
            source,
            run.parents,
            run.waiting,
            ran,
            self.caller,
        )
        data = self.outbox.journal.seal(record)
        heavier = weight + len(data) + RECORD_WEIGHT
        saved = Saved(run.namespace, checkpoint_id, record, state, run.decode, outer, data, heavier)
        if heavier >= _SNAPSHOT_FROM and weight and heavier.bit_length() > weight.bit_length():
            self._consider_snapshot(saved)
        self.outbox.entries.append((saved, "", None))
        self.saved = saved
        if (outer or self.pristine) and source != "input":
            self.outer = self.pristine = NO_STATE

    def _consider_snapshot(self, saved: Saved) -> None:
        """Called each time the weight doubles, so that measuring the state costs no more than writing it did."""
        most = saved.weight / _SNAPSHOT_RATIO
        if 0 < len(saved.data) < most and sum(map(least_size, saved.state.values())) < most:
            with contextlib.suppress(DecodeError):  # A key that this graph doesn't use may hold a class that is gone.
                known = {key: delta for key, delta in saved.record.changes.items() if type(delta) is bytes}
                whole = {key: known.get(key) or dumps(restore(shadow)) for key, shadow in saved.state.items()}
                record = replace(saved.record, base=None, changes=whole)
                data = self.outbox.journal.seal(record)
                if len(data) < most:
                    saved.record, saved.data, saved.weight = record, data, len(data) + RECORD_WEIGHT

    def _tidy(self, earlier: Saved, notes: dict[str, Note]) -> None:
        """The step's record now has what its tasks wrote, so their notes keep only questions and errors."""
        for slot, note in notes.items():
            if note.node == JOB or (note.done and "/" not in slot):
                kept = note.questions or note.error
                rest = Note(note.node, note.questions, note.answers, note.error) if kept else None
                self.outbox.entries.append((earlier, slot, rest))

    def catch_up(self) -> None:
        if self.behind:
            self._record(self.run.checkpoint_id, ())
            self.behind = False
            for slot, note in list(self.run.notes.items()):
                self.note(slot, note)

    def note(self, slot: str, note: Note) -> None:
        self.run.notes[slot] = note
        if not self.behind:
            assert self.saved is not None
            self.outbox.entries.append((self.saved, slot, note))

    def claim_edits(self, task: Task) -> None:
        """Take what has been edited in place since the last look as this task's doing, to be saved with its result."""
        if self.behind or self.saved is None:
            return
        run = self.run
        seen = (self.saved.state if self._seen is None else self._seen).copy()
        # A sibling may be in the middle of an edit, which the step's commit will see whole.
        with contextlib.suppress(RuntimeError, EncodeError):
            watches = {key: copy(watch) for key, watch in self.watches.items()}
            edited = encoding.changes_in(run.values, seen, NO_STATE, run.plan.unstored, watches)
            self._seen = seen
            if edited and task.done:
                task.echoes = {key: run.values[key] for key in edited if key in run.plan.channels} | (task.echoes or {})

    async def save_result(self, task: Task, driver: Driver) -> None:
        if not self.behind:
            self.note_result(task)
            await self.outbox.save(driver)

    def note_result(self, task: Task) -> None:
        assert self.saved is not None
        before = self.run.notes.get(task.slot)
        self.note(task.slot, encoding.finished_note(self.run.plan, task, self.saved.state, before))
        task.noted = True

    async def save_call(self, task: Task, driver: Driver) -> None:
        try:
            writes = encoding.whole_writes((*task.side_writes, *task.updates), self.run.plan.unstored)
        except EncodeError as error:
            if task.job_number is not None:
                return  # Nobody asked for this to be kept, so at worst the job runs again.
            raise EncodeError(f"The result of the task {task.node.name!r} can't be kept. {error}") from None
        self.note(
            task.slot, Note(task.node.name, done=True, writes=writes, seconds=task.seconds, attempts=task.attempts)
        )
        await self.outbox.save(driver)

    async def save_failure(self, task: Task, driver: Driver) -> None:
        """Record that the task's node has failed for good, so that only its error handler is ever run again."""
        assert task.failure is not None
        error = task.failure.error
        try:
            failure = dumps(error)
        except EncodeError:
            failure = dumps(RuntimeError(repr(error)))
        before = self.run.notes.get(task.slot) or Note(task.failure.node)
        self.note(task.slot, replace(before, error=repr(error), failure=failure, attempts=task.attempts))
        await self.outbox.save(driver)

    def note_unfinished_step(self) -> None:
        """Record what became of each task of a step that won't be committed."""
        self.catch_up()
        run = self.run
        for task in run.tasks:
            before = run.notes.get(task.slot) if run.notes else None
            if task.done:
                if not task.noted and task.node.name != START:
                    self.note_result(task)
            elif isinstance(task.error, GraphInterrupt):
                asked = questions.as_questions(task.node.name, task.interrupts, before)
                if asked or before is not None:
                    note = (
                        Note(task.node.name)
                        if before is None
                        else replace(before, error=before.error if before.failure else "")
                    )
                    note.questions = asked
                    self.note(task.slot, note)
            elif before is not None or (task.error is not None and not isinstance(task.error, GraphBubbleUp)):
                self.note(task.slot, self._failed(task, before))

    @staticmethod
    def _failed(task: Task, before: Note | None) -> Note:
        note = questions.after_failure(task, before) if before is not None else Note(task.node.name)
        note.done, note.writes, note.next, note.edits = False, [], [], {}
        if task.error is not None and not isinstance(task.error, GraphBubbleUp):
            note.error, note.seconds, note.attempts = repr(task.error), task.seconds, task.attempts
            note.error = note.error.encode(errors="backslashreplace").decode()
        return note
