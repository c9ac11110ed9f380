"""From the arguments of `invoke` or `stream` to a run, and from the run to what the caller gets."""

import dataclasses
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from pydantic import BaseModel

from rondel.checkpoint.outbox import DURABILITIES
from rondel.constants import INTERRUPT
from rondel.drivers import SYNC, Driver, complete, loop_driver
from rondel.engine.closing import close, close_span
from rondel.engine.configs import EMPTY
from rondel.engine.run import Run
from rondel.engine.streams import Stream
from rondel.hints import class_of
from rondel.runtime import RunControl
from rondel.types import All, Durability, GraphOutput, StreamMode

if TYPE_CHECKING:
    from rondel.pregel.main import Pregel


class RunOptions(TypedDict, total=False):
    context: Any
    """What nodes get as `runtime.context`. A dict is turned into the graph's `context_schema`."""
    stream_mode: StreamMode | Sequence[StreamMode] | None
    print_mode: StreamMode | Sequence[StreamMode]
    """Modes to print, whatever is yielded or returned."""
    output_keys: str | Sequence[str] | None
    interrupt_before: All | Sequence[str] | None
    interrupt_after: All | Sequence[str] | None
    durability: Durability | None
    """When a step is saved: before the next starts (`sync`), while it runs (`async`), or when the run ends (`exit`)."""
    control: RunControl | None
    subgraphs: bool
    debug: bool | None


def new_run(
    graph: Pregel[Any, Any, Any, Any], given: Any, config: Any, driver: Driver, options: Mapping[str, Any]
) -> Run:
    run = Run(graph, config or EMPTY, driver)
    run.input = given
    run.keys = graph.plan.output_keys
    if options:
        _apply(run, graph, options)
    if graph.debug or (options and (options.get("debug") or options.get("print_mode"))):
        run.stream = Stream((), _printed(graph, options), options.get("subgraphs", False))
        run.stream.live = False
    return run


def _apply(run: Run, graph: Pregel[Any, Any, Any, Any], options: Mapping[str, Any]) -> None:
    if (context := options.get("context")) is not None:
        run.user_context = _as_context(graph.context_schema, context)
    if (control := options.get("control")) is not None:
        run.control = control
    if (keys := options.get("output_keys")) is not None:
        if unknown := [key for key in ([keys] if isinstance(keys, str) else keys) if key not in graph.plan.channels]:
            raise ValueError(f"Key {unknown[0]} not in channels: the state has no such key.")
        run.keys = keys
    if before := options.get("interrupt_before"):
        run.break_before = graph.checked_breakpoints(before)
    if after := options.get("interrupt_after"):
        run.break_after = graph.checked_breakpoints(after)
    durability = options.get("durability") or ("exit" if options.get("checkpoint_during") is False else "sync")
    if durability not in DURABILITIES:
        raise ValueError(f"Unknown durability {durability!r}. Choose from: {', '.join(DURABILITIES)}.")
    run.durability = durability


def _as_context(schema: Any, context: Any) -> Any:
    schema = class_of(schema)
    is_class = isinstance(schema, type) and (issubclass(schema, BaseModel) or dataclasses.is_dataclass(schema))
    return schema(**context) if is_class and isinstance(context, Mapping) else context


def _printed(graph: Pregel[Any, Any, Any, Any], options: Mapping[str, Any]) -> Any:
    debug = graph.debug if options.get("debug") is None else options["debug"]
    return ("updates", "values") if debug else options.get("print_mode") or ()


def result_of(graph: Pregel[Any, Any, Any, Any], run: Run, version: str) -> Any:
    if run.failure is not None:
        raise run.failure
    result = run.result
    if version == "v2":
        return GraphOutput(graph.as_output(result), tuple(run.interrupts))
    if run.interrupts:
        return {**(result if isinstance(result, dict) else {}), INTERRUPT: list(run.interrupts)}
    return result


def _streaming_run(
    graph: Pregel[Any, Any, Any, Any],
    given: Any,
    config: Any,
    driver: Driver,
    version: str,
    options: Mapping[str, Any],
) -> tuple[Run, Stream]:
    run = new_run(graph, given, config, driver, options)
    if options.get("output_keys") is None:
        run.keys = graph.plan.stream_keys
    modes = options.get("stream_mode")
    if modes is None:
        # Inside a chain that is a node, only the last chunk counts, so it has to be the whole state.
        modes = "values" if run.nested else graph.stream_mode
    as_output = graph.as_output if version == "v2" else None
    run.stream = stream = Stream(modes, _printed(graph, options), options.get("subgraphs", False), as_output)
    return run, stream


def stream(
    graph: Pregel[Any, Any, Any, Any], given: Any, config: Any, version: str, options: Mapping[str, Any]
) -> Iterator[Any]:
    run, output = _streaming_run(graph, given, config, SYNC, version, options)
    chunks = output.chunks
    try:
        while not run.over:
            complete(run.advance())
            while chunks:
                yield chunks.popleft()
    except BaseException as error:
        if not run.over:
            complete(close(run, error))
        raise
    finally:
        if run.span is not None:
            complete(close_span(run))
    if run.failure is not None:
        raise run.failure


async def astream(
    graph: Pregel[Any, Any, Any, Any], given: Any, config: Any, version: str, options: Mapping[str, Any]
) -> AsyncIterator[Any]:
    run, output = _streaming_run(graph, given, config, loop_driver(), version, options)
    chunks = output.chunks
    try:
        while not run.over:
            await run.advance()
            while chunks:
                yield chunks.popleft()
    except BaseException as error:
        if not run.over:
            await close(run, error)
        raise
    finally:
        if run.span is not None:
            await close_span(run)
    if run.failure is not None:
        raise run.failure
