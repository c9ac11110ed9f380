"""Tasks that run side by side, or alone beside a stream's reader, while the run waits for them."""

import asyncio
from collections import deque
from typing import TYPE_CHECKING

from rondel.constants import MISSING
from rondel.drivers import SYNC, Bell, Driver, complete
from rondel.engine.execute import perform
from rondel.engine.task import Task
from rondel.errors import GraphBubbleUp, is_invalid_resume
from rondel.workers import Crew

if TYPE_CHECKING:
    from rondel.engine.run import Run

THREADS = 64
"""How many sync tasks of one step run at once, unless `max_concurrency` says otherwise."""


class Flight:
    def __init__(self, run: Run, tasks: list[Task], bell: Bell) -> None:
        self.run = run
        self.bell = bell
        self.size = len(tasks)
        self.ended: list[Task] = []
        self.unreported: deque[Task] = deque()
        self._sharing: set[Task] = set()
        """The running tasks that were handed the same state."""
        self.failure: BaseException | None = None
        """The first real error. It keeps the tasks that haven't started from starting."""

    @property
    def landed(self) -> bool:
        return len(self.ended) == self.size

    async def _work(self, task: Task, driver: Driver) -> None:
        run = self.run
        shares_state = run.recorder is not None and task.arg is MISSING and len(run.tasks) > 1
        if shares_state:
            self._sharing.add(task)
        await perform(task, driver)
        if shares_state and run.recorder is not None:
            self._sharing.discard(task)
            # What an unfinished task edited is set aside, unless one that may yet finish could have done it.
            if task.done or not self._sharing:
                run.recorder.claim_edits(task)
        if task.done and run.recorder is not None and (len(run.tasks) > 1 or run.parked):
            await run.recorder.save_result(task, driver)

    def _end(self, task: Task) -> None:
        error = task.error
        if error is not None and self.failure is None and not isinstance(error, GraphBubbleUp):
            self.failure = error
            if not is_invalid_resume(error):
                self.abort(everything=False)
        if self.run.listeners:
            self.unreported.append(task)
            self.ended.append(task)
            self.bell.ring()
        else:
            self.ended.append(task)
            if len(self.ended) == self.size:
                self.bell.ring()

    def abort(self, everything: bool) -> None:
        """Stop what can be stopped. Short of `everything`, a task that is acting on an answer is left to finish."""
        raise NotImplementedError


class ThreadFlight(Flight):
    def start(self, tasks: list[Task], lend_a_hand: bool) -> None:
        """With `lend_a_hand`, the calling thread does tasks too, until none is left to start."""
        limit = self.run.max_concurrency or THREADS
        self._crew = Crew(self._do, limit - lend_a_hand)
        self._crew.jobs.extend(tasks)
        if lend_a_hand:
            self._crew.work()
        else:
            self._crew.recruit()

    def _do(self, task: Task) -> None:
        try:
            complete(self._work(task, SYNC))
        except BaseException as error:
            task.done, task.error = False, error
        self._end(task)

    def abort(self, everything: bool) -> None:
        while True:
            try:
                task = self._crew.jobs.pop()
            except IndexError:
                return
            task.abandoned = True
            self._end(task)


class LoopFlight(Flight):
    def start(self, tasks: list[Task], driver: Driver) -> None:
        assert driver.loop is not None
        self._driver, self._loop = driver, driver.loop
        self._waiting = deque(tasks)
        self._running: dict[asyncio.Task[None], Task] = {}
        for _ in range(min(len(tasks), self.run.max_concurrency or len(tasks))):
            self._launch()

    def _launch(self) -> None:
        task = self._waiting.popleft()
        running = self._loop.create_task(self._work(task, self._driver), name=task.node.name)
        self._running[running] = task
        running.add_done_callback(self._on_done)

    def _on_done(self, running: asyncio.Task[None]) -> None:
        task = self._running.pop(running)
        if running.cancelled():
            task.abandoned = not task.done
        elif (error := running.exception()) is not None:
            task.done, task.error = False, error
        self._end(task)
        if self._waiting:
            self._launch()

    def abort(self, everything: bool) -> None:
        for running, task in self._running.items():
            if everything or not task.asked_before:
                running.cancel()
        while self._waiting:
            task = self._waiting.pop()
            task.abandoned = True
            self._end(task)


def take_off(run: Run, tasks: list[Task], bell: Bell) -> None:
    driver = run.driver
    if driver.loop is not None and (
        run.span is not None or not all(task.node.threaded and task.timeout is None for task in tasks)
    ):
        run.flight = on_loop = LoopFlight(run, tasks, bell)
        on_loop.start(tasks, driver)
    else:
        run.flight = on_threads = ThreadFlight(run, tasks, bell)
        on_threads.start(tasks, driver.loop is None and not run.listeners and run.deadline is None)
