"""Ranking vectors inside PostgreSQL, where the pgvector extension is installed."""

import logging
from collections.abc import Collection
from typing import Any, Literal, TypedDict

from rondel.db.postgres import Connection, PostgresDatabase
from rondel.errors import StorageError
from rondel.store.backend import Address, Row
from rondel.store.base import IndexConfig
from rondel.store.postgres.sql import ADDRESSES, BELOW, END, LIVE, PREFIX, as_literal, columns_of, hidden
from rondel.store.vectors import other_model_error

logger = logging.getLogger(__name__)


class ANNIndexConfig(TypedDict, total=False):
    """An approximate index: quicker on a large namespace, but it may miss a near item."""

    kind: Literal["hnsw", "ivfflat", "flat"]
    vector_type: Literal["vector", "halfvec"]
    m: int
    ef_construction: int
    nlist: int


class PostgresIndexConfig(IndexConfig, total=False):
    ann_index_config: ANNIndexConfig


# For each distance: its operator, its operator class, and the score that it has at distance 0.
_DISTANCES = {"cosine": ("<=>", "cosine", 1.0), "l2": ("<->", "l2", 0.0), "inner_product": ("<#>", "ip", 0.0)}
_BUILD_OPTIONS = {"hnsw": {"m": "m", "ef_construction": "ef_construction"}, "ivfflat": {"nlist": "lists"}}
FEW_VECTORS = 1500
"""Ranking so many exactly takes about as long as a search of the approximate index."""
_IS_LARGE = f"""EXISTS (SELECT FROM rondel_store_vectors WHERE namespace >= {PREFIX} AND namespace < {END}
    ORDER BY namespace OFFSET {hidden("%(few)s::bigint")} LIMIT 1)"""
# An index scan can't start before it has its query, and so finds the settings made. They end with the statement.
_TUNED_QUERY = """(SELECT %(query)s::vector
    FROM set_config('hnsw.ef_search', %(candidates)s, true) hnsw, set_config('ivfflat.probes', '10', true) ivfflat)"""
_MAX_EF_SEARCH = 1000
_LOCK = int.from_bytes(b"rondelv")
_IN_USE = """SELECT atttypid = to_regtype('vector') FROM pg_attribute
    WHERE attrelid = 'rondel_store_vectors'::regclass AND attname = 'embedding'"""
_OF_OTHER_WIDTH = f"""SELECT key, vector_dims(embedding) FROM rondel_store_vectors
    WHERE {BELOW} AND vector_dims(embedding) <> %(width)s LIMIT 1"""
_AVAILABLE = "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"


