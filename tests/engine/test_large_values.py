"""A large value is not encoded again after each step, and yet no change to it goes unseen."""

import copy
import datetime as dt
import enum
import weakref
from collections import OrderedDict, deque
from dataclasses import dataclass
from typing import Any, TypedDict

import dateutil.tz
import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.documents import Document
from rich.pretty import pretty_repr

from rondel.checkpoint.delta import diff
from rondel.checkpoint.memory import InMemorySaver
from rondel.codec import dumps, loads, shadow
from rondel.codec.plain import glance_at
from rondel.codec.watch import Watch
from rondel.engine import encoding
from rondel.errors import EncodeError
from rondel.graph import START, StateGraph

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)
THREAD = {"configurable": {"thread_id": "t"}}
DAY = dt.date(2020, 1, 2)


class Size(enum.StrEnum):
    BIG = "big"


@dataclass
class Note:
    fields: Any


class State(TypedDict):
    value: Any


# Neighbours are equal, or look alike in some encoding.
LEAVES = [1, True, 1.0, "big", Size.BIG, DAY, "2020-01-02", b"a", bytearray(b"a"), (1,), [1], None, np.ones(1)]
ROWS = [
    {"a": 1, "b": 1, "c": [[1], [1]]},
    {"a": DAY, "b": "big", "c": [[1], [1]], "d": {"x": None, "y": None}},
    {"a": ([1], [1]), "b": b"a", "c": {1: 1, 2: 1}},
    Note({"a": [deque([1]), deque([1])], "b": OrderedDict(x=1, y=1), "c": {1}}),
    {"a": bytearray(b"a"), "b": np.ones(1)},
]
SHAPES = [list, lambda rows: dict(enumerate(rows)), lambda rows: {"rows": rows, "text": "x" * 60_000}, Note]


def editable(value):
    if isinstance(value, list | dict | deque | set | bytearray | np.ndarray | Note):
        yield value
    inner = vars(value) if isinstance(value, Note) else value
    for part in inner.values() if isinstance(inner, dict) else inner if isinstance(inner, list | tuple | deque) else ():
        yield from editable(part)


def edit(value, place, action, leaf):
    places = list(editable(value))
    target, neighbour = places[place % len(places)], places[(place + 1) % len(places)]
    target = vars(target) if isinstance(target, Note) and action == "set" else target
    if isinstance(target, bytearray | np.ndarray):
        target[0] += 1
    elif isinstance(target, set):
        target ^= {place}
    elif isinstance(target, list | deque) and target:
        if action == "set":
            target[0] = leaf
        elif action == "move" and type(neighbour) is type(target) and not any(neighbour is item for item in target):
            neighbour.insert(0, target.pop())
        elif action == "rename":
            target.pop()
        else:
            target.append(leaf)
    elif isinstance(target, dict) and target:
        first, *_, last = *target, next(reversed(target))
        if action == "set":
            target[first] = leaf
        elif action == "move":
            target[first] = target.pop(first)
        else:
            target[f"{last}'"] = target.pop(last) if action == "rename" else leaf


def played(value, steps):
    """What each node left, and what the history says that it left."""
    left = []

    def node(step):
        def act(state):
            copies, change = step
            value = copy.copy(state["value"]) if copies else state["value"]
            if change:
                edit(value, *copy.deepcopy(change))
            left.append(dumps(value))
            return {"value": value} if copies else None

        return act

    nodes = [(f"n{index}", node(step)) for index, step in enumerate(steps)]
    graph = StateGraph(State).add_sequence(nodes).add_edge(START, "n0").compile(InMemorySaver())
    graph.invoke({"value": value}, THREAD)
    graph.invoke({}, THREAD)
    history = [state for state in graph.get_state_history(THREAD) if state.next not in ((START,), ("n0",))]
    assert dumps(graph.get_state(THREAD).values["value"]) == left[-1]
    return left, [dumps(state.values["value"]) for state in reversed(history)]


changes = st.tuples(
    st.integers(0, 3) | st.integers(0, 400), st.sampled_from(["set", "move", "rename", "add"]), st.sampled_from(LEAVES)
)


@seeded
@given(
    st.lists(st.sampled_from(ROWS), min_size=1, max_size=2),
    st.sampled_from(SHAPES),
    st.lists(st.tuples(st.booleans(), st.none() | changes), min_size=1, max_size=5),
)
def test_history_has_every_change(pattern, shape, steps):
    left, stored = played(shape([copy.deepcopy(row) for _ in range(40) for row in pattern]), steps)
    assert stored == left


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("row", ROWS[1:4])
def test_a_value_that_is_kept_is_not_encoded_again(monkeypatch, row, shape):
    calls = []
    monkeypatch.setattr(shadow, "dumps", lambda value: calls.append(None) or dumps(value))
    counts = []
    for length in (3, 8):
        played(shape([copy.deepcopy(row) for _ in range(40)]), [(False, None)] * length)
        counts.append(len(calls) - sum(counts))
    assert counts[0] == counts[1]


def passages():
    return [Document("text", metadata={"page": 1000 + page}) for page in range(120)]


