"""Carrying out one task: call its node, sort the output, ask its routers."""

import asyncio
import types
from collections.abc import Awaitable, Generator
from contextvars import Context
from functools import partial
from time import perf_counter
from typing import Any

from langchain_core.runnables import Runnable
from langchain_core.runnables.config import var_child_runnable_config

from rondel.constants import MISSING
from rondel.drivers import Driver
from rondel.engine import guards, tracing
from rondel.engine.merge import merge
from rondel.engine.outputs import accept, hand_over
from rondel.engine.plan import Call
from rondel.engine.schedule import destinations
from rondel.engine.task import Task
from rondel.errors import GraphBubbleUp, GraphInterrupt, NodeCancelledError, ParentCommand
from rondel.runnable import RUNTIME_FIELDS, sync_call_error
from rondel.scope import CURRENT
from rondel.structs import LATER

_set_task = CURRENT.set
_set_config: Any = var_child_runnable_config.set


async def perform(task: Task, driver: Driver) -> None:
    """Leaves the task either `done` or with an `error`. Only cancellation and the like are raised."""
    started = perf_counter()
    try:
        if task.node.guarded or task.timeout is not None:
            await guards.supervise(task, driver, attempt)
        else:
            await attempt(task, driver)
        task.done = True
    except Exception as error:
        fail(task, error)
    except asyncio.CancelledError as error:
        if driver.loop is not None and (current := asyncio.current_task()) and current.cancelling():
            raise
        failure = NodeCancelledError(task.node.name)
        failure.__cause__ = error
        fail(task, failure)
    task.seconds = perf_counter() - started


def pass_on(task: Task) -> bool:
    """Do a task of START that has no code to run and nothing to sort, if it is one."""
    node, given = task.node, task.arg
    if type(given) is dict and given and node.plain.issuperset(given) and not (node.branches or task.run.watched):
        task.updates = task.shown = (given,)
        task.done = True
    return task.done


def fail(task: Task, error: Exception) -> None:
    task.error = error
    if isinstance(error, GraphInterrupt):
        task.interrupts = error.args[0]
        error.__traceback__ = None
    elif not isinstance(error, GraphBubbleUp) and not task.node.hidden and task.job_number is None:
        error.add_note(f"During task with name '{task.node.name}' and id '{task.id}'")


async def attempt(task: Task, driver: Driver) -> None:
    run, node, call = task.run, task.node, task.node.call
    state = task.arg
    if state is MISSING:
        state = node.read(run.values)
        if run.plan.reducing or node.fields is not None:
            state = hand_over(task, state)
    task.input = state
    # A context of its own, so that what a node sets there doesn't leak into the next.
    context = task.context = (run.context if task.origin is None else task.origin).copy()
    context.run(_set_task, task)
    if task.job_number is None:
        context.run(_set_config, task)
    span, sync = None, driver.loop is None
    try:
        if run.watched:
            span = await _watch(task, driver, state)
        if call is None:
            output = state
        elif node.cache is not None and run.cache is not None:
            output = await guards.cached(task, driver, _call_node)
        elif (function := call.direct if sync else call.direct_async) is not None:
            try:
                output = context.run(function, state) if sync else await _await_in(context, function, state)
            except BaseException as error:
                if task.calls is None and not isinstance(error, ParentCommand):
                    raise
                output = await _raised(task, driver, error)
            if task.calls is not None:
                await task.calls.join(driver)
        else:
            output = await _call_node(task, driver)

        plain = type(output) is dict and not task.careful and node.plain.issuperset(output)
        if plain and output and (output is not state or call is None):
            task.updates = task.shown = (output,)
        else:
            if type(output) is not dict and isinstance(output, Runnable) and call and not node.returns_value:
                output = await invoke(task, Call.of(output), driver, state)
            accept(task, output)
        if node.branches:
            alone = len(run.tasks) == 1
            after = merge(run.plan, run.values, (task,), not alone or node.guarded)
            if alone:
                task.after = after
            for branch in node.branches:
                router, state = branch.call, branch.read(after)
                if (
                    branch.sees_output
                    and not (plain and branch.read is dict.copy)
                    and type(output) is type(state) is dict
                ):
                    state = state if output.keys() <= state.keys() else output | state
                if span is None and (function := router.direct if sync else router.direct_async) is not None:
                    route = context.run(function, state) if sync else await _await_in(context, function, state)
                else:
                    route = await _call_router(task, router, driver, state)
                found = branch.known.get(route) if type(route) is str else None
                if found is None:
                    found = destinations(run.plan, node.name, route, branch.ends)
                    if type(route) is str:
                        branch.known[route] = found
                task.routes = [*task.routes, *found] if task.routes else found
        if run.watched:
            await _report(task, span, output)
    except BaseException as error:
        if span is not None:
            await span.fail(error)
        raise
    finally:
        # These refer back to the task, and a cycle would keep old states alive until the collector came.
        task.context = LATER
        if task._runtime is not None:
            task._config = task._runtime = task.make_callbacks = None


