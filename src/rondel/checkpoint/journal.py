"""What the engine needs of storage, and how rondel's own savers provide it over a backend's rows."""

import contextlib
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from rondel.checkpoint.backend import Backend, Write
from rondel.checkpoint.chain import Chain
from rondel.checkpoint.delta import Decode
from rondel.checkpoint.record import BareSealer, Link, Note, Record, Sealer
from rondel.checkpoint.saved import Saved
from rondel.codec import loads, view
from rondel.codec.wire import encode
from rondel.errors import DecodeError

Entry = tuple[Saved, str, Note | None]
"""A checkpoint to write (the slot is `""`), or a note on one to write or (`None`) delete."""

_RECENT_THREADS = 1024
_RECENT_BYTES = 32 << 20


class Journal(ABC):
    """Every method blocks, and may be called from any thread."""

    blocking = True
    """Whether calls wait on I/O."""
    shares_values = False
    """Whether a subgraph's records may borrow from the enclosing graph's."""
    wait_timeout = 300.0
    """Seconds that a run waits for its turn on a thread."""
    identity: Hashable
    """Equal for two journals of this process that reach the same threads."""

    def claim(self, thread_id: str, owner: str) -> bool:
        """Take the thread, against other processes. Turns within this one are kept in `turns`."""
        return True

    def release(self, thread_id: str, owner: str) -> None:  # noqa: B027
        pass

    def revision(self, thread_id: str) -> object:
        """Changes whenever a run writes to the thread."""
        return None

    def seal(self, record: Record) -> bytes:
        """The record as a row, for `Saved.data`."""
        return b""

    def remember(self, thread_id: str, saved: Saved) -> None:  # noqa: B027
        """A hint that the next run on the thread will start from `saved`."""

    @abstractmethod
    def write(self, thread_id: str, owner: str, entries: Sequence[Entry]) -> object:
        """May return a value for `Saved.newest_until`."""

    @abstractmethod
    def load(
        self,
        thread_id: str,
        namespace: str,
        checkpoint_id: str | None = None,
        *,
        before: str | None = None,
        decode: Decode = loads,
        with_successor: bool = False,
    ) -> Saved | None:
        """That checkpoint, or else the newest (below `before`), with its notes."""

    @abstractmethod
    def history(
        self,
        thread_id: str,
        namespace: str,
        *,
        before: str | None = None,
        filter: Mapping[str, Any] | None = None,
        decode: Decode = loads,
    ) -> Iterator[Saved]:
        """Newest first and lazily, with notes and successors: those whose metadata has all that `filter` has."""


class _Recent:
    """The checkpoints that threads were last at, bounded in number and in size."""

    def __init__(self) -> None:
        self.saved: OrderedDict[tuple[str, str], Saved] = OrderedDict()
        self._sizes: dict[tuple[str, str], int] = {}
        self._total = 0
        self._lock = threading.RLock()

    def put(self, thread_id: str, saved: Saved) -> None:
        key, kept, size = (thread_id, saved.namespace), self.saved, saved.weight
        if saved.notes:
            size += len(encode(list(saved.notes.values())))
        with self._lock:
            self._total += size - self._sizes.get(key, 0)
            kept[key], self._sizes[key] = saved, size
            kept.move_to_end(key)
            while len(kept) > _RECENT_THREADS or (self._total > _RECENT_BYTES and len(kept) > 1):
                self._total -= self._sizes.pop(kept.popitem(False)[0])

    def forget(self, thread_id: str) -> None:
        with self._lock:
            for key in [key for key in self.saved if key[0] == thread_id]:
                del self.saved[key]
                self._total -= self._sizes.pop(key)


@contextlib.contextmanager
def naming(thread_id: str) -> Iterator[None]:
    """Add the thread to the message of a `DecodeError`."""
    try:
        yield
    except DecodeError as error:
        raise named(thread_id, error) from error


def named(thread_id: str, error: DecodeError) -> DecodeError:
    prefix = f"Thread {thread_id!r} can't be read. "
    return DecodeError(prefix + str(error).removeprefix(prefix))


