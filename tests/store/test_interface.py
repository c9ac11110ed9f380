"""`BaseStore` as the base of other people's stores, and the helpers beside it."""

import asyncio
import dataclasses
import datetime as dt
import subprocess
import sys

import pytest
from langgraph.store import base as theirs

from rondel import codec
from rondel.store import base
from rondel.store.base import BaseStore, GetOp, ListNamespacesOp, MatchCondition, PutOp, SearchItem, SearchOp
from rondel.store.base.batch import AsyncBatchedBaseStore
from rondel.store.memory import InMemoryStore
from rondel.store.sqlite import SqliteStore


class Recorder(BaseStore):
    def __init__(self):
        self.ops = []

    def batch(self, ops):
        self.ops += ops
        return [None] * len(ops)

    async def abatch(self, ops):
        return self.batch(ops)


async def test_a_store_of_ones_own_needs_only_batch():
    store = Recorder()
    store.put(("u",), 1, {"v": 1})
    await store.aget(["u"], "1")
    store.search("u", query="q")
    await store.alist_namespaces(suffix=("*",))
    store.delete(("u",), "1")
    assert store.ops == [
        PutOp(("u",), "1", {"v": 1}),
        GetOp(("u",), "1"),
        SearchOp(("u",), query="q"),
        ListNamespacesOp((MatchCondition("suffix", ("*",)),)),
        PutOp(("u",), "1", None),
    ]
    with pytest.raises(NotImplementedError, match="Recorder"):
        store.put(("u",), "k", {}, ttl=1)


def test_a_subclass_that_overrides_batch_sees_everything():
    seen = []

    class Audited(InMemoryStore):
        def batch(self, ops):
            seen.extend(map(type, ops))
            return super().batch(ops)

    store = Audited()
    store.put(("u",), "k", {})
    assert store.get(("u",), "k").value == {}
    assert seen == [PutOp, GetOp]


@pytest.mark.parametrize(("kind", "source"), [(InMemoryStore, []), (SqliteStore, [":memory:"])])
async def test_a_subclass_that_overrides_abatch_sees_everything(kind, source):
    seen = []

    class Audited(kind):
        async def abatch(self, ops):
            seen.extend(map(type, ops))
            return await super().abatch(ops)

    with Audited(*source) as store:
        await store.aput(("u",), "k", {})
        assert (await store.aget(("u",), "k")).value == {}
    assert seen == [PutOp, GetOp]


async def test_an_async_store_gets_calls_in_batches():
    class Remote(AsyncBatchedBaseStore):
        batches = []

        async def abatch(self, ops):
            self.batches.append([op.key for op in ops])
            return [op.key for op in ops]

    store = Remote()
    abandoned = asyncio.create_task(store.aget(("u",), "x"))
    await asyncio.sleep(0)
    abandoned.cancel()
    assert await asyncio.gather(store.aget(("u",), "a"), store.aget(("u",), "b")) == ["a", "b"]
    assert await asyncio.to_thread(store.get, ("u",), "c") == "c"
    assert store.batches[-2:] == [["a", "b"], ["c"]]
    with pytest.raises(asyncio.InvalidStateError, match="aget"):
        store.get(("u",), "d")


def test_public_names_cover_langgraphs():
    assert all(hasattr(base, name) for name in theirs.__all__)


@pytest.mark.parametrize(
    "path", ["$", "a", "b.c", "b", "b.*", "d[*].x", "d.*.x", "d[-1]", "d[5]", "{a,b.c}", "d[*].{x,y}", "e", "a.z", "{a"]
)
def test_paths_choose_the_texts_that_langgraphs_do(path):
    value = {"a": "孩", "b": {"c": [1], "k": True}, "d": [{"x": 1, "y": 0.5}, {"x": "z"}], "e": None}
    assert base.get_text_at_path(value, path) == theirs.get_text_at_path(value, path)


def test_paths_reach_into_objects():
    pet = dataclasses.make_dataclass("Pet", ["name", "born"])("Rex", dt.date(2020, 1, 2))
    assert base.get_text_at_path({"pet": pet}, "pet.{name,born}") == ["Rex", "2020-01-02"]


def test_an_item_can_be_kept_in_state():
    item = SearchItem(("u",), "k", {"v": 1}, "2024-01-01T00:00:00+00:00", dt.datetime.now(dt.UTC), 0.5)
    back = codec.loads(codec.dumps(item))
    assert (type(back), back, back.score) == (SearchItem, item, 0.5)
    assert codec.to_jsonable(item) == item.dict()


def test_a_store_without_an_index_loads_nothing_heavy():
    program = """import sys, rondel.store.memory, rondel.cache.memory
store = rondel.store.memory.InMemoryStore()
store.put(("u",), "k", {})
assert store.search(("u",))
print({"numpy", "langchain_core", "pydantic", "sqlite3"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
