"""What a run and its subgraphs have to write, and when it is written."""

import threading

from msgspec import field

from rondel.checkpoint.ids import Ids
from rondel.checkpoint.journal import Entry, Journal
from rondel.checkpoint.turns import Turn
from rondel.drivers import Driver
from rondel.errors import ThreadLostError
from rondel.structs import LATER, Fields
from rondel.workers import spawn

DURABILITIES = ("sync", "async", "exit")


class Outbox(Fields):
    turn: Turn
    journal: Journal
    durability: str
    instant: bool
    """Whether `save` is just `flush`."""
    ids: Ids = LATER
    entries: list[Entry] = field(default_factory=list)
    last_write: object = None
    _writes_begun: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _broken: BaseException | None = None

    def flush(self) -> None:
        """Write all that is waiting, as one transaction. Tasks that finish during a write share the next."""
        begun = self._writes_begun
        with self._lock:
            # A write that began while this caller waited has taken its entries along.
            if self._writes_begun == begun or self._broken is not None:
                self._write()

    def _write(self) -> None:
        if self._broken is not None:
            raise self._broken  # Later records would build on one that is missing.
        self._writes_begun += 1
        if batch := self.entries.copy():
            del self.entries[: len(batch)]
            try:
                self.last_write = self.journal.write(self.turn.thread_id, self.turn.owner, batch)
            except BaseException as error:
                self._broken = error
                raise

    def _flush_behind(self) -> None:
        """Wait for the last write, and start the next without waiting for it."""
        self._lock.acquire()
        if self._broken is not None:
            self._lock.release()
            raise self._broken

        def write() -> None:
            try:
                self._write()
            except BaseException:  # The next call raises it.
                pass
            finally:
                self._lock.release()

        spawn(write)

    async def save(self, driver: Driver) -> None:
        """Write as the run's durability asks."""
        if self.instant:
            self.flush()
        # An empty outbox may still be in the middle of a write that the caller depends on.
        elif self.durability != "exit" and (self.entries or self._lock.locked() or self._broken is not None):
            await driver.storage(self.flush if self.durability == "sync" else self._flush_behind)

    def close(self) -> None:
        """Write the rest and give up the thread. A task that is still running can write no more."""
        try:
            with self._lock:
                try:
                    self._write()
                finally:
                    self._broken = _CLOSED
        finally:
            self.turn.release()


_CLOSED = ThreadLostError("The run that this task belongs to has ended.")
