"""Search by meaning, on every backend and with pgvector."""

import asyncio
import subprocess
import sys

import numpy as np
import pytest

from rondel.store import matrix, open_store, vectors
from rondel.store.base import PutOp
from rondel.store.memory import InMemoryStore
from rondel.store.postgres import pgvector
from tests.store.conftest import DATABASES, WORDS, embed_words

POINTS = np.random.default_rng(0).normal(size=(700, 16)).astype("f4")
NUMBERED = {"dims": 16, "fields": ["n"], "embed": lambda texts: [POINTS[int(text)] for text in texts]}


@pytest.fixture(params=["memory", *DATABASES, "pgvector"])
def kind(request):
    return request.param


def found(store, query, namespace=("u",), **options):
    return [item.key for item in store.search(namespace, query=query, **options)]


def fill(store):
    store.batch([PutOp(("u", str(n % 7)), str(n), {"n": n, "rare": n % 100 == 5}) for n in range(600)])


def by_brute_force(query, distance="cosine"):
    points, wanted = POINTS[:600].astype("f8"), POINTS[query].astype("f8")
    scores = {
        "cosine": points @ wanted / np.linalg.norm(points, axis=1) / np.linalg.norm(wanted),
        "l2": -np.linalg.norm(points - wanted, axis=1),
        "inner_product": points @ wanted,
    }[distance]
    return [int(n) for n in np.argsort(-scores)], scores


@pytest.mark.parametrize("distance", ["cosine", "l2", "inner_product"])
def test_results_are_exact(opened, distance):
    store = opened(index=NUMBERED | {"distance_type": distance})
    fill(store)
    order, scores = by_brute_force(650, distance)
    for namespace, options, expected in [
        (("u",), {}, order[:10]),
        (("u",), {"offset": 595}, order[595:]),
        (("u", "3"), {"offset": 2}, [n for n in order if n % 7 == 3][2:12]),
        (("u",), {"filter": {"rare": False}}, [n for n in order if n % 100 != 5][:10]),
        (("u",), {"filter": {"rare": True}, "limit": 4}, [n for n in order if n % 100 == 5][:4]),
        (("u",), {"filter": {"rare": "never"}}, []),
        (("nobody",), {}, []),
    ]:
        items = store.search(namespace, query="650", **options)
        assert [int(item.key) for item in items] == expected
        assert [item.score for item in items] == pytest.approx(list(scores[expected]), abs=1e-4)


@pytest.mark.parametrize("distance", ["cosine", "l2", "inner_product"])
def test_search_works_without_numpy(monkeypatch, distance):
    monkeypatch.setattr(vectors, "new_matrix", matrix.Matrix)
    store = InMemoryStore(index=NUMBERED | {"distance_type": distance})
    fill(store)
    order, _ = by_brute_force(650, distance)
    assert found(store, "650") == [str(n) for n in order[:10]]
    store.delete(("u", str(order[0] % 7)), str(order[0]))
    assert found(store, "650", limit=1) == [str(order[1])]


def test_search_follows_every_change(opened, kind, clock):
    reader = opened(index=WORDS)
    writer = reader if kind == "memory" else opened(index=WORDS)
    assert found(reader, "pear") == []
    writer.batch([PutOp(("u",), f"filler{n}", {"text": "pear plum fig date"}) for n in range(3)])
    for key in ("deleted", "rewritten", "unindexed", "expired"):
        writer.put(("u",), key, {"text": "pear"}, ttl=1 if key == "expired" else None)
    assert found(reader, "pear", limit=4, refresh_ttl=False) == ["deleted", "rewritten", "unindexed", "expired"]
    writer.delete(("u",), "deleted")
    writer.put(("u",), "rewritten", {"text": "kiwi"})
    writer.put(("u",), "unindexed", {"text": "pear"}, index=False)
    writer.put(("u", "sub"), "added", {"text": "pear plum"})
    writer.put(("v",), "elsewhere", {"text": "pear"})
    clock(2)
    assert found(reader, "pear", limit=2) == ["added", "filler0"]
    assert found(reader, "kiwi", limit=1) == ["rewritten"]
    assert ("unindexed" in found(reader, "pear")) == (kind == "memory")


def test_an_item_that_is_rewritten_during_every_search_is_still_found(sqlite_url):
    with open_store(sqlite_url, WORDS) as reader, open_store(sqlite_url, WORDS) as writer:
        writer.put(("u",), "calm", {"text": "pear plum"})
        writer.put(("u",), "busy", {"text": "pear"})
        get = reader._backend.get
        reader._backend.get = lambda addresses: writer.put(("u",), "busy", {"text": "pear"}) or get(addresses)
        assert found(reader, "pear") == found(reader, "pear") == ["busy", "calm"]


def test_an_item_scores_as_its_best_text_and_appears_once(opened):
    store = opened(index=WORDS)
    store.put(("u",), "book", {"pages": [f"pear pear pear word{n}" for n in range(30)] + ["pear"]}, ["pages[*]"])
    store.put(("u",), "note", {"text": "pear plum fig"})
    store.put(("u",), "blank", {"text": ""})
    items = store.search(("u",), query="pear", limit=3)
    assert [(item.key, round(item.score, 3)) for item in items] == [("book", 1), ("note", 0.577), ("blank", 0)]


