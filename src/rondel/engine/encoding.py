"""A run's state, tasks and results in their stored form, and back."""

from collections.abc import Iterable, Sequence
from operator import is_
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from rondel.channels.last_value import CONTAINERS
from rondel.checkpoint.delta import SAME, Borrow, Delta, Pick, Splice, diff, grow
from rondel.checkpoint.record import Note, Pending, Record, Result
from rondel.checkpoint.saved import NO_STATE, Saved, State, node_of
from rondel.codec import dumps
from rondel.codec.plain import SCALARS
from rondel.codec.shadow import Encoded, Entries, Items, Packed, Shadow, capture_and_encode
from rondel.codec.watch import Watch, is_slow_to_compare
from rondel.constants import END, MISSING, PREVIOUS, START
from rondel.engine.merge import Outcome
from rondel.engine.plan import Node, Plan, Values
from rondel.errors import EncodeError, UnknownRouteError
from rondel.types import Send

if TYPE_CHECKING:
    from rondel.engine.task import Task

_BULKY = 256


class Given(NamedTuple):
    """A large value of a run's input, with what taking it in has made of it already."""

    value: Any
    data: bytes
    shadow: Shadow | None


def given_in(plan: Plan, task: Task, record: Record, shadows: State) -> dict[str, Given]:
    """The values of the input's `task` that will be in the state just as `record` has them."""
    pending = record.next[0]
    if isinstance(pending, str) or type(pending.arg) is not dict:
        return {}
    return {
        key: Given(task.arg[key], data, shadow)
        for key, shadow in shadows.items()
        if key in plan.plain and type(data := pending.arg[key]) is bytes and len(data) > _BULKY
    }


def _is_bulky(shadow: Any) -> bool:
    if type(shadow) is Packed or type(shadow) is Encoded:
        return len(shadow.data) > _BULKY
    return isinstance(shadow, Shadow) or (type(shadow) is str and len(shadow) > _BULKY)


def _may_share(shadow: Any, value: Any) -> bool:
    """Whether `value` could be mostly made of what `shadow` has, so that looking for that is worth the time."""
    if type(shadow) is Items or type(shadow) is Entries:
        count = shadow.count if isinstance(shadow, Items) else shadow.keys.count
        return isinstance(value, list | dict) and len(value) * 2 >= count
    return _is_bulky(shadow)


def _naming(key: str, error: EncodeError) -> EncodeError:
    if key in (END, PREVIOUS):
        return EncodeError(f"In the entrypoint's result, {error} If that is a task's future, return its result().")
    return EncodeError(f"In the state key {key!r}, {error}")


def changes_in(
    values: Values,
    state: State,
    outer: State,
    unstored: frozenset[str],
    watches: dict[str, Watch],
    pristine: Values = NO_STATE,
) -> dict[str, Delta | None]:
    """Bring `state` and `watches` up to date with `values`, and return how the state changed.

    `pristine` has values that no user's code has seen: made from `state`, and so in no need of comparing, or `Given`.
    """
    changes: dict[str, Delta | None] = {}
    for key, value in values.items():
        old = state.get(key, MISSING)
        if old is value or key in unstored:
            continue
        try:
            if type(value) in SCALARS and (not outer or type(value) is not str):
                shadow, delta = diff(old, value)
            elif type(known := pristine.get(key, MISSING)) is Given and known.value is value:
                shadow, delta = _take_given(key, known, watches)
            else:
                known = MISSING if old is MISSING or type(known) is Given else known
                shadow, delta = _change_of(key, old, value, known, outer, watches)
        except EncodeError as error:
            raise _naming(key, error) from None
        if delta is not SAME:
            state[key], changes[key] = shadow, delta
    return changes


def _change_of(
    key: str, old: Any, value: Any, known: Any, outer: State, watches: dict[str, Watch]
) -> tuple[Any, Delta]:
    watch = watches.get(key) if watches else None
    if watch is None and is_slow_to_compare(old):
        watch = watches[key] = Watch()
    suspects = None
    if watch is not None:
        suspects, watch.shadow = watch.look(old, value), None
    delta: Delta
    if value is known:
        shadow, delta = old, SAME
    elif known is not MISSING and _has_only_grown(old, known, value):
        shadow, delta = grow(old, value)
    elif outer and _may_share(outer.get(key), value) and not _is_bulky(old):
        shadow, delta = diff(outer[key], value)
        delta = delta if type(delta) is bytes else Borrow(delta)
    else:
        shadow, delta = diff(old, value, suspects)
    if watch is not None:
        if type(shadow) is type(old) and type(delta) is not bytes:
            watch.shadow = shadow
        else:
            del watches[key]
    return shadow, delta


