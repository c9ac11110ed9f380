"""Savers that rondel didn't write, and its own with a method overridden."""

import asyncio
import copy
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict
from unittest import mock

import pytest
from langgraph.checkpoint.memory import InMemorySaver as TheirMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver as TheirSqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver as TheirAsyncSqliteSaver

from rondel.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, copy_checkpoint
from rondel.checkpoint.memory import InMemorySaver
from rondel.checkpoint.saver import journal_of
from rondel.checkpoint.sqlite import SqliteSaver
from rondel.codec import MAX_DEPTH
from rondel.errors import DecodeError, UnknownInterruptError
from rondel.graph import StateGraph
from rondel.types import Command
from tests.interop.programs import PROGRAMS, START, Engine, history, plain, play, thread


class ListSaver(BaseCheckpointSaver):
    """As little as works: it keeps only the documented fields, never replaces a write, and ignores `list`'s options."""

    def __init__(self):
        super().__init__()
        self.stored = {}

    def get_tuple(self, config):
        wanted = config["configurable"].get("checkpoint_id")
        return next((found for found in self.list(config) if wanted in (None, found.checkpoint["id"])), None)

    def list(self, config, **options):
        place = config["configurable"]["thread_id"], config["configurable"]["checkpoint_ns"]
        return [copy.deepcopy(self.stored[key]) for key in sorted(self.stored, reverse=True) if key[:2] == place]

    def put(self, config, checkpoint, metadata, new_versions):
        own = {"configurable": config["configurable"] | {"checkpoint_id": checkpoint["id"]}}
        parent = config if config["configurable"].get("checkpoint_id") else None
        self.stored[key_of(own)] = CheckpointTuple(own, copy_checkpoint(checkpoint), metadata, parent, [])
        return own

    def put_writes(self, config, writes, task_id):
        self.stored[key_of(config)].pending_writes.extend((task_id, *write) for write in writes)


def key_of(config):
    return tuple(config["configurable"][name] for name in ("thread_id", "checkpoint_ns", "checkpoint_id"))


class Watched(SqliteSaver):
    def put(self, config, checkpoint, metadata, new_versions):
        vars(self).setdefault("seen", []).append(checkpoint["channel_values"])
        return super().put(config, checkpoint, metadata, new_versions)


SAVERS = {
    "langgraph-memory": TheirMemorySaver,
    "langgraph-sqlite": lambda: TheirSqliteSaver(sqlite3.connect(":memory:", check_same_thread=False)),
    "minimal": ListSaver,
    "subclass": lambda: Watched(":memory:"),
}


