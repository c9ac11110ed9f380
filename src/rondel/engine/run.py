"""One run of a graph, from its input to its end or pause.

`advance` is the superstep loop: carry out the tasks that are due, merge their updates, schedule what follows, record
the checkpoint. It waits only through the run's driver, so it serves `invoke`, `stream` and their async forms alike.
"""

import asyncio
import time
from collections.abc import Sequence, Sized
from contextvars import Context, copy_context
from typing import Any
from uuid import UUID

from msgspec import field

from rondel.checkpoint.ids import Ids
from rondel.checkpoint.record import Note
from rondel.checkpoint.turns import Turn
from rondel.constants import CONF, CONFIG_KEY_CHECKPOINTER
from rondel.drivers import SYNC, Bell, Driver, complete
from rondel.engine import closing, starting, tracing
from rondel.engine.configs import Config
from rondel.engine.events import Events, Listeners
from rondel.engine.execute import pass_on, perform
from rondel.engine.flights import Flight, take_off
from rondel.engine.intake import OWN_WRITES
from rondel.engine.merge import merge
from rondel.engine.plan import Host, Values
from rondel.engine.recorder import Recorder
from rondel.engine.schedule import schedule
from rondel.engine.setting import Setting
from rondel.engine.streams import Stream
from rondel.engine.task import Task
from rondel.errors import GraphDrained, GraphRecursionError
from rondel.managed.base import Progress
from rondel.structs import LATER
from rondel.types import Interrupt

_STEPS_BETWEEN_YIELDS = 64
"""Async nodes that never wait would otherwise keep the event loop to themselves."""


