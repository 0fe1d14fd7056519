"""What a node works with: the held thread, its own copy of the state, and the models."""

import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage
from langgraph.errors import GraphBubbleUp
from langgraph.runtime import Runtime

from surestep.kernel import STOPPED, Halt
from surestep.models.faults import Fault
from surestep.nodes.hosting.callers import Caller
from surestep.nodes.hosting.setup import Setup
from surestep.nodes.hosting.updates import Updates
from surestep.state.attachments import attachments_of
from surestep.state.calls import Mark, Reply, Role
from surestep.state.errors import ModelError
from surestep.state.events import Event, ModelCalled, Warned
from surestep.state.graph import State, Update
from surestep.state.progress import RunProgress, progress_of
from surestep.state.record import CallState, Record, RunState
from surestep.storage.session import Session
from surestep.tools.contract import Tool
from surestep.tools.controls import QUESTIONS, remember

N = TypeVar("N")


class HandBack(GraphBubbleUp):
    """A worker's graph stops here, for its parent to ask a person or to answer these calls."""

    def __init__(self, calls: Sequence[CallState] = ()) -> None:
        self.calls = calls


def always(node: N) -> N:
    """Marks a node that also runs once its run is halted or has ended."""
    vars(node)["always"] = True
    return node


class BaseContext:
    """What every host works with: the set-up, the caller, the held thread and the models."""

    def __init__(
        self, setup: Setup, caller: Caller, session: Session, runtime: Runtime[Any]
    ) -> None:
        self.setup, self.caller, self.runtime = setup, caller, runtime
        self.thread = setup.thread(session)

    @property
    def progress(self) -> RunProgress:
        return progress_of(self.record)

    @property
    def task_marks(self) -> tuple[str, ...]:
        """The server's run, if any, and the checkpoint. One is the same if this is run again."""
        info = None if self.caller.session else self.runtime.execution_info
        return (
            tuple(str(mark) for mark in (info.run_id, info.checkpoint_id) if mark) if info else ()
        )

    @property
    def is_owners(self) -> bool:
        """Whether the caller is the thread's owner, or the application itself."""
        first = self.record.runs[0].started if self.record.runs else self.caller
        is_same = (first.tenant, first.user) == (self.caller.tenant, self.caller.user)
        return is_same or bool(self.caller.session)

    def require_budget(self) -> None:
        if halted := self.thread.limit():
            raise Halt(halted)

    def require_a_turn(self) -> None:
        """Raises `Halt` unless the model may have another turn."""
        if halted := self.thread.out_of_steps() or self.thread.limit():
            raise Halt(halted)

    def require_no_stop(self) -> None:
        if self.session.stop_asked:
            raise Halt(STOPPED)

    @property
    def session(self) -> Session:
        return self.thread.session

    @property
    def record(self) -> Record:
        return self.session.record

    @property
    def run(self) -> RunState:
        return self.record.run

    @property
    def tools(self) -> list[Tool]:
        return self.thread.usable_tools

    @property
    def new_marks(self) -> tuple[Mark, ...]:
        """What the tools mark as private and the journal does not say yet."""
        marks = (mark for tool in self.setup.tools.values() for mark in tool.marks)
        return tuple(mark for mark in marks if mark not in self.record.marks)

    def add(self, *events: Event) -> None:
        self.session.add(*events)

    def warn(self, text: str) -> None:
        if text and text not in self.run.warnings:
            logging.getLogger("surestep").warning("%s", text)
            self.add(Warned(text=text))

    async def chat(
        self,
        messages: Sequence[BaseMessage],
        tools: Sequence[Tool],
        easy: bool,
        must_call: bool = False,
        **more: Any,
    ) -> Reply:
        """The deciding model's turn. A failure here fails the run. `more` is for `Models.chat`."""
        specs, on_text = [tool.spec for tool in tools], self.caller.on_text
        how: dict[str, Any] = {"on_text": on_text, "on_retract": self.caller.on_retract} | more
        if easy:
            writes = (tool.name for tool in tools if tool.writes or tool is remember)
            how["too_hard"] = {*QUESTIONS, *writes}
        about: dict[str, Any] = {"role": "decide", "tools": tuple(tool.name for tool in tools)}
        about |= {"tool_tokens": sum(tool.tokens for tool in tools)}
        return await self._recorded(
            lambda: self.setup.models.chat(
                "decide", messages, specs, easy=easy, must_call=must_call, **how
            ),
            messages,
            about,
        )

    async def consult(
        self, role: Role, purpose: str, messages: Sequence[BaseMessage], schema: dict[str, Any]
    ) -> Any | None:
        """JSON that fits the schema, or `None`: the run goes on without it."""
        try:
            reply = await self._recorded(
                lambda: self.setup.models.structured(role, messages, schema),
                messages,
                {"role": role, "purpose": purpose},
            )
        except ModelError:
            return None
        return reply.data

    async def _recorded(
        self,
        ask: Callable[[], Awaitable[Reply]],
        messages: Sequence[BaseMessage],
        about: dict[str, Any],
    ) -> Reply:
        self.require_budget()
        began = time.monotonic()
        about |= {"model": self.setup.models.name(about["role"])}
        if (recording := self.setup.recording) and not recording.live:
            key = self.record.thread_id, about["role"], about.get("purpose", "")
            ask = partial(recording.reply, *key)

        def record(**how: Any) -> None:  # A parallel call may have been recorded meanwhile.
            prompt = prompt_change(self.record.prompts.get(about["role"], []), messages)
            self.add(ModelCalled(**about, **prompt, **how, seconds=time.monotonic() - began))

        try:
            reply = await self.thread.bounded(ask())
        except ModelError as error:
            spent = Reply(usage=error.usage) if isinstance(error, Fault) else None
            record(reply=spent, error=str(error), fault=error.kind)
            raise
        record(reply=reply)
        return reply


