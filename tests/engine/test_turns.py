"""Who may write to a thread, and when a stream gives way."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rondel.checkpoint import turns
from rondel.checkpoint.memory import InMemorySaver
from rondel.checkpoint.saver import Saver
from rondel.errors import InvalidUpdateError, ThreadBusyError, ThreadLostError, UnknownInterruptError
from rondel.types import Command, interrupt
from tests.promises.support import THREAD, Log, chain, on_disk


def says(word):
    return lambda state: {"log": [word]}


def asks(state):
    return {"log": [interrupt("?")]}


def test_a_waiter_gives_up_with_an_error_that_names_the_thread():
    inside, leave = threading.Event(), threading.Event()

    def linger(state):
        inside.set()
        leave.wait(30)

    app = chain(Log, linger).compile(InMemorySaver(wait_timeout=0.05))
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(app.invoke, {"log": ["first"]}, THREAD)
        inside.wait(30)
        with pytest.raises(ThreadBusyError, match=r"'t'.*wait_timeout"):
            app.invoke({"log": ["second"]}, THREAD)
        leave.set()
    assert first.result() == app.get_state(THREAD).values == {"log": ["first"]}


def test_a_stream_that_gave_way_raises_when_it_is_advanced():
    app = chain(Log, says("a"), says("b")).compile(InMemorySaver())
    stream = app.stream({"log": []}, THREAD)
    next(stream)
    app.update_state(THREAD, {"log": ["edit"]})
    with pytest.raises(ThreadLostError, match="'t'"):
        next(stream)
    assert app.invoke(None, THREAD) == {"log": ["a", "edit", "b"]}


def test_a_stream_that_had_finished_ends_quietly():
    app = chain(Log, says("a")).compile(InMemorySaver())
    stream = app.stream({"log": []}, THREAD, stream_mode=["updates", "values"])
    assert [next(stream)[0], next(stream)[0]] == ["values", "updates"]
    app.invoke({"log": []}, THREAD)
    assert list(stream) == [("values", {"log": ["a"]})]


def test_a_stream_gives_way_to_another_caller_after_a_while(monkeypatch):
    monkeypatch.setattr(turns, "GRACE_SECONDS", 0.05)
    app = chain(Log, says("a"), says("b")).compile(InMemorySaver())
    stream = app.stream({"log": []}, THREAD)
    next(stream)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(app.invoke, None, THREAD).result() == {"log": ["a", "b"]}


def test_a_slow_reader_carries_on_if_nobody_came(tmp_path, monkeypatch):
    monkeypatch.setattr(turns, "GRACE_SECONDS", 0.02)
    saver = on_disk(tmp_path / "t.db")
    stream = chain(Log, says("a"), says("b")).compile(saver).stream({"log": []}, THREAD)
    next(stream)
    while turns.holder_of(saver.journal, "t") is not None:
        threading.Event().wait(0.01)
    assert list(stream) == [{"n1": {"log": ["b"]}}]


def test_a_graph_called_with_its_callers_thread_does_not_wait_for_it():
    saver = InMemorySaver(wait_timeout=5)
    inner = chain(Log, says("inner")).compile(saver)
    outer = chain(Log, lambda state: inner.invoke({"log": []}, THREAD)).compile(saver)
    assert outer.invoke({"log": ["outer"]}, THREAD) == outer.get_state(THREAD).values == {"log": ["outer", "inner"]}


def test_editing_a_thread_from_inside_its_own_run_is_refused():
    app = chain(Log, lambda state: app.update_state(THREAD, {"log": ["x"]})).compile(InMemorySaver())
    with pytest.raises(ThreadBusyError, match="its own run"):
        app.invoke({"log": []}, THREAD)


async def test_of_two_async_answers_one_is_refused_even_if_no_node_waits():
    async def ask(state):
        return asks(state)

    app = chain(Log, ask, ask).compile(InMemorySaver())
    await app.ainvoke({"log": []}, THREAD)
    both = [app.ainvoke(Command(resume="yes"), THREAD) for _ in range(2)]
    first, second = await asyncio.gather(*both, return_exceptions=True)
    assert (first["log"], type(second)) == (["yes"], UnknownInterruptError)


def test_an_answer_that_names_its_checkpoint_acts_once():
    app = chain(Log, asks, asks).compile(InMemorySaver())
    app.invoke({"log": []}, THREAD)
    paused = app.get_state(THREAD).config
    app.invoke(Command(resume="yes"), paused)
    with pytest.raises(UnknownInterruptError):
        app.invoke(Command(resume="yes"), paused)
    assert app.get_state(THREAD).values == {"log": ["yes"]}


def test_a_resume_at_a_breakpoint_answers_no_later_question():
    app = chain(Log, asks).compile(InMemorySaver(), interrupt_before=["n0"])
    app.invoke({"log": []}, THREAD)
    assert [question.value for question in app.invoke(Command(resume="go"), THREAD)["__interrupt__"]] == ["?"]


@pytest.mark.parametrize("subgraphs", [False, True])
def test_a_subgraphs_question_can_be_answered_as_soon_as_it_is_streamed(subgraphs):
    app = chain(Log, chain(Log, asks).compile()).compile(InMemorySaver())
    stream = app.stream({"log": []}, THREAD, subgraphs=subgraphs)
    assert "__interrupt__" in str(next(stream))
    assert app.invoke(Command(resume="yes"), THREAD) == {"log": ["yes"]}


def test_an_input_that_the_state_refuses_leaves_the_question_open():
    app = chain(Log, asks).compile(InMemorySaver())
    app.invoke({"log": []}, THREAD)
    with pytest.raises(TypeError, match="log"):
        app.invoke({"log": "not a list"}, THREAD)
    with pytest.raises(InvalidUpdateError, match="input"):
        app.invoke("not a dict", THREAD)
    assert app.invoke(Command(resume="yes"), THREAD) == {"log": ["yes"]}


def test_a_secret_in_the_config_is_not_stored():
    app = chain(Log, says("a")).compile(InMemorySaver())
    app.invoke({"log": []}, {"configurable": {"thread_id": "t", "user": "ada", "openai_api_key": "sk-1"}})
    assert app.get_state(THREAD).metadata == {"source": "loop", "step": 1, "parents": {}, "user": "ada"}


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_thread_that_is_kept_at_hand_is_the_one_that_is_stored(durability):
    saver = InMemorySaver()
    app = chain(Log, asks, asks).compile(saver)
    other = chain(Log, asks, asks).compile(Saver(saver.backend))

    def run(graph, given, **config):
        graph.invoke(given, {"configurable": {"thread_id": "t", **config}}, durability=durability)

    def replay_fails():
        past = list(app.get_state_history(THREAD))[-1].config
        with pytest.raises(UnknownInterruptError):
            app.invoke(Command(resume={"0" * 32: "x"}), past)

    moves = [
        lambda: run(app, {"log": ["go"]}),
        lambda: run(app, Command(resume="a")),
        lambda: run(app, None) or run(other, Command(resume="b")),
        lambda: run(app, {"log": ["again"]}, run_id="r") or other.checkpointer.delete_for_runs(["r"]),
        lambda: run(app, {"log": ["more"]}) or other.update_state(THREAD, {"log": ["edit"]}),
        replay_fails,
        lambda: run(app, {"log": ["last"]}) or other.checkpointer.delete_thread("t"),
    ]
    for move in moves:
        move()
        assert app.get_state(THREAD) == app.builder.compile(Saver(saver.backend)).get_state(THREAD)


def test_an_answer_in_memory_reads_no_rows(monkeypatch):
    app = chain(Log, asks).compile(InMemorySaver())
    app.invoke({"log": []}, THREAD)
    monkeypatch.delattr(type(app.checkpointer.backend), "_filed")
    assert app.invoke(Command(resume="yes"), THREAD) == {"log": ["yes"]}
