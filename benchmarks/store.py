"""Times rondel's stores beside LangGraph's, in one run.

    python benchmarks/store.py [memory] [sqlite] [postgres] [pgvector] [redis] [large]

Each figure is the best of five rounds of wall time, with the two stores taking turns. A floor is the part of the job
that no store could leave out, done with the bare libraries. The goal is a ratio of 2, except where even the floor
misses it. The exit status is 1 when a row is short.
"""

import asyncio
import itertools
import json
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))

from rondel.codec.plain import glance_at, is_exact
from rondel.store import open_store
from rondel.store.base import Item
from rondel.store.memory import InMemoryStore
from tests.servers import PostgresServer, RedisServer
from tests.store.pgvector import server_with_pgvector

ITEMS, USERS, DIMS = 10_000, 10, 384
POINTS = np.random.default_rng(0).normal(size=(100_100, DIMS)).astype("f4")
INDEX = {"dims": DIMS, "fields": ["n"], "embed": lambda texts: [POINTS[int(text)].tolist() for text in texts]}
QUERY = "100050"
GOAL = 2
KEYS = itertools.count()

short = []


def value(n):
    return {"n": n, "kind": f"kind{n % 3}", "text": f"note {n} " + "x" * 200, "tags": ["a", "b"]}


def exact_copy(value):
    """The quickest copy that brings back the same types. Pickling takes longer."""
    return data if is_exact(value, data := glance_at(value)) else None


def fill(store, count):
    if type(store).__module__.startswith("rondel"):
        from rondel.store.base import PutOp
    else:
        from langgraph.store.base import PutOp
    for start in range(0, count, 500):
        store.batch([PutOp(("users", str(n % USERS)), str(n), value(n)) for n in range(start, start + 500)])
    return store