def test_equal_scores_page_without_overlap(opened):
    store = opened(index=WORDS)
    store.batch([PutOp(("u",), str(n), {"text": "pear plum fig"}) for n in range(50)])
    pages = [key for n in range(0, 50, 7) for key in found(store, "pear date", limit=7, offset=n)]
    assert pages == [str(n) for n in range(50)]


def test_another_model_is_an_error_that_says_so(opened):
    width = [3]
    store = opened(index={"dims": 3, "embed": lambda texts: [[1.0] * width[0] for _ in texts]})
    store.put(("u",), "old", {"text": "x"})
    width[0] = 4
    with pytest.raises(ValueError, match=r"'old'.* 3 numbers and the query as 4"):
        found(store, "x")
    store.put(("u",), "old", {"text": "x"})
    assert found(store, "x") == ["old"]


@pytest.mark.parametrize("reply", [[], [[]], [[float("nan")]], [["a"]], [1.0], [[1e300]]], ids=repr)
def test_a_bad_embedding_stores_nothing(reply):
    store = InMemoryStore(index={"dims": 1, "embed": lambda texts: reply})
    with pytest.raises(ValueError, match="embedding model"):
        store.put(("u",), "k", {"text": "x"})
    assert store.get(("u",), "k") is None


async def test_an_async_model_serves_both_callers_and_is_called_once_for_a_crowd(sqlite_url):
    calls = []

    async def embed(texts):
        calls.append(texts)
        return embed_words(texts)

    with open_store(sqlite_url, WORDS | {"embed": embed}) as store:
        await asyncio.gather(*(store.aput(("u",), word, {"text": word}) for word in ("pear", "plum")))
        assert calls == [["pear", "plum"]]
        assert found(store, "plum") == [item.key for item in await store.asearch(("u",), query="plum")]


def test_a_warm_search_sees_another_process(sqlite_url):
    with open_store(sqlite_url, {"embed": lambda texts: [[1, len(text)] for text in texts], "fields": ["t"]}) as store:
        store.put(("u",), "mine", {"t": "xx"})
        assert found(store, "x") == ["mine"]
        program = f"""from rondel.store import open_store
store = open_store({sqlite_url!r}, {{"embed": lambda texts: [[1, 1]]}})
store.put(("u",), "theirs", {{}})
store.delete(("u",), "mine")"""
        subprocess.run([sys.executable, "-c", program], check=True)
        assert found(store, "x") == ["theirs"]


def test_cached_vectors_are_bounded(monkeypatch):
    monkeypatch.setattr(vectors, "MAX_CACHED_BYTES", 10_000)
    store = InMemoryStore(index=NUMBERED)
    fill(store)
    for part in "01234560":
        assert len(found(store, "1", ("u", part))) == 10
    assert len(store._vectors._recent) == 1
    for _ in range(8):
        fill(store)
        found(store, "1")
    assert len(store._vectors._recent["u.", 16].owners) < 3000


def test_pgvector_takes_over_a_store_that_began_without_it(pgvector_url):
    with open_store(pgvector_url, WORDS) as early, open_store(pgvector_url, WORDS) as late:
        early._backend._pgvector = None
        early.put(("u",), "before", {"text": "pear"})
        assert found(late, "pear") == ["before"]
        assert late._backend._pgvector.is_installed and not late._vectors._recent
        early.put(("u",), "after", {"text": "plum"})
        assert found(late, "plum") == found(early, "plum") == ["after", "before"]


@pytest.mark.parametrize(
    "ann", [{"kind": "hnsw", "m": 8}, {"vector_type": "halfvec"}, {"kind": "ivfflat", "nlist": 10}], ids=str
)
def test_an_approximate_index_serves_large_namespaces_and_fills_the_page(pgvector_url, ann, monkeypatch):
    monkeypatch.setattr(pgvector, "FEW_VECTORS", 200)
    with open_store(pgvector_url, NUMBERED) as unindexed:
        fill(unindexed)
        unindexed.put(("u", "lonely"), "699", {"n": 699})
    url = f"{pgvector_url}?options=-cenable_seqscan%3Doff"  # The table is too small for an index to pay.
    with open_store(url, NUMBERED | {"ann_index_config": ann}) as store:
        store.setup()
        query = store._backend.db.query
        query("ANALYZE")
        for _ in range(15):  # The server may change its plan after ten calls.
            keys = found(store, "42", limit=50)
            assert (keys[0], len(keys)) == ("42", 50)
        assert found(store, "42", ("u", "lonely")) == ["699"]
        query("SELECT pg_stat_force_next_flush()")
        used = "SELECT idx_scan, idx_tup_read FROM pg_stat_user_indexes WHERE indexrelname LIKE '%cosine_16'"
        assert query(used) == [(15, 15 * 100)]  # With pgvector's own settings, an index gives fewer candidates.
        assert query("SELECT current_setting('hnsw.ef_search'), current_setting('ivfflat.probes')") == [("40", "1")]