async def _watch(task: Task, driver: Driver, state: Any) -> tracing.Span | None:
    run, node = task.run, task.node
    if task.job_number is not None:
        return None
    if "messages" in run.listeners and node.call is not None:
        run.events.messages_given(state)
    if run.span is None or (node.call is None and not node.branches):
        return None
    if node.returns_value and node.name_arguments is not None:
        state = node.name_arguments(*state)
    return await tracing.start_task(task, driver, state)


async def _report(task: Task, span: tracing.Span | None, output: Any) -> None:
    if "messages" in task.run.listeners and task.job_number is None:
        task.run.events.messages_returned(task)
    if span is not None:
        await span.stream(output)
        await span.end(output)


async def _call_node(task: Task, driver: Driver) -> Any:
    assert task.node.call is not None
    try:
        output = await invoke(task, task.node.call, driver, task.input)
    except BaseException as error:
        return await _raised(task, driver, error)
    if task.calls is not None:
        await task.calls.join(driver)
    return output


async def _raised(task: Task, driver: Driver, error: BaseException) -> Any:
    """A subgraph's commands for this graph are the node's output. All else is raised again."""
    if task.calls is not None:
        await task.calls.join(driver, error)
    if isinstance(error, ParentCommand) and task.caller is None and all(part.graph is None for part in error.args):
        task.from_subgraph = True
        return list(error.args)
    raise error


async def _call_router(task: Task, router: Call, driver: Driver, state: Any) -> Any:
    if task.span is None:
        return await invoke(task, router, driver, state)
    span = await tracing.start_router(task, driver, router.name, state)
    try:
        route = await invoke(task, router, driver, state)
    except BaseException as error:
        await span.fail(error)
        raise
    await span.end(route)
    return route


def invoke(task: Task, call: Call, driver: Driver, given: Any) -> Awaitable[Any]:
    """Call a user's function in the task's context."""
    awaits = driver.loop is not None and call.afunc is not None
    function = call.afunc if awaits else call.func
    if function is None:
        raise sync_call_error(task.node.name)
    if awaits and call.astream is not None and task.span is not None and task.span.taps:
        function = partial(tracing.streamed, call.astream)
    if call.injected or call.kwargs:
        function = partial(function, **{name: _injected(task, name) for name in call.injected}, **(call.kwargs or {}))
    if awaits:
        return _await_in(task.context, function, given)
    return (driver.blocking if call.blocks else _inline)(task.context, function, given)


def _injected(task: Task, name: str) -> Any:
    if name == "config":
        return task.config
    if name == "error":
        return task.failure
    return task.runtime if name == "runtime" else getattr(task.runtime, RUNTIME_FIELDS[name])


async def _inline(context: Context, function: Any, given: Any) -> Any:
    return context.run(function, given)


@types.coroutine
def _await_in(context: Context, function: Any, given: Any) -> Generator[Any, Any, Any]:
    """Await a coroutine in `context`. An asyncio task would do the same, at the cost of three steps."""
    results: list[Any] = []
    steps = _finish(function, given, results)
    waiting_for = context.run(next, steps, None)
    while not results:
        try:
            resume, value = steps.send, (yield waiting_for)
        except BaseException as error:
            resume, value = steps.throw, error
        try:
            waiting_for = context.run(resume, value)
        except StopIteration:
            break
    return results[0]


@types.coroutine
def _finish(function: Any, given: Any, results: list[Any]) -> Generator[Any, Any]:
    """Leaves the result in a list, since returning it would cost a `StopIteration`."""
    pending = function(given)
    steps: Any = pending if type(pending) is types.CoroutineType else pending.__await__()
    results.append((yield from steps))
