"""The SQL that lists the items in and below a namespace, newest first. The index orders each namespace by itself."""

from functools import lru_cache

from rondel.store.postgres.sql import COLUMNS, END, LIVE, PREFIX, hidden

_HOPS = 16
_CROWD = 500
"""Sorting so many rows takes about as long as a second statement."""

_REACH = hidden("%(reach)s::bigint")
_DEEPER = f"namespace > {PREFIX} AND namespace < {END}"
_NEWEST = "ORDER BY updated DESC, namespace DESC, key DESC"
_BEST = f"{_NEWEST} LIMIT {_REACH}"
_PAGE = f"{_NEWEST} LIMIT {hidden('%(limit)s::bigint')} OFFSET {hidden('%(offset)s::bigint')}"
_FIRST_NAMESPACE = f"(SELECT namespace FROM rondel_store WHERE {{}} AND namespace < {END} ORDER BY 1 LIMIT 1)"
_EARLIEST = 1 - 2**63


def page(passes: str, only_if: str = "true") -> str:
    """The namespace's own items come in order from the index, and are merged with those below, which need sorting."""
    source = _source(passes)
    return f"""({source} AND namespace = {PREFIX} {_BEST})
        UNION ALL ({source} AND {_DEEPER} AND {only_if} {_BEST}) {_PAGE}"""


@lru_cache(maxsize=256)
def page_unless_crowded(passes: str) -> str:
    """Starts with a row of nulls where the namespaces below hold too many items to sort."""
    enough = hidden(f"%(reach)s::bigint + {_CROWD}")
    return f"""WITH crowd AS (SELECT FROM rondel_store WHERE {_DEEPER} ORDER BY namespace OFFSET {enough} LIMIT 1)
        ({page(passes, "NOT EXISTS (TABLE crowd)")})
        UNION ALL SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL FROM crowd {_NEWEST}"""


@lru_cache(maxsize=256)
def crowded_page(passes: str) -> str:
    """The first few namespaces give their newest items. Of the rest, only what is new enough to compete is sorted."""
    source = _source(passes)
    return f"""WITH RECURSIVE found (name, hops) AS (
            SELECT {_FIRST_NAMESPACE.format(f"namespace >= {PREFIX}")}, 0 UNION ALL
            SELECT {_FIRST_NAMESPACE.format("namespace > name")}, hops + 1
            FROM found WHERE name IS NOT NULL AND hops < {_HOPS}),
        leaders AS (
            SELECT item.* FROM found, LATERAL ({source} AND namespace = name {_BEST}) item WHERE hops < {_HOPS} {_BEST})
        TABLE leaders UNION ALL (
            {source} AND namespace >= (SELECT name FROM found WHERE hops = {_HOPS}) AND namespace < {END}
            AND updated >= (SELECT CASE count(*) WHEN {_REACH} THEN min(updated) ELSE {_EARLIEST} END FROM leaders)
            {_BEST})
        {_PAGE}"""


def _source(passes: str) -> str:
    return f"SELECT {COLUMNS} FROM rondel_store WHERE {LIVE} {passes and 'AND'} {passes}"
