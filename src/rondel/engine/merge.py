"""From a step's outcomes to the next state. No I/O, and the state that is given is never changed."""

from collections.abc import Container, Sequence
from typing import Any

from rondel.checkpoint.saved import BOOKKEEPING
from rondel.constants import MISSING
from rondel.engine.copies import detach
from rondel.engine.edits import combined
from rondel.engine.plan import Node, Plan, Values
from rondel.errors import InvalidUpdateError
from rondel.structs import Fields
from rondel.types import Send

CHANNEL_STATE = BOOKKEEPING + "channel_"
"""With a key after it: what a user's own channel keeps, which may be more than the value that it shows."""


class Outcome(Fields):
    """What a task has to say."""

    run: Any
    """`None` for an outcome that was only read from a note."""
    node: Node
    position: int = -1
    """Its index among the tasks of its step, if it was one of them."""
    updates: Sequence[Values] = ()
    echoes: Values | None = None
    """Values that were handed back, edited or not. They pass no reducer and give way to any real update."""
    routes: Sequence[Node | Send] = ()
    gotos: Sequence[Node | Send] = ()


def starting_values(plan: Plan) -> Values:
    values = {key: value for key, rule in plan.starting.items() if (value := rule.initial()) is not MISSING}
    for key in plan.custom:
        _step_channel(plan, values, key, None)
    return values


def adopt_channels(plan: Plan, values: Values, stored: Container[str]) -> None:
    """LangGraph stores what a user's own channel keeps under the key itself, where rondel has what it shows."""
    for key in plan.custom:
        if key in stored and CHANNEL_STATE + key not in stored:
            values[CHANNEL_STATE + key] = values[key]
            _step_channel(plan, values, key, None)


def merge(plan: Plan, values: Values, outcomes: Sequence[Outcome], trial: bool = False) -> Values:
    """The state after `outcomes`, taken in order. After a `trial`, the same writes will be merged again."""
    writes: dict[str, Any]
    if len(outcomes) == 1 and len((only := outcomes[0]).updates) == 1 and only.echoes is None:
        writes = only.updates[0]
        if plan.plain.issuperset(writes):
            merged = values | writes
        else:
            merged = values.copy()
            for key, write in writes.items():
                _merge_key(plan, merged, key, (write,), outcomes, trial)
    else:
        merged = values.copy()
        writes = _gather(outcomes, values, merged)
        for key, items in writes.items():
            _merge_key(plan, merged, key, items, outcomes, trial)
    for key in plan.volatile:
        if key not in writes:
            _merge_key(plan, merged, key, (), outcomes, trial)
    if len(merged) != len(values) and len(merged) > 1:
        return {key: merged[key] for key in plan.channels if key in merged} | merged  # In the schema's order.
    return merged


def _gather(outcomes: Sequence[Outcome], values: Values, merged: Values) -> dict[str, list[Any]]:
    writes: dict[str, list[Any]] = {}
    for outcome in outcomes:
        if outcome.echoes:
            take_echoes(values, merged, outcome.echoes)
        for update in outcome.updates:
            for key in update:
                if key in writes:
                    writes[key].append(update[key])
                else:
                    writes[key] = [update[key]]
    return writes


def take_echoes(values: Values, merged: Values, echoes: Values) -> None:
    for key, value in echoes.items():
        if value is not (base := values.get(key, MISSING)):
            earlier = merged.get(key, MISSING)
            merged[key] = value if earlier is base else combined(base, earlier, value)


def _merge_key(
    plan: Plan, values: Values, key: str, writes: Sequence[Any], outcomes: Sequence[Outcome], trial: bool
) -> None:
    rule = plan.rules.get(key)
    try:
        if rule is None:
            _step_channel(plan, values, key, writes)
            return
        current = values.get(key, MISSING)
        value = rule.merge(detach(current) if trial and not rule.pure else current, writes)
    except Exception as error:
        writers = {repr(one.node.name): None for one in outcomes if any(key in update for update in one.updates)}
        place = "the state key" if isinstance(error, InvalidUpdateError) else "the reducer of the state key"
        error.add_note(f"In {place} {key!r}, written by {', '.join(writers) or 'nobody'}")
        raise
    if value is MISSING:
        values.pop(key, None)
    else:
        values[key] = value


def _step_channel(plan: Plan, values: Values, key: str, writes: Sequence[Any] | None) -> None:
    channel = plan.custom[key].from_checkpoint(detach(values.pop(CHANNEL_STATE + key, MISSING)))
    if writes is not None:
        channel.update(list(writes))
    if (kept := channel.checkpoint()) is not MISSING:
        values[CHANNEL_STATE + key] = kept
    if channel.is_available():
        values[key] = channel.get()
    else:
        values.pop(key, None)


def select(values: Values, keys: str | Sequence[str]) -> Any:
    if isinstance(keys, str):
        return values.get(keys)
    if tuple(values) == keys:
        return values.copy()
    return {key: values[key] for key in keys if key in values}
