"""A compiled graph: a langchain `Runnable` with threads."""

import copy
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, Unpack, overload

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.runnables.graph import Graph
from pydantic import BaseModel

from rondel.checkpoint.shape import known
from rondel.constants import START
from rondel.drivers import SYNC, complete, loop_driver
from rondel.engine import configs
from rondel.engine.plan import Node, Plan
from rondel.engine.schedule import hint
from rondel.engine.setting import RECURSION_LIMIT
from rondel.errors import UnsupportedError
from rondel.pregel import running, schemas
from rondel.pregel.running import RunOptions
from rondel.pregel.subgraphs import find_graph
from rondel.pregel.threads import ThreadAccess
from rondel.types import All, Checkpointer, Command, GraphOutput, StreamMode, StreamPart, ensure_valid_checkpointer
from rondel.typing import ContextT, InputT, OutputT, StateT

if TYPE_CHECKING:
    from rondel.cache.base import BaseCache
    from rondel.store.base import BaseStore

_BY_HAND = "rondel doesn't build a Pregel from channels and nodes by hand. Use StateGraph or @entrypoint."


class NodeBuilder:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise UnsupportedError(_BY_HAND)


class Pregel(ThreadAccess, Runnable[Any, Any], Generic[StateT, ContextT, InputT, OutputT]):
    """Made by `StateGraph.compile()` and by `@entrypoint`."""

    builder: Any
    stream_mode: StreamMode = "updates"
    step_timeout: float | None = None
    config: RunnableConfig | None = None

    def __init__(
        self,
        *,
        plan: Plan | None = None,
        builder: Any = None,
        checkpointer: Checkpointer = None,
        store: "BaseStore | None" = None,
        cache: "BaseCache[Any] | None" = None,
        interrupt_before: All | Sequence[str] | None = None,
        interrupt_after: All | Sequence[str] | None = None,
        debug: bool = False,
        name: str | None = None,
        **by_hand: Any,
    ) -> None:
        if plan is None or by_hand:
            raise UnsupportedError(_BY_HAND)
        self.plan, self.builder = plan, builder
        self.checkpointer = ensure_valid_checkpointer(checkpointer)
        for given in (store, cache):
            if isinstance(given, type):
                raise TypeError(f"The graph needs an instance, such as {given.__name__}(), and got the class.")
            if isinstance(given, str | os.PathLike):
                raise TypeError("Pass an instance, such as SqliteStore(path) or SqliteCache(path), and not a path.")
        if hasattr(type(store), "get_tuple") and not hasattr(store, "batch"):
            raise TypeError(f"{type(store).__name__} is a saver, and not a store. Pass it as checkpointer=.")
        self.store, self.cache, self.debug = store, cache, debug
        self.name = name or "LangGraph"  # Libraries test for this default.
        self.context_schema = builder.context_schema
        self.interrupt_before_nodes = self.checked_breakpoints(interrupt_before)
        self.interrupt_after_nodes = self.checked_breakpoints(interrupt_after)
        self.config = self.step_timeout = None
        self._subgraphs: dict[str, Any] = {}
        known.add_graph(self)

    def checked_breakpoints(self, names: All | Sequence[str] | None) -> All | list[str]:
        if names == "*":
            return "*"
        listed = [names] if isinstance(names, str) else list(names or ())
        for name in listed:
            if name.removeprefix("__error_handler__") not in self.plan.nodes:
                raise ValueError(f"Interrupt node `{name}` not found.{hint(name, self.plan.nodes)}")
        return listed

    @property
    def nodes(self) -> dict[str, Node]:
        return self.plan.nodes

    @property
    def channels(self) -> dict[str, Any]:
        return {**self.plan.channels, **self.plan.managed}

    @property
    def output_channels(self) -> Sequence[str] | str:
        return self.plan.output_keys

    @property
    def stream_channels_asis(self) -> Sequence[str] | str:
        return self.plan.stream_keys

    stream_channels = stream_channels_asis
    input_channels = START

    @property
    def stream_channels_list(self) -> Sequence[str]:
        keys = self.plan.stream_keys
        return [keys] if isinstance(keys, str) else list(keys)

    def subgraph_of(self, node: str) -> Pregel[Any, Any, Any, Any] | None:
        if node not in self._subgraphs:
            found = self.plan.nodes.get(node)
            self._subgraphs[node] = find_graph(found.bound, Pregel) if found else None
        graph: Pregel[Any, Any, Any, Any] | None = self._subgraphs[node]
        return graph

    def copy(self, update: dict[str, Any] | None = None) -> Self:
        twin = copy.copy(self)
        vars(twin).update(update or {})
        known.add_graph(twin)
        return twin

    def with_config(self, config: RunnableConfig | None = None, **kwargs: Any) -> Self:
        combined = configs.combine(self.config, config, kwargs)
        if self.config and (
            callbacks := configs.join_callbacks(self.config.get("callbacks"), combined.get("callbacks"))
        ):
            combined["callbacks"] = callbacks
        return self.copy({"config": combined})

    def validate(self) -> Self:
        return self

    @overload  # type: ignore[override]
    def invoke(
        self,
        input: InputT | Command[Any] | None,
        config: RunnableConfig | None = None,
        *,
        version: Literal["v1"] = "v1",
        **options: Unpack[RunOptions],
    ) -> dict[str, Any] | Any: ...
    @overload
    def invoke(
        self,
        input: InputT | Command[Any] | None,
        config: RunnableConfig | None = None,
        *,
        version: Literal["v2"],
        **options: Unpack[RunOptions],
    ) -> GraphOutput[OutputT]: ...
    def invoke(self, input: Any, config: RunnableConfig | None = None, *, version: str = "v1", **options: Any) -> Any:
        """Run until the graph ends or pauses, and return its state. A pause adds the key `__interrupt__`.

        `None` as the input continues the thread, and `Command(resume=...)` answers its question.
        """
        if options and options.get("stream_mode", "values") not in ("values", None):
            return list(running.stream(self, input, config, version, options))
        run = running.new_run(self, input, config, SYNC, options)
        complete(run.advance())
        return running.result_of(self, run, version)

    @overload  # type: ignore[override]
    async def ainvoke(
        self,
        input: InputT | Command[Any] | None,
        config: RunnableConfig | None = None,
        *,
        version: Literal["v1"] = "v1",
        **options: Unpack[RunOptions],
    ) -> dict[str, Any] | Any: ...
    @overload
    async def ainvoke(
        self,
        input: InputT | Command[Any] | None,
        config: RunnableConfig | None = None,
        *,
        version: Literal["v2"],
        **options: Unpack[RunOptions],
    ) -> GraphOutput[OutputT]: ...
    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, *, version: str = "v1", **options: Any
    ) -> Any:
        if options and options.get("stream_mode", "values") not in ("values", None):
            return [chunk async for chunk in running.astream(self, input, config, version, options)]
        run = running.new_run(self, input, config, loop_driver(), options)
        await run.advance()
        return running.result_of(self, run, version)

    @overload  # type: ignore[override]
    def stream(
        self,
        input: InputT | Command[Any] | None,
        config: RunnableConfig | None = None,
        *,
        version: Literal["v1"] = "v1",
        **options: Unpack[RunOptions],
    ) -> Iterator[dict[str, Any] | Any]: ...
    @overload
    def stream(
        self,
        input: InputT | Command[Any] | None,
        config: RunnableConfig | None = None,
        *,
        version: Literal["v2"],
        **options: Unpack[RunOptions],
    ) -> Iterator[StreamPart[StateT, OutputT]]: ...
    def stream(self, input: Any, config: RunnableConfig | None = None, *, version: str = "v1", **options: Any) -> Any:
        """Run, and yield what happens: by default each node's update.

        With a list as `stream_mode` a chunk is `(mode, data)`, and `subgraphs=True` puts the namespace in front.
        """
        return running.stream(self, input, config, version, options)

    @overload  # type: ignore[override]
    def astream(
        self,
        input: InputT | Command[Any] | None,
        config: RunnableConfig | None = None,
        *,
        version: Literal["v1"] = "v1",
        **options: Unpack[RunOptions],
    ) -> AsyncIterator[dict[str, Any] | Any]: ...
    @overload
    def astream(
        self,
        input: InputT | Command[Any] | None,
        config: RunnableConfig | None = None,
        *,
        version: Literal["v2"],
        **options: Unpack[RunOptions],
    ) -> AsyncIterator[StreamPart[StateT, OutputT]]: ...
    def astream(self, input: Any, config: RunnableConfig | None = None, *, version: str = "v1", **options: Any) -> Any:
        return running.astream(self, input, config, version, options)

    def _with_own_limit(self, config: Any) -> Any:
        """langchain fills in a recursion limit of 25 where a config has none, so ours has to be there first."""
        if isinstance(config, Sequence):
            return [self._with_own_limit(each) for each in config]
        inherited = self.config or var_child_runnable_config.get() or {}
        return {"recursion_limit": inherited.get("recursion_limit", RECURSION_LIMIT), **(config or {})}

    def batch(self, inputs: list[Any], config: Any = None, **kwargs: Any) -> list[Any]:
        return super().batch(inputs, self._with_own_limit(config), **kwargs)

    async def abatch(self, inputs: list[Any], config: Any = None, **kwargs: Any) -> list[Any]:
        return await super().abatch(inputs, self._with_own_limit(config), **kwargs)

    def astream_events(self, input: Any, config: Any = None, *, version: Any = "v2", **kwargs: Any) -> Any:
        _refuse_v3(version)
        return super().astream_events(input, self._with_own_limit(config), version=version, **kwargs)

    def stream_events(self, input: Any, config: Any = None, *, version: Any = "v2", **kwargs: Any) -> Any:
        _refuse_v3(version)
        return super().stream_events(input, self._with_own_limit(config), version=version, **kwargs)

    def _cache_namespaces(self, names: Sequence[str] | None) -> list[tuple[str, ...]]:
        if self.cache is None:
            raise ValueError("No cache is set for this graph. Cannot clear cache.")
        nodes = [node for name, node in self.plan.nodes.items() if names is None or name in names]
        return [node.cache_namespace for node in nodes if node.cache is not None]

    def clear_cache(self, nodes: Sequence[str] | None = None) -> None:
        namespaces = self._cache_namespaces(nodes)
        self.cache.clear(namespaces)

    async def aclear_cache(self, nodes: Sequence[str] | None = None) -> None:
        namespaces = self._cache_namespaces(nodes)
        await self.cache.aclear(namespaces)

    def get_graph(self, config: RunnableConfig | None = None, *, xray: int | bool = False) -> Graph:
        """A picture of the graph. With `xray`, subgraphs are drawn too, to that depth."""
        from rondel.graph.drawing import draw_graph

        return draw_graph(self, config, xray)

    async def aget_graph(self, config: RunnableConfig | None = None, *, xray: int | bool = False) -> Graph:
        return self.get_graph(config, xray=xray)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        from rondel.graph.drawing import notebook_bundle

        return notebook_bundle(self)

    def as_output(self, values: Any) -> Any:
        """The state as an instance of the output schema, if that is a pydantic model or a dataclass."""
        return schemas.instance_of(self.builder.output_schema, values) if not self.plan.functional else values

    @property
    def InputType(self) -> Any:
        return self.builder.input_schema

    @property
    def OutputType(self) -> Any:
        return self.builder.output_schema

    def get_input_schema(self, config: RunnableConfig | None = None) -> type[BaseModel]:
        return schemas.model_of(self.InputType, self.get_name("Input"), self.plan.functional)

    def get_output_schema(self, config: RunnableConfig | None = None) -> type[BaseModel]:
        return schemas.model_of(self.OutputType, self.get_name("Output"), self.plan.functional)

    def get_input_jsonschema(self, config: RunnableConfig | None = None) -> dict[str, Any]:
        return schemas.json_schema_of(self.InputType, self.get_name("Input"), self.plan.functional)

    def get_output_jsonschema(self, config: RunnableConfig | None = None) -> dict[str, Any]:
        return schemas.json_schema_of(self.OutputType, self.get_name("Output"), self.plan.functional)

    def get_context_jsonschema(self) -> dict[str, Any] | None:
        schema = self.context_schema
        return None if schema is None else schemas.json_schema_of(schema, self.get_name("Context"), False)

    def config_schema(self, *, include: Sequence[str] | None = None) -> type[BaseModel]:
        return schemas.config_model(self.get_name("Config"), self.context_schema, include or ())


def _refuse_v3(version: str) -> None:
    if version == "v3":
        raise UnsupportedError('rondel has no "v3" event stream. Use stream(..., version="v2") or astream_events().')
