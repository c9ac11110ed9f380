"""Building many objects at once, none of which is garbage."""

import contextlib
import gc
from collections.abc import Iterator, Sized

from rondel.workers import after_fork

_MANY = 100
_NO_PAUSE = contextlib.nullcontext()

_pauses: list[None] = []


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Collections in the middle of such a job take its objects for long-lived, and more than double its time."""
    if not gc.isenabled():
        yield
        return
    _pauses.append(None)
    try:
        gc.disable()
        yield
    finally:
        _resume()


def paused_for(items: Sized) -> contextlib.AbstractContextManager[None]:
    """`collector_paused`, if there are enough items for that to pay."""
    return collector_paused() if len(items) >= _MANY else _NO_PAUSE


def _resume() -> None:
    if _pauses:
        gc.enable()
        _pauses.pop()


after_fork(_resume)