def dated():
    return [Note({"page": 1000 + page, "day": DAY}) for page in range(120)]


def turn_a_page(state):
    first = state["value"][0]
    (first.metadata if isinstance(first, Document) else first.fields)["page"] += 1


def page_of(value):
    return (value[0].metadata if isinstance(value[0], Document) else value[0].fields)["page"]


@pytest.mark.parametrize("make", [passages, dated])
@pytest.mark.parametrize("router_edits", [False, True])
def test_a_large_input_is_copied_and_its_edits_are_stored(make, router_edits):
    builder = StateGraph(State).add_sequence([("a", turn_a_page), ("b", turn_a_page)])
    if router_edits:
        builder.add_conditional_edges(START, lambda state: turn_a_page(state) or "a")
    graph = (builder if router_edits else builder.add_edge(START, "a")).compile(InMemorySaver())
    given = make()
    for _ in range(2):
        assert page_of(graph.invoke({"value": given}, THREAD)["value"]) == 1002 + router_edits
    assert given == make()
    *steps, start = list(graph.get_state_history(THREAD))[:4]
    assert [page_of(step.values["value"]) - router_edits for step in steps] == [1002, 1001, 1000]
    assert [step.values["value"][1:] for step in steps] == [given[1:]] * 3
    assert start.tasks[0].result == {"value": given}


@pytest.mark.parametrize("make", [passages, dated])
def test_a_large_input_is_encoded_once(monkeypatch, make):
    sizes = []
    for module in (shadow, encoding):
        monkeypatch.setattr(module, "dumps", lambda value: sizes.append(len(data := dumps(value))) or data)
    graph = StateGraph(State).add_node("a", lambda _: None).add_edge(START, "a").compile(InMemorySaver())
    graph.invoke({"value": make()}, THREAD)
    assert sizes.count(len(dumps(make()))) == 1


def test_replaced_parts_are_let_go():
    first = Note("first")
    alive, watch = weakref.ref(first), Watch()
    value = {"log": [first], "day": DAY} | dict.fromkeys(map(str, range(1000)), 0)
    watch.shadow = old = shadow.capture(value)
    assert watch.look(old, value) is None
    del first
    for _ in range(5):
        value = value | {"log": [Note("later")]}
        assert watch.look(old, value) == [0]
    assert alive() is None


def test_an_edit_between_a_look_and_its_comparison_is_seen_at_the_next(monkeypatch):
    def diff_then_edit(old, value, suspects=None):
        found = diff(old, value, suspects)
        if type(value) is list:
            value[0]["a"] += 1
        return found

    rows, state, watches = [{"a": 0, "day": DAY} for _ in range(100)], {}, {}
    monkeypatch.setattr(encoding, "diff", diff_then_edit)
    for step in range(6):
        encoding.changes_in({"rows": rows}, state, {}, frozenset(), watches)
        assert shadow.restore(state["rows"])[0]["a"] == step


def test_a_time_in_another_librarys_zone_is_cached_as_it_is_stored():
    winter = dt.datetime(2020, 1, 1, tzinfo=dateutil.tz.gettz("Europe/Paris"))
    assert shadow.restore(shadow.capture(winter)).tzinfo == dt.timezone(dt.timedelta(hours=1))


def test_a_subgraphs_edit_to_an_equal_value_reaches_its_caller():
    def to_float(state):
        state["value"][0] = 1.0

    inner = StateGraph(State).add_node(to_float).add_edge(START, "to_float").compile()
    outer = StateGraph(State).add_node("inner", inner).add_edge(START, "inner").compile()
    assert repr(outer.invoke({"value": [1]})) == "{'value': [1.0]}"


json = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=40),
    lambda inner: st.lists(inner, max_size=18) | st.dictionaries(st.text(max_size=3), inner, max_size=18),
)


@seeded
@given(json)
def test_a_glance_is_what_the_codec_writes(value):
    assert glance_at(value) == msgspec.msgpack.encode(value) == dumps(value)


def test_a_field_may_have_been_set_through_a_subclass_of_str():
    passage = Document("text").model_copy(update={np.str_("page_content"): "other", np.str_("metadata"): {"a": 1}})
    assert loads(dumps(passage)) == passage


def test_an_input_that_cannot_be_copied_is_shared():
    def define():
        @dataclass
        class Part:
            number: int

        return Part

    first, _second = define(), define()
    given = [Document("text", metadata={"part": first(number)}) for number in range(20)]
    graph = StateGraph(State).add_node("a", lambda _: None).add_edge(START, "a").compile()
    assert graph.invoke({"value": given}) == {"value": given}


def test_a_refusal_names_the_item_in_a_list_whose_items_have_moved():
    old = [f"item {number}" for number in range(10)]
    with pytest.raises(EncodeError, match=r"value\[6\]\['k'\]"):
        diff(shadow.capture(old), [*old[4:], {"k": object()}])


def test_a_printed_config_leaves_the_state_out():
    def show(state, config):
        return {"value": pretty_repr(config)}

    graph = StateGraph(State).add_node(show).add_edge(START, "show").compile()
    shown = graph.invoke({"value": "private"})["value"]
    assert "langgraph_node" in shown and "private" not in shown
