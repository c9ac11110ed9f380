"""What every store does, on every backend."""

import asyncio
import dataclasses
import datetime as dt
import enum
import random
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from rondel.errors import EncodeError
from rondel.store.base import GetOp, InvalidNamespaceError, ListNamespacesOp, PutOp, SearchOp
from rondel.store.filters import compile_filter


def keys(items):
    return sorted(item.key for item in items)


@dataclasses.dataclass
class Address:
    city: str


class Level(enum.IntEnum):
    FIVE = 5


def test_put_get_replace_delete(store):
    assert store.get(("u", "1"), "k") is None
    store.put(("u", "1"), "k", {"v": 1})
    first = store.get(("u", "1"), "k")
    assert (first.namespace, first.key, first.value) == (("u", "1"), "k", {"v": 1})
    assert abs(first.created_at - dt.datetime.now(dt.UTC)) < dt.timedelta(minutes=5)
    store.put(("u", "1"), "k", {"v": "x" * 5000})
    second = store.get(("u", "1"), "k")
    assert second.value == {"v": "x" * 5000}
    assert second.created_at == first.created_at < second.updated_at
    for _ in range(2):
        store.delete(("u", "1"), "k")
    assert (store.get(("u", "1"), "k"), store.search(()), store.list_namespaces()) == (None, [], [])


def test_values_keep_their_types(store):
    values = [{}, {"t": (1, {2}), "at": Address("Oslo"), "s": "a\0b\ud800", 1: b"\0"}, "text", [1, 2], [], 0]
    for number, value in enumerate(values):
        store.put(("u",), number, value)
    assert [store.get(("u",), str(number)).value for number in range(len(values))] == values


def test_value_is_a_copy(store):
    mine = {"likes": ["figs"]}
    store.put(("u",), "k", mine)
    mine["likes"].append("after put")
    store.get(("u",), "k").value["likes"].append("after get")
    store.search(("u",))[0].value["likes"].append("after search")
    assert store.get(("u",), "k").value == {"likes": ["figs"]}


def test_search_stays_in_its_namespace(store):
    labels = ["a_b", "a_bc", "axb", "A_B", "a%", "a", "a-", "a/", "*", "'; --", "孩子", "\U0010ffff", "a_b "]
    for label in labels:
        store.put(("team", label), "k:\n*", {"team": label})
    store.put(("team", "a_b", "sub"), "k", {"team": "a_b"})
    for label in labels:
        assert {item.value["team"] for item in store.search(("team", label))} == {label}
    assert len(store.search(("team", "a_b"))) == 2
    assert len(store.search((), limit=100)) == len(labels) + 1


def test_dotted_label_cannot_delete_another_namespace(store):
    store.put(("a", "b"), "k", {"v": 1})
    with pytest.raises(InvalidNamespaceError, match=r"a\.b"):
        store.delete(("a.b",), "k")
    with pytest.raises(InvalidNamespaceError):
        store.batch([PutOp(("a.b",), "k", None)])
    assert store.get(("a", "b"), "k") is not None


def test_bad_input_is_refused_and_changes_nothing(store):
    good = PutOp(("u",), "good", {})
    with pytest.raises(EncodeError, match=r"'bad'.*\['f'\].*builtin_function"):
        store.batch([good, PutOp(("u",), "bad", {"f": len})])
    for op, cause in [
        (PutOp(("u",), "a\0b", {}), "NUL"),
        (PutOp(("u",), "k" * 3000, {}), "2600 bytes"),
        (PutOp(("u",), "k", {}, ttl=-1), "ttl"),
        (PutOp(("u", ["x"]), "k", {}), "must be strings"),
        (SearchOp(("u",), limit=-1), "negative"),
        (SearchOp(("u",), filter={"n": {"$like": 1}}), r"\$like"),
        (SearchOp(("u",), filter={"n": {"$in": 1}}), "takes a list"),
    ]:
        with pytest.raises(ValueError, match=cause):
            store.batch([good, op])
    assert store.search(()) == []
    store.put(("u",), random.Random(0).randbytes(1299).hex(), {})


