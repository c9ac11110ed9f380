"""`interrupt()`, and the rule that an answer goes to the question that was open when it was sent, once.

Questions rise to the task of the outermost graph that they were asked under, and answers are kept there by question.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace
from pydantic import TypeAdapter, ValidationError

from rondel.checkpoint.delta import Decode
from rondel.checkpoint.ids import question_id
from rondel.checkpoint.record import Note, Question
from rondel.checkpoint.saved import Saved
from rondel.codec import dumps
from rondel.errors import EncodeError, GraphInterrupt, UnknownInterruptError, is_invalid_resume, mark_invalid_resume
from rondel.types import Interrupt

if TYPE_CHECKING:
    from rondel.engine.task import Task

_looks_like_id = re.compile(r"[0-9a-f]{32}").fullmatch


def ask(task: Task, value: Any, response_schema: Any) -> Any:
    key = question_id(task.scope_path, task.questions_asked)
    task.questions_asked += 1
    top = task.top if task.caller is not None or task.run.nested else task
    adapter = None if response_schema is None or isinstance(response_schema, dict) else TypeAdapter(response_schema)
    answers = top.answers
    if task.job_number is not None and key not in answers:
        key = _inherited(task, value) or key
    if key not in answers:
        note = top.run.notes.get(top.slot) if top.run.notes else None
        known_as = next((asked.id for asked in note.questions if asked.key == key), key) if note else key
        schema = response_schema if adapter is None else adapter.json_schema()
        raise GraphInterrupt((Interrupt(value, known_as, response_schema=schema),))
    assert top.askers is not None
    top.askers[key] = task
    answer = task.run.decode(answers[key])
    try:
        return answer if adapter is None else adapter.validate_python(answer)
    except ValidationError as error:
        mark_invalid_resume(error)
        raise


def _inherited(job: Task, value: Any) -> str | None:
    """LangGraph doesn't say which of a node's parallel tools asked, so the first with the very same question has it."""
    top = job.top
    note = top.run.notes.get(top.slot)
    for asked in note.questions if note is not None and note.foreign else ():
        key = asked.key or asked.id
        if job.run.decode(asked.value) == value and top.askers is not None and top.askers.setdefault(key, job) is job:
            return key
    return None


def encode(what: str, value: Any) -> bytes:
    try:
        return dumps(value)
    except EncodeError as error:
        raise EncodeError(f"In {what}, {error}") from None


def as_questions(node: str, interrupts: Sequence[Interrupt], before: Note | None) -> list[Question]:
    keys = {asked.id: asked.key for asked in before.questions} if before else {}
    return [
        Question(
            asked.id,
            encode(f"the question of node {node!r}", asked.value),
            True,
            b"" if asked.response_schema is None else dumps(asked.response_schema),
            keys.get(asked.id, ""),
        )
        for asked in interrupts
    ]


def as_interrupt(question: Question, decode: Decode) -> Interrupt:
    schema = decode(question.schema) if question.schema else None
    return Interrupt(decode(question.value), question.id, response_schema=schema)


def after_failure(task: Task, note: Note) -> Note:
    """Open again each question whose answer didn't get its task any further, so that a corrected one can replace it."""
    questions, answers = [], dict(note.answers)
    was_open = {asked.key or asked.id for asked in task.asked_before if asked.open}
    for question in note.questions:
        key = question.key or question.id
        asker = (task.askers or {}).get(key)
        if asker is None:
            reopen = question.open or key in was_open
        else:
            reopen = not asker.done and not isinstance(asker.error, GraphInterrupt)
            if reopen and task.error is not None and is_invalid_resume(task.error):
                answers.pop(key, None)
        questions.append(replace(question, open=reopen))
    return replace(note, questions=questions, answers=answers)


def closed(note: Note) -> Note:
    return replace(note, questions=[replace(asked, open=False) for asked in note.questions])


def open_questions(notes: Mapping[str, Note]) -> dict[str, tuple[str, Question]]:
    """By id, with the slot of the task that asked."""
    return {asked.id: (slot, asked) for slot, note in notes.items() for asked in note.questions if asked.open}


class Sighting(NamedTuple):
    """What a thread was paused on when an answer arrived that then had to wait for its turn."""

    checkpoint_id: str | None
    questions: frozenset[str]

    @staticmethod
    def of(saved: Saved | None) -> Sighting:
        return Sighting(saved.id, frozenset(open_questions(saved.notes))) if saved else Sighting(None, frozenset())


def bind(thread_id: str, saved: Saved, resume: Any, sighting: Sighting | None, newest: bool) -> dict[str, Note]:
    """The notes, by slot, that record `resume` as the answer. At a breakpoint there are none."""
    pending = open_questions(saved.notes)
    by_id = type(resume) is dict and bool(resume) and all(_is_id(key, pending) for key in resume)

    answers = resume if by_id else dict.fromkeys(pending, resume)
    if not by_id and newest and sighting is not None and sighting != Sighting.of(saved):
        raise _refusal(thread_id, pending, "another run has answered the interrupt that it was meant for.")
    if not by_id and len(pending) > 1:
        raise _refusal(
            thread_id,
            pending,
            "it fits more than one. When there are multiple pending interrupts, you must specify the interrupt id when "
            "resuming. Use Command(resume={interrupt_id: answer}).",
            "empty_map" if type(resume) is dict and not resume else "ambiguous",
        )
    if not pending and newest and sighting is None and _repeats_last_answer(saved, resume, by_id):
        return {}
    if by_id and (unknown := [key for key in answers if key not in pending]):
        raise _refusal(
            thread_id, pending, f"interrupt {', '.join(unknown)} is not open. It may have been answered.", ids=unknown
        )
    if not pending and (not saved.record.next or any(note.questions for note in saved.notes.values())):
        later = " Pass None as the input to continue, or to replay a past checkpoint." if saved.record.next else ""
        raise _refusal(thread_id, pending, f"no interrupt is open. It may have been answered.{later}")

    notes: dict[str, Note] = {}
    for answered, answer in answers.items():
        slot, question = pending[answered]
        note = notes.get(slot) or saved.notes[slot]
        notes[slot] = replace(
            note,
            questions=[replace(asked, open=False) if asked.id == answered else asked for asked in note.questions],
            answers={**note.answers, question.key or question.id: encode("the answer", answer)},
            error="",
        )
    return notes


def _refusal(
    thread_id: str, pending: Collection[str], problem: str, reason: Any = "not_pending", ids: Sequence[str] = ()
) -> UnknownInterruptError:
    still = f" Open interrupt ids: {', '.join(pending)}." if pending else ""
    message = f"Thread {thread_id!r} did not take the answer: {problem}{still}"
    return UnknownInterruptError(message, reason=reason, interrupt_ids=ids, pending_ids=list(pending))


def _is_id(key: Any, pending: Mapping[str, Any]) -> bool:
    return isinstance(key, str) and (key in pending or _looks_like_id(key) is not None)


def _repeats_last_answer(saved: Saved, resume: Any, by_id: bool) -> bool:
    """Whether this answer was taken by a run that died before it could act, and is now being sent again."""
    taken = {
        asked.id: note.answers.get(asked.key or asked.id)
        for note in saved.notes.values()
        if not note.done
        for asked in note.questions
    }
    if by_id:
        return all(taken.get(key) == encode("the answer", answer) for key, answer in resume.items())
    return bool(taken) and encode("the answer", resume) in taken.values()
