"""Turns the journal's events into updates of the graph's state.

The same fold serves a node that has just added events, and a state that is rebuilt after a crash.
"""

from itertools import islice, takewhile
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage, convert_to_messages
from pydantic_core import to_jsonable_python

from surestep.memory.history import History, message_key
from surestep.state import events as e
from surestep.state.base import portable
from surestep.state.graph import Output, State, Update, merge_messages
from surestep.state.plan import with_ended
from surestep.state.record import Record
from surestep.state.run import output_of, run_of

_NEW_RUN = {
    "plan": (),
    "needs_plan": True,
    "offered_tools": None,
    "open_calls": [],
    "needs_review": False,
    "last_reflection": None,
    "draft_answer": None,
    "last_verdict": None,
}


class Updates:
    """A node's own copy of the state, and what has changed in it."""

    def __init__(self, state: State, record: Record) -> None:
        self.state, self._record = state, record
        self.from_tools: list[Update] = []
        """What tools have returned for the user's own fields, oldest first."""
        self._has_output = state.status is not None
        self._changed: set[str] = set()
        self._posted: list[BaseMessage] = []

    def set(self, **fields: Any) -> None:
        for name, value in fields.items():
            if value != getattr(self.state, name):
                vars(self.state)[name] = value
                self._changed.add(name)

    def post(self, *messages: BaseMessage) -> None:
        if messages:
            self._posted += messages
            self.state.messages = merge_messages(self.state.messages, [list(messages)])  # type: ignore[assignment]

    def move_last(self, *messages: BaseMessage) -> None:
        held = {message.id for message in self.state.messages} if messages else set()
        if list(messages) != self.state.messages[-len(messages) :]:
            self.post(*(RemoveMessage(str(m.id)) for m in messages if m.id in held), *messages)

    def catch_up(
        self, end: int | None = None, *, messages: bool = True, anew: bool = False
    ) -> None:
        """Take in the events up to `end`, or all. Those that a fork went back on are left out.

        `anew` puts the messages that the state holds already into the journal's order.
        """
        events, start = self._record.events, self.state.journal_position
        end = len(events) if end is None else end
        if start >= end:
            return
        history, posts = self._record.view(History), list[BaseMessage]()
        # Where only the built-in fields are rebuilt, the user's have had their updates.
        with_updates = messages and not (anew and self.state.thread == self._record.thread_id)
        for span in history.branch():
            for position in range(max(span.start, start), min(span.stop, end)):
                if messages:
                    posts += self._messages(events[position], position, history, anew)
                self._apply(events[position], with_updates)
        self.move_last(*posts) if anew else self.post(*posts)
        self.set(journal_position=end)

    def mirror(self) -> None:
        """Copy what only the kernel's record can say, whatever the state held."""
        record, run = self._record, self._record.run
        finished, ended = run.finished, run.halted or run.finished
        status = finished.status if finished else "paused" if record.waiting else "running"
        if not self._has_output:
            self._changed |= Output.model_fields.keys() - {"messages"}
        self.set(
            thread=record.thread_id,
            task=run.goal.task,
            pending=list(record.pending.values()),
            status=status,
            answer=finished.answer if finished else "",
            output=output_of(record, run),
            reason=finished.reason if finished else "",
            usage=run.usage,
            open_calls=[state.call for state in run.open_calls],
            halt_reason=(ended.reason or "The run has ended.") if ended else "",
        )
        if status != "running" or not run.calls:
            self.set(writes=run_of(record).writes if run.calls else [])

    def collected(self) -> Update:
        """What has changed, as plain values: a checkpoint then names no class of ours."""
        changed = {name: getattr(self.state, name) for name in self._changed}
        # Postgres checkpointers keep plain text in JSONB, which cannot hold a NUL.
        changed |= {k: v.replace("\0", "") for k, v in changed.items() if isinstance(v, str)}
        update: Update = portable(to_jsonable_python(changed))
        return update | {"messages": list(self._posted)} if self._posted else update

    def _apply(self, event: e.Event, with_updates: bool) -> None:
        state = self.state
        match event:
            case e.Started():
                self.set(**_NEW_RUN)
            case e.Planned():
                self.set(plan=event.steps, needs_plan=state.needs_plan and event.edited)
            case e.StepEnded():
                self.set(plan=with_ended(state.plan, event))
            case e.Routed():
                self.set(offered_tools=event, needs_plan=False)
            case e.Proposed(reply=reply):
                draft = None if reply.calls else reply.text
                beside = state.open_calls if self._record.run.by_code else []
                self.set(open_calls=[*beside, *reply.calls], draft_answer=draft, last_verdict=None)
            case e.Answered():
                left = [call for call in state.open_calls if call.id != event.call]
                if with_updates and event.result.update and left != state.open_calls:
                    self.from_tools += [event.result.update] * self._is_news(event)
                self.set(open_calls=left)
            case e.Reflected():
                self.set(last_reflection=event, needs_review=False)
            case e.Judged():
                self.set(last_verdict=event)
            case e.Noted():
                self.set(draft_answer=None)

    def _is_news(self, answer: e.Answered) -> bool:
        """False for a repeat whose update this state has had already, from the write itself."""
        spans, events = self._record.view(History).branch(), self._record.events
        return answer.ran or not any(
            isinstance(event, e.Answered)
            and event.ran
            and event.result.update == answer.result.update
            for span in spans
            for event in events[span.start : span.stop]
        )

    def _messages(
        self, event: e.Event, position: int, history: History, anew: bool
    ) -> list[BaseMessage]:
        match event:
            case e.Started():
                later = islice(self._record.events, position + 1, None)
                run = takewhile(lambda x: not isinstance(x, e.Started | e.Moved), later)
                earlier = [x.message for x in run if isinstance(x, e.Seen) and x.earlier]
                users = (m for m in reversed(self.state.messages) if m.type == "human")
                held = (m for m in users if message_key(m) in event.heard)
                sent = next(held, None) if event.heard else None
                goal = (sent if anew else None) if sent else history.message_at(position)
                return convert_to_messages(filter(None, [*earlier, goal]))
            case e.Answered() if all(call.id != event.call for call in self.state.open_calls):
                return []
            case e.Seen(message=dict() as message, earlier=False):
                return convert_to_messages([message])
        return list(filter(None, [history.message_at(position)]))
