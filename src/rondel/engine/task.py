"""A task: one call of one node. It is also the context that code inside the node reaches through `rondel.scope`."""

import time
from collections.abc import Callable, Hashable, Iterator, Mapping, MutableMapping, Sequence
from contextvars import Context
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import RunnableConfig

from rondel.checkpoint.record import Question
from rondel.checkpoint.saved import task_id
from rondel.constants import MISSING, PULL, PUSH
from rondel.engine import configs, questions
from rondel.engine.merge import Outcome, merge, select
from rondel.engine.plan import Values
from rondel.engine.timeouts import ProgressEvents
from rondel.errors import InvalidUpdateError, NodeError
from rondel.observers import unseen_parent
from rondel.runtime import Runtime
from rondel.structs import LATER
from rondel.types import Interrupt, TimeoutPolicy

if TYPE_CHECKING:
    from rondel.engine.calls import Calls
    from rondel.engine.run import Run
    from rondel.engine.tracing import Span


class Task(Outcome, MutableMapping[str, Any]):
    """As a mapping a task is its own config, built on first look, so it sits in langchain's variable at no cost."""

    run: Run
    arg: Any = MISSING
    """Its own input, if it doesn't read the state."""
    timeout: TimeoutPolicy | None = None
    chosen: bool = False
    """Whether a `Command` led here."""
    position: int = 0
    fixed_id: str = ""
    caller: Task | None = None
    """For a `@task` call or a parallel job, the task that made it."""
    call_number: int = 0
    job_number: int | None = None
    failure: NodeError | None = None
    """For an error handler, what it has to deal with."""
    asked_before: Sequence[Question] = ()
    """If this run brought it an answer: its questions as they stood until then."""

    context: Context = LATER
    origin: Context | None = None
    """The context to start from, if not the run's."""
    input: Any = MISSING
    handed: Values | None = None
    """What `input` held when the node got it, if that isn't simply the run's values."""
    list_ends: Mapping[str, tuple[int, Any]] | None = None
    """The length and last item of each list with a reducer that it was handed."""
    careful: bool = False
    """Whether its output needs more than a look at its keys."""
    calls: Calls | None = None
    attempts: int = 1
    askers: dict[str, Task] | None = None
    """Who took each of its `answers` in this run."""
    side_writes: Sequence[Values] = ()
    subruns: Sequence[Run] = ()
    questions_asked: int = 0
    calls_made: int = 0
    graphs_called: int = 0
    first_attempt_at: float | None = None
    progress_at: float = 0.0
    span: Span | None = None
    make_callbacks: Callable[[], Any] | None = None

    shown: Sequence[Values] = ()
    """The updates as streams show them."""
    after: Values | None = None
    """The state with this task's updates, where its routers needed that."""
    done: bool = False
    cached: bool = False
    noted: bool = False
    from_subgraph: bool = False
    abandoned: bool = False
    error: BaseException | None = None
    interrupts: Sequence[Interrupt] = ()
    seconds: float = 0.0

    _id: str = ""
    _namespace: str = ""
    _config: RunnableConfig | None = None
    _runtime: Runtime[Any] | None = None

    @property
    def values_handed(self) -> Values:
        return self.run.values if self.handed is None else self.handed

    @property
    def slot(self) -> str:
        return str(self.position) if self.caller is None else f"{self.caller.slot}/{self.call_number}"

    @property
    def id(self) -> str:
        if not self._id:
            if self.caller is not None:
                self._id = task_id(self.caller.scope_path, "", self.call_number)
            else:
                self._id = self.fixed_id or task_id(self.run.namespace, self.run.place, self.position)
        return self._id

    @property
    def namespace(self) -> str:
        if not self._namespace:
            outer = self.run.namespace if self.caller is None else self.caller.namespace
            if self.job_number is not None:
                self._namespace = outer
            else:
                self._namespace = f"{outer}|{self.node.name}:{self.id}" if outer else f"{self.node.name}:{self.id}"
        return self._namespace

    @property
    def scope_path(self) -> str:
        """Like `namespace`, but different for each parallel job."""
        if self.caller is None or self.job_number is None:
            return self.namespace
        return f"{self.caller.scope_path}|{self.job_number}"

    def namespace_for_graph(self, number: int) -> str:
        """The first graph that a task calls has the task's own namespace, which is where `get_state` looks."""
        if number:
            return f"{self.scope_path}|{number}"
        if self.caller is None or self.job_number is None:
            return self.namespace
        return self.caller.namespace_for_graph(self.job_number)

    @property
    def path(self) -> tuple[Any, ...]:
        if self.caller is not None:
            return PUSH, self.caller.path, self.call_number, True
        if self.arg is MISSING or self.node is self.run.plan.entry:
            return PULL, self.node.name
        return PUSH, self.position - self.run.pulls, False

    @property
    def triggers(self) -> tuple[str, ...]:
        return self.node.triggers if self.arg is MISSING or self.node is self.run.plan.entry else (PUSH,)

    @property
    def outer(self) -> Task | None:
        """The task that this one runs inside."""
        return self.caller if self.caller is not None else self.run.parent

    @property
    def top(self) -> Task:
        """The task of the outermost graph on this thread that this one is part of."""
        task = self
        while (task.caller is not None or task.run.nested) and (outer := task.outer) is not None:
            task = outer
        return task

    @property
    def answers(self) -> Mapping[str, bytes]:
        """For a task of the outermost graph, the answers to its questions and to those of all that runs inside it."""
        note = self.run.notes.get(str(self.position)) if self.run.notes else None
        return {} if note is None else note.answers

    @property
    def config(self) -> RunnableConfig:
        if self._config is None:
            shared = self.caller is not None and self.job_number is not None
            self._config = self.caller.config if shared and self.caller else configs.task_config(self)
        return self._config

    @property
    def runtime(self) -> Runtime[Any]:
        if self._runtime is None:
            self._runtime = configs.task_runtime(self)
        return self._runtime

    @property
    def observed(self) -> bool:
        return self.run.span is not None or self.run.callbacks is not None

    @property
    def callbacks(self) -> Any:
        """For whatever the task's code calls."""
        if self.job_number is not None and self.caller is not None:
            return self.caller.callbacks
        callbacks = unseen_parent(self.run.callbacks or ()) if self.make_callbacks is None else self.make_callbacks()
        policy = self.timeout or self.node.timeout
        if policy is not None and policy.idle_timeout is not None and policy.refresh_on == "auto":
            callbacks.add_handler(ProgressEvents(self.touch))
        return callbacks

    def report_to(self, make_callbacks: Callable[[], Any]) -> None:
        self.make_callbacks = make_callbacks
        self._config = None

    def is_within(self, other: Task) -> bool:
        return self is other or ((outer := self.outer) is not None and outer.is_within(other))

    def start_over(self) -> None:
        """Forget an attempt, before a retry or an error handler."""
        self.questions_asked = self.calls_made = self.graphs_called = 0
        self.side_writes = self.subruns = self.updates = self.shown = self.routes = self.gotos = ()
        self.calls = self.echoes = self.after = self._config = self._runtime = None
        self._namespace = ""

    ask = questions.ask

    def read_state(self) -> Any:
        return self.run.plan.read_state(self.run.values)

    def read(self, keys: str | Sequence[str], fresh: bool = False) -> Any:
        """State keys, and with `fresh` as they are after what this task has written through `write`."""
        values = self.run.values
        if fresh and (writes := self._writes_so_far()):
            written = Outcome(self.run, self.node)
            written.updates = writes
            values = merge(self.run.plan, values, (written,), trial=True)
        return select(values, keys)

    def _writes_so_far(self) -> list[Values]:
        return [*(self.caller._writes_so_far() if self.caller is not None else ()), *self.side_writes]

    def write(self, writes: Sequence[tuple[str, Any]]) -> None:
        """Add to the node's update from anywhere inside it."""
        if not all(isinstance(key, str) for key, _ in writes):
            raise InvalidUpdateError("Each write must be a pair of a state key and a value.")
        self.careful = True
        self.side_writes = [*self.side_writes, *({key: value} for key, value in writes)]
        self.touch()

    def emit_custom(self, chunk: Any) -> None:
        self.touch()
        self.run.events.emit("custom", chunk)

    def emit_message(self, message: Any) -> None:
        self.run.events.message(message, self.config["metadata"])

    def listened_modes(self) -> set[str]:
        """The stream modes that enclosing runs want from a graph inside this task."""
        return set(self.run.events.for_subgraph())

    def relay(self, namespace: tuple[str, ...], mode: str, data: Any) -> None:
        """Pass on a chunk of a graph that runs elsewhere."""
        for stream in self.run.events.for_subgraph().get(mode, ()):
            stream.put(namespace, mode, data)

    def heartbeat(self) -> None:
        self.progress_at = time.monotonic()
        if (outer := self.outer) is not None:
            outer.touch()

    def touch(self) -> None:
        """A sign of progress that an idle timeout on `refresh_on="auto"` accepts."""
        policy = self.timeout or self.node.timeout
        if policy is not None and policy.refresh_on == "auto":
            self.progress_at = time.monotonic()
        if (outer := self.outer) is not None:
            outer.touch()

    @property
    def over(self) -> bool:
        return self.done or self.abandoned or self.error is not None or self.run.over

    def holds(self, turn_key: Hashable) -> bool:
        turn = self.run.turn
        if turn is not None and turn.key == turn_key and not self.over:
            return True
        return (outer := self.outer) is not None and not self.over and outer.holds(turn_key)

    def __getitem__(self, key: str) -> Any:
        return self.config[key]  # type: ignore[literal-required]

    def __setitem__(self, key: str, value: Any) -> None:
        self.config[key] = value  # type: ignore[literal-required]

    def __delitem__(self, key: str) -> None:
        del self.config[key]  # type: ignore[misc]

    def __iter__(self) -> Iterator[str]:
        return iter(self.config)

    def __len__(self) -> int:
        return len(self.config)

    def __bool__(self) -> bool:
        return True

    def items(self) -> Any:
        return self.config.items()

    def copy(self) -> RunnableConfig:
        return self.config.copy()

    def __deepcopy__(self, memo: Any) -> Task:
        return self  # A config that is copied still belongs to the same task.

    def __repr__(self) -> str:
        return f"<task {self.node.name}>"

    __eq__ = object.__eq__
    __hash__ = object.__hash__
