"""The configs of runs and tasks, which are built only when someone looks."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from langchain_core.runnables.config import CONFIG_KEYS, RunnableConfig

from rondel.checkpoint.base.tuples import is_secret
from rondel.codec import dumps
from rondel.constants import (
    CONF,
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_READ,
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_SEND,
    CONFIG_KEY_TASK,
    PREVIOUS,
)
from rondel.runtime import ExecutionInfo, RunControl, Runtime, ServerInfo

if TYPE_CHECKING:
    from rondel.engine.setting import Setting
    from rondel.engine.task import Task

Config = Mapping[str, Any]

EMPTY: Config = {}
KNOWN_KEYS = frozenset(CONFIG_KEYS)

_IN_METADATA = ("thread_id", "checkpoint_id", "checkpoint_ns", "task_id", "run_id", "assistant_id", "graph_id")
_PLACE = frozenset({"thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map"})
_NOT_STORED = (
    _PLACE | {"source", "step", "parents"} | {f"langgraph_{name}" for name in ("step", "node", "checkpoint_ns")}
)


def combine(*configs: Config | None) -> dict[str, Any]:
    """Later configs win. Their `configurable`, `metadata` and `tags` are added to the earlier ones'."""
    combined: dict[str, Any] = {}
    for config in configs:
        if config and type(config) is not dict and not isinstance(config, Mapping):
            raise TypeError(
                f"A config is a dict, and this is a {type(config).__name__}. "
                """Pass {"configurable": {"thread_id": "..."}}, or a snapshot's `.config`."""
            )
        for key, value in (config or EMPTY).items():
            if value is None:
                continue
            if key not in KNOWN_KEYS:
                key, value = CONF, {key: value}
            if key in (CONF, "metadata"):
                if type(value) is not dict and not isinstance(value, Mapping):
                    raise TypeError(
                        f'A config\'s "{key}" is a dict, such as {{"thread_id": "..."}}, not {value!r:.80}.'
                    )
                combined[key] = {**combined.get(key, EMPTY), **value}
            elif key == "tags":
                combined[key] = list(dict.fromkeys((*combined.get(key, ()), *value)))
            else:
                combined[key] = value
    return combined


def join_callbacks(first: Any, second: Any) -> Any:
    if not first or not second or first is second:
        return first or second
    if isinstance(first, list):
        if isinstance(second, list):
            return first + [handler for handler in second if handler not in first]
        first, second = second, first
    manager = first.copy()
    for handler in getattr(second, "handlers", second):
        manager.add_handler(handler)
    return manager


def without_place(config: Config) -> dict[str, Any]:
    """A config with nothing that points into the run that it came from."""
    kept = {key: value for key, value in config.get(CONF, EMPTY).items() if key not in _PLACE and key[:2] != "__"}
    metadata = {key: value for key, value in config.get("metadata", EMPTY).items() if key not in _PLACE}
    return {**config, CONF: kept, "metadata": metadata}


def run_config(run: Setting) -> dict[str, Any]:
    inherited: Config | None = run.ambient.config if run.ambient is not None else None
    config = combine(inherited if run.nested or inherited is None else without_place(inherited), run.given)
    config.pop("run_name", None)
    config.pop("run_id", None)
    config["recursion_limit"] = run.limit
    config.setdefault("tags", [])
    configurable, metadata = config.setdefault(CONF, {}), config.setdefault("metadata", {})
    for key in _IN_METADATA:
        if key not in metadata and configurable.get(key):
            metadata[key] = configurable[key]
    return config


def task_metadata(task: Task) -> dict[str, Any]:
    return {
        **task.run.config["metadata"],
        "langgraph_step": task.run.step + 1,
        "langgraph_node": task.node.name,
        "langgraph_triggers": task.triggers,
        "langgraph_path": task.path,
        "langgraph_checkpoint_ns": task.namespace,
        **(task.node.metadata or EMPTY),
    }


def task_config(task: Task) -> RunnableConfig:
    run = task.run
    config = run.config.copy()
    config["tags"] = config["tags"].copy()
    config["metadata"] = task_metadata(task)
    config["callbacks"] = task.callbacks
    config[CONF] = {
        **config[CONF],
        "checkpoint_map": {**run.parents, run.namespace: run.place},
        "checkpoint_id": None,
        "checkpoint_ns": task.namespace,
        CONFIG_KEY_TASK: task,
        CONFIG_KEY_RUNTIME: task.runtime,
        CONFIG_KEY_READ: task.read,
        CONFIG_KEY_SEND: task.write,
        CONFIG_KEY_CHECKPOINTER: run.saver,
    }
    return cast(RunnableConfig, config)


def task_runtime(task: Task) -> Runtime[Any]:
    run = task.run
    configurable = run.config[CONF]
    run_id = run.given.get("run_id") or configurable.get("run_id")
    task.first_attempt_at = task.first_attempt_at or time.time()
    info = ExecutionInfo(
        run.place,
        task.namespace,
        task.id,
        configurable.get("thread_id"),
        None if run_id is None else str(run_id),
        task.attempts,
        task.first_attempt_at,
    )
    if run.control is None:
        run.control = RunControl()
    return Runtime(
        context=run.user_context,
        store=run.store,
        stream_writer=task.emit_custom,
        heartbeat=task.heartbeat,
        previous=run.values.get(PREVIOUS),
        execution_info=info,
        server_info=_server_info(configurable),
        control=run.control,
    )


def _server_info(configurable: Config) -> ServerInfo | None:
    if (runtime := configurable.get(CONFIG_KEY_RUNTIME)) and runtime.server_info:
        return cast(ServerInfo, runtime.server_info)
    assistant, graph, user = map(configurable.get, ("assistant_id", "graph_id", "langgraph_auth_user"))
    if assistant is None and graph is None and user is None:
        return None
    return ServerInfo(str(assistant or ""), str(graph or ""), user if hasattr(user, "identity") else None)


def stored_metadata(config: Config) -> bytes:
    """The caller's scalars, which history can be filtered by. A secret passed as a setting is left out."""
    if len(config[CONF]) < 2 and "metadata" not in config:
        return b""
    configurable, metadata = config[CONF], config.get("metadata") or EMPTY
    settings = {key: value for key, value in configurable.items() if not is_secret(key)}
    kept = {
        key: value
        for key, value in {**settings, **metadata}.items()
        if type(value) in (str, int, float, bool) and key not in _NOT_STORED and not key.startswith("__")
    }
    return dumps(kept) if kept else b""


def place_config(thread_id: Any, namespace: str, checkpoint_id: str, parents: Mapping[str, str]) -> RunnableConfig:
    configurable = {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
    if parents:
        configurable["checkpoint_map"] = {**parents, namespace: checkpoint_id}
    return {CONF: configurable}
