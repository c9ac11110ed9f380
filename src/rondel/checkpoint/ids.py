"""Ids of checkpoints (version 6 UUIDs, which sort by age) and of questions, and the times of writes."""

import itertools
import time
from functools import lru_cache

import xxhash

from rondel.workers import after_fork, random_bits

_GREGORIAN_TICKS = 0x01B21DD213814000
_HEX = [f"{number:03x}" for number in range(0x1000)]
_last_moment = 0.0


@lru_cache(maxsize=4)
def _leading(ticks: int) -> str:
    """The first 14 characters, which stay the same for 0.4 ms."""
    digits = f"{ticks:012x}"
    return f"{digits[:8]}-{digits[8:]}-6"


def _prefix(ticks: int) -> str:
    return f"{_leading(ticks >> 12)}{_HEX[ticks & 0xFFF]}-8{_HEX[random_bits(12)]}-{_HEX[random_bits(12)]}"


class Ids:
    """The ids of one turn on a thread. They share the time at which it began, and count up from there."""

    __slots__ = ("_count", "_prefix")

    def __init__(self, after: str = "") -> None:
        """`after` is the thread's newest id: its writer's clock may have been ahead of ours."""
        self._prefix = _prefix(time.time_ns() // 100 + _GREGORIAN_TICKS)
        if after >= self._prefix[:18] and len(after) == 36:
            self._prefix = _prefix(int(after[:8] + after[9:13] + after[15:18], 16) + 1)
        self._count = itertools.count()

    def next(self) -> str:
        number = next(self._count)
        return f"{self._prefix}000000{_HEX[number]}" if number <= 0xFFF else f"{self._prefix}{number:09x}"


@lru_cache(maxsize=1)
def _ids_of(_millisecond: int) -> Ids:
    return Ids()


after_fork(_ids_of.cache_clear)


def first_ids() -> Ids:
    """For a new thread. Those that start within a millisecond count on from one another."""
    return _ids_of(time.time_ns() >> 20)


def moment() -> float:
    """The time, and never the same twice: threads are ordered by this, and a test may have frozen the clock."""
    global _last_moment
    now = time.time()
    if now <= _last_moment < now + 1:
        now = _last_moment + 1e-6
    _last_moment = now
    return now


def question_id(task_namespace: str, index: int) -> str:
    """The id of a task's `index`-th `interrupt()`. The first is LangGraph's, so that its paused threads resume."""
    return xxhash.xxh3_128_hexdigest((f"{task_namespace}#{index}" if index else task_namespace).encode())
