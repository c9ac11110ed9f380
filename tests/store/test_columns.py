"""The decoded fields that the memory store keeps for its filters."""

import dataclasses
import sys
import types

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rondel.errors import DecodeError
from rondel.store import columns
from rondel.store.filters import compile_filter
from rondel.store.memory import InMemoryStore

scalars = st.sampled_from([0, 1, 1.0, True, None, "1", "x", (1,), [1]])
values = st.dictionaries(st.sampled_from("ab"), scalars | st.dictionaries(st.just("a"), scalars))
operators = st.dictionaries(st.sampled_from(["$eq", "$ne", "$lt", "$gte", "$exists"]), scalars, min_size=1, max_size=2)
filters = st.dictionaries(st.sampled_from(["a", "b", "a.a", "b[0]"]), scalars | operators | values, min_size=1)


@given(st.lists(st.tuples(st.sampled_from("12345"), st.none() | values, filters), min_size=5))
def test_filters_that_alternate_with_writes_match_what_the_plain_filter_does(steps):
    store, model = InMemoryStore(), {}
    for key, value, query in steps:
        store.put(("u",), key, value)
        model[key] = value
        if value is None:
            del model[key]
        for item in (found := store.search(("u",), filter=query)):
            item.value.clear()
        assert [item.key for item in found] == [key for key, each in model.items() if compile_filter(query)(each)]


def test_columns_hold_no_more_than_the_store_does():
    store = InMemoryStore()
    for n in range(100):
        store.put(("u",), "replaced", {"n": n})
        store.put(("u",), "deleted", {"n": -n})
        store.search(("u",), filter={"n": 0.5})
        store.search(("u",), filter={f"field{n}": 0})
        store.delete(("u",), "deleted")
    assert list(map(len, store._backend._columns.recent.values())) == [0] * (columns.MAX_COLUMNS - 2) + [1, 1]


def test_a_filter_follows_a_class_that_is_defined_again_or_gone(monkeypatch):
    def define():
        module = types.ModuleType("redefined")
        module.Pet = dataclasses.make_dataclass("Pet", ["name"], module="redefined")
        monkeypatch.setitem(sys.modules, "redefined", module)
        return module.Pet("Rex")

    store = InMemoryStore()
    store.put(("u",), "none", {})
    store.put(("u",), "rex", {"pet": (pet := define())})
    assert len(store.search(("u",), filter={"pet": pet})) == 1
    assert len(store.search(("u",), filter={"pet": define()})) == 1
    monkeypatch.delitem(sys.modules, "redefined")
    assert len(store.search(("u",), filter={"pet": None}, limit=1)) == 1
    with pytest.raises(DecodeError, match="'rex'"):
        store.search(("u",), filter={"pet": None}, limit=2)