class Context(BaseContext):
    """A node's runtime: the same, and the changes to its state."""

    def __init__(
        self,
        setup: Setup,
        caller: Caller,
        session: Session,
        state: State,
        runtime: Runtime[Any],
        node: str,
    ) -> None:
        super().__init__(setup, caller, session, runtime)
        self.node, self.updates = node, Updates(state, session.record)

    @property
    def state(self) -> State:
        """The node's state, with what its events have changed so far."""
        self.updates.catch_up()
        return self.updates.state

    def update(self, **fields: Any) -> Update:
        """The node's update: what its events have changed, and these fields."""
        self.updates.catch_up()
        self.updates.set(**fields)
        return self.updates.collected()

    @property
    def is_models_turn(self) -> bool:
        """False while a call, a request or a draft is still to be dealt with."""
        return not (
            self.run.open_calls or self.record.waiting or self.state.draft_answer is not None
        )


def prompt_change(
    before: list[dict[str, Any]], messages: Sequence[BaseMessage], same: int = 0
) -> dict[str, Any]:
    """A prompt as its difference from the role's last, so that the journal grows linearly.

    The first `same` messages are known to be unchanged.
    """
    shared = range(same, min(len(before), len(messages)))
    kept = next((n for n in shared if before[n] != _plain(messages[n])), max(shared.stop, same))
    return {"kept": kept, "added": tuple(map(_plain, messages[kept:]))}


def _plain(message: BaseMessage) -> dict[str, Any]:
    fields = message.__dict__
    plain = {"role": message.type, "content": message.content}
    if not isinstance(message.content, str) and (blocks := attachments_of(message)):
        # Their bytes are on the record already.
        plain["content"] = "\n".join([message.text, *(f"[{block['type']}]" for block in blocks)])
    for name in ("tool_calls", "tool_call_id"):
        if fields.get(name):
            plain[name] = fields[name]
    return plain
