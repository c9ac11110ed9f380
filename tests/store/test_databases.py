"""What only the stores on databases do: last, erase, and open in several ways."""

import asyncio
import dataclasses
import random
import sqlite3
import struct
import sys
import types
from contextlib import closing
from pathlib import Path

import aiosqlite
import psycopg
import pytest
import redis

from rondel.errors import DecodeError, StorageError
from rondel.store import open_store
from rondel.store.base import PutOp
from rondel.store.postgres import PostgresStore
from rondel.store.postgres.aio import AsyncPostgresStore
from rondel.store.redis import RedisStore
from rondel.store.redis.aio import AsyncRedisStore
from rondel.store.sqlite import SqliteStore
from rondel.store.sqlite.aio import AsyncSqliteStore
from tests.store.conftest import DATABASES, WORDS


@pytest.fixture(params=DATABASES)
def kind(request):
    return request.param


def file_bytes(path):
    return b"".join(file.read_bytes() for file in Path(path).parent.iterdir())


def test_a_reader_sees_writes_and_makes_none(opened, kind, location, clock):
    if kind == "sqlite":
        sqlite3.connect(location).execute("CREATE TABLE other (x)").connection.close()
    reader = opened(read_only=True)
    assert (reader.search(()), reader.list_namespaces(), reader.get(("u",), "k")) == ([], [], None)
    opened().put(("u",), "k", {"v": 1}, ttl=10)
    clock(8)
    assert reader.get(("u",), "k").value == {"v": 1}
    for change in (lambda: reader.put(("u",), "x", {}), lambda: reader.delete(("u",), "k"), reader.sweep_ttl):
        with pytest.raises(StorageError, match="read-only"):
            change()
    clock(8)
    assert reader.get(("u",), "k") is None


def test_a_missing_class_is_named_and_a_reader_shows_its_fields(opened, monkeypatch):
    module = types.ModuleType("short_lived")
    module.Pet = dataclasses.make_dataclass("Pet", ["name"], namespace={"__module__": "short_lived"})
    module.Pet.__module__ = "short_lived"
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "short_lived", module)
        opened().put(("u",), "k", {"pet": module.Pet("Rex")})
    with pytest.raises(DecodeError, match=r"Item 'k' in \('u',\).*short_lived\.Pet"):
        opened().get(("u",), "k")
    assert opened(read_only=True).get(("u",), "k").value == {"pet": {"name": "Rex"}}


async def test_async_names_open_as_langgraphs_do(kind, location):
    cls = {"sqlite": AsyncSqliteStore, "postgres": AsyncPostgresStore, "redis": AsyncRedisStore}[kind]
    async with cls.from_conn_string(location, ttl={"default_ttl": 5}) as store:
        await store.setup()
        sweeper = await store.start_ttl_sweeper()
        await store.aput(("u",), "k", {"v": 1})
        assert await store.sweep_ttl() == 0
        assert await store.stop_ttl_sweeper()
        await sweeper
    bare = cls.from_conn_string(location)
    assert bare.get(("u",), "k").value == {"v": 1}
    bare.close()


async def test_stores_open_on_the_users_connections(sqlite_url, postgres_url, redis_url):
    with psycopg.connect(postgres_url) as connection, redis.from_url(redis_url, decode_responses=True) as client:
        async with aiosqlite.connect(sqlite_url) as lite:
            stores = [
                SqliteStore(sqlite3.connect(":memory:")),
                AsyncSqliteStore(lite),
                PostgresStore(connection),
                PostgresStore.from_conn_string(postgres_url, pipeline=True, pool_config={"max_size": 2}),
                RedisStore(client),
                AsyncRedisStore(redis_client=client),
            ]
            for number, store in enumerate(stores):
                with store:
                    await store.aput(("u",), "k", {"v": number})
                    assert store.get(("u",), "k").value == {"v": number}


def test_what_is_deleted_from_sqlite_is_gone_from_its_files(sqlite_url):
    chance = random.Random(0)
    marked = {"embed": lambda texts: [[float(text[7:12]) + 0.123] * 8 for text in texts], "fields": ["text"]}
    with open_store(sqlite_url, marked) as store:
        alive, used = {}, 0
        for _ in range(30):
            ops = []
            for key in chance.sample(range(400), 100):
                used += 1
                text = f"secret-{used:05}-" + "x" * chance.choice([0, 90, 700, 5000])
                alive[key] = used if chance.random() < 0.7 else None
                ops.append(PutOp(("u",), str(key), alive[key] and {"text": text}))
            store.batch(ops)
        items = store.search(("u",), limit=400)
        assert {int(item.key): int(item.value["text"][7:12]) for item in items} == {k: n for k, n in alive.items() if n}
        stored, kept = file_bytes(sqlite_url), set(alive.values()) - {None}
        assert {n for n in range(1, used + 1) if b"secret-%05d" % n in stored} == kept
        assert {n for n in range(1, used + 1) if struct.pack("<f", n + 0.123) * 4 in stored} == kept
    assert Path(sqlite_url).stat().st_size < 1_500_000  # Slots are used again: 2,100 values were written, 3 MB in all.


@pytest.mark.parametrize("items_analyzed", [1, 2, 5])
@pytest.mark.parametrize("changed", [1, 2, 8, 64])
def test_stale_statistics_make_no_sqlite_write_scan_a_table(items_analyzed, changed):
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
        store = SqliteStore(connection)
        store.batch([PutOp(("u",), str(n), {"n": n}) for n in range(items_analyzed)])
        connection.execute("ANALYZE")
        store.batch([PutOp(("u",), str(n), {"n": n}) for n in range(10_000)])
        thousands_of_steps = []
        connection.set_progress_handler(lambda: thousands_of_steps.append(1), 1000)
        for value in ({"n": -1}, {"n": "x" * 99}, None):
            store.batch([PutOp(("u",), str(n), value) for n in range(changed)])
        assert len(thousands_of_steps) < 5 + changed


def test_what_is_deleted_from_a_server_leaves_no_row(postgres_url, redis_url, clock):
    for url in (postgres_url, redis_url):
        with open_store(url, WORDS) as store:
            store.put(("family", "ann"), "a", {"text": "fever"}, ttl=100)
            store.put(("family", "ann"), "b", {"text": "cough"}, ttl=1)
            store.delete(("family", "ann"), "a")
            clock(2)
            assert store.sweep_ttl() == 1
    with psycopg.connect(postgres_url) as connection, redis.from_url(redis_url) as client:
        assert not connection.execute(
            "SELECT key FROM rondel_store UNION SELECT key FROM rondel_store_vectors"
        ).rowcount
        assert sorted(client.keys()) == [b"rondel:formats", b"rondel:store:clock"]


def test_many_start_at_once_on_an_empty_database(opened):
    stores = [opened(index=WORDS) for _ in range(6)]

    async def start():
        await asyncio.gather(*(store.aput(("u",), str(n), {"text": "x"}) for n, store in enumerate(stores)))

    asyncio.run(start())
    assert len(stores[0].search(("u",), query="x")) == 6