def seconds_each(job):
    started, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < 0.15:
        for _ in range(calls // 4 + 1):
            job()
            calls += 1
    return elapsed / calls


def report(backend, name, ours, theirs=None, floor=None, goal=GOAL):
    rounds = [[job and seconds_each(job) * 1e6 for job in (ours, theirs, floor)] for _ in range(5)]
    ours, theirs, floor = (times[0] and min(times) for times in zip(*rounds, strict=True))
    cells = [f"{ours:,.1f}", theirs and f"{theirs:,.1f}", theirs and f"{theirs / ours:.1f}x", floor and f"{floor:,.1f}"]
    print(f"| {backend} | {name} | {' | '.join(cell or '' for cell in cells)} |", flush=True)
    if theirs and theirs / ours < goal and not (floor and theirs / floor < goal):
        short.append(f"{backend} {name} {theirs / ours:.1f}/{goal}")


def jobs(store):
    return {
        "get": lambda: store.get(("users", "3"), "503"),
        "search 10 of 1,000": lambda: store.search(("users", "3")),
        "search 10 of 10,000 below": lambda: store.search(("users",)),
        "filter, 1 in 3 match": lambda: store.search(("users", "3"), filter={"kind": "kind1"}),
        "filter, 1 in 1,000 match": lambda: store.search(("users", "3"), filter={"n": 503}),
        "range filter, no match": lambda: store.search(("users", "3"), filter={"n": {"$lt": 0}}),
        "list namespaces": lambda: store.list_namespaces(prefix=("users",)),
        "put": lambda: store.put(("new",), str(next(KEYS)), value(1)),
    }


def compare(backend, ours, theirs, floors):
    ours, theirs = jobs(fill(ours, ITEMS)), jobs(fill(theirs, ITEMS)) if theirs else {}
    for name, job in ours.items():
        report(backend, name, job, theirs.get(name), floors.get(name))


def by_meaning(store):
    return partial(fill(store, ITEMS).search, ("users",), query=QUERY)


def compare_by_meaning(backend, *stores):
    report(backend, "top 10 of 10,000 vectors", *map(by_meaning, stores))


async def gets_in_turn(store):
    for _ in range(100):
        await store.aget(("users", "3"), "503")


async def puts_in_turn(store):
    for _ in range(100):
        await store.aput(("new",), str(next(KEYS)), value(1))


def memory(stack):
    from langgraph.store.memory import InMemoryStore as Theirs

    decode, data = msgspec.msgpack.decode, glance_at(value(1))
    now = datetime.now(UTC)

    def copies(count):
        return [
            Item(value=decode(data), key="k", namespace=("u",), created_at=now, updated_at=now) for _ in range(count)
        ]

    def keep(namespace, key, value):
        """Checks the address, copies the value, and notes when the item was made and when written."""
        if namespace in kept and key.isprintable():
            old, moment = kept[namespace].get(key), time.time_ns()
            kept[namespace][key] = (exact_copy(value), old[1] if old else moment, moment)

    kept = {("new",): {}}
    floors = {"put": lambda: keep(("new",), str(next(KEYS)), value(1)), "get": partial(copies, 1)}
    floors |= dict.fromkeys(["search 10 of 1,000", "search 10 of 10,000 below"], partial(copies, 10))
    compare("memory", InMemoryStore(), Theirs(), floors)

    async def get(namespace, key):
        return copies(1)

    async def put(namespace, key, value):
        keep(namespace, key, value)

    run = stack.enter_context(asyncio.Runner()).run
    kept[("new",)] = {}
    stores = fill(InMemoryStore(), ITEMS), fill(Theirs(), ITEMS), SimpleNamespace(aget=get, aput=put)
    for name, job in {"100 async gets in turn": gets_in_turn, "100 async puts in turn": puts_in_turn}.items():
        report("memory", name, *(lambda job=job, store=store: run(job(store)) for store in stores))
    compare_by_meaning("memory", InMemoryStore(index=INDEX), Theirs(index=INDEX))


def sqlite(stack):
    from langgraph.store.sqlite import SqliteStore as Theirs

    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    ours = stack.enter_context(open_store(folder / "ours.db"))
    theirs = stack.enter_context(Theirs.from_conn_string(str(folder / "theirs.db")))
    bare = sqlite3.connect(folder / "bare.db", isolation_level=None, check_same_thread=False)
    stack.callback(bare.close)
    bare.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
    compare("SQLite", ours, theirs, sql_floors(bare, "?"))
    compare_async(stack, ours, folder / "theirs.db", bare)


def sql_floors(bare, mark):
    bare.execute("CREATE TABLE t (k text PRIMARY KEY, space text, n int, v text)")
    bare.execute("CREATE INDEX spaces ON t (space)")
    insert, counter = f"INSERT INTO t VALUES ({', '.join([mark] * 4)})", itertools.count(ITEMS)
    bare.execute("BEGIN")
    bare.cursor().executemany(insert, [(str(n), f"users.{n % USERS}", n, "x" * 250) for n in range(ITEMS)])
    bare.execute("COMMIT")
    select = f"SELECT v FROM t WHERE k = {mark}"
    return {
        "put": lambda: bare.execute(insert, (str(next(counter)), "new", 0, "x" * 250)),
        "get": lambda: bare.execute(select, ["503"]).fetchall(),
    }


def jsonb_floors(bare):
    """The server's own test of one field, in each of a namespace's values."""
    bare.execute("CREATE TABLE j (space text, v jsonb); CREATE INDEX ON j (space)")
    rows = [(f"users.{n % USERS}", json.dumps(value(n))) for n in range(ITEMS)]
    bare.cursor().executemany("INSERT INTO j VALUES (%s, %s)", rows)

    def having(test):
        sql = f"SELECT v FROM j WHERE space = 'users.3' AND v -> 'n' {test} LIMIT 10"
        return lambda: bare.execute(sql).fetchall()

    return {"filter, 1 in 1,000 match": having("= '503'"), "range filter, no match": having("< '0'")}


def compare_async(stack, ours, path, bare):
    from langgraph.store.sqlite import AsyncSqliteStore as Theirs

    run = stack.enter_context(asyncio.Runner()).run
    opening = Theirs.from_conn_string(str(path))
    theirs = run(opening.__aenter__())
    stack.callback(lambda: run(opening.__aexit__(None, None, None)))

    async def puts(store):
        await asyncio.gather(*(store.aput(("crowd",), str(n), value(n)) for n in range(100)))

    bare.execute("CREATE TABLE c (space, k, v, created, updated, PRIMARY KEY (space, k)) WITHOUT ROWID")
    upsert = f"""INSERT INTO c VALUES {", ".join(["(?, ?, ?, ?, ?)"] * 100)}
        ON CONFLICT DO UPDATE SET v = excluded.v, updated = excluded.updated"""

    def beside_theirs(name, job, floor=None, goal=GOAL):
        report("SQLite", name, lambda: run(job()), lambda: run(puts(theirs)), floor and (lambda: run(floor())), goal)

    report("SQLite", "100 async gets in turn", lambda: run(gets_in_turn(ours)), lambda: run(gets_in_turn(theirs)))
    beside_theirs("100 async puts at once", partial(puts, ours), partial(bare_puts, partial(bare.execute, upsert)))
    beside_theirs("the same as bare SQL on rondel's tables", partial(bare_puts, on_our_tables(ours)), goal=0)


async def bare_puts(commit):
    """Each caller copies its value, and waits for the one flushed commit, which is made off the loop."""
    cells, saved = [], asyncio.get_running_loop().create_future()

    async def put(key, value):
        cells.extend(("crowd.", key, exact_copy(value), moment := time.time_ns() // 1000, moment))
        await saved

    async def save():
        saved.set_result(await asyncio.to_thread(commit, cells) and None)

    await asyncio.gather(*(put(str(n), value(n)) for n in range(100)), save())


def on_our_tables(store):
    """What the slots and the newest-first index cost by themselves: no checks, and each value stays in its slot."""
    database = store._backend.db
    slot_of = dict(database.query("SELECT key, slot FROM rondel_store WHERE namespace = 'crowd.'"))
    slots, pairs = [slot_of[str(n)] for n in range(100)], ", ".join(["(?, ?)"] * 100)
    find = f"""SELECT group_concat(slot) FROM (VALUES {pairs})
        CROSS JOIN rondel_store ON namespace = column1 AND key = column2"""
    overwrite = f"INSERT INTO rondel_store_values VALUES {pairs} ON CONFLICT DO UPDATE SET data = excluded.data"
    save = "INSERT OR REPLACE INTO rondel_store VALUES " + ", ".join(["(?,?,?,?,?,?,NULL,NULL,NULL,0,0,NULL)"] * 100)

    def commit(cells):
        spaces, keys, values, created, updated = (cells[start::5] for start in range(5))
        with database.transaction() as connection:
            for sql, columns in (
                (find, (spaces, keys)),
                (overwrite, (slots, [data.ljust(240, b"\0") for data in values])),
                (save, (spaces, keys, slots, map(len, values), created, updated)),
            ):
                connection.execute(sql, [*itertools.chain.from_iterable(zip(*columns, strict=True))]).fetchall()

    return commit


def on_postgres(stack, server, **options):
    from langgraph.store.postgres import PostgresStore as Theirs

    theirs = stack.enter_context(Theirs.from_conn_string(server.new_database(), **options))
    theirs.setup()
    return stack.enter_context(open_store(server.new_database(), **options)), theirs


def postgres(stack):
    import psycopg

    server = stack.enter_context(PostgresServer())
    bare = stack.enter_context(psycopg.connect(server.url(), autocommit=True))
    compare("PostgreSQL", *on_postgres(stack, server), sql_floors(bare, "%s") | jsonb_floors(bare))
    compare_by_meaning("PostgreSQL", stack.enter_context(open_store(server.new_database(), INDEX)))


def pgvector(stack):
    import psycopg

    server = stack.enter_context(server_with_pgvector())
    for kind in ("flat", "hnsw"):
        ours, theirs = on_postgres(stack, server, index=INDEX | {"ann_index_config": {"kind": kind}})
        searches = by_meaning(ours), by_meaning(theirs)
        bare = stack.enter_context(psycopg.connect(ours.conn, autocommit=True))
        for connection in (bare, theirs.conn):
            connection.execute("VACUUM ANALYZE")  # The server would, at some moment during the rounds.
        floor = hnsw_floor(bare) if kind == "hnsw" else None
        report("pgvector", f"top 10 of 10,000 vectors, {kind}", *searches, floor)


def hnsw_floor(bare):
    """The index's ten best, with their values, at rondel's recall: it weighs 100 candidates, and LangGraph 40."""
    bare.execute("SET hnsw.ef_search = 100")
    sql = f"""SELECT value FROM rondel_store JOIN (
        SELECT namespace, key FROM rondel_store_vectors WHERE vector_dims(embedding) = {DIMS}
        ORDER BY embedding::vector({DIMS}) <=> %s::vector LIMIT 10) near USING (namespace, key)"""
    return lambda: bare.execute(sql, [msgspec.json.encode(INDEX["embed"]([QUERY])[0]).decode()]).fetchall()


def redis(stack):
    """LangGraph's Redis store needs modules that plain Redis lacks, so there is only the floor to compare with."""
    from redis import Redis

    server = stack.enter_context(RedisServer())
    bare = stack.enter_context(Redis.from_url(server.url(99)))
    floors = {"put": lambda: bare.set("k", "x" * 250), "get": lambda: bare.get("k")}
    compare("Redis", stack.enter_context(open_store(server.new_database())), None, floors)
    compare_by_meaning("Redis", stack.enter_context(open_store(server.new_database(), INDEX)))


def large(stack):
    """The goal: under 50 ms once warm."""
    path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "large.db"
    writer, reader = (stack.enter_context(open_store(path, INDEX)) for _ in range(2))
    fill(writer, 100_000)

    def search(n, **options):
        started = time.perf_counter()
        reader.search(("users",), query=str(100_000 + n), **options)
        return (time.perf_counter() - started) * 1e6

    cases = {
        "first": lambda: [search(0)],
        "warm": lambda: [search(n) for n in range(31)],
        "after each outside write": lambda: [writer.put(("users", "0"), "k", value(n)) or search(n) for n in range(31)],
        "1 in 3 match a filter": lambda: [search(n, filter={"kind": "kind1"}) for n in range(31)],
        "1 matches a filter": lambda: [search(n, filter={"n": 503}) for n in range(7)],
    }
    for name, times in cases.items():
        print(f"| SQLite | top 10 of 100,000 vectors, {name} (median) | {statistics.median(times()):,.0f} | | | |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, sqlite, postgres, pgvector, redis, large)}
    print("| store | operation | rondel, µs | LangGraph, µs | ratio | floor, µs |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or parts:
        with ExitStack() as stack:
            parts[name](stack)
    print("\n" + ("short: " + "; ".join(short) if short else "every ratio reached"))
    sys.exit(bool(short))