def story(name, saver):
    """What a program returns, does and leaves behind, with a replay and an edit of its past."""
    build, steps = PROGRAMS[name]
    engine = Engine("rondel")
    graph = build(engine, saver)
    outputs = play(engine, graph, steps, thread())
    past = list(graph.get_state_history(thread()))
    outputs += play(engine, graph, [None], past[len(past) // 2].config)
    if isinstance(past[0].values, dict) and "log" in past[0].values:
        graph.update_state(past[-2].config, {"log": ["edited"]})
        outputs += play(engine, graph, [None], thread())
    return outputs, sorted(engine.acted), without_ids(graph)


def without_ids(graph):
    return [
        plain([at["values"], at["next"], at["step"][:2], [[t[1], t[2], [q for _, q in t[3]]] for t in at["tasks"]]])
        for at in history(graph, thread())
    ]


@pytest.mark.parametrize("make", SAVERS.values(), ids=SAVERS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_goes_as_on_rondels_own(name, make):
    assert story(name, make()) == story(name, InMemorySaver())


@pytest.mark.parametrize("name", ["sends", "nested_subgraphs", "functional"])
def test_on_langgraphs_postgres_or_sqlite(name, database):
    with database.langgraph() as saver:
        assert story(name, saver) == story(name, InMemorySaver())


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_subclass_writes_what_the_plain_saver_reads(name, tmp_path):
    build, steps = PROGRAMS[name]
    engine = Engine("rondel")
    with Watched(tmp_path / "db") as watched, SqliteSaver(tmp_path / "db") as usual:
        play(engine, build(engine, watched), steps[:-1], thread())
        assert history(build(engine, usual), thread()) == history(build(engine, watched), thread())
        last = play(engine, build(engine, usual), steps[-1:], thread())
    assert last == play(engine, build(engine, InMemorySaver()), steps, thread())[-1:]


def asking(saver):
    engine = Engine("rondel")
    return engine.chain(engine.node("a"), engine.node("b", "go?")).compile(saver)


@pytest.mark.parametrize("make", SAVERS.values(), ids=SAVERS)
async def test_an_async_run_works_even_on_a_saver_that_is_only_sync(make):
    graph = asking(make())
    await graph.ainvoke(START, thread())
    assert await graph.ainvoke(Command(resume="yes"), thread()) == {"log": ["a", "b", "yes"]}
    assert [state.next async for state in graph.aget_state_history(thread())] == [(), ("b",), ("a",), ("__start__",)]


async def test_an_async_saver_is_called_on_the_runs_loop(tmp_path):
    async with TheirAsyncSqliteSaver.from_conn_string(str(tmp_path / "db")) as saver:
        graph = asking(saver)
        await asyncio.gather(*(graph.ainvoke(START, thread(str(n))) for n in range(40)))
        assert await graph.ainvoke(Command(resume="yes"), thread("39")) == {"log": ["a", "b", "yes"]}
        assert len([state async for state in graph.aget_state_history(thread("39"))]) == 4


async def test_many_async_runs_through_an_async_override():
    loops = set()

    class Async(InMemorySaver):
        async def aput(self, *args):
            loops.add(asyncio.get_running_loop())
            return await super().aput(*args)

    graph = asking(Async())
    results = await asyncio.gather(*(graph.ainvoke(START, thread(str(n))) for n in range(100)))
    assert [result["log"] for result in results] == [["a"]] * 100
    assert loops == {asyncio.get_running_loop()}


@pytest.mark.parametrize("make", SAVERS.values(), ids=SAVERS)
def test_runs_of_one_process_take_turns_and_an_approval_acts_once(make):
    engine, saver = Engine("rondel"), make()
    graph = engine.chain(engine.node("n")).compile(saver)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: graph.invoke(START, thread()), range(12)))
    assert graph.get_state(thread()).values == {"log": ["n"] * 12}

    graph = asking(saver)
    [question] = graph.invoke(START, thread("approval"))["__interrupt__"]
    graph.invoke(Command(resume={question.id: "yes"}), thread("approval"))
    with pytest.raises(UnknownInterruptError):
        graph.invoke(Command(resume={question.id: "yes"}), thread("approval"))


def test_a_subclass_keeps_the_claim_against_other_processes(tmp_path):
    engine, path = Engine("rondel"), str(tmp_path / "db")
    probe = f"from rondel.checkpoint.sqlite import SqliteSaver as S; print(S({path!r}).backend.claim('t', 'rival'))"

    def rival(state):
        return {"log": [subprocess.check_output([sys.executable, "-c", probe], text=True).strip()]}

    with Watched(path) as saver:
        assert engine.chain(("rival", rival)).compile(saver).invoke(START, thread()) == {"log": ["False"]}
        assert saver.seen[-1] == {"log": ["False"]}


def test_an_override_may_change_what_is_stored_and_what_is_read():
    class Redacting(InMemorySaver):
        def put(self, config, checkpoint, *rest):
            values = checkpoint["channel_values"]
            values["log"] = ["***" if item == "a" else item for item in values.get("log", [])]
            return super().put(config, checkpoint, *rest)

        def get_tuple(self, config):
            if found := super().get_tuple(config):
                found.checkpoint["channel_values"]["log"].append("read")
            return found

    graph = asking(Redacting())
    graph.invoke(START, thread())
    assert graph.get_state(thread()).values == {"log": ["***", "read"]}


def test_an_override_may_hand_its_work_to_another_thread():
    class Elsewhere(InMemorySaver):
        def put(self, *args):
            worker = threading.Thread(target=super().put, args=args)
            worker.start()
            worker.join()

    graph = asking(Elsewhere(wait_timeout=5))
    graph.invoke(START, thread())
    assert graph.get_state(thread()).next == ("b",)


@pytest.mark.parametrize("on_class", [False, True])
def test_a_patch_is_honoured_for_as_long_as_it_lasts(on_class):
    saver = InMemorySaver()
    graph = asking(saver)
    assert journal_of(saver, None) is saver.journal
    patch = mock.patch.object(InMemorySaver if on_class else saver, "put", side_effect=OSError("full"))
    with patch, pytest.raises(OSError, match="full"):
        graph.invoke(START, thread())
    assert journal_of(saver, None) is saver.journal


def test_a_saver_that_loses_a_tasks_input_is_an_error():
    class Lossy(InMemorySaver):
        def get_tuple(self, config):
            if found := super().get_tuple(config):
                found.checkpoint["channel_values"].pop("__pregel_tasks", None)
            return found

    graph = PROGRAMS["sends"][0](Engine("rondel"), Lossy())
    graph.invoke(START, thread())
    with pytest.raises(DecodeError, match=r"Thread 't'.*without the input of its tasks \(work\)"):
        graph.get_state(thread())


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("make", SAVERS.values(), ids=SAVERS)
def test_a_failure_at_any_call_of_the_saver_loses_nothing(make, durability):
    expected = None
    for failing_call in range(100):
        saver, engine, calls = make(), Engine("rondel"), iter(range(1000))

        def failing(method):
            def call(*args):
                if next(calls) == failing_call - 1:  # noqa: B023
                    raise OSError
                return method(*args)

            return call

        saver.put, saver.put_writes = failing(saver.put), failing(saver.put_writes)
        graph = engine.chain(engine.node("a")).add_node(*engine.node("b")).add_node(*engine.node("c"))
        graph = graph.add_conditional_edges("a", lambda _: ["b", engine.Send("c", START)]).compile(saver)  # noqa: B023
        try:
            result = graph.invoke(START, thread(), durability=durability)
        except OSError:
            result = graph.invoke(None if graph.get_state(thread()).created_at else START, thread())
        else:
            if expected:
                break
        expected = expected or result
        assert result == expected == {"log": ["a", "b", "c"]}
    assert 1 < failing_call < 99


def test_langgraph_can_read_and_continue_what_rondel_wrote_to_its_saver():
    saver, theirs, ours = TheirMemorySaver(), Engine("langgraph"), Engine("rondel")
    build, _ = PROGRAMS["breakpoints"]
    build(ours, saver).invoke(START, thread())
    assert build(theirs, saver).get_state(thread())[:2] == ({"log": ["a"]}, ("b",))
    assert build(theirs, saver).invoke(None, thread()) == {"log": ["a", "b"]}
    assert build(ours, saver).invoke(None, thread()) == {"log": ["a", "b", "c"]}


def test_langgraphs_saver_runs_under_the_aliases_with_the_rows_that_it_had(sqlite):
    engine = Engine("langgraph")
    with sqlite.langgraph() as saver:
        engine.chain(engine.node("a"), engine.node("b", "go?")).compile(saver).invoke(START, thread())
    # Its source is loaded under another name, as a third party's saver would be.
    source = sys.modules[TheirSqliteSaver.__module__].__file__
    program = f"""
import importlib.util, sqlite3, sys
import rondel.compat
rondel.compat.install()
spec = importlib.util.spec_from_file_location("langgraph.checkpoint.sqlite", {source!r})
module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
rondel.compat.finder._OWN_PREFIXES = tuple(p for p in rondel.compat.finder._OWN_PREFIXES if "sqlite" not in p)
spec.loader.exec_module(module)
from tests.interop.programs import Engine, thread
e = Engine("langgraph")
saver = module.SqliteSaver(sqlite3.connect({sqlite.location!r}, check_same_thread=False))
graph = e.chain(e.node("a"), e.node("b", "go?")).compile(saver)
print(type(graph).__module__.split(".")[0], type(saver).__module__, graph.invoke(e.Command(resume="yes"), thread()))
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.strip() == "rondel langgraph.checkpoint.sqlite {'log': ['a', 'b', 'yes']}"


def test_an_input_at_the_limit_of_nesting_is_read_back():
    value = 1
    for _ in range(MAX_DEPTH):
        value = [value]
    config = {"configurable": {"thread_id": "t"}}
    builder = StateGraph(TypedDict("Deep", {"a": list})).add_node("n", lambda _: {}).set_entry_point("n")
    graph = builder.compile(TheirMemorySaver())
    graph.invoke({"a": value}, config)
    assert list(graph.get_state_history(config))[-1].tasks[0].result == {"a": value}
