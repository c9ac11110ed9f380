"""From a step's outcomes to the tasks of the next.

Nodes come first, sorted by name, then `Send`s in the order in which they were made. Updates merge in that order too,
whichever task finishes first.
"""

import difflib
import logging
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any

from rondel.constants import END, START
from rondel.engine.merge import Outcome
from rondel.engine.plan import Join, Node, Plan
from rondel.engine.task import Task
from rondel.errors import InvalidUpdateError, UnknownRouteError
from rondel.types import Send

if TYPE_CHECKING:
    from rondel.engine.run import Run

MAX_TASKS = 1_000_000
_DEFERRED = "defer:"

logger = logging.getLogger("rondel")


def hint(name: object, known: Iterable[Any]) -> str:
    if name in ("START", "END"):
        return f" Did you mean the constant {name} of rondel.graph, without quotes?"
    close = difflib.get_close_matches(str(name), [str(candidate) for candidate in known], n=1, cutoff=0.5)
    return f" Did you mean {close[0]!r}?" if close else ""


def destinations(plan: Plan, source: str, route: Any, ends: Mapping[Hashable, str] | None = None) -> list[Node | Send]:
    """Where a router's result or a command's `goto` leads."""
    found: list[Node | Send] = []
    nodes = plan.nodes
    for target in route if type(route) is list or type(route) is tuple else (route,):
        if type(target) is Send or isinstance(target, Send):
            if target.node not in nodes or target.node == START:
                raise _unknown(f"A Send from {source!r} is addressed to", target.node, nodes)
            found.append(target)
            continue
        if ends is not None:
            if isinstance(target, Hashable) and target in ends:
                target = ends[target]
            elif target != END:
                raise UnknownRouteError(
                    f"The router of {source!r} returned {target!r}, which its path map lacks.{hint(target, ends)}"
                )
        if isinstance(target, Enum):
            target = target.value
        if isinstance(target, str) and target in nodes and target != START:
            found.append(nodes[target])
        elif target != END:
            raise _unknown(f"The route from {source!r} leads to", target, nodes)
    return found


def _unknown(what: str, target: object, nodes: Iterable[str]) -> UnknownRouteError:
    advice = hint(target, set(nodes) - {START}) if isinstance(target, str) else " Give a node's name, or END."
    return UnknownRouteError(f"{what} {target!r}, which is not a node to go to.{advice}")


def schedule(run: Run, outcomes: Sequence[Outcome]) -> None:
    """Set the run's next tasks, and what its joins and deferred nodes still wait for."""
    if len(outcomes) == 1 and not run.waiting:
        # Most steps are one node that leads to one other, or to the end.
        (outcome,) = outcomes
        node, routes = outcome.node, outcome.routes
        if not (outcome.gotos or node.joins or (routes and node.successors)):
            if not (targets := routes or node.successors):
                run.tasks, run.pulls = [], 0
                return
            if len(targets) == 1 and type(only := targets[0]) is Node and not only.defer:
                run.tasks, run.pulls = [Task(run, only)], 1
                return
    due: dict[str, Task] = {}
    sent: list[Task] = []
    if run.waiting:
        stop_waiting(run, {outcome.node.name for outcome in outcomes if 0 <= outcome.position < run.pulls})
    for outcome in outcomes:
        node = outcome.node
        for target in node.successors:
            due[target.name] = due.get(target.name) or Task(run, target)
        if node.joins:
            _arrive(run, node)
        for route in outcome.gotos:
            _add(run, route, due, sent).chosen = True
        for route in outcome.routes:
            _add(run, route, due, sent)
    if run.waiting or run.plan.defers:
        _settle_waiting(run, due, sent)
    set_tasks(run, due, sent)


def set_tasks(run: Run, due: dict[str, Task], sent: list[Task]) -> None:
    run.pulls = len(due)
    if run.pulls < 2 and not sent:
        run.tasks = [*due.values()]
        return
    if len(sent) > MAX_TASKS:
        raise InvalidUpdateError(f"A step would have {len(sent):,} Sends, and the limit is {MAX_TASKS:,}.")
    run.tasks = [due[name] for name in sorted(due)] + sent
    for position, task in enumerate(run.tasks):
        task.position = position


def _add(run: Run, route: Node | Send, due: dict[str, Task], sent: list[Task]) -> Task:
    if isinstance(route, Node):
        if route.name not in due:
            due[route.name] = Task(run, route)
        return due[route.name]
    task = Task(run, run.plan.nodes[route.node])
    task.arg = route.arg
    if route.timeout is not None:
        task.timeout = route.timeout
    sent.append(task)
    return task


def _complete_joins(run: Run) -> list[Join]:
    joins = [run.plan.joins[key] for key in run.waiting if key in run.plan.joins]
    return [join for join in joins if join.sources.issubset(run.waiting[join.key])]


def stop_waiting(run: Run, targets: Collection[str]) -> None:
    """A complete join or a deferred node stays due until its node has run, whatever edits are made meanwhile."""
    used = {join.key for join in _complete_joins(run) if join.target.name in targets}
    used.update(_DEFERRED + name for name in targets)
    run.waiting = {key: arrived for key, arrived in run.waiting.items() if key not in used}


def _arrive(run: Run, node: Node) -> None:
    arrivals = {join.key: sorted({*run.waiting.get(join.key, ()), node.name}) for join in node.joins}
    run.waiting = run.waiting | arrivals  # The last checkpoint keeps the old one.


def _settle_waiting(run: Run, due: dict[str, Task], sent: list[Task]) -> None:
    for join in _complete_joins(run):
        _add(run, join.target, due, sent)
    waiting = dict(run.waiting)
    for name in [name for name, task in due.items() if task.node.defer]:
        waiting[_DEFERRED + name] = []
        del due[name]
    if not due and not sent:
        for key in [key for key in waiting if key.startswith(_DEFERRED)]:
            if node := run.plan.nodes.get(key.removeprefix(_DEFERRED)):
                due[node.name] = Task(run, node)
    run.waiting = waiting


def warn_of_open_joins(run: Run) -> None:
    for key, arrived in run.waiting.items():
        if key not in run.plan.warned:
            run.plan.warned.add(key)
            logger.warning(
                "The run ended with the edge %r still waiting: of the nodes that it joins, only %s ran.", key, arrived
            )
