"""A newcomer's usual mistakes get an error that names the thing and says what to do."""

import os
import subprocess
import sys
import time
from typing import TypedDict

import pytest
from langchain_core.messages import AIMessage

from rondel.checkpoint.memory import InMemorySaver
from rondel.checkpoint.sqlite import SqliteSaver
from rondel.checkpoint.viewer import Viewer
from rondel.errors import StorageError
from rondel.func import entrypoint, task
from rondel.graph import START, MessagesState, StateGraph
from rondel.prebuilt import ToolNode, create_react_agent
from rondel.store.memory import InMemoryStore
from rondel.types import Command

THREAD = {"configurable": {"thread_id": "t1"}}


class State(TypedDict, total=False):
    count: int


def work(state):
    return {"count": 1}


async def work_async(state):
    return {"count": 1}


def builder(node=work, **options):
    return StateGraph(State).add_node("work", node, **options).add_edge(START, "work")


def saved():
    return builder().compile(InMemorySaver())


def routed(router):
    return builder().add_conditional_edges("work", router).compile()


MISTAKES = {
    "misspelt edge": (lambda: builder().add_edge("work", "wrok").compile(), "Did you mean 'work'"),
    "misspelt route": (lambda: routed(lambda state: "wrok").invoke({}), "Did you mean 'work'"),
    "misspelt breakpoint": (lambda: builder().compile(interrupt_before=["wrok"]), "Did you mean 'work'"),
    "quoted END": (lambda: builder().add_edge("work", "END").compile(), "the constant END"),
    "quoted END from a router": (lambda: routed(lambda state: "END").invoke({}), "the constant END"),
    "quoted START": (lambda: builder().add_edge("START", "work").compile(), "the constant START"),
    "router without return": (lambda: routed(lambda state: None).invoke({}), "'work' leads to None.*name, or END"),
    "name as router": (lambda: routed("next"), "router of 'work' must be a function.*add_edge"),
    "edge to a list": (lambda: builder().add_edge("work", ["a", "b"]), "an edge for each"),
    "edge from a function": (lambda: builder().add_edge(work, "work"), "name as a string"),
    "not compiled": (lambda: builder().ainvoke({}), r"compile\(\).ainvoke"),
    "subgraph not compiled": (lambda: builder(builder()), r"'work' is a StateGraph.*compile\(\)"),
    "value as schema": (lambda: StateGraph({"count": int}), "A schema is a class"),
    "name after the function": (lambda: builder().add_node(work, "more"), r"add_node\('more', work\)"),
    "class as saver": (lambda: builder().compile(InMemorySaver), "got the class InMemorySaver"),
    "path as saver": (lambda: builder().compile("threads.db"), r"SqliteSaver\(path\)"),
    "saver as store": (lambda: builder().compile(store=InMemorySaver()), "checkpointer="),
    "class as store": (lambda: builder().compile(store=InMemoryStore), r"InMemoryStore\(\)"),
    "path as store": (lambda: builder().compile(store="memory.db"), r"SqliteStore\(path\)"),
    "number as retry policy": (lambda: builder(retry_policy=3).compile(), r"RetryPolicy\(max_attempts"),
    "endless loop": (lambda: routed(lambda state: "work").invoke({}, {"recursion_limit": 3}), "would be 'work'"),
    "async node": (lambda: builder(work_async).compile().invoke({}), '"work".*ainvoke'),
    "resume without saver": (lambda: builder().compile().invoke(Command(resume=1)), r"InMemorySaver\(\)"),
    "no thread": (lambda: saved().invoke({}), "needs a thread_id"),
    "unknown thread": (lambda: saved().invoke(Command(resume=1), THREAD), "Thread 't1' has no checkpoint"),
    "thread id as config": (lambda: saved().invoke({}, "t1"), "this is a str.*thread_id"),
    "thread id as config of a read": (lambda: saved().get_state("t1"), "this is a str.*thread_id"),
    "snapshot as config": (lambda: saved().invoke(None, saved().get_state(THREAD)), "StateSnapshot.*`.config`"),
    "thread id as configurable": (lambda: saved().invoke({}, {"configurable": "t1"}), "is a dict.*not 't1'"),
    "no parent": (lambda: builder(lambda s: Command(graph=Command.PARENT)).compile().invoke({}), "has no parent"),
    "two writers": (
        lambda: builder().add_node("more", work).add_edge(START, "more").compile().invoke({}),
        "(?s)a reducer.*'count', written by 'more', 'work'",
    ),
    "future as result": (
        lambda: entrypoint(InMemorySaver())(lambda given: task(work)(given)).invoke({}, THREAD),
        r"entrypoint's result.*result\(\)",
    ),
    "bare decorator": (lambda: entrypoint(work), r"@entrypoint\(\) above 'work'"),
    "tool without a list": (lambda: ToolNode(work), r"ToolNode\(\[tool\]\)"),
    "agent's tool without a list": (lambda: create_react_agent("openai:x", work), r"tools=\[tool\]"),
    "tools before the model": (lambda: create_react_agent([work], "openai:x"), "chat model first, and got list"),
    "name as tool": (lambda: ToolNode(["work"]), "'work' is text"),
    "tool without a docstring": (lambda: ToolNode([work]), "(?s)docstring.*the tool 'work'"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_the_error_says_what_to_do(name):
    mistake, advice = MISTAKES[name]
    with pytest.raises(Exception, match=advice):
        mistake()


def test_an_ignored_message_or_edit_is_reported_once(caplog):
    graph = builder(lambda state: AIMessage("hi")).compile(InMemorySaver())
    for _ in range(2):
        graph.invoke({}, THREAD)
        graph.update_state(THREAD, {"cuont": 1})
    message, edit = caplog.messages
    assert "'work' returned a message" in message and '{"messages": [message]}' in message
    assert edit.startswith("The update has the key 'cuont'") and "'count'" in edit


@pytest.mark.parametrize("kind", [InMemorySaver, lambda: SqliteSaver(":memory:")])
def test_threads_keep_their_order_on_a_coarse_clock(kind, monkeypatch):
    stopped = time.time()
    monkeypatch.setattr(time, "time", lambda: stopped)
    saver = kind()
    for name in "bcab":
        builder().compile(saver).invoke({}, {"configurable": {"thread_id": name}})
    assert saver.expire(keep=1) == ["a", "c"]


def test_a_folder_in_place_of_its_database(tmp_path):
    (tmp_path / "rondel.db").touch()
    with pytest.raises(StorageError, match=r"It is a folder.*rondel\.db"):
        Viewer.open(tmp_path).thread_ids()


@pytest.mark.parametrize("name", ["node", "PRICES"])
def test_import_refuses_a_graph_that_is_none(name, tmp_path):
    (tmp_path / "app.py").write_text("PRICES = {}\ndef node(state): ...")
    command = [sys.executable, "-m", "rondel", "import", "a.db", "b.db", "--graph", f"app.py:{name}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.startswith(f"error: app.py:{name} is a ")


def test_the_command_prints_any_text_to_a_windows_code_page(tmp_path):
    with SqliteSaver(tmp_path / "chat.db") as saver:
        chat = StateGraph(MessagesState).add_node("say", lambda state: {}).add_edge(START, "say").compile(saver)
        chat.invoke({"messages": ["café 你好"]}, THREAD)
    command = [sys.executable, "-m", "rondel", "threads", "show", "chat.db", "t1"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252:surrogateescape"}
    shown = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=True).stdout
    assert "café \\u4f60\\u597d" in shown.decode("cp1252")
