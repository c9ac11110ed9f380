"""Whatever nodes do to the state, each checkpoint reads back as exactly what the next node saw."""

import copy
from typing import Any, TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from rondel.checkpoint.delta import apply, diff
from rondel.checkpoint.memory import InMemorySaver
from rondel.checkpoint.saver import Saver
from rondel.codec import dumps, loads
from rondel.codec.shadow import capture, matches, restore
from rondel.graph import END, START, StateGraph
from tests.promises.support import THREAD

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)

scalars = st.sampled_from([None, True, False, 0, 1, 0.0, -0.0, 1.0, 2**70, "", "a", "é" * 300, "é" * 301, b"a"])
messages = st.builds(
    lambda cls, text, extra: cls(text, id=text, additional_kwargs=extra),
    st.sampled_from([HumanMessage, AIMessage]),
    st.sampled_from("xyz"),
    st.dictionaries(st.just("k"), scalars | st.lists(scalars, max_size=2)),
)
values = st.recursive(
    scalars | messages | st.just((1, 2)) | st.builds(set, st.lists(st.integers(0, 3))),
    lambda inner: st.lists(inner, max_size=10) | st.dictionaries(st.sampled_from("abcdefghij"), inner, max_size=10),
    max_leaves=20,
)
edits = st.tuples(st.lists(st.integers(0, 9), max_size=3), st.sampled_from(["set", "add", "drop", "front"]), values)


def exact(value):
    """Equal only for values that are the same down to their types and their dicts' order."""
    if isinstance(value, BaseMessage):
        return type(value), exact(vars(value))
    if isinstance(value, dict):
        return [(key, exact(item)) for key, item in value.items()]
    if isinstance(value, set):
        return "set", sorted(value)
    return (type(value), [exact(item) for item in value]) if isinstance(value, list | tuple) else repr(value)


def edit(root, path, action, value):
    """Change something inside `root` in place."""
    target = root
    for index in path:
        parts = list(target.values()) if isinstance(target, dict) else target
        part = parts[index % len(parts)] if parts else None
        part = part.additional_kwargs if isinstance(part, BaseMessage) else part
        target = part if isinstance(part, list | dict) else target
    value, index = copy.deepcopy(value), sum(path)
    if action == "add" or not target:
        target.append(value) if isinstance(target, list) else target.setdefault(f"k{len(target)}", value)
        return
    key = list(target)[index % len(target)] if isinstance(target, dict) else index % len(target)
    if action == "set":
        target[key] = value
    elif action == "drop" or isinstance(target, dict):
        del target[key]
    else:
        target.insert(0, target.pop(key))


@seeded
@given(st.lists(values, max_size=12), st.lists(edits, max_size=6))
def test_a_delta_leads_from_one_shadow_to_the_next(live, steps):
    written = read = capture(live)
    for step in steps:
        before = exact(live)
        edit(live, *step)
        assert exact(restore(written)) == before
        assert not matches(written, live) or exact(live) == before
        written, delta = diff(written, live)
        read = apply(read, delta, loads)
        assert exact(restore(written)) == exact(restore(read)) == exact(live)


@seeded
@given(st.lists(values, min_size=1, max_size=8), st.lists(st.lists(st.integers(0, 7), max_size=8), max_size=4))
def test_a_list_may_be_made_anew_from_any_items(stock, choices):
    written = read = capture(stock)
    for chosen in choices:
        live = [copy.deepcopy(stock[index % len(stock)]) for index in chosen]
        written, delta = diff(written, live)
        read = apply(read, delta, loads)
        assert exact(restore(written)) == exact(restore(read)) == exact(live)


def test_a_window_over_objects_stores_only_its_new_item():
    window = [(index, "x" * 100) for index in range(51)]
    assert diff(capture(window[:-1]), window[1:])[1].parts == [(1, 50), dumps(window[-1:])]


rows = st.lists(st.dictionaries(st.sampled_from("ab"), scalars | st.lists(scalars, max_size=2)), min_size=1, max_size=3)
long_edits = st.tuples(st.lists(st.integers(0, 99), max_size=3), st.sampled_from(["set", "add"]), scalars | rows)


@settings(seeded, max_examples=100)
@given(rows, st.lists(st.none() | long_edits | edits, max_size=10))
def test_an_edit_is_seen_in_long_plain_data_that_has_stayed_the_same(pattern, steps):
    live = [copy.deepcopy(pattern[index % len(pattern)]) for index in range(100)]
    written = read = capture(live)
    for step in [None, None, None, *steps]:
        if step is not None:
            edit(live, *step)
        written, delta = diff(written, live)
        read = apply(read, delta, loads)
        assert exact(restore(written)) == exact(restore(read)) == exact(live)


@pytest.mark.parametrize("count", [1, 100, 1000])
@pytest.mark.parametrize("twin", [(1, 2), [True, 2], [1.0, 2], {1, 2}])
def test_a_change_of_type_alone_is_seen(count, twin):
    live = [{"pair": [1, 2]} for _ in range(count)]
    shadow = capture(live)
    for _ in range(2):
        assert all(matches(shadow, live) for _ in range(3))
        live[0]["pair"] = twin
        assert exact(restore(diff(shadow, live)[0])) == exact(live)
        live[0]["pair"] = [1, 2]
        shadow = shadow.unfolded() if hasattr(shadow, "unfolded") else shadow


class Two(TypedDict):
    items: Any
    entries: Any


@settings(seeded, max_examples=100)
@given(
    st.lists(values, max_size=10),
    st.lists(st.tuples(st.sampled_from(list(Two.__annotations__)), edits, st.booleans()), min_size=1, max_size=6),
)
def test_history_is_what_each_node_saw(items, steps):
    seen = []

    def node(state):
        seen.append(exact(dict(state)))
        key, step, returned = steps[len(seen) - 1]
        edit(state[key], *step)
        return {key: copy.copy(state[key])} if returned else None

    builder = StateGraph(Two).add_node(node).add_edge(START, "node")
    builder.add_conditional_edges("node", lambda state: "node" if len(seen) < len(steps) else END)
    saver = InMemorySaver()
    result = builder.compile(saver).invoke({"items": items, "entries": {"a": [1]}}, THREAD)
    for reader in (saver, Saver(saver.backend)):
        history = [exact(snapshot.values) for snapshot in builder.compile(reader).get_state_history(THREAD)]
        assert history[::-1] == [[], *seen, exact(result)]


@settings(seeded, max_examples=100)
@given(
    st.lists(values, max_size=10),
    st.lists(st.tuples(edits, st.sampled_from(["sync", "async", "exit"]), st.booleans()), min_size=2, max_size=5),
)
def test_each_turn_leaves_what_it_returned(items, turns):
    def node(state):
        edit(state["items"], *turns[state["entries"]][0])

    builder = StateGraph(Two).add_node(node).add_edge(START, "node")
    saver = InMemorySaver()
    for number, (_, durability, reopened) in enumerate(turns):
        saver = Saver(saver.backend) if reopened else saver
        turn = {"entries": number} | ({} if number else {"items": items})
        result = builder.compile(saver).invoke(turn, THREAD, durability=durability)
        assert exact(builder.compile(Saver(saver.backend)).get_state(THREAD).values) == exact(result)