class Pgvector:
    def __init__(self, database: PostgresDatabase, config: PostgresIndexConfig) -> None:
        self.db = database
        self.is_installed = False
        self._operator, self._class, self._top = _DISTANCES.get(config.get("distance_type", ""), _DISTANCES["cosine"])
        self._ann: dict[str, Any] = dict(config.get("ann_index_config") or {"kind": "flat"})
        self._kind, self._type = self._ann.get("kind", "hnsw"), self._ann.get("vector_type", "vector")
        if self._kind not in ("flat", *_BUILD_OPTIONS) or self._type not in ("vector", "halfvec"):
            raise ValueError(f"Unknown kind or vector_type in ann_index_config: {self._ann}.")
        if self._kind != "flat" and "dims" not in config:
            raise ValueError("An approximate index needs 'dims', the length of the vectors.")
        self._dims = int(config.get("dims", 0))

    def prepare(self) -> None:
        self.is_installed = bool(self.db.query(_IN_USE)[0][0])
        if self.db.read_only:
            return
        if not self.is_installed and self.db.query(_AVAILABLE):
            try:
                self.db.run(_convert)
                self.is_installed = True
            except StorageError as error:
                logger.info("pgvector can't be used by this role, so vectors are ranked in this process. %s", error)
        name = f"rondel_store_{self._kind}_{self._type}_{self._class}_{self._dims}"
        if self.is_installed and self._kind != "flat" and self.db.query("SELECT to_regclass(%s)", [name]) == [(None,)]:
            self.db.run(lambda connection: self._build_index(connection, name))

    def nearest(
        self, scope: dict[str, Any], query: bytes, count: int, among: Collection[Address] | None
    ) -> list[tuple[float, Row]]:
        width = len(query) // 4
        parameters = scope | {"query": as_literal(query, "[]")} | (columns_of(among) if among else {})
        is_approximate = self._kind != "flat" and among is None and width == self._dims
        # An item may have several vectors, or have expired, so this asks for more until it has enough.
        asked = 2 * count
        while True:
            is_approximate &= asked <= _MAX_EF_SEARCH
            rows = self._rank(parameters | {"limit": asked}, width, is_approximate, among is not None)
            best: dict[Address, tuple[float, Row]] = {}
            for distance, *row in rows:
                if row[2] is not None:
                    best.setdefault((row[0], row[1]), (self._top - distance, tuple(row)))
            if len(best) >= count or (len(rows) < asked and not is_approximate):
                return list(best.values())[:count]
            if len(rows) < asked:
                is_approximate = False  # The namespace is small, or the index's candidates lay mostly in others.
            else:
                asked *= 4

    def _rank(self, parameters: dict[str, Any], width: int, is_approximate: bool, is_restricted: bool) -> list[Any]:
        distance = f"embedding {self._operator} %(query)s::vector"
        if self._class == "cosine":
            distance = f"coalesce(nullif({distance}, 'NaN'), 1)"  # A zero vector is like nothing.
        where = f"(namespace, key) IN (SELECT * FROM {ADDRESSES})" if is_restricted else BELOW
        order = "distance, updated, namespace, key"
        if is_approximate:
            # The planner can't tell a namespace's size, so it is left no other index to choose.
            where = f"starts_with(namespace, {PREFIX}) AND vector_dims(embedding) = {width} AND {_IS_LARGE}"
            order = f"embedding::{self._type}({width}) {self._operator} {_TUNED_QUERY}::{self._type}({width})"
            parameters |= {"few": FEW_VECTORS, "candidates": str(max(parameters["limit"], 100))}
        sql = f"""SELECT distance, namespace, key, value, created, updated, lifetime, expires FROM (
                SELECT namespace, key, updated, {distance} AS distance FROM rondel_store_vectors
                WHERE {where} ORDER BY {order} LIMIT {hidden("%(limit)s::bigint")}) near
            LEFT JOIN (SELECT * FROM rondel_store WHERE {LIVE}) item USING (namespace, key, updated)
            ORDER BY distance, updated, namespace, key"""
        try:
            return self.db.query(sql, parameters)
        except StorageError as error:
            if "different vector dimensions" not in str(error):
                raise
            key, stored = self.db.query(_OF_OTHER_WIDTH, parameters | {"width": width})[0]
            raise other_model_error(f"Item {key!r}", stored, width) from error

    def _build_index(self, connection: Connection, name: str) -> None:
        known = _BUILD_OPTIONS[self._kind].items()
        options = ", ".join(f"{option} = {int(self._ann[key])}" for key, option in known if key in self._ann)
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(%s)", (_LOCK,))
            connection.execute(
                f"""CREATE INDEX IF NOT EXISTS {name} ON rondel_store_vectors
                USING {self._kind} ((embedding::{self._type}({self._dims})) {self._type}_{self._class}_ops)
                {f"WITH ({options})" if options else ""} WHERE vector_dims(embedding) = {self._dims}"""
            )


def _convert(connection: Connection) -> None:
    """`vector` and `real[]` cast to each other, so processes that began without the extension carry on."""
    with connection.transaction():
        connection.execute("SELECT pg_advisory_xact_lock(%s)", (_LOCK,))
        connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        connection.execute("ALTER TABLE rondel_store_vectors ALTER embedding TYPE vector")
