"""Ending a run, whether it has finished, paused, failed or been cancelled."""

import dataclasses
from typing import TYPE_CHECKING, Any

from rondel.callbacks import GraphInterruptEvent
from rondel.engine.flights import Flight, LoopFlight
from rondel.engine.merge import merge, select
from rondel.engine.outputs import take_back
from rondel.engine.recorder import Recorder
from rondel.engine.schedule import warn_of_open_joins
from rondel.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from rondel.types import Interrupt

if TYPE_CHECKING:
    from rondel.engine.run import Run


async def stop_short(run: Run) -> None:
    """End the run at a step in which some task didn't finish."""
    errors: list[BaseException] = []
    interrupts: list[Interrupt] = []
    paused = False
    for task in run.tasks:
        if (error := task.error) is not None:
            if not isinstance(error, GraphBubbleUp):
                raise error
            errors.append(error)
            paused = paused or isinstance(error, GraphInterrupt)
        interrupts += task.interrupts
    if paused:
        run.paused, run.interrupts = True, interrupts
        await close(run, None)
    elif stops := [error for error in errors if not isinstance(error, ParentCommand)]:
        raise stops[0]  # Leaving for the parent now would drop whatever the stopped task has yet to say.
    else:
        commands = [part for error in errors for part in error.args]
        # From the enclosing graph's side they are its own.
        upward = ParentCommand(*(dataclasses.replace(part, graph=None) if run.nested else part for part in commands))
        if run.parent is None:
            upward.add_note("A node returned Command(graph=Command.PARENT), and this graph has no parent.")
        raise upward


async def close(run: Run, error: BaseException | None) -> None:
    """Stop the tasks, save what has to be saved, give up the thread, and only then tell anyone."""
    if run.over:
        run.failure = run.failure or error  # It came from ending the run, as a handler's may.
        return
    run.stopping, run.failure = True, error
    if run.parked and run.turn is not None and not run.turn.unpark():
        run.recorder = None
    try:
        if run.flight is not None:
            await _ground(run, run.flight, error)
    finally:
        run.over = True
        for task in run.tasks:
            if not task.done and run.flight is None:
                take_back(task)
        if run.turn is not None or run.recorder is not None:
            await _save_end(run)
    if run.failure is None:
        _conclude(run)
    if run.span is not None and not (run.stream is not None and run.stream.chunks):
        await close_span(run)
    if run.flight is None:
        run.let_go()


async def _ground(run: Run, flight: Flight, error: BaseException | None) -> None:
    flight.abort(everything=True)
    # A thread can't be stopped. A caller who is still there waits, so that what the thread finishes is saved.
    patient = run.driver.loop is None and isinstance(error, GeneratorExit)
    while not flight.landed and (patient or isinstance(flight, LoopFlight)):
        await flight.bell.wait()
    if flight.landed:
        run.flight = None


async def _save_end(run: Run) -> None:
    recorder = run.recorder
    try:
        if recorder is not None and (recorder.saved is not None or recorder.behind):
            _note_end(run, recorder)
    except Exception as failure:
        run.failure = run.failure or failure
    try:
        if run.turn is None:
            if recorder is not None and recorder.outbox.entries:
                await recorder.outbox.save(run.driver)
        elif recorder is None:
            await run.turn.call(run.driver, run.turn.release)
        else:
            if run.turn.journal.blocking:
                await run.driver.storage(recorder.outbox.close)
            else:
                recorder.outbox.close()
            # Many threads have one run and no more, so one is kept in memory only once there is a sign of another.
            if (run.restored or run.paused) and (saved := recorder.saved) is not None:
                if run.failure is None and (last_write := recorder.outbox.last_write) is not None:
                    saved.notes, saved.newest_until = dict(sorted(run.notes.items())), last_write
                run.turn.journal.remember(run.thread_id, saved)
    except Exception as failure:
        run.failure = run.failure or failure
    run.recorder = None


def _note_end(run: Run, recorder: Recorder) -> None:
    tasks = run.tasks
    if (
        tasks
        and tasks[0].node.call is None
        and tasks[0].error is not None
        and tasks[0].after is None
        and not run.resumed
    ):
        # The state refused the input, which leaves the thread as it was.
        if not run.nested:
            recorder.outbox.entries.clear()
        recorder.saved = None
    elif tasks:
        recorder.note_unfinished_step()
    elif recorder.behind and (run.stateful or run.paused or not run.nested):
        recorder.catch_up()


def _conclude(run: Run) -> None:
    if run.waiting and not run.paused:
        warn_of_open_joins(run)
    if run.paused:
        if run.stream is not None:
            for chunk in run.stream.held:
                run.stream.put(*chunk)
        if run.listeners:
            run.events.paused(run.tasks)
        if finished := [task for task in run.tasks if task.done]:
            run.values = merge(run.plan, run.values, finished)
            if run.listeners and any(task.shown for task in finished):
                run.events.values()
        if run.nested:
            run.failure = GraphInterrupt(tuple(run.interrupts))
    result = select(run.values, run.keys)
    run.result = result if result or isinstance(run.keys, str) else None


async def close_span(run: Run) -> None:
    """A stream calls this after its last chunk: langchain stops reading a run that has ended, and misses its error."""
    span = run.span
    if span is None or span.closed:
        return
    if run.paused and not run.nested:
        status: Any = "pending" if run.interrupts else "interrupt_before"
        event = GraphInterruptEvent(span.run_id, status, run.place, run.events.path, tuple(run.interrupts))
        await span.announce("on_interrupt", event)
    await (span.end(run.result) if run.failure is None else span.fail(run.failure))
