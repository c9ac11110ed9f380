"""`BaseStore`: convenient methods over `batch` and `abatch`."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterable, Mapping
from typing import Any, Literal

from rondel.store.base.items import Item, SearchItem
from rondel.store.base.ops import (
    NOT_PROVIDED,
    GetOp,
    InvalidNamespaceError,
    ListNamespacesOp,
    MatchCondition,
    NamespacePath,
    NotProvided,
    Op,
    PutOp,
    Result,
    SearchOp,
    TTLConfig,
    checked,
)

Index = Literal[False] | list[str] | None

# Half the cost of calling a named tuple's class.
_make: Any = tuple.__new__


class BaseStore(ABC):
    """Memory that outlives a thread. A store of your own implements `batch` and `abatch`."""

    __slots__ = ("__weakref__",)
    __module__ = "rondel.store.base"

    supports_ttl: bool = False
    ttl_config: TTLConfig | None = None

    @abstractmethod
    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Do the operations, and return a result for each."""

    @abstractmethod
    async def abatch(self, ops: Iterable[Op]) -> list[Result]: ...

    def get(self, namespace: tuple[str, ...], key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        item: Item | None = self._do(_get_op(self, namespace, key, refresh_ttl))
        return item

    def search(
        self,
        namespace_prefix: tuple[str, ...],
        /,
        *,
        query: str | None = None,
        filter: dict[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        """Items in and below a namespace that pass `filter`. With a `query` and an index, the most similar first."""
        op = _make(SearchOp, (checked(namespace_prefix), filter, limit, offset, query, refreshes(self, refresh_ttl)))
        items: list[SearchItem] = self._do(op)
        return items

    def put(
        self,
        namespace: tuple[str, ...],
        key: str,
        value: Mapping[str, Any],
        index: Index = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        """Store or replace an item.

        `index` lists the paths to embed in place of the store's own, or is `False` for none.
        `ttl` is the minutes for which the item lives after its last use; `None` is for ever.
        """
        self._do(_put_op(self, namespace, key, value, index, ttl))

    def delete(self, namespace: tuple[str, ...], key: str) -> None:
        self._do(PutOp(checked(namespace), str(key), None))

    def list_namespaces(
        self,
        *,
        prefix: NamespacePath | None = None,
        suffix: NamespacePath | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[tuple[str, ...]]:
        """The namespaces that hold items, sorted, and cut to `max_depth` labels."""
        found: list[tuple[str, ...]] = self._do(ListNamespacesOp(_conditions(prefix, suffix), max_depth, limit, offset))
        return found

    async def aget(self, namespace: tuple[str, ...], key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        item: Item | None = await self._ado(_get_op(self, namespace, key, refresh_ttl))
        return item

    async def asearch(
        self,
        namespace_prefix: tuple[str, ...],
        /,
        *,
        query: str | None = None,
        filter: dict[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        op = _make(SearchOp, (checked(namespace_prefix), filter, limit, offset, query, refreshes(self, refresh_ttl)))
        items: list[SearchItem] = await self._ado(op)
        return items

    async def aput(
        self,
        namespace: tuple[str, ...],
        key: str,
        value: Mapping[str, Any],
        index: Index = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        await self._ado(_put_op(self, namespace, key, value, index, ttl))

    async def adelete(self, namespace: tuple[str, ...], key: str) -> None:
        await self._ado(PutOp(checked(namespace), str(key), None))

    async def alist_namespaces(
        self,
        *,
        prefix: NamespacePath | None = None,
        suffix: NamespacePath | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[tuple[str, ...]]:
        op = ListNamespacesOp(_conditions(prefix, suffix), max_depth, limit, offset)
        found: list[tuple[str, ...]] = await self._ado(op)
        return found

    def _do(self, op: Op) -> Any:
        return self.batch([op])[0]

    def _ado(self, op: Op) -> Awaitable[Any]:
        return self._alone(op)

    async def _alone(self, op: Op) -> Any:
        return (await self.abatch([op]))[0]


def refreshes(store: BaseStore, asked: bool | None) -> bool:
    if asked is not None:
        return asked
    return store.ttl_config is None or store.ttl_config.get("refresh_on_read", True)


def _get_op(store: BaseStore, namespace: Any, key: Any, refresh_ttl: bool | None) -> GetOp:
    op: GetOp = _make(GetOp, (checked(namespace), str(key), refreshes(store, refresh_ttl)))
    return op


def writable(namespace: Any) -> tuple[str, ...]:
    labels = checked(namespace)
    if not labels:
        raise InvalidNamespaceError("An item's namespace cannot be empty.")
    if labels[0] == "langgraph":
        raise InvalidNamespaceError(f"The root label of the namespace {labels} cannot be 'langgraph'.")
    return labels


def minutes_to_live(store: BaseStore, asked: Any) -> float | None:
    if asked is NOT_PROVIDED:
        return store.ttl_config.get("default_ttl") if store.ttl_config else None
    if asked is not None and not store.supports_ttl:
        raise NotImplementedError(f"TTL is not supported by {type(store).__name__}.")
    return asked  # type: ignore[no-any-return]


def _put_op(store: BaseStore, namespace: Any, key: Any, value: Any, index: Index, ttl: Any) -> PutOp:
    op: PutOp = _make(PutOp, (writable(namespace), str(key), value, index, minutes_to_live(store, ttl)))
    return op


def _conditions(prefix: NamespacePath | None, suffix: NamespacePath | None) -> tuple[MatchCondition, ...]:
    paths = (("prefix", prefix), ("suffix", suffix))
    return tuple([_make(MatchCondition, (kind, checked(path))) for kind, path in paths if path])
