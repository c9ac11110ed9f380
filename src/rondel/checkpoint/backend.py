"""The port that a database implements. Everything that gives rows a meaning is written once, above it.

A thread is a set of rows, each keyed by `(namespace, checkpoint id, slot)`. The slot `""` holds the
checkpoint's record; other slots hold notes on the tasks that run from it. Checkpoint ids sort by age,
as plain bytes. A write replaces the row with the same key, so repeating one changes nothing.

Every method may be called from any thread.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import NamedTuple

FORMAT_VERSION = 1

Row = tuple[str, str, bytes]
"""Checkpoint id, slot and data."""

Write = tuple[str, str, str, bytes | None]
"""Namespace, checkpoint id, slot and data. `None` deletes the row."""


class ThreadInfo(NamedTuple):
    thread_id: str
    updated_at: float
    """Seconds since the epoch, at the last write."""


class Backend(ABC):
    blocking: bool = True
    """Whether calls wait on I/O, so that an event loop has to hand them to a thread."""
    in_process: bool = False
    """Whether rows stay in this process's memory, where nothing damages them."""

    @property
    def identity(self) -> Hashable:
        """Equal for two backends of this process that reach the same data."""
        return id(self)

    @abstractmethod
    def claim(self, thread_id: str, owner: str) -> bool:
        """Take the thread for `owner` unless a live owner has it. Never waits for the other owner.

        The claim lasts until `release`, or until this process dies or freezes.
        """

    @abstractmethod
    def release(self, thread_id: str, owner: str) -> None:
        """Give the thread up. Does nothing if `owner` doesn't have it."""

    @abstractmethod
    def write(self, thread_id: str, owner: str, writes: Sequence[Write]) -> None:
        """Apply all of `writes`, in order and durably, or none. A stale `owner` gets `ThreadLostError`."""

    @abstractmethod
    def erase(self, thread_id: str, owner: str, keep: Sequence[Write] = ()) -> None:
        """Replace all the thread's rows with `keep` in one step, leaving no copy of the rest. Fenced like `write`."""

    @abstractmethod
    def latest(self, thread_id: str, namespace: str, before: str | None = None, limit: int = 1) -> list[Row]:
        """All rows of the newest `limit` checkpoints with an id below `before`, in ascending key order.

        Only an id that has a record (the slot `""`) counts as a checkpoint.
        """

    @abstractmethod
    def read(
        self, thread_id: str, namespace: str, first: str = "", last: str | None = None, limit: int | None = None
    ) -> list[Row]:
        """At most `limit` rows with an id from `first` to `last`, both included, in ascending key order."""

    @abstractmethod
    def namespaces(self, thread_id: str) -> list[str]:
        """The namespaces in which the thread has rows."""

    @abstractmethod
    def threads(self) -> list[ThreadInfo]:
        """Every thread that has rows, the most recently written first."""

    def updated_at(self, thread_id: str) -> float | None:
        return dict(self.threads()).get(thread_id)

    def last_write(self, thread_id: str) -> Write | None:
        """The very object that `write` was last given for the thread, if that is known without I/O."""
        return None

    def close(self) -> None:  # noqa: B027 - a backend may have nothing to close
        """Free what this backend opened itself. A connection that the user passed in stays open."""