class Run(Setting):
    input: Any = None
    keys: Sequence[str] | str = LATER
    """The state keys that the caller wants to see."""
    stream: Stream | None = None
    listeners: Listeners = field(default_factory=dict)
    span: tracing.Span | None = None
    callbacks: Any = None
    """The handlers through which this run's streams hear of models and tools."""
    watched: bool = False
    """Whether tasks have to report to a span or to a `messages` stream."""
    detailed: bool = False
    """Whether a stream wants to hear of each task's start or of each checkpoint."""
    gated: bool = False
    """Whether there may be something to do or to check between one step and the next."""

    turn: Turn | None = None
    recorder: Recorder | None = None
    targets: dict[str, str] = field(default_factory=dict)
    """For time travel, the checkpoint to start from in each namespace."""

    # The checkpoint that the run is at.
    values: Values = LATER
    extras: Values = field(default_factory=dict)
    """The engine's own entries in the stored state."""
    tasks: list[Task] = field(default_factory=list)
    pulls: int = 0
    """How many of the tasks read the state. They come before those that `Send`s made."""
    waiting: dict[str, list[str]] = field(default_factory=dict)
    notes: dict[str, Note] = field(default_factory=dict)
    checkpoint_id: str = ""
    step: int = -2
    stop: int = 0
    source: str = "loop"
    ran: list[str] = field(default_factory=list)
    restored: bool = False
    resumed: bool = False
    answering: bool = False
    fresh: bool = False
    """Whether this run made the checkpoint, so that nothing can have run from it yet."""

    flight: Flight | None = None
    bell: Bell | None = None
    deadline: float | None = None
    opened: bool = False
    parked: bool = False
    stopping: bool = False
    over: bool = False
    paused: bool = False
    interrupts: Sequence[Interrupt] = ()
    failure: BaseException | None = None
    result: Any = None
    _unsaved_place: str = ""
    _events: Events | None = None

    @staticmethod
    def for_editing(graph: Host, config: Config, saver: Any, driver: Driver) -> Run:
        """A run that stands apart from any task that it is made in."""
        config = {**config, CONF: {**config[CONF], CONFIG_KEY_CHECKPOINTER: saver}}
        run = Context().run(Run, graph, config, driver)
        run.context = copy_context()
        return run

    @property
    def root(self) -> Run:
        return self.parent.run.root if self.nested and self.parent is not None else self

    @property
    def place(self) -> str:
        """The checkpoint's id or, with no saver, a stand-in that is the same whenever a subgraph is run again."""
        if self.checkpoint_id:
            return self.checkpoint_id
        if not self._unsaved_place:
            self._unsaved_place = str(UUID(int=0) if self.nested else Ids().next())[:27]
        return f"{self._unsaved_place}{self.step + 2:09x}"

    @property
    def events(self) -> Events:
        if self._events is None:
            self._events = Events(self, self.listeners)
        return self._events

    @property
    def halted(self) -> bool:
        """Whether nobody waits for this run any more."""
        parent = self.parent
        return self.stopping or (parent is not None and self.nested and (parent.abandoned or parent.run.halted))

    def let_go(self) -> None:
        """Drop what refers back to the run, so that its state is freed without waiting for the collector."""
        for task in self.tasks:
            task.askers = None
        self.tasks, self._events = [], None

    def own_writes(self) -> dict[str, list[Any]]:
        own: dict[str, list[Any]] = self.extras.get(OWN_WRITES, {})
        return own

    async def advance(self) -> None:
        """Work until the run is over or its stream has chunks to yield. An error is left in `failure`."""
        driver, stream = self.driver, self.stream
        chunks: Sized = ()
        inline = self.graph.step_timeout is None
        if stream is not None:
            chunks, inline = stream.chunks, inline and not (stream.live or self.plan.functional)
        try:
            if self.parked:
                await self._unpark()
            elif not self.opened:
                await starting.start(self)
                if not self._may_go_on(None):
                    await closing.close(self, None)
                elif self.recorder is not None and self.tasks[0].node.call is not None:
                    await self.recorder.outbox.save(driver)  # Else START's step follows at once, and shares its write.
            while not self.over:
                tasks = self.tasks
                if self.flight is None and len(tasks) == 1 and (inline or tasks[0].node.call is None):
                    task = tasks[0]
                    if chunks:
                        if self.recorder is not None:
                            await self.recorder.outbox.save(driver)
                        break
                    if task.done or (task.node.call is None and pass_on(task)):
                        pass
                    elif driver.loop is None or not task.node.threaded or self.span is not None:
                        await perform(task, driver)
                    else:
                        await driver.blocking(self.context.copy(), _perform_here, task)
                    if self.listeners:
                        self.events.task_ended(task)
                    finished = task.done
                elif await self._fly():
                    finished = all(task.done for task in tasks)
                else:
                    break
                if not finished:
                    await closing.stop_short(self)
                    break
                self._commit(tasks)
                if not self._may_go_on(tasks):
                    await closing.close(self, None)
                    break
                if (recorder := self.recorder) is not None:
                    if recorder.outbox.instant:
                        recorder.outbox.flush()
                    else:
                        await recorder.outbox.save(driver)
                if driver.loop is not None and not (self.step + 1) % _STEPS_BETWEEN_YIELDS:
                    await asyncio.sleep(0)
        except BaseException as error:
            await closing.close(self, error)
            if not isinstance(error, Exception):
                raise
        if not self.over and self.turn is not None:
            self.parked = True
            self.turn.park(driver)

    async def _unpark(self) -> None:
        assert self.turn is not None
        self.parked = False
        if not self.turn.unpark():
            recorder, self.recorder = self.recorder, None  # Nothing may be written unless the turn comes back.
            await self.turn.retake(self.driver)
            self.recorder = recorder

    async def _fly(self) -> bool:
        """Wait until all tasks have ended (true) or there are chunks to yield (false)."""
        stream = self.stream
        if self.flight is None:
            self.bell = self.bell or self.driver.bell()
            if stream is not None:
                if stream.chunks:
                    return False
                stream.bell, stream.bursts = self.bell, 0
            if (timeout := self.graph.step_timeout) is not None:
                self.deadline = time.monotonic() + timeout
            for task in self.tasks if self.listeners else ():
                if task.done:
                    self.events.task_ended(task)
            due = [task for task in self.tasks if not task.done]
            take_off(self, due[self.pulls :] + due[: self.pulls] if len(due) == len(self.tasks) else due, self.bell)
        flight = self.flight
        assert flight is not None
        while True:
            landed = flight.landed
            while flight.unreported:
                self.events.task_ended(flight.unreported.popleft())
            if landed:
                self.flight = None
                if stream is not None:
                    stream.bell = None
                if flight.failure is not None:
                    raise flight.failure
                return True
            if stream is not None and stream.chunks:
                return False
            if self.deadline is not None and time.monotonic() >= self.deadline:
                raise TimeoutError(f"Step {self.step + 1} took longer than the graph's step_timeout.")
            timeout = None if self.deadline is None else self.deadline - time.monotonic()
            await (flight.bell.wait(timeout) if stream is None else stream.wait(flight.bell, timeout))

    def _commit(self, tasks: list[Task]) -> None:
        """The superstep's one commit: its updates and its routing become the next checkpoint together."""
        before = self.values, self.waiting, self.pulls, self.extras
        try:
            after = tasks[0].after
            self.values = merge(self.plan, self.values, tasks) if after is None else after
            if self.shared and tasks[0].node.call is not None:
                self.log_own_writes(tasks, self.shared)
            schedule(self, tasks)
            self.step += 1
            if self.recorder is not None:
                self.source, self.fresh = "loop", True
                if self.recorder.outbox.durability == "exit":
                    self.ran = list({task.node.name: None for task in tasks})
                try:
                    self.recorder.commit(tasks)
                except BaseException:
                    self.step -= 1
                    raise
        except BaseException as error:
            (self.values, self.waiting, self.pulls, self.extras), self.tasks = before, tasks
            for task in tasks:
                if len(tasks) == 1 or task.asked_before:  # The answer may be what the state refused.
                    task.done, task.error = False, error
            raise
        tasks[0].askers = None
        if self.listeners:
            self.events.values(not (tasks[0].shown or any(task.shown for task in tasks)))

    def log_own_writes(self, tasks: Sequence[Task], keys: frozenset[str]) -> None:
        """In a subgraph, keep what its caller will need in order to tell its changes from the values it was given."""
        own, rules = self.own_writes(), self.plan.rules
        for task in tasks:
            for update in task.updates:
                for key in keys.intersection(update):
                    if key in rules and rules[key].reduces and not rules[key].idempotent:
                        own = {**own, key: [*own.get(key, ()), update[key]]}
                    elif key not in own:
                        own = {**own, key: []}
        if own:
            self.extras = {**self.extras, OWN_WRITES: own}

    def _may_go_on(self, finished: list[Task] | None) -> bool:
        """Decide at a checkpoint whether its tasks run. `finished` led to it, unless the run starts there."""
        tasks = self.tasks
        if not self.gated and self.control is None and self.step < self.stop:
            return len(tasks) > 0
        detailed = self.detailed
        if detailed:
            self.events.checkpoint()
        if self.break_after and finished is not None and _stops_at(self.break_after, finished):
            self.paused = True
            return False
        if self.step >= self.stop:
            due = ", ".join(dict.fromkeys(repr(task.node.name) for task in tasks)) or "END"
            raise GraphRecursionError(
                f"Recursion limit of {self.limit} reached without hitting a stop condition. Next would be {due}. "
                "If the graph is meant to take more steps, raise the `recursion_limit` key of its config."
            )
        if not tasks:
            return False
        if self.break_before and (finished is not None or not self.resumed) and _stops_at(self.break_before, tasks):
            self.paused = True
            return False
        if self.control is not None and self.control.drain_reason is not None and self._can_drain():
            raise GraphDrained(self.control.drain_reason)
        if self.nested and self.halted:
            raise GraphDrained("its caller was stopped")
        if self.plan.managed:
            progress = Progress(self.step + 1, self.stop)
            self.values = self.values | {key: value.get(progress) for key, value in self.plan.managed.items()}
        if detailed:
            for task in tasks[self.pulls :] + tasks[: self.pulls]:
                self.events.task_started(task)
        return True

    def _can_drain(self) -> bool:
        """A subgraph that doesn't save as it goes would have to start again, so it finishes first."""
        return not self.nested or (self.recorder is not None and self.recorder.outbox.durability != "exit")


def _perform_here(task: Task) -> None:
    complete(perform(task, SYNC))


def _stops_at(breakpoints: Sequence[str] | str, tasks: list[Task]) -> bool:
    return any(not task.node.hidden if breakpoints == "*" else task.node.name in breakpoints for task in tasks)
