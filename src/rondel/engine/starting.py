"""Getting a run ready: who listens to it, its turn on the thread, and the checkpoint that it starts from."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from rondel.callbacks import GraphResumeEvent
from rondel.checkpoint.outbox import Outbox
from rondel.checkpoint.saver import journal_of
from rondel.checkpoint.turns import Turn
from rondel.engine import configs, opening, tracing
from rondel.engine.outputs import shared_keys
from rondel.engine.questions import Sighting
from rondel.engine.recorder import Recorder
from rondel.engine.task import Task
from rondel.observers import ambient_handlers_exist
from rondel.types import Command

if TYPE_CHECKING:
    from rondel.engine.run import Run


async def start(run: Run) -> None:
    run.opened = True
    run.stop = run.limit
    parent = run.parent
    if run.stream is not None or (parent is not None and parent.run.listeners):
        _listen(run)
    if run.given_callbacks or ambient_handlers_exist():
        await tracing.start_run(run, run.given_callbacks)
        run.watched = run.watched or run.span is not None
    if parent is not None and run.nested:
        run.shared = shared_keys(parent, run.input)
        parent.subruns, parent.careful = [*parent.subruns, run], True
    if run.saver is None:
        opening.open_unsaved(run)
    elif parent is not None and run.nested:
        await _open_subgraph(run, parent)
    else:
        turn = prepare_turn(run)
        if run.stream is not None:
            turn.busy, turn.flush = partial(_has_running_tasks, run), partial(_save_progress, run)
        if run.driver.loop is None and turn.try_take():
            opening.open_thread(run, None)
        else:
            await _open_thread(run, turn)
    if run.nested or run.detailed or run.break_before or run.break_after or run.plan.managed:
        run.gated = True
    if not run.resumed:
        run.fresh = True
        return
    if run.span is not None:
        await run.span.announce("on_resume", GraphResumeEvent(run.span.run_id, "pending", run.place, run.events.path))
    if run.listeners and not run.plan.functional:
        run.events.values()


def _listen(run: Run) -> None:
    listeners = {}
    if run.parent is not None:
        inherited = run.parent.run.events.for_subgraph().items()
        listeners = {mode: streams for mode, streams in inherited if run.nested or mode in ("messages", "tools")}
    if (stream := run.stream) is not None:
        listeners |= {mode: [*listeners.get(mode, ()), stream] for mode in stream.modes}
    run.listeners = listeners
    run.detailed = run.events.of_tasks or run.events.of_checkpoints
    run.watched = "messages" in listeners
    if run.watched or "tools" in listeners:
        run.callbacks = tracing.listeners_of(run)


async def _open_subgraph(run: Run, caller: Task) -> None:
    outer = caller.run.recorder
    assert outer is not None
    metadata = configs.stored_metadata(run.config) if run.given else outer.metadata
    run.recorder = recorder = Recorder(run, outer.outbox, metadata)
    recorder.caller = run.caller_path if run.stateful else ""
    if outer.outbox.journal.shares_values and outer.saved is not None and outer.outbox.durability != "exit":
        recorder.outer = outer.saved.state
    if outer.outbox.journal.blocking and opening.needs_lookup(run):
        await run.driver.storage(opening.open_subgraph, run)
    else:
        opening.open_subgraph(run)
    if run.resumed:
        recorder.outer = {}


def prepare_turn(run: Run) -> Turn:
    loop, durability = run.driver.loop, run.durability
    journal = journal_of(run.saver, loop)
    run.turn = turn = Turn(journal, run.thread_id)
    outbox = Outbox(turn, journal, durability, not journal.blocking and durability != "exit")
    run.recorder = Recorder(run, outbox, configs.stored_metadata(run.given))
    if loop is not None:
        turn.held_on_loop()
    return turn


async def _open_thread(run: Run, turn: Turn) -> None:
    """For a run that may have to wait: for the database, or for its turn."""
    driver = run.driver
    answers = isinstance(run.input, Command) and run.input.resume is not None
    if answers and driver.loop is not None and not turn.journal.blocking and turn.try_take():
        await asyncio.sleep(0)  # An answer that was sent at the same moment gets to see this question open.
    if await driver.storage(_open_if_free, run, turn) if turn.journal.blocking else _open_if_free(run, turn):
        return
    sighting = Sighting.of(await turn.call(driver, partial(opening.load, run))) if answers else None
    await turn.take(driver)
    await turn.call(driver, partial(opening.open_thread, run, sighting))


def _open_if_free(run: Run, turn: Turn) -> bool:
    if free := turn.try_take():
        opening.open_thread(run, None)
    return free


def _has_running_tasks(run: Run) -> bool:
    return (flight := run.flight) is not None and not flight.landed


def _save_progress(run: Run) -> None:
    assert run.recorder is not None
    run.recorder.note_unfinished_step()
    run.recorder.outbox.flush()
