"""Operations that tasks start at the same moment go to the store as one batch."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import Any

from rondel.store.base.interface import BaseStore
from rondel.store.base.ops import Op, Result

_Waiting = list[tuple[Op, "asyncio.Future[Any]"]]

_gathering: dict[tuple[int, asyncio.AbstractEventLoop], _Waiting] = {}
_running: set[asyncio.Task[None]] = set()  # A loop holds its tasks only weakly.


def in_company(store: BaseStore, op: Op) -> asyncio.Future[Any]:
    """Do `op` together with the others that reach the store before the event loop's next round."""
    loop = asyncio.get_running_loop()
    place = (id(store), loop)
    waiting = _gathering.get(place)
    if waiting is None:
        waiting = _gathering[place] = []
        loop.call_soon(_gathering.pop, place)
        task = loop.create_task(_serve(store, waiting))
        _running.add(task)
        task.add_done_callback(_running.discard)
    result: asyncio.Future[Any] = loop.create_future()
    waiting.append((op, result))
    return result


async def _serve(store: BaseStore, waiting: _Waiting) -> None:
    if not waiting:  # An eager task factory starts the task before the first operation is listed.
        await asyncio.sleep(0)
    waiting = [(op, future) for op, future in waiting if not future.done()]
    try:
        results = await store.abatch([op for op, _ in waiting]) if waiting else []
        for (_, future), result in zip(waiting, results, strict=True):
            if not future.done():
                future.set_result(result)
    except Exception as error:
        if len(waiting) > 1 and isinstance(error, ValueError | TypeError):
            # One caller's bad value or filter must not fail the others.
            await asyncio.gather(
                _serve(store, waiting[: len(waiting) // 2]), _serve(store, waiting[len(waiting) // 2 :])
            )
        for _, future in waiting:
            if not future.done():
                future.set_exception(error)
    finally:
        for _, future in waiting:
            future.cancel()


class AsyncBatchedBaseStore(BaseStore):
    """A base for stores that implement only `abatch`. Make it inside the event loop that it is to use."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        if asyncio._get_running_loop() is self._loop:
            raise asyncio.InvalidStateError(
                f"A sync call to {type(self).__name__} would block its own event loop. Use `await store.aget(...)`."
            )
        return asyncio.run_coroutine_threadsafe(self.abatch(ops), self._loop).result()

    def _ado(self, op: Op) -> Awaitable[Any]:
        return in_company(self, op)