ITEMS = {
    "a": {"n": 1, "size": {"w": 2, "h": 1}, "tags": ["red"], "on": True, "name": "Ann", "day": "2024-03-01"},
    "b": {"n": 2.0, "size": {"w": 3}, "tags": ["blue", "red"], "on": 1, "name": None, "day": "2024-11-01"},
    "c": {"n": "10", "x.y": 0, "rows": [{"id": 7}], "name": "it's 孩"},
    "d": {"n": Level.FIVE, "home": Address("Oslo"), "tags": ("red",), "price": Decimal(3)},
}
FILTERS = [
    ({}, "abcd"),
    ({"n": 1.0}, "a"),
    ({"n": 2}, "b"),
    ({"n": 5, "price": 3}, "d"),
    ({"n": 10}, ""),
    ({"on": True}, "a"),
    ({"on": 1}, "b"),
    ({"name": None}, "bd"),
    ({"name": {"$exists": False}}, "d"),
    ({"name": "it's 孩"}, "c"),
    ({"name": {"$ne": "Ann"}}, "bcd"),
    ({"size": {"w": 2}}, "a"),
    ({"size": {"$eq": {"w": 2}}}, ""),
    ({"size.w": 2}, "a"),
    ({"size": {"w": {"$gte": 3}}}, "b"),
    ({"x.y": 0}, "c"),
    ({"rows[0].id": 7}, "c"),
    ({"tags.1": "red"}, "b"),
    ({"home.city": "Oslo"}, "d"),
    ({"tags": ["red"]}, "ad"),
    ({"tags": {"$eq": ["red"]}}, "ad"),
    ({"n": {"$gt": 1, "$lte": 5}}, "bd"),
    ({"n": {"$gt": 9}}, "c"),
    ({"name": {"$lt": 3}}, ""),
    ({"day": {"$gt": "2024-06"}}, "b"),
    ({"n": {"$in": [1, "10"]}}, "ac"),
    ({"n": {"$in": []}}, ""),
    ({"n": {"$nin": [1, "10"]}}, "bd"),
    ({"$or": [{"n": 1}, {"n": 2}]}, "ab"),
    ({"$and": [{"n": 1}, {"on": False}]}, ""),
]


def test_filters_mean_the_same_everywhere(store):
    store.batch([PutOp(("box",), key, value) for key, value in ITEMS.items()])
    assert [(query, "".join(keys(store.search(("box",), filter=query)))) for query, _ in FILTERS] == FILTERS


def test_skipping_rows_by_their_bytes_never_loses_a_match(store):
    chance = random.Random(1)
    scalars = [0, -0.0, 1, 1.0, True, False, None, -7, 300, 2**40, 2.5, 1e300, "", "1", "é", "x" * 40, Level.FIVE, 5]
    names = ["a", "b", "a.b", "a1", "0", ""]

    def value(depth):
        if depth == 0 or chance.random() < 0.6:
            return chance.choice(scalars)
        return [value(0)] if chance.random() < 0.2 else fields(depth - 1, 3)

    def fields(depth, count):
        return {chance.choice(names): value(depth) for _ in range(count)}

    items = {str(number): fields(2, 4) for number in range(300)}
    store.batch([PutOp(("r",), key, item) for key, item in items.items()])
    matches = 0
    for _ in range(200):
        leaf = chance.choice([value(0), {"$in": [value(0), value(0)]}, fields(0, 1)])
        query = {chance.choice([*names, "a.0", "b[0]"]): leaf}
        expected = sorted(key for key, item in items.items() if compile_filter(query)(item))
        assert keys(store.search(("r",), filter=query, limit=300)) == expected, query
        matches += len(expected)
    assert matches > 1000


def test_skipping_rows_outside_a_range_never_loses_a_match(store):
    chance = random.Random(2)
    edges = [0, 1, 127, 128, 255, 256, 65535, 65536, 2**32, 2**53 - 1]
    numbers = [sign * (edge + step) for edge in edges for step in (0, 0.0, 0.5, -1) for sign in (1, 1, -1)]
    texts = ["2024-03-01", "2024-03-02", "2024-02-29", "2024-03-01T10", "", "7", "1e3", "b", "é", "孩", "x" * 40]
    scalars = [
        *numbers,
        *texts * 4,
        "x" * 39 + "y",
        2**63,
        float("inf"),
        float("nan"),
        True,
        None,
        Level.FIVE,
        b"\xa1a\0",
    ]

    def fields(depth):
        names = chance.sample("abc", chance.randint(1, 3))
        return {name: fields(0) if depth and chance.random() < 0.2 else chance.choice(scalars) for name in names}

    items = {str(number): fields(1) for number in range(400)}
    store.batch([PutOp(("r",), key, item) for key, item in items.items()])
    matches = 0
    for limit in scalars:
        for operator in ("$lt", "$lte", "$gt", "$gte"):
            query = chance.choice([{"a": {operator: limit}}] * 3 + [{"b": {"a": {operator: limit}}}])
            expected = sorted(key for key, item in items.items() if compile_filter(query)(item))
            assert keys(store.search(("r",), filter=query, limit=400)) == expected, query
            matches += len(expected)
    assert matches > 10_000