def _take_given(key: str, given: Given, watches: dict[str, Watch]) -> tuple[Any, Delta]:
    shadow = given.shadow or capture_and_encode(given.value, data=given.data)[0]
    if is_slow_to_compare(shadow):
        watch = watches[key] = Watch()
        watch.look(shadow, given.value)
        watch.shadow = shadow
    return shadow, given.data


def _has_only_grown(old: Any, known: Any, value: Any) -> bool:
    return type(old) is Items and type(value) is list and len(value) > old.count and all(map(is_, known, value))


def delta_of(key: str, value: Any, state: State, outer: State = NO_STATE) -> Delta:
    """`value`, sharing what it can with the value that the key already has."""
    try:
        if _may_share(state.get(key), value):
            return diff(state[key], value)[1]
        if outer and _may_share(outer.get(key), value):
            delta = diff(outer[key], value)[1]
            return delta if type(delta) is bytes else Borrow(delta)
        return dumps(value)
    except EncodeError as error:
        raise _naming(key, error) from None


def pending_of(plan: Plan, task: Task, state: State, outer: State) -> Pending:
    arg = task.arg
    aliases = _aliases(arg, task.run.values, state) if type(arg) is dict and task.node is not plan.entry else None
    if not aliases:
        return _pending(plan, task.node.name, arg, task.chosen, task.fixed_id, task.timeout, state, outer)
    state = state | {key: state[name] for key, name in aliases.items()}
    outer = {key: shadow for key, shadow in outer.items() if key not in aliases}
    pending = _pending(plan, task.node.name, arg, task.chosen, task.fixed_id, task.timeout, state, outer)
    pending.aliases = {key: name for key, name in aliases.items() if key not in plan.unstored}
    return pending


def _aliases(arg: dict[Any, Any], values: Values, state: State) -> dict[str, str] | None:
    """The keys of a `Send`'s payload that hold the state's own containers, and the state's keys for them."""
    aliases = {
        key: name
        for key, value in arg.items()
        if isinstance(value, CONTAINERS)
        for name, own in values.items()
        if own is value and name in state
    }
    return aliases if aliases and {*map(type, arg)} == {str} else None


def _pending(
    plan: Plan, node: str, arg: Any, chosen: bool, task_id: str, timeout: Any, state: State, outer: State
) -> Pending:
    stored: Any = None
    try:
        by_key = type(arg) is dict and (
            not arg.keys().isdisjoint(state)
            or (outer and not arg.keys().isdisjoint(outer))
            or (node == START and not SCALARS.issuperset(map(type, arg.values())))
        )
        if by_key and {*map(type, arg)} == {str}:
            stored = {key: delta_of(key, value, state, outer) for key, value in arg.items() if key not in plan.unstored}
        elif arg is not MISSING:
            hidden = type(arg) is dict and not plan.unstored.isdisjoint(arg)
            stored = dumps({key: value for key, value in arg.items() if key not in plan.unstored} if hidden else arg)
    except EncodeError as error:
        raise EncodeError(f"The input of {'the run' if node == plan.entry.name else repr(node)}: {error}") from None
    return Pending(node, stored, chosen, task_id, b"" if timeout is None else dumps(timeout))


