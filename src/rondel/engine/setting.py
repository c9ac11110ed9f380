"""A run's surroundings: its config, its saver, and the task that it was called from, if any."""

import contextlib
from collections.abc import Sequence
from contextvars import Context, copy_context
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import UUID

from langchain_core.runnables.config import var_child_runnable_config
from msgspec import field

from rondel.checkpoint.delta import Decode
from rondel.codec import loads
from rondel.constants import CONF, CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_RUNTIME, CONFIG_KEY_TASK
from rondel.drivers import Driver
from rondel.engine import configs
from rondel.engine.configs import EMPTY, Config
from rondel.engine.plan import Host, Plan
from rondel.engine.task import Task
from rondel.messages import NameMessage, input_message_id, new_message_id
from rondel.runtime import RunControl
from rondel.scope import CURRENT
from rondel.structs import LATER, Fields

if TYPE_CHECKING:
    from rondel.engine.run import Run

RECURSION_LIMIT = 10007


class Setting(Fields):
    """The part of a `Run` that is fixed before it starts."""

    graph: Host
    given: Config
    """The caller's config, merged with the graph's own and with that of a surrounding runnable."""
    driver: Driver
    plan: Plan = LATER
    context: Context = field(default_factory=copy_context)
    _config: dict[str, Any] | None = None

    parent: Task | None = None
    """The task that called this run."""
    nested: bool = False
    """Whether it is a subgraph of that task's graph, and not a run on a thread of its own."""
    ambient: Task | None = None
    """A task whose config this run's builds on."""
    stateful: bool = False
    namespace: str = ""
    caller_path: str = ""
    parents: dict[str, str] = field(default_factory=dict)
    shared: frozenset[str] = frozenset()
    """The keys whose values a subgraph was given straight from its caller's state."""

    thread_id: str = ""
    saver: Any = None
    store: Any = None
    cache: Any = None
    user_context: Any = None
    control: RunControl | None = None
    limit: int = RECURSION_LIMIT
    max_concurrency: int | None = None
    given_callbacks: Any = None
    durability: str = "sync"
    break_before: Sequence[str] | str = ()
    break_after: Sequence[str] | str = ()
    decode: Decode = loads

    def __post_init__(self) -> None:
        graph, config = self.graph, self.given
        self.plan = graph.plan
        ambient, task = var_child_runnable_config.get(), CURRENT.get()
        if ambient is not None or task is not None or graph.config or (config and not _is_simple(config)):
            self._inherit(ambient, task)
        elif config:
            self.given_callbacks = config.get("callbacks")
        if given := self.given:
            if (limit := given.get("recursion_limit")) is not None:
                if limit < 1:
                    raise ValueError("recursion_limit must be at least 1")
                self.limit = limit
            self.max_concurrency = given.get("max_concurrency") or self.max_concurrency
        if self.store is None and graph.store is not None:
            self.store = graph.store
        if self.cache is None and graph.cache is not None:
            self.cache = graph.cache
        if not self.nested and (graph.checkpointer or self.saver is not None):
            self._find_thread()
        if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
            self.break_before, self.break_after = graph.interrupt_before_nodes, graph.interrupt_after_nodes

    def _inherit(self, ambient: Any, task: Task | None) -> None:
        graph = self.graph
        given = configs.combine(graph.config, self.given) if graph.config or self.given else {}
        callbacks = self.given.get("callbacks")
        surrounding = None if isinstance(ambient, Task) else ambient
        named = given.get(CONF, EMPTY).get(CONFIG_KEY_TASK)
        if task is None and surrounding:
            task = surrounding.get(CONF, EMPTY).get(CONFIG_KEY_TASK)
        if named is not None and (task is None or not task.is_within(named)):
            task = named
        if task is not None:
            self.nested = not task.over and not self._has_own_thread(task, given, named is not None)
            if not self.nested:
                surrounding = surrounding and configs.without_place(surrounding)
                if named is not None:
                    thread = {"thread_id": given[CONF].get("thread_id")}
                    given = configs.combine(configs.without_place(given), {CONF: thread})
            if not task.over:
                self._join(task)
                self.ambient = None if surrounding else task
                if callbacks is None and not surrounding and task.observed:
                    callbacks = task.callbacks
        if surrounding:
            callbacks = surrounding.get("callbacks") if callbacks is None else callbacks
            given = configs.combine({**surrounding, "run_name": None, "run_id": None}, given)
        self.given = given
        self.given_callbacks = configs.join_callbacks(callbacks, graph.config and graph.config.get("callbacks"))
        if configurable := given.get(CONF):
            if (runtime := configurable.get(CONFIG_KEY_RUNTIME)) is not None:
                self.user_context, self.control = runtime.context, runtime.control or self.control
                self.store = runtime.store if runtime.store is not None else self.store
            if not self.nested and graph.checkpointer is not False:
                self.saver = configurable.get(CONFIG_KEY_CHECKPOINTER)

    def _has_own_thread(self, task: Task, given: Config, is_nodes_config: bool) -> bool:
        """A graph that is called with its caller's own thread and saver is a subgraph, or it would wait for itself."""
        thread_id = given.get(CONF, EMPTY).get("thread_id")
        if thread_id is None:
            return False
        saver, outer = self.graph.checkpointer, task.run
        has_saver = not isinstance(saver, bool | None)
        if str(thread_id) != str(outer.config[CONF].get("thread_id")):
            return has_saver or not is_nodes_config
        return not is_nodes_config and (not has_saver or _store_of(saver) != _store_of(outer.root.saver))

    def _join(self, task: Task) -> None:
        outer = task.run
        self.parent = task
        self.limit, self.max_concurrency = outer.limit, outer.max_concurrency
        self.user_context, self.control = outer.user_context, outer.control
        if self.nested:
            self.store, self.cache, self.thread_id = outer.store, outer.cache, outer.thread_id
            self.saver = None if self.graph.checkpointer is False else outer.saver
            self.stateful = self.graph.checkpointer is True
            self.namespace = self.caller_path = task.namespace_for_graph(task.graphs_called)
            task.graphs_called += 1
            if self.stateful:
                self.namespace = without_task_ids(self.namespace)
            self.parents = {**outer.parents, outer.namespace: outer.place}
            if self.saver is not None:
                self.decode = self.plan.decode
        elif self.graph.store is None:
            self.store = outer.store

    def _find_thread(self) -> None:
        if self.saver is None:
            if self.graph.checkpointer is True:
                raise RuntimeError("checkpointer=True is for subgraphs. Give the outermost graph a saver.")
            self.saver = self.graph.checkpointer
        thread_id = self.given.get(CONF, EMPTY).get("thread_id")
        if thread_id is None:
            raise ValueError('A graph with a checkpointer needs a thread_id: {"configurable": {"thread_id": "..."}}.')
        self.thread_id = str(thread_id)
        self.decode = self.plan.decode

    @property
    def config(self) -> dict[str, Any]:
        if self._config is None:
            self._config = configs.run_config(self)
        return self._config

    def message_namer(self, key: str) -> NameMessage:
        """How the messages that the input has under `key` get their ids."""
        if not self.nested and (run_id := self.given.get(CONF, EMPTY).get("run_id")):
            with contextlib.suppress(ValueError):
                return partial(self._name_message, UUID(str(run_id)), key)
        return new_message_id

    def _name_message(self, run_id: UUID, key: str, index: int) -> str:
        run: Run = self  # type: ignore[assignment]
        message_id = input_message_id(run_id, key, index)
        # A run id that is used twice must not make the new message replace the old.
        taken = any(getattr(message, "id", None) == message_id for message in run.values.get(key) or ())
        return new_message_id() if taken else message_id


def _is_simple(config: Config) -> bool:
    return (
        type(config) is dict
        and type(configurable := config.get(CONF, EMPTY)) is dict
        and configs.KNOWN_KEYS.issuperset(config)
        and _INTERNAL.isdisjoint(configurable)
    )


_INTERNAL = frozenset({CONFIG_KEY_TASK, CONFIG_KEY_RUNTIME, CONFIG_KEY_CHECKPOINTER})


def _store_of(saver: Any) -> object:
    return getattr(getattr(saver, "journal", None), "identity", id(saver))


def without_task_ids(namespace: str) -> str:
    return "|".join(segment.partition(":")[0] for segment in namespace.split("|"))
