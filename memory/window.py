"""The prompt, as a view of the journal. Stable text comes first, changing text last."""

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from surestep.memory.recall import shown
from surestep.models.replies import as_message
from surestep.state import events as e
from surestep.state.base import to_json
from surestep.state.calls import Result
from surestep.state.record import Record
from surestep.state.run import describe_call


class History:
    """A thread's turns, each whole: a call is never parted from its result."""

    def __init__(self) -> None:
        self.turns: list[list[BaseMessage]] = []
        self._awaiting: list[BaseMessage] = []
        self._goal: list[BaseMessage] = []
        self._last_answer = ""

    def apply(self, event: e.Event, record: Record) -> None:
        match event:
            case e.Started():
                del self._goal[:-1]  # What was recalled before may have been replaced since.
                self._goal = [HumanMessage(goal_text(event))]
                self.turns.append(self._goal)
            case e.Recalled():
                self._goal.insert(0, note(shown(event.memories)))
            case e.Proposed(reply=reply) if reply.calls or reply.text.strip():
                self._awaiting, self._last_answer = [as_message(reply)], reply.text
                self.turns.append(self._awaiting)
            case e.Answered():
                self._awaiting.append(ToolMessage(render(event.result), tool_call_id=event.call))
            case e.Noted():
                self.turns.append([note(event.text)])
            case e.WriteSettled() if state := record.writes.get(event.write):
                call = describe_call(state.call.tool, state.call.args)
                self.turns.append([note(f"The ledger now has {call} as {event.state}.")])
            case e.Finished(status="stopped") if event.answer != self._last_answer:
                self.turns.append([AIMessage(event.answer)])


def window(record: Record, system: str, last: str = "") -> list[BaseMessage]:
    turns = record.view(History).turns
    history = [message for turn in turns for message in turn]
    return [SystemMessage(system), *history, *([note(last)] if last else [])]


def goal_text(started: e.Started) -> str:
    goal, schema = started.goal, started.output_schema
    parts = [
        goal.task,
        f"Scope: {goal.scope}" if goal.scope else "",
        f"These tools must run: {', '.join(goal.must_run)}." if goal.must_run else "",
        *(f"Criterion: {criterion}" for criterion in goal.criteria),
        f"Answer with only JSON that fits this schema: {to_json(schema)}" if schema else "",
    ]
    return "\n".join(filter(None, parts))


def render(result: Result) -> str:
    """A result inside a JSON envelope, which marks it as data and which it cannot break out of."""
    error = result.error.model_dump(exclude_defaults=True) if result.error else None
    parts = {
        "status": result.status,
        "data": result.data,
        "error": error,
        "note": result.note or None,
    }
    return to_json({name: part for name, part in parts.items() if part is not None})


def note(text: str) -> HumanMessage:
    """Sent in the user's role, since some servers allow one system message only."""
    return HumanMessage(f"[system] {text}")
