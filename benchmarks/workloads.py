"""Workloads written against the API that rondel shares with LangGraph.

Each takes a module loader and a size, builds its graph, and returns the job to time.
A job returns a small summary, which has to be the same on both packages.
"""

import asyncio
import atexit
import itertools
import operator
import os
import sqlite3
import tempfile
from typing import Annotated, TypedDict

NO_LIMIT = {"recursion_limit": 10**6}
_ids = itertools.count()


class Counter(TypedDict):
    n: int


class Batch(TypedDict):
    items: list[int]
    out: Annotated[list[int], operator.add]


def new_thread():
    return {**NO_LIMIT, "configurable": {"thread_id": f"{os.getpid()}-{next(_ids)}"}}


def saver(load, kind):
    if kind == "memory":
        return load("checkpoint.memory").InMemorySaver()
    if kind == "sqlite":
        path = tempfile.mkdtemp() + "/threads.db"
        return load("checkpoint.sqlite").SqliteSaver(sqlite3.connect(path, check_same_thread=False))
    if kind == "postgres":
        from psycopg.rows import dict_row
        from psycopg_pool import ConnectionPool

        options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
        pool = ConnectionPool(os.environ["POSTGRES_URL"], kwargs=options, open=True)
        atexit.register(pool.close)
        postgres = load("checkpoint.postgres").PostgresSaver(pool)
        postgres.setup()
        return postgres
    if kind == "redis":
        return load("checkpoint.redis").RedisSaver.from_conn_string(os.environ["REDIS_URL"])
    return None


def bump(state):
    return {"n": state["n"] + 1}


async def abump(state):
    return {"n": state["n"] + 1}


def looping(load, node, steps, kind=None):
    builder = load("graph").StateGraph(Counter).add_node("work", node).add_edge("__start__", "work")

    def again(state):
        return "work" if state["n"] < steps else "__end__"

    async def aagain(state):
        return again(state)

    builder.add_conditional_edges("work", aagain if node is abump else again)
    return builder.compile(checkpointer=saver(load, kind))


def loop(load, size, kind=None):
    graph = looping(load, bump, size, kind)
    return lambda: graph.invoke({"n": 0}, new_thread())


def loop_async(load, size):
    graph = looping(load, abump, size)
    return lambda: asyncio.run(graph.ainvoke({"n": 0}, NO_LIMIT))


def loop_stream(load, size):
    graph = looping(load, bump, size)
    return lambda: sum(1 for _ in graph.stream({"n": 0}, NO_LIMIT, stream_mode=["updates", "values"]))


def short_calls(load, size):
    graph = looping(load, bump, 2)
    return lambda: sum(graph.invoke({"n": 0})["n"] for _ in range(size))


def fan_out(load, size):
    send = load("types").Send
    builder = load("graph").StateGraph(Batch).add_node("square", lambda x: {"out": [x * x]})
    builder.add_conditional_edges("__start__", lambda s: [send("square", x) for x in s["items"]])
    graph = builder.compile()
    return lambda: graph.invoke({"items": list(range(size))})["out"][-3:]


def subgraphs(load, size):
    builder = load("graph").StateGraph(Counter).add_node("child", looping(load, bump, 0))
    builder.add_edge("__start__", "child")
    builder.add_conditional_edges("child", lambda s: "child" if s["n"] < size else "__end__")
    graph = builder.compile(checkpointer=saver(load, "memory"))
    return lambda: graph.invoke({"n": 0}, new_thread())


def approvals(load, size):
    types = load("types")
    builder = load("graph").StateGraph(Counter).add_node("ask", lambda s: {"n": types.interrupt(s["n"])})
    graph = builder.add_edge("__start__", "ask").compile(checkpointer=saver(load, "memory"))

    def one(answer):
        thread = new_thread()
        graph.invoke({"n": 0}, thread)
        return graph.invoke(types.Command(resume=answer), thread)["n"]

    return lambda: sum(one(answer) for answer in range(1, size + 1))


def chatting(load, kind, schema=None):
    from langchain_core.messages import AIMessage

    def reply(state):
        return {"messages": [AIMessage(f"{len(state['messages']):05}" * 200)]}

    graphs = load("graph")
    builder = graphs.StateGraph(schema or graphs.MessagesState).add_node(reply).add_edge("__start__", "reply")
    graph = builder.compile(checkpointer=saver(load, kind))

    def converse(turns):
        thread = new_thread()
        for turn in range(turns):
            state = graph.invoke({"messages": [("user", f"{turn:05}" * 200)]}, thread)
        return thread, state

    return graph, converse


def chat(load, size, kind):
    _, converse = chatting(load, kind)
    return lambda: len(converse(size)[1]["messages"])


def history(load, size):
    graph, converse = chatting(load, "sqlite")
    thread, _ = converse(size)
    return lambda: sum(len(s.values.get("messages", ())) for s in graph.get_state_history(thread))


def react(load, size):
    from langchain_core.messages import AIMessage

    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    def model(state):
        done = len(state["messages"]) // 2
        calls = [{"name": "add", "args": {"a": done, "b": 1}, "id": f"c{done}"}] if done < size else []
        return {"messages": [AIMessage("", tool_calls=calls)]}

    graphs, prebuilt = load("graph"), load("prebuilt")
    builder = graphs.StateGraph(graphs.MessagesState).add_node(model).add_node(prebuilt.ToolNode([add]))
    builder.add_edge("__start__", "model").add_edge("tools", "model")
    builder.add_conditional_edges("model", prebuilt.tools_condition)
    graph = builder.compile(checkpointer=saver(load, "memory"))
    return lambda: graph.invoke({"messages": [("user", "go")]}, new_thread())["messages"][-2].content


def many_users(load, size):
    graph = looping(load, abump, 5, "memory")

    async def everyone():
        return await asyncio.gather(*(graph.ainvoke({"n": 0}, new_thread()) for _ in range(size)))

    return lambda: sum(state["n"] for state in asyncio.run(everyone()))


# name: (workload, size, further arguments, the ratio to reach)
WORKLOADS = {
    "loop": (loop, 1000, (), 30),
    "loop_async": (loop_async, 1000, (), 30),
    "loop_stream": (loop_stream, 1000, (), 25),
    "short_calls": (short_calls, 300, (), 25),
    "fan_out": (fan_out, 1000, (), 25),
    "loop_memory": (loop, 500, ("memory",), 20),
    "loop_sqlite": (loop, 300, ("sqlite",), 2),
    "subgraphs": (subgraphs, 200, (), 20),
    "approvals": (approvals, 200, (), 20),
    "many_users": (many_users, 200, (), 20),
    "react": (react, 50, (), 12),
    "chat_memory": (chat, 150, ("memory",), 15),
    "chat_sqlite": (chat, 150, ("sqlite",), 8),
    "history": (history, 80, (), 10),
}