class RowJournal(Journal):
    shares_values = True

    def __init__(self, backend: Backend, serde: Any = None) -> None:
        self.backend = backend
        self.blocking = backend.blocking
        self.identity = backend.identity
        bare = backend.in_process and serde is None
        self.records = BareSealer(Record) if bare else Sealer(Record, serde)
        self.links = BareSealer(Link) if bare else Sealer(Link, serde)
        self.notes = BareSealer(Note) if bare else Sealer(Note, serde)
        self._recent = _Recent()
        self.seal = self.records.seal  # type: ignore[assignment,method-assign]
        self.remember = self._recent.put  # type: ignore[method-assign]
        self.claim, self.release = backend.claim, backend.release  # type: ignore[method-assign]

    def revision(self, thread_id: str) -> object:
        return self.backend.latest(thread_id, "")

    def forget(self, thread_id: str) -> None:
        """Drop what is kept in memory of a thread that is being deleted."""
        self._recent.forget(thread_id)

    def write(self, thread_id: str, owner: str, entries: Sequence[Entry]) -> object:
        writes: list[Write] = []
        for saved, slot, note in entries:
            data = saved.data if not slot else None if note is None else self.notes.seal(note)
            writes.append((saved.namespace, saved.id, slot, data))
        self.backend.write(thread_id, owner, writes)
        return None if self.blocking else writes[-1]

    def load(
        self,
        thread_id: str,
        namespace: str,
        checkpoint_id: str | None = None,
        *,
        before: str | None = None,
        decode: Decode = loads,
        with_successor: bool = False,
    ) -> Saved | None:
        # A viewer's values stand in for missing classes, and must never reach a run.
        known = None if decode is view else self._recent.saved.get((thread_id, namespace))
        if checkpoint_id is not None:
            rows = self.backend.read(thread_id, namespace, checkpoint_id, checkpoint_id)
        elif (
            known is not None
            and known.newest_until is not None
            and known.newest_until is self.backend.last_write(thread_id)
            and not (before or with_successor)
        ):
            return replace(known, decode=decode, newest_until=None)
        else:
            rows = self.backend.latest(thread_id, namespace, before)
        if not rows or rows[0][1]:
            return None
        try:
            if known is not None and not with_successor and rows[0] == (known.id, "", known.data):
                notes = {slot: self.notes.open(data) for _, slot, data in rows[1:]}
                return replace(known, decode=decode, notes=notes, successor=None, newest_until=None)
            chain = Chain(self, thread_id, namespace, decode)
            (found,) = chain.add(rows)
            if known is not None:
                chain.start_from(known, found)
            saved = chain.saved(found)
            if with_successor and saved.record.next:
                saved.successor = chain.successor(found, search=True)
        except DecodeError as error:
            raise named(thread_id, error) from error
        return saved

    def history(
        self,
        thread_id: str,
        namespace: str,
        *,
        before: str | None = None,
        filter: Mapping[str, Any] | None = None,
        decode: Decode = loads,
    ) -> Iterator[Saved]:
        chain = Chain(self, thread_id, namespace, decode)
        starts_midway, page = before is not None, 16
        with naming(thread_id):
            while ids := chain.add(self.backend.latest(thread_id, namespace, before, page)):
                chain.index(ids)
                for checkpoint_id in reversed(ids):
                    record = chain.record(checkpoint_id)
                    if filter and not _fits(Saved(namespace, checkpoint_id, record, {}, decode).metadata(), filter):
                        continue
                    saved = chain.saved(checkpoint_id, keep_states=True)
                    if record.next:
                        saved.successor = chain.successor(checkpoint_id, search=starts_midway)
                    yield saved
                before, page = ids[0], min(page * 4, 1024)


def _fits(metadata: Mapping[str, Any], filter: Mapping[str, Any]) -> bool:
    return all(metadata.get(key) == wanted for key, wanted in filter.items())
