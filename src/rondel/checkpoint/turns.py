"""Runs on one thread take turns.

Within a process they queue here, first come first served. The one in front then claims the thread from the journal,
which keeps other processes out.

A stream that sits at a yield with no task running is *parked*, and gives way: to its own caller at once, and to anyone
else after `GRACE_SECONDS`. Other processes can't ask, so its claim is simply let go by then, and it carries on only if
nothing was written meanwhile.
"""

import contextlib
import itertools
import logging
import os
import random
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Hashable, Iterator, Mapping
from contextvars import ContextVar

from msgspec import field

from rondel.checkpoint.journal import Journal
from rondel.drivers import SYNC, Bell, Driver, complete, loop_driver
from rondel.errors import ThreadBusyError, ThreadLostError
from rondel.scope import CURRENT
from rondel.structs import LATER, Fields
from rondel.workers import after_fork, spawn

GRACE_SECONDS = 2.0
_POLL_SECONDS = 0.05

logger = logging.getLogger("rondel")


class _Process:
    def __init__(self) -> None:
        self.name = os.urandom(8).hex()
        self.count = itertools.count()
        self.holders: dict[Hashable, Turn] = {}
        self.queues: dict[Hashable, deque[Turn]] = {}
        # Re-entrant, since the garbage collector may close an abandoned stream at any point.
        self.lock = threading.RLock()
        self.patrolling = False


_process = _Process()
after_fork(_process.__init__)  # type: ignore[misc]

_HELD: ContextVar[Mapping[Hashable, Turn] | None] = ContextVar("rondel_held_threads", default=None)


class Turn(Fields):
    """One run's hold on a thread."""

    journal: Journal
    thread_id: str
    key: Hashable = LATER
    owner: str = ""
    busy: Callable[[], bool] | None = None
    """Whether tasks are running, in which case even a stream at a yield doesn't give way."""
    flush: Callable[[], None] | None = None
    """Saves what the holder has not yet saved, before it gives way."""
    _place: Hashable = LATER
    _within: Turn | None = None
    _claimed: bool = False
    _lost: bool = False
    _lends: bool = False
    _revision: object = None
    _bell: Bell | None = None
    _parked: list[None] = field(default_factory=list)
    """Whoever pops the one item here ends the parking: the stream itself, or one that it gives way to."""
    _parked_at: float = 0.0
    _parked_by: tuple[int, object] = (0, None)
    _loop_thread: int = 0

    def __post_init__(self) -> None:
        self.key = self._place = (self.journal.identity, self.thread_id)
        # A task that outlives the block it was started in takes turns like anyone else.
        if (held := _HELD.get()) and (outer := held.get(self.key)) and outer._lends:
            self._within, self.owner, self._place = outer, outer.owner, (outer._place, outer.owner)
        else:
            self.owner = f"{_process.name}-{next(_process.count)}"

    def try_take(self) -> bool:
        """Take the turn if it is free. This calls the journal."""
        if _process.holders.setdefault(self._place, self) is not self:
            return False
        if self._within is None and not self._claimed:
            self._claimed = self.journal.claim(self.thread_id, self.owner)
            return self._claimed
        return True

    async def take(self, driver: Driver) -> None:
        """Wait for the turn. Call `release` afterwards, even if this raises."""
        deadline = time.monotonic() + self.journal.wait_timeout
        self._bell = bell = driver.bell()
        with _process.lock:
            if _process.holders.setdefault(self._place, self) is not self:
                _process.queues.setdefault(self._place, deque()).append(self)
        pause = 0.001
        while True:
            holder = _process.holders.get(self._place)
            if holder is self or holder is None:
                if await self.call(driver, self.try_take):
                    return
                pause = min(pause * 1.5, _POLL_SECONDS)
            elif await self._displace(holder, driver):
                continue
            else:
                pause = _POLL_SECONDS
            if time.monotonic() >= deadline:
                raise ThreadBusyError(
                    f"Gave up after waiting {self.journal.wait_timeout:g} s for another run on thread "
                    f"{self.thread_id!r} to end. Set the saver's wait_timeout to wait longer."
                )
            await bell.wait(pause * random.uniform(0.5, 1))

    async def call[T](self, driver: Driver, function: Callable[[], T]) -> T:
        return await driver.storage(function) if self.journal.blocking else function()

    async def _displace(self, holder: Turn, driver: Driver) -> bool:
        scope = CURRENT.get()
        if scope is not None and scope.holds(self.key):
            raise ThreadBusyError(
                f"Thread {self.thread_id!r} can't be changed from inside its own run. Return an update from the node."
            )
        thread = threading.get_ident()
        blocks_holder = driver.loop is None and holder._loop_thread == thread
        if holder._parked and not (holder.busy and holder.busy()):
            by_thread, by_caller = holder._parked_by
            same_caller = by_thread == thread and (driver.loop is None or by_caller is driver.caller())
            if (same_caller or time.monotonic() - holder._parked_at > GRACE_SECONDS) and holder._end_parking():
                holder._lost = True
                await self.call(driver, holder._give_way)
                return True
        elif blocks_holder:
            raise ThreadBusyError(
                f"Thread {self.thread_id!r} is in use by an async run on this event loop, which a synchronous call "
                "would keep from ending. Use the async method."
            )
        return False

    def held_on_loop(self) -> None:
        """Record that the holder needs this thread's event loop to make progress."""
        self._loop_thread = threading.get_ident()

    def release(self) -> None:
        """Give the turn up, or stop waiting for it. This calls the journal."""
        self._parked.clear()
        self.busy = self.flush = None
        try:
            if self._claimed:
                self._claimed = False
                self.journal.release(self.thread_id, self.owner)
        finally:
            self._leave()

    def _leave(self) -> None:
        place, process = self._place, _process
        with process.lock:
            if place in process.queues:
                self._leave_queue(process.queues[place])
            if process.holders.get(place) is self:
                del process.holders[place]

    def _leave_queue(self, queue: deque[Turn]) -> None:
        """Stop waiting, or hand the turn to whoever has waited longest."""
        if self in queue:
            queue.remove(self)
        if queue and _process.holders.get(self._place) is self:
            heir = _process.holders[self._place] = queue.popleft()
            if heir._bell is not None:
                heir._bell.ring()
        if not queue:
            _process.queues.pop(self._place, None)

    def park(self, driver: Driver) -> None:
        self._parked_at = time.monotonic()
        self._parked_by = threading.get_ident(), driver.caller()
        self._parked.append(None)
        if not _process.patrolling and self._claimed and self.journal.blocking:
            _process.patrolling = True
            spawn(_patrol)

    def _end_parking(self) -> bool:
        try:
            self._parked.pop()
        except IndexError:
            return False
        return True

    unpark = _end_parking
    """Whether the stream still has its turn. If not, call `retake`."""

    def _give_way(self) -> None:
        try:
            if self.flush is not None:
                self.flush()
            if not self._lost:
                self._revision = self.journal.revision(self.thread_id)
        except Exception:
            self._lost = True
            logger.exception("A stream on thread %r could not save before it gave way.", self.thread_id)
        finally:
            busy, flush = self.busy, self.flush
            self.release()
            self.busy, self.flush = busy, flush

    async def retake(self, driver: Driver) -> None:
        while not self._lost and _process.holders.get(self._place) is self:
            await driver.sleep(0.001)  # It is still being given up.
        if not self._lost:
            await self.take(driver)
            if await self.call(driver, lambda: self.journal.revision(self.thread_id)) == self._revision:
                return
        raise ThreadLostError(
            f"This stream sat idle, and another run has used thread {self.thread_id!r} since. "
            "Start a new run to continue from the thread's latest checkpoint."
        )