def test_pages_add_up(store, kind):
    store.batch([PutOp(("p", str(n % 3)) if n % 4 else ("p",), str(n), {"n": n, "odd": n % 2}) for n in range(1300)])
    for query, total, size in [(None, 1300, 170), ({"odd": 1}, 650, 90), ({"n": {"$in": [3, 640, 1299]}}, 3, 1)]:
        everything = store.search(("p",), filter=query, limit=2**40)
        pages = [store.search(("p",), filter=query, limit=size, offset=n) for n in range(0, total + size, size)]
        assert len(everything) == total
        assert [item for page in pages for item in page] == everything
    assert keys(store.search(("p",), filter={"n": {"$gt": 600, "$lt": 603}}, limit=5)) == ["601", "602"]
    assert store.search(("p",), limit=0) == []


@pytest.mark.parametrize("kind", ["postgres"])
@pytest.mark.parametrize("namespaces", [3, 16, 17, 400])
def test_a_page_of_crowded_namespaces_holds_their_newest_items(store, clock, namespaces):
    chance = random.Random(namespaces)
    places = [("p",), *(("p", str(n)) for n in range(1, namespaces))]
    ops = [PutOp(chance.choice(places), str(n), {"n": n % 40}, ttl=1 if n % 7 == 0 else None) for n in range(1500)]
    store.batch([*ops, PutOp(("o",), "before", {"n": 1}), PutOp(("q",), "after", {"n": 1})])
    clock(2)
    for query in (None, {"n": 1}, {"n": {"$gt": 30}}):
        expected = [op.key for op in reversed(ops) if not op.ttl and compile_filter(query or {})(op.value)]
        for offset, limit in [(0, 1), (0, 10), (25, 10), (0, 300)]:
            found = store.search(("p",), filter=query, offset=offset, limit=limit)
            assert [item.key for item in found] == expected[offset : offset + limit]


def test_order_is_langgraphs_for_that_store(store, kind):
    for key in "bcab":
        store.put(("u",), key, {})
    assert "".join(item.key for item in store.search(("u",))) == ("bca" if kind == "memory" else "bac")


def test_list_namespaces(store):
    names = [("a",), ("a", "b", "c"), ("a", "b", "d"), ("a", "x", "c"), ("a-",), ("b", "c")]
    store.batch([PutOp(name, key, {}) for name in reversed(names) for key in "12"])
    assert store.list_namespaces() == names
    assert store.list_namespaces(prefix=("a",)) == names[:4]
    assert store.list_namespaces(prefix=("a", "*", "c")) == [names[1], names[3]]
    assert store.list_namespaces(prefix=("a",), suffix=("*", "c")) == [names[1], names[3]]
    assert store.list_namespaces(max_depth=1) == [("a",), ("a-",), ("b",)]
    assert store.list_namespaces(max_depth=2, offset=1, limit=2) == [("a", "b"), ("a", "x")]


def test_batch_reads_first_then_writes(store):
    store.put(("u",), "old", {"v": 0})
    ops = [PutOp(("u",), "k", {"v": 1}), GetOp(("u",), "k"), PutOp(("u",), "k", {"v": 2}), PutOp(("u",), "old", None)]
    *results, old, found, names = store.batch(iter([*ops, GetOp(("u",), "old"), SearchOp(()), ListNamespacesOp()]))
    assert (results, old.value, keys(found), names) == ([None] * 4, {"v": 0}, ["old"], [("u",)])
    assert [(item.key, item.value) for item in store.search(())] == [("k", {"v": 2})]
    assert store.batch([]) == []


def test_a_large_batch_keeps_the_creation_times_of_what_it_replaces(store):
    store.batch([PutOp(("u",), str(n), {}) for n in range(0, 150, 2)])
    before = {item.key: item.created_at for item in store.search(("u",), limit=150)}
    store.batch([PutOp(("u",), str(n), {"n": n}) for n in range(150)])
    items = store.search(("u",), limit=150)
    assert sorted((int(item.key), item.value["n"]) for item in items) == [(n, n) for n in range(150)]
    assert [item.created_at for item in items] == [before.get(item.key, item.updated_at) for item in items]


