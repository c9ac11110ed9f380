"""Nothing is merged with itself, whatever the kind of state and however a subgraph is called."""

import dataclasses
import operator
import threading
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import convert_to_messages
from pydantic import BaseModel

from rondel.checkpoint.memory import InMemorySaver
from rondel.graph import START, StateGraph, add_messages
from rondel.types import Command, RetryPolicy, Send, interrupt
from tests.promises.support import THREAD, Log, chain


class Plain(TypedDict):
    log: Annotated[list, operator.add]
    calls: Annotated[int, operator.add]
    title: str


@dataclasses.dataclass
class Data:
    log: Annotated[list, operator.add]
    calls: Annotated[int, operator.add]
    title: str


class Model(BaseModel):
    log: Annotated[list, operator.add]
    calls: Annotated[int, operator.add]
    title: str


schemas = pytest.mark.parametrize("schema", [Plain, Data, Model])
GIVEN = {"log": ["given"], "calls": 5, "title": "old"}


def appends(item):
    def node(state):
        (state["log"] if isinstance(state, dict) else state.log).append(item)
        return state

    return node


def side_by_side(schema, **nodes):
    builder = StateGraph(schema)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder


@schemas
def test_parallel_nodes_may_all_return_the_state(schema):
    app = side_by_side(schema, a=appends("a"), b=appends("b"), c=lambda s: {"title": "new", "calls": 1}).compile()
    assert app.invoke(GIVEN) == {"log": ["given", "a", "b"], "calls": 6, "title": "new"}


@schemas
@pytest.mark.parametrize("called", [False, True], ids=["as_node", "inside_node"])
def test_a_paused_subgraph_contributes_only_its_own_changes(schema, called):
    child = chain(
        schema, lambda s: {"log": ["before"], "calls": 1}, lambda s: {"log": [interrupt("?")], "calls": 2}
    ).compile()
    node = (lambda state: child.invoke(state)) if called else child
    app = side_by_side(schema, child=node, other=lambda s: {"title": "new"}).compile(InMemorySaver())
    app.invoke(GIVEN, THREAD)
    assert app.invoke(Command(resume="after"), THREAD) == {
        "log": ["given", "before", "after"],
        "calls": 8,
        "title": "new",
    }


def test_an_edit_made_while_a_subgraph_waits_survives_it():
    child = chain(Plain, lambda s: {"log": [interrupt("?")]}).compile()
    app = chain(Plain, child).compile(InMemorySaver())
    app.invoke(GIVEN, THREAD)
    app.update_state(THREAD, {"title": "edited", "log": ["note"]})
    assert app.invoke(Command(resume="yes"), THREAD) == {"log": ["given", "note", "yes"], "calls": 5, "title": "edited"}


def test_an_edit_in_place_by_a_finished_sibling_survives_a_pause():
    class State(TypedDict):
        profile: dict

    def fill(state):
        state["profile"]["age"] = 3
        return state

    app = side_by_side(State, ask=lambda s: {} if interrupt("?") else None, fill=fill).compile(InMemorySaver())
    app.invoke({"profile": {}}, THREAD)
    assert app.invoke(Command(resume="go"), THREAD) == {"profile": {"age": 3}}


def test_edits_in_place_around_a_pause_are_each_made_once():
    class State(TypedDict):
        profile: dict
        asked: list

    def ask(state):
        state["asked"].append("name")
        interrupt("?")

    app = side_by_side(State, ask=ask, fill=lambda s: s["profile"].update(age=3)).compile(InMemorySaver())
    one_at_a_time = {**THREAD, "max_concurrency": 1}
    app.invoke({"profile": {}, "asked": []}, one_at_a_time)
    assert app.invoke(Command(resume="go"), one_at_a_time) == {"profile": {"age": 3}, "asked": ["name"]}


def test_a_retry_does_not_see_what_the_failed_attempt_appended():
    failures = [ConnectionError()]

    def flaky(state):
        state["log"].append("tried")
        if failures:
            raise failures.pop()
        return state

    builder = StateGraph(Log).add_node(flaky, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    assert builder.add_edge(START, "flaky").compile().invoke({"log": ["given"]}) == {"log": ["given", "tried"]}


def test_a_reducer_that_replaces_keeps_the_list_that_was_appended_to():
    class State(TypedDict):
        log: Annotated[list, lambda old, new: new]

    assert chain(State, appends("b")).compile().invoke({"log": ["a"]}) == {"log": ["a", "b"]}


def test_a_single_value_that_is_handed_back_is_not_doubled():
    assert chain(Annotated[list, operator.add], lambda items: items).compile().invoke([1]) == [1]


def test_a_nested_value_of_the_input_is_not_the_callers():
    mine = {"log": [{"tags": []}]}
    chain(Log, lambda s: s["log"][0]["tags"].append("x")).compile().invoke(mine)
    assert mine == {"log": [{"tags": []}]}


@pytest.mark.parametrize("how", ["invoke", "ainvoke"])
async def test_parallel_tasks_overlap_and_merge_in_order(how):
    everyone = threading.Barrier(20, timeout=30)
    builder = StateGraph(Log).add_node("work", lambda n: {"log": [everyone.wait() * 0 + n]})
    app = builder.add_conditional_edges(START, lambda s: [Send("work", n) for n in range(20)]).compile()
    result = app.invoke({"log": []}) if how == "invoke" else await app.ainvoke({"log": []})
    assert result == {"log": list(range(20))}


@pytest.mark.parametrize("role", ["user", "human", "assistant", "ai", "system", "developer"])
def test_a_role_and_its_text_become_the_message_that_langchain_makes(role):
    given = [(role, "hi"), {"role": role, "content": "hi"}, {"content": "hi", "type": role}, (role, ["hi"])] * 2
    ours, theirs = add_messages([], given), convert_to_messages(given)
    for message, expected in zip(ours, theirs, strict=True):
        expected.id = message.id
        assert (message, message.model_fields_set) == (expected, expected.model_fields_set)
    containers = [id(part) for message in ours for part in vars(message).values() if type(part) is dict or part == []]
    assert len(set(containers)) == len(containers)