def _patrol() -> None:
    """Let go of the claims of long-parked streams, for as long as any turn is held."""
    while True:
        time.sleep(GRACE_SECONDS / 4)
        for turn in list(_process.holders.values()):
            idle = turn._parked and time.monotonic() - turn._parked_at > GRACE_SECONDS
            if idle and turn._claimed and turn.journal.blocking and not (turn.busy and turn.busy()):
                with contextlib.suppress(Exception):
                    if turn._end_parking():
                        turn._give_way()
        with _process.lock:
            if not _process.holders:
                _process.patrolling = False
                return


def holder_of(journal: Journal, thread_id: str) -> Turn | None:
    """The turn that this process has on the thread, if any."""
    return _process.holders.get((journal.identity, thread_id))


@contextlib.contextmanager
def _lending(turn: Turn) -> Iterator[None]:
    token = _HELD.set({**(_HELD.get() or {}), turn.key: turn})
    turn._lends = True
    try:
        yield
    finally:
        turn._lends = False
        _HELD.reset(token)


@contextlib.contextmanager
def hold(journal: Journal, thread_id: str) -> Iterator[Turn]:
    """Have the thread for the length of a block. Runs and edits inside it write under the same claim."""
    turn = Turn(journal, thread_id)
    try:
        if not turn.try_take():
            complete(turn.take(SYNC))
        with _lending(turn):
            yield turn
    finally:
        turn.release()


@contextlib.asynccontextmanager
async def ahold(journal: Journal, thread_id: str) -> AsyncIterator[Turn]:
    turn, driver = Turn(journal, thread_id), loop_driver()
    try:
        await turn.take(driver)
        turn.held_on_loop()
        with _lending(turn):
            yield turn
    finally:
        await turn.call(driver, turn.release)