def test_items_expire(opened, clock):
    store = opened(ttl={"default_ttl": 10})
    store.put(("u",), "kept", {}, ttl=None)
    store.put(("u",), "long", {}, ttl=60)
    store.put(("u", "brief"), "default", {})
    store.put(("u",), "spared", {})
    store.put(("u",), "spared", {}, ttl=None)
    clock(11)
    assert store.get(("u", "brief"), "default") is None
    assert store.list_namespaces() == [("u",)]
    assert keys(item for n in range(4) for item in store.search((), limit=1, offset=n)) == ["kept", "long", "spared"]
    assert (store.sweep_ttl(), store.sweep_ttl()) == (1, 0)


def test_reading_extends_a_life_unless_told_not_to(opened, clock):
    store = opened(ttl={"default_ttl": 10})
    for key in ("got", "found", "peeked"):
        store.put((key,), key, {})
    clock(8)
    written = store.get(("got",), "got").updated_at
    store.search(("found",))
    store.get(("peeked",), "peeked", refresh_ttl=False)
    store.search((), refresh_ttl=False)
    clock(8)
    store.ttl_config["refresh_on_read"] = False
    assert keys(store.search(())) == ["found", "got"]
    assert store.get(("got",), "got").updated_at == written
    clock(3)
    assert store.search(()) == []


def test_writing_sweeps_and_an_expired_item_starts_afresh(store, clock):
    store.put(("u",), "gone", {}, ttl=0.1)
    store.put(("u",), "again", {}, ttl=0.1)
    clock(0.2)
    store.put(("u",), "again", {})
    item = store.get(("u",), "again")
    assert item.created_at == item.updated_at
    clock(2)
    store.put(("u",), "new", {})
    assert store.sweep_ttl() == 0


def test_sweeper(store, clock):
    store.put(("u",), "k", {}, ttl=1)
    clock(2)
    finished = store.start_ttl_sweeper(0.0002)
    swept = store._backend.sweep
    counts = []
    store._backend.sweep = lambda: counts.append(swept())
    while not counts:
        time.sleep(0.01)
    assert store.stop_ttl_sweeper() and finished.done()
    assert swept() == 0


async def test_async_callers(store):
    await asyncio.gather(*(store.aput(("u",), str(n), {"n": n}) for n in range(100)))
    await store.adelete(("u",), "0")
    assert [item.value["n"] for item in await asyncio.gather(*(store.aget(("u",), n) for n in "321"))] == [3, 2, 1]
    assert len(await store.asearch(("u",), limit=200)) == len(store.search(("u",), limit=200)) == 99
    assert await store.alist_namespaces() == [("u",)]


async def test_one_async_callers_mistake_fails_it_alone(store):
    puts = [store.aput(("u",), str(n), {"v": len if n == 3 else n}) for n in range(9)]
    outcomes = await asyncio.gather(*puts, return_exceptions=True)
    assert [n for n, outcome in enumerate(outcomes) if outcome is not None] == [3]
    assert keys(store.search(("u",))) == list("01245678")


async def test_async_writes_to_one_key_land_in_the_order_of_their_calls(store):
    await asyncio.gather(
        *(store.aput(("u",), "gone", {}), store.adelete(("u",), "gone")),
        *(store.adelete(("u",), "back"), store.aput(("u",), "back", {"n": 1}), store.aput(("u",), "back", {"n": 2})),
    )
    assert [(item.key, item.value) for item in await store.asearch(("u",))] == [("back", {"n": 2})]


async def test_an_async_put_is_dated_when_it_lands(store):
    async def sync_put():
        store.put(("u",), "k", {})

    await asyncio.gather(store.aput(("u",), "k", {}), sync_put())
    item = store.get(("u",), "k")
    assert item.created_at < item.updated_at


@pytest.mark.parametrize("count", [1, 2, 3, 63, 64, 131])
def test_a_batch_of_any_length_may_mix_sizes_and_lifetimes(store, clock, count):
    for turn in range(3):
        values = {str(n): {"text": str(turn) * [0, 300, 70_000][(n + turn // 2) % 3]} for n in range(count)}
        lifetimes = {key: [None, 1][(int(key) + turn) % 2] for key in values}
        store.batch([PutOp(("u",), key, value, ttl=lifetimes[key]) for key, value in values.items()])
        assert {item.key: item.value for item in store.search(("u",), limit=200)} == values
    clock(2)
    assert {item.key for item in store.search(("u",), limit=200)} == {key for key in values if not lifetimes[key]}


def test_threads_share_a_store(store):
    def work(name):
        for n in range(25):
            store.put(("u", name), str(n), {"n": n})
            store.put(("u",), "shared", {"by": name * (n + 1)})
            assert len(store.search(("u", name), limit=99)) == n + 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, "abcd"))
    assert len(store.search(("u",), limit=999)) == 101
