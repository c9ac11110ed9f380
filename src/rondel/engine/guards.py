"""What stands around an attempt at a node: its timeout, its retries, its error handler and its cache."""

import logging
import random
import time
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

import xxhash

from rondel.channels.last_value import CONTAINERS
from rondel.codec import dumps
from rondel.constants import MISSING
from rondel.drivers import Driver
from rondel.engine.copies import detach
from rondel.engine.edits import same
from rondel.engine.outputs import take_back
from rondel.engine.task import Task
from rondel.engine.timeouts import sync_timeout_error, within_limits
from rondel.errors import EncodeError, GraphBubbleUp, NodeError, StorageError, ThreadLostError, is_invalid_resume
from rondel.types import Command, RetryPolicy

Attempt = Callable[[Task, Driver], Coroutine[Any, Any, Any]]

logger = logging.getLogger("rondel")


async def supervise(task: Task, driver: Driver, attempt: Attempt) -> None:
    try:
        await _with_retries(task, driver, attempt)
    except Exception as error:
        handler = task.node.handler
        if handler is None or not _is_node_failure(error):
            raise
        run = task.run
        if run.listeners:
            task.error = error
            run.events.task_ended(task)
            task.error = None
        take_back(task)
        hand_to_handler(task, error)
        if run.recorder is not None:
            await run.recorder.save_failure(task, driver)
        await _with_retries(task, driver, attempt)


def hand_to_handler(task: Task, error: BaseException) -> None:
    """From here on the task is its node's error handler, and the node's own edges are not followed."""
    assert task.node.handler is not None
    task.failure = NodeError(task.node.name, error)
    task.node, task.timeout = task.node.handler, None
    task.start_over()


def _is_node_failure(error: Exception) -> bool:
    return not isinstance(error, GraphBubbleUp | ThreadLostError) and not is_invalid_resume(error)


async def _with_retries(task: Task, driver: Driver, attempt: Attempt) -> None:
    node = task.node
    limits = task.timeout or node.timeout
    if limits is not None and (driver.loop is None or node.call is None or node.call.afunc is None):
        raise sync_timeout_error(node.name)
    task.first_attempt_at = time.time()
    while True:
        try:
            await (attempt(task, driver) if limits is None else within_limits(task, limits, attempt(task, driver)))
            return
        except Exception as error:
            policy = _policy_for(error, node.retry) if _is_node_failure(error) else None
            if policy is None or task.attempts >= policy.max_attempts or task.run.halted:
                raise
            seconds = policy.initial_interval * policy.backoff_factor ** min(task.attempts - 1, 64)
            seconds = min(seconds + random.uniform(0, 1) if policy.jitter else seconds, policy.max_interval)
            logger.info("Retrying %r in %.2f s, after %r", node.name, seconds, error)
        await driver.sleep(seconds)
        take_back(task)
        task.start_over()
        task.attempts += 1


def _policy_for(error: Exception, policies: Sequence[RetryPolicy]) -> RetryPolicy | None:
    for policy in policies:
        test: Any = policy.retry_on
        if isinstance(test, type | Sequence):
            if isinstance(error, test if isinstance(test, type) else tuple(test)):
                return policy
        elif test(error):
            return policy
    return None


async def cached(task: Task, driver: Driver, call_node: Attempt) -> Any:
    """The node's output, from the cache if it is there. Routers aren't cached: they see more than the node's input."""
    node, cache = task.node, task.run.cache
    assert node.cache is not None
    args, kwargs = task.input if node.returns_value else ((task.input,), {})
    try:
        key = dumps(node.cache.key_func(*args, **kwargs))
    except EncodeError as error:
        raise EncodeError(f"The input of {node.name!r} can't be a cache key ({error}). Give it a key_func.") from None
    full_key = (node.cache_namespace, xxhash.xxh3_128_hexdigest(key))

    async def use(method: str, argument: Any) -> Any:
        try:
            return (
                getattr(cache, method)(argument)
                if driver.loop is None
                else await getattr(cache, f"a{method}")(argument)
            )
        except StorageError:
            logger.warning("The cache failed, so %r does without it.", node.name, exc_info=True)
            return {}

    if full_key in (found := await use("get", [full_key])):
        task.cached = True
        output, side_writes, kept = found[full_key]
        task.side_writes, task.careful = side_writes, True
        if not kept:
            return output
        # The state that the node had handed back is, this time, the state that it would have been given.
        handed = task.values_handed
        return output | {name: handed[name] for name in kept if isinstance(handed.get(name), CONTAINERS)}
    editable = task.values_handed if task.arg is MISSING else {}
    before = detach(editable)
    output = await call_node(task, driver)
    stored, kept = _without_echoes(task, output)
    if stored is not _UNCACHEABLE and same(before, editable):  # A hit couldn't repeat an edit in place.
        await use("set", {full_key: ([stored, list(task.side_writes), kept], node.cache.ttl)})
    return output


_UNCACHEABLE = object()


def _without_echoes(task: Task, output: Any) -> tuple[Any, list[str]]:
    """A copy of a value that was handed back would pass for a new one, and be merged with itself."""
    if task.node.returns_value:
        return output, []
    handed = task.values_handed
    if (task.subruns and task.run.plan.reducing) or (output is task.input and type(output) is not dict):
        return _UNCACHEABLE, []

    def handed_back(update: Any) -> list[str]:
        if type(update) is not dict:
            return []
        whole = update is task.input
        keys = handed if whole and task.arg is MISSING else task.run.plan.reducing
        kept = [key for key in keys if key in update and update[key] is handed.get(key)]
        return [key for key in kept if whole or isinstance(update[key], CONTAINERS)]

    if type(output) is not dict:
        parts = output if isinstance(output, list | tuple) else (output,)
        updates = [part.update if isinstance(part, Command) else part for part in parts]
        return _UNCACHEABLE if any(update is task.input or handed_back(update) for update in updates) else output, []
    kept = handed_back(output)
    return {key: value for key, value in output.items() if key not in kept}, kept
