"""What stands in for the world in a replay: the recorded models, tools, memory and checks."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from surestep.kernel import Halt, Policy, Verdict
from surestep.models.embeddings import Embedder
from surestep.models.faults import after_spending
from surestep.nodes.hosting.recording import OFF_THE_RECORD
from surestep.nodes.hosting.setup import Setup
from surestep.state import events as e
from surestep.state.base import digest
from surestep.state.calls import Reply, Result
from surestep.state.errors import ModelError, ToolError
from surestep.state.flow import Stepped
from surestep.state.memories import Memory
from surestep.state.record import CallState, RunState
from surestep.state.requests import Request
from surestep.state.usage import Usage
from surestep.state.writes import Write
from surestep.tools.contract import Hook, Tool, ToolContext
from surestep.tools.invoke import HostResult, ToolQuestion

_REACH_OUT = ("precondition", "check", "show", "pin", "reconcile")
_IN_DOUBT = Result.failed("unknown_outcome", "The recording has no outcome for it.")


class Tape:
    """One run's `Recording`: its events and those of its workers, by thread."""

    def __init__(
        self,
        runs: Mapping[str, RunState],
        events: Mapping[str, Sequence[e.Event]],
        writes: Sequence[Write],
        live: bool,
    ) -> None:
        self.runs, self.events, self.live = runs, events, live
        self._undos = {write.undoes: write.result for write in writes if write.state == "failed"}
        self._queues: dict[object, deque[Any]] = defaultdict(deque)
        self._served: dict[tuple[str, str], CallState] = {}
        """The recorded call that each replayed one stands for, by thread and call."""
        self._objections: dict[tuple[str, str], str] = {}
        self._calls: dict[str, dict[str, list[tuple[str, CallState]]]] = {}
        for thread_id, own in events.items():
            for event in own:
                if isinstance(event, e.ModelCalled):
                    self._queues[thread_id, event.role, event.purpose].append(event)
                elif isinstance(event, Stepped):
                    self._queues[event.key].append(event)
                elif isinstance(event, e.Gated) and event.rule == "precheck":
                    self._objections[thread_id, event.call] = event.why
                elif isinstance(event, e.Gated) and event.by_policy:
                    self._queues["rulings", thread_id, event.call].append(event)
                elif isinstance(event, e.Requested) and event.request.kind == "approval":
                    previews = self._queues["previews", thread_id, event.request.call]
                    if refused := event.request.refused_edit:  # A replay leaves that edit out.
                        while previews and previews.pop().id != refused.request:
                            pass
                    previews.append(event.request)

    def adapt(self, setup: Setup) -> Setup:
        """The set-up on this tape. Of a tool's code, it keeps only types and the approval rule."""
        inert: dict[str, Any] = dict.fromkeys(_REACH_OUT) | {"function": _never, "cache": 0}
        tools = {
            name: Tool(
                **{field: getattr(tool, field) for field in Tool.model_fields}
                | inert
                | {"undo": tool.undo and self._undo, "precheck": tool.precheck and self._precheck}
                | {"preview": tool.preview and self._preview}
            )
            for name, tool in setup.tools.items()
        }
        policy = Policy()
        policy.rule(*tools)(self._ruling)
        return replace(
            setup,
            policies=(policy,) if setup.policies else (),
            recording=self,
            tools=tools,
            approvals_expire=None,
            memory=None,
            additions=(),
            embedder=setup.embedder if self.live else Embedder("none"),
        )

    async def reply(self, thread_id: str, role: str, purpose: str) -> Reply:
        if not (calls := self._queues[thread_id, role, purpose]):
            if (role, purpose) == ("decide", ""):
                raise Halt(OFF_THE_RECORD)
            raise ModelError(f"The recording has no further reply for {role}.", "setup")
        call: e.ModelCalled = calls.popleft()
        if call.error or not call.reply:
            usage = call.reply.usage if call.reply else Usage()
            raise after_spending(usage, call.error, call.fault or "refused")
        return call.reply

    def recalled(self, thread_id: str) -> list[e.Recalled]:
        return [event for event in self.events.get(thread_id, ()) if isinstance(event, e.Recalled)]

    def remembers(self, thread_id: str) -> bool:
        calls = (x for x in self.events.get(thread_id, ()) if isinstance(x, e.ModelCalled))
        return any("remember" in call.tools for call in calls)

    def recipe(self, thread_id: str) -> Memory | None:
        """The stored plan that the run reused, if any. A live replay asks its model instead."""
        for event in () if self.live else self.events.get(thread_id, ()):
            if isinstance(event, e.Planned) and event.recipe:
                return Memory(id=event.recipe, kind="recipe", text="recorded", steps=event.steps)
        return None

    def cached(self, thread_id: str, turn: int) -> Reply | None:
        """A turn that the run took from the cache, if it did. A live replay asks its model."""
        turns = [x.reply for x in self.events.get(thread_id, ()) if isinstance(x, e.Proposed)]
        return next((r for r in turns[turn : turn + 1] if r.cached_from and not self.live), None)

    def failed_checks(self, thread_id: str, judgement: int) -> dict[str, str]:
        recorded = [x for x in self.events.get(thread_id, ()) if isinstance(x, e.Judged)][
            judgement:
        ]
        missing = recorded[0].missing if recorded else {}
        return {rule: why for rule, why in missing.items() if rule.startswith("check:")}

    def step(self, name: str) -> Stepped:
        if not (tries := self._queues[name]):
            raise Halt(OFF_THE_RECORD)
        ended: Stepped = tries.popleft()
        return ended

    def perform(self, thread_id: str, tool: Tool, state: CallState) -> Hook:
        """A function that asks what the recorded call asked, and then ends as it did."""
        if (thread_id, state.call.id) not in self._served:
            self._served[thread_id, state.call.id] = self._recorded(thread_id, tool, state)
        recorded = self._served[thread_id, state.call.id]
        requests = (r for run in self.runs.values() for r in run.requests if r.is_from_a_tool)
        own = [r for r in requests if recorded.request and _of_one_call(r, recorded.request)]

        def as_recorded(**_: Any) -> HostResult:
            if unanswered := own[len(state.answers) :]:
                raise ToolQuestion(_asked(unanswered[0]))
            return HostResult(recorded.result or _IN_DOUBT)

        return as_recorded

    def _recorded(self, thread_id: str, tool: Tool, state: CallState) -> CallState:
        """The next like call, of its own thread if it has any. A read may get its last again."""
        if tool.name not in self._calls:
            self._calls[tool.name] = defaultdict(list)
            for its_thread, its in self._attempted():
                if its.call.tool == tool.name:
                    key = call_key(tool, its.call.args)
                    self._calls[tool.name][key].append((its_thread, its))
        alike = self._calls[tool.name][call_key(tool, state.call.args)]
        own = [its for its_thread, its in alike if its_thread == thread_id]
        states, served = own or [its for _, its in alike], set(map(id, self._served.values()))
        left = [its for its in states if id(its) not in served]
        if not (left := left or ([] if tool.writes else states[-1:])):
            raise Halt(OFF_THE_RECORD)
        return left[0]

    def _attempted(self) -> Iterator[tuple[str, CallState]]:
        """Each call that reached its tool. A parent's copy of a worker's call has no number."""
        for thread_id, run in self.runs.items():
            for state in run.calls:
                asked = state.request and state.request.is_from_a_tool
                if state.number and (state.ran or asked or (state.claim and state.result is None)):
                    yield thread_id, state

    def _precheck(self, ctx: ToolContext) -> str | bool:
        return self._objections.get((ctx.thread_id, ctx.call_id), True)

    def _ruling(self, ctx: ToolContext) -> Verdict | None:
        """The policy's recorded verdict, since caps and rules rest on what has changed since."""
        if not (gated := self._next("rulings", ctx)):
            return None
        recorded = (run.calls for thread_id, run in self.runs.items() if thread_id == ctx.thread_id)
        result = next(
            (s.result for calls in recorded for s in calls if s.call.id == ctx.call_id), None
        )
        answer = None if gated.action == "ask" else result
        return Verdict(gated.action, gated.rule, gated.why, answer, wants=gated.wants)

    def _preview(self, ctx: ToolContext) -> Any:
        return (request := self._next("previews", ctx)) and request.preview

    def _next(self, kind: str, ctx: ToolContext) -> Any:
        """What was recorded of a call, in turn. The last stays."""
        left = self._queues[kind, ctx.thread_id, ctx.call_id]
        return left.popleft() if len(left) > 1 else next(iter(left), None)

    def _undo(self, ctx: ToolContext) -> None:
        if (result := self._undos.get(ctx.undoes)) and result.error:
            raise ToolError(result.error.message)


def _of_one_call(one: Request, other: Request) -> bool:
    return (one.child, one.call) == (other.child, other.call)


def call_key(tool: Tool | None, args: dict[str, Any]) -> str:
    """A hash of arguments: the same for `59` and `59.0`, and for a default that is spelt out."""
    with suppress(ValueError):
        args = tool.parameters.validate(args).canonical if tool else args
    return digest(args)


def _never(**_: Any) -> Any:
    raise AssertionError("A replay runs no tool.")


def _asked(request: Request) -> Any:
    """What a tool asked. A server's question has a continuation, since no attempt waits for it."""
    question = request.question
    return question.model_copy(update={"continuation": True}) if question else request.value