def results_of(plan: Plan, tasks: Sequence[Task], values: Values, state: State) -> list[Result]:
    """What each task wrote. An item that is now in the state is only pointed at."""
    writes: list[tuple[str, Delta]]
    if len(tasks) == 1:
        task = tasks[0]
        node, updates = task.node, task.updates
        if node.call is None and _is_input(task):
            return [Result(task.position, START, [])]
        if len(updates) == 1:
            writes = []
            for key, value in updates[0].items():
                current = values.get(key)
                if value is current and key in state:
                    writes.append((key, SAME))
                elif key not in plan.unstored:
                    writes.append((key, _tail(key, value, current, {}) or delta_of(key, value, state)))
            return [Result(task.position, node.name, writes, task.seconds, task.attempts)]
    results = []
    ends: dict[str, int] = {}
    for task in reversed(tasks):
        writes = []
        for update in () if _is_input(task) else reversed(task.updates):
            for key in reversed(update):
                value, current = update[key], values.get(key)
                if key not in plan.unstored:
                    delta = SAME if value is current and key in state else _tail(key, value, current, ends)
                    writes.append((key, delta_of(key, value, state) if delta is None else delta))
        writes.reverse()
        results.append(Result(task.position, task.node.name, writes, task.seconds, task.attempts))
    results.reverse()
    return results


def _is_input(task: Task) -> bool:
    """What a run's input writes is in the checkpoint before."""
    return task.node.call is None and task.arg is not MISSING


def _tail(key: str, value: Any, current: Any, ends: dict[str, int]) -> Delta | None:
    """Where `value` stands at the end of the list `current`, before the writes that were found there already."""
    if type(current) is not list or not (end := ends.get(key, len(current))):
        return None
    if value is current[end - 1]:
        ends[key] = end - 1
        return Pick(end - 1)
    if type(value) is list and 0 < len(value) <= end:
        start = end - len(value)
        if value[0] is current[start] and (len(value) == 1 or all(map(is_, value, current[start:end]))):
            ends[key] = start
            return Splice([(start, end)])
    return None


def whole_writes(updates: Iterable[Values], unstored: frozenset[str]) -> list[tuple[str, bytes]]:
    writes: Any = [
        (key, delta_of(key, value, NO_STATE))
        for update in updates
        for key, value in update.items()
        if key not in unstored
    ]
    return list(writes)


def finished_note(plan: Plan, task: Task, state: State, before: Note | None) -> Note:
    routes = [_route(plan, route, False, state) for route in task.routes]
    routes += [_route(plan, route, True, state) for route in task.gotos]
    echoes = {key: value for key, value in (task.echoes or {}).items() if key not in plan.unstored}
    edits: Any = changes_in(echoes, dict(state), NO_STATE, plan.unstored, {})
    note = Note(task.node.name, done=True, writes=whole_writes(task.updates, plan.unstored), next=routes, edits=edits)
    note.seconds, note.attempts = task.seconds, task.attempts
    if before is not None:
        note.questions = [replace(asked, open=False) for asked in before.questions]
        note.answers = before.answers
        note.error = before.error if before.failure else ""
    return note


def _route(plan: Plan, route: Node | Send, chosen: bool, state: State) -> str | Pending:
    if isinstance(route, Node):
        return Pending(route.name, chosen=True) if chosen else route.name
    return _pending(plan, route.node, route.arg, chosen, "", route.timeout, state, NO_STATE)


def node_named(plan: Plan, name: str) -> Node:
    if name not in plan.nodes:
        raise UnknownRouteError(
            f"The thread is waiting at node {name!r}, which this graph lacks. Add the node, "
            "move on with update_state(..., as_node=...), or start again with a new input."
        )
    return plan.nodes[name]


def restore_outcome(plan: Plan, outcome: Outcome, saved: Saved, note: Note) -> None:
    """Fill in what a finished task had said."""
    if note.node != outcome.node.name and outcome.node.handler is not None:
        outcome.node = outcome.node.handler
    outcome.updates = [{key: saved.decode(data)} for key, data in note.writes if key in plan.channels]
    outcome.echoes = {key: saved.value(key, delta) for key, delta in note.edits.items() if key in plan.channels} or None
    routes: list[Node | Send] = []
    gotos: list[Node | Send] = []
    for pending in note.next:
        node, arg = node_named(plan, node_of(pending)), saved.argument(pending)
        route = node if arg is MISSING else Send(node.name, arg, timeout=timeout_of(saved, pending))
        (gotos if isinstance(pending, Pending) and pending.chosen else routes).append(route)
    outcome.routes, outcome.gotos = routes, gotos


def timeout_of(saved: Saved, pending: str | Pending) -> Any:
    return saved.decode(pending.timeout) if isinstance(pending, Pending) and pending.timeout else None
