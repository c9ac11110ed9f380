"""Taking in a run's new input."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rondel.channels.last_value import CONTAINERS
from rondel.checkpoint.saved import BOOKKEEPING, State, node_of
from rondel.codec.plain import SCALARS
from rondel.constants import END, ROOT
from rondel.engine.copies import detach, detach_with_shadow
from rondel.engine.edits import same
from rondel.engine.encoding import given_in
from rondel.engine.merge import starting_values
from rondel.engine.outputs import fields_of, warn_of_unknown_key
from rondel.engine.schedule import stop_waiting
from rondel.engine.task import Task
from rondel.errors import InvalidUpdateError
from rondel.messages import give_ids
from rondel.types import Command

if TYPE_CHECKING:
    from rondel.engine.run import Run

OWN_WRITES = BOOKKEEPING + "own"
"""In a subgraph: what it has written to each key that it shares with its caller."""


def begin(run: Run) -> None:
    """Drop whatever was waiting, and make the run's input the one task that runs next."""
    plan = run.plan
    loaded = run.values if run.restored else {}
    if not run.restored:
        run.values = starting_values(plan) if plan.starting or plan.custom else {}
    elif run.stateful:
        # Where the caller's value already has all that this subgraph ever added, it takes the kept one's place.
        fresh = {key: value for key, value in starting_values(plan).items() if _was_given_back(run, key)}
        run.values = run.values | fresh
        loaded = {key: value for key, value in loaded.items() if key not in fresh}
    task, shadows = Task(run, plan.entry), State()
    if plan.functional:
        task.arg = run.input
        run.values.pop(END, None)  # It stays stored, as what the next result is a change from.
    else:
        task.arg = _input_of(run, shadows)
    if run.waiting and run.recorder is not None and run.recorder.saved is not None:
        stop_waiting(run, set(map(node_of, run.recorder.saved.record.next)))
    run.tasks, run.pulls = [task], 0
    run.step += 1
    run.source = "input"
    if run.extras:
        run.extras = {**run.extras, OWN_WRITES: {}} if run.nested else run.extras
    if (recorder := run.recorder) is not None:
        run.notes = {}
        recorder.pristine = loaded
        recorder.commit(())
        if plan.shows_input_step or run.detailed or recorder.behind:
            recorder.pristine = {}
        elif shadows and recorder.saved is not None:
            recorder.pristine = loaded | given_in(plan, task, recorder.saved.record, shadows)


def _was_given_back(run: Run, key: str) -> bool:
    """Whether a stateful subgraph's additions to a key reached its caller. A node that calls one may drop them."""
    plan, caller = run.plan, run.parent
    if caller is None or key not in run.shared or key not in plan.output_keys or key not in plan.starting:
        return False
    if plan.rules[key].idempotent:
        return False
    kept, theirs = run.values.get(key), caller.run.values.get(key)
    if caller.node.bound is run.graph or type(kept) is not list or type(theirs) is not list:
        return True
    rest = iter(theirs)
    return all(any(same(item, other) for other in rest) for item in kept)


def _input_of(run: Run, shadows: State) -> Any:
    """The input as an update that shares nothing mutable with the caller's.

    `shadows` gets an entry for each value that was copied: the shadow that copying made, if any.
    """
    plan, given = run.plan, run.input
    if isinstance(given, Command):
        return Command(update=detach(given.update), goto=given.goto)
    if plan.single:
        update = {ROOT: given}
    elif type(given) is dict or isinstance(given, Mapping):
        update = dict(given)
    elif (fields := fields_of(plan, given)) is not None:
        update = fields
    else:
        raise InvalidUpdateError(f"Expected dict, got {given!r:.200}. The input must be a dict of state keys.")
    if not plan.input_keys.issuperset(update):
        for key in [key for key in update if key not in plan.input_keys]:
            del update[key]
            if run.parent is None and key not in plan.channels and key not in plan.managed:
                warn_of_unknown_key(plan, "The input has", key)
    for key, value in update.items():
        if key in plan.reducing:
            _name_messages(run, key, value)
        if run.nested:
            if type(value) in CONTAINERS:
                update[key] = value.copy()
        elif type(value) not in SCALARS and key not in plan.unstored:
            update[key], shadows[key] = detach_with_shadow(value)
    if plan.defaults:
        unset = [key for key in plan.defaults if key not in run.values and key not in update]
        run.values = run.values | {key: plan.defaults[key]() for key in unset}
    return update[ROOT] if plan.single else update


def _name_messages(run: Run, key: str, value: Any) -> None:
    """Message objects get their ids before they are copied, so that one which is sent twice is still one message."""
    if run.plan.rules[key].normalize is not None:
        give_ids(value, run.message_namer(key))
