"""What a thread takes in storage, and what loading it reads."""

import operator
import random
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage

from rondel.checkpoint import journal
from rondel.checkpoint.memory import InMemorySaver
from rondel.checkpoint.saver import Saver
from rondel.graph import END, START, MessagesState, StateGraph
from rondel.types import Send, interrupt
from tests.promises.support import THREAD, chain

noise = random.Random(0)


def text():
    return noise.randbytes(500).hex()


def stored(saver):
    backend = saver.backend
    return sum(len(row[2]) for namespace in backend.namespaces("t") for row in backend.read("t", namespace))


def reply(state):
    return {"messages": [AIMessage(text())]}


SHAPES = {
    "flat": lambda: chain(MessagesState, reply),
    "whole_list": lambda: chain(MessagesState, lambda s: {"messages": [*s["messages"], AIMessage(text())]}),
    "subgraph": lambda: chain(MessagesState, chain(MessagesState, reply).compile()),
    "two_deep": lambda: chain(MessagesState, chain(MessagesState, chain(MessagesState, reply).compile()).compile()),
    "send_state": lambda: (
        StateGraph(MessagesState).add_node(reply).add_conditional_edges(START, lambda s: Send("reply", s))
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_later_turn_takes_no_more_room_than_an_earlier(shape):
    saver, sizes = InMemorySaver(), [0]
    builder = SHAPES[shape]()
    app = builder.compile(saver)
    for _ in range(2):
        for _ in range(40):
            result = app.invoke({"messages": [("user", text())]}, THREAD)
        sizes.append(stored(saver))
    assert sizes[2] - sizes[1] < 1.1 * sizes[1]
    assert builder.compile(Saver(saver.backend)).get_state(THREAD).values == result


class Workspace(TypedDict):
    files: Annotated[dict, operator.or_]
    draft: Annotated[str, operator.add]
    context: dict
    window: list


def test_dicts_text_nested_lists_and_windows_store_only_what_is_new():
    def work(state):
        state["context"]["deep"]["events"].append(text())
        return {"files": {text()[:8]: text()}, "draft": text(), "window": [*state["window"][-30:], text()]}

    saver = InMemorySaver()
    builder = chain(Workspace, work).add_conditional_edges("n0", lambda s: "n0" if len(s["files"]) < 100 else END)
    result = builder.compile(saver).invoke({"context": {"deep": {"events": []}}, "window": []}, THREAD)
    assert stored(saver) < 2 * 4 * 100 * 1000
    assert builder.compile(Saver(saver.backend)).get_state(THREAD).values == result


def test_loading_a_long_run_of_small_steps_reads_only_its_end():
    class Count(TypedDict):
        n: int

    saver, rows_read = InMemorySaver(), []
    builder = chain(Count, lambda s: {"n": s["n"] + 1}).add_conditional_edges(
        "n0", lambda s: "n0" if s["n"] < 5000 else END
    )
    builder.compile(saver).invoke({"n": 0}, THREAD)
    read = saver.backend.read
    saver.backend.read = lambda *args: rows_read.extend(read(*args)) or read(*args)
    assert builder.compile(Saver(saver.backend)).get_state(THREAD).values == {"n": 5000}
    assert 0 < len(rows_read) < 500


def test_an_edit_starts_from_the_one_before_without_reading_the_thread():
    saver, reads = InMemorySaver(), []
    app = chain(MessagesState, lambda _: None).compile(saver)
    app.update_state(THREAD, {"messages": [("user", "first")]}, "n0")
    read = saver.backend.read
    saver.backend.read = lambda *args: reads.append(args) or read(*args)
    for _ in range(5):
        app.update_state(THREAD, {"messages": [("user", "more")]})
    assert len(app.get_state(THREAD).values["messages"]) == 6
    assert not reads


def talk(app, turns):
    for _ in range(turns):
        messages = app.invoke({"messages": [("user", "hi")]}, THREAD)["messages"]
    return messages


def test_messages_that_a_caller_still_holds_are_never_used_again():
    app = chain(MessagesState, reply).compile(InMemorySaver())
    messages = talk(app, 25)
    held, part = messages[0], messages[1].additional_kwargs
    del messages
    for _ in range(4):
        later = talk(app, 1)
        assert later[0] is not held
        assert later[1].additional_kwargs is not part


def test_messages_that_a_caller_edited_and_dropped_do_not_reach_the_next_turn():
    app = chain(MessagesState, reply).compile(InMemorySaver())
    talk(app, 25)
    for _ in range(4):
        messages = talk(app, 1)
        assert (messages[0].content, messages[1].response_metadata) == ("hi", {})
        messages[0].content, messages[1].response_metadata["seen"] = "edited", True
        del messages


def test_notes_count_towards_the_bound_on_kept_threads(monkeypatch):
    monkeypatch.setattr(journal, "_RECENT_BYTES", 100_000)
    app = chain(MessagesState, lambda _: interrupt("?" * 40_000)).compile(InMemorySaver())
    for thread in range(10):
        app.invoke({"messages": []}, {"configurable": {"thread_id": thread}})
    assert list(app.checkpointer.journal._recent.saved) == [("8", ""), ("9", "")]
