"""A workflow's graph state: the user's fields as JSON, the built-in ones, and a cursor."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple, Self, get_type_hints

from langgraph.channels import BinaryOperatorAggregate, LastValue
from langgraph.config import get_config
from langgraph.types import Send
from pydantic import TypeAdapter

from surestep.nodes.workflow.fields import typed_dict
from surestep.nodes.workflow.values import OVERWRITE, UNSET, Schema, from_a_client
from surestep.state.base import portable
from surestep.state.flow import Json, SendInput, Tasks, step_of
from surestep.state.graph import State

CURSOR, _SENT = "surestep_cursor", "surestep_sent"


class Phase:
    """Plain numbers, so that a checkpoint names no class of ours."""

    HELD = 0
    """The state is that of the superstep, and none of its tasks is to run."""
    ENDED = 1
    """The state has the updates of the superstep's tasks."""
    DUE = 2
    """The state is that of the superstep, and its tasks are next."""


class Cursor(NamedTuple):
    """Where in the journal a state claims to stand. Like the rest of the state, it is checked."""

    graph_step: int = -1
    """LangGraph's own count when it was written. A fork or `update_state` leaves a gap."""
    is_new: bool = False
    superstep: int = -1
    phase: int = Phase.HELD
    thread: str = ""
    has_sends: bool = False
    """`Send`s are next. LangGraph starts a deferred node beside those, and not after them."""

    def kept(self) -> Self:
        """For a node that has done nothing. That of a sibling which has outranks it."""
        return self._replace(graph_step=graph_step(), is_new=False, has_sends=False)


_CURSORS = TypeAdapter(Cursor)
_TASKS = TypeAdapter(tuple[str, SendInput])


@dataclass(frozen=True)
class Arrival:
    """What a node was given."""

    cursor: Cursor
    values: Json | None
    """The user's fields, unless a `Send` came without them."""
    task: str = ""
    sent: SendInput | None = None

    @property
    def is_forked(self) -> bool:
        """Whether a client has made a checkpoint since the last node ran."""
        return graph_step() != self.cursor.graph_step + 1


def graph_step() -> int:
    return int(get_config().get("metadata", {}).get("langgraph_step", -1))


def arrival(schema: Schema[Any], given: Any, step: str = "") -> Arrival:
    given = given if isinstance(given, dict) else {}
    cursor = _cursor(given.get(CURSOR))
    values = {name: given[name] for name in schema.fields if name in given}
    if _SENT not in given:
        return Arrival(cursor, values, step)
    with suppress(ValueError):
        task, sent = _TASKS.validate_python(given[_SENT])
        if step_of(task) == step:
            return Arrival(cursor, values or None, task, from_a_client(sent))
    return Arrival(Cursor(), None)


def gotos(tasks: Tasks, cursor: Cursor, values: Json | None = None) -> list[str | Send]:
    """Tasks as LangGraph takes them. A `Send` is given no state, so it carries the cursor."""
    beside = (values or {}) | {CURSOR: list(cursor)}
    return [
        Send(step_of(task), beside | {_SENT: [task, portable(sent.model_dump())]}) if sent else task
        for task, sent in tasks.items()
    ]


def restoring(schema: Schema[Any], held: Json, values: Json) -> Json:
    """The update that makes a state which holds `held` hold `values`."""
    wanted = schema.storable(values)
    update: Json = dict.fromkeys(held.keys() - wanted.keys(), UNSET)
    for name, value in wanted.items():
        if name not in held or held[name] != value:
            update[name] = {OVERWRITE: value} if name in schema.reducers else value
    return update


def built_in_keys(schema: Schema[Any]) -> dict[str, str]:
    """The key of each field of `State`. One whose name the user has taken starts with `run_`."""
    return {name: f"run_{name}" if name in schema.fields else name for name in State.model_fields}


def state_schema(schema: Schema[Any], built_in: Sequence[str], *, cursor: bool = False) -> Any:
    hints, keys = get_type_hints(State, include_extras=True), built_in_keys(schema)
    fields: dict[str, Any] = {
        name: Annotated[field.annotation, _Field(Any, partial(schema.stored, name))]
        for name, field in schema.fields.items()
    }
    fields |= {keys[name]: hints[name] for name in built_in}
    fields |= {CURSOR: Annotated[Any, _Furthest]} if cursor else {}
    return typed_dict(f"{schema.name}{'State' if cursor else 'Output'}", fields, total=False)


def _cursor(value: Any) -> Cursor:
    with suppress(ValueError):
        return _CURSORS.validate_python(value)
    return Cursor()


class _Field(BinaryOperatorAggregate[Any]):
    """One of the user's fields. It never raises, since LangGraph would keep the write that did."""

    def update(self, values: Sequence[Any]) -> bool:
        for value in values:
            value = self.operator(self.value if self.is_available() else UNSET, value)
            is_unset = isinstance(value, Mapping) and value == UNSET
            self.value = _Field(Any, self.operator).value if is_unset else value
        return bool(values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Field)


class _Furthest(LastValue[Any]):
    def update(self, values: Sequence[Any]) -> bool:
        cursors = list(map(_cursor, values))
        has_sends = any(cursor.has_sends for cursor in cursors)
        return bool(values) and super().update([list(max(cursors)._replace(has_sends=has_sends))])
