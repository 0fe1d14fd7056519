"""The journal's events as lines for people, live and in a thread's timeline."""

from typing import NamedTuple

from rich.text import Text

from surestep.cli.terminal import line, prose, visible
from surestep.explain.why import DECISIONS
from surestep.state import events as e
from surestep.state.base import shorten
from surestep.state.calls import Call
from surestep.state.flow import Stepped
from surestep.state.messages import Sent
from surestep.state.plan import Step
from surestep.state.requests import Outcome, Request
from surestep.state.run import describe_call

STATUS_STYLES = {"done": "green", "paused": "yellow", "running": "cyan", "failed": "red"}
_SETTLED = {"done": "took effect", "failed": "did not happen", "abandoned": "was given up on"}
_SENT = {"result": ("✓", "green"), "status": ("✗", "red")}


class Beat(NamedTuple):
    mark: str
    style: str
    text: Text

    @property
    def lead(self) -> Text:
        return Text(f"{self.mark} ", self.style)


class Story:
    """Remembers just enough to name the call or request that an event refers to."""

    def __init__(self) -> None:
        self.plan: dict[int, Step] = {}
        self.open_calls: dict[str, Call] = {}
        self._tools: set[str] = set()
        self._writes: dict[str, Call] = {}
        self._requests: dict[str, Request] = {}

    def tell(self, event: e.Event) -> Beat | None:
        """What happened along the way. A run's start, requests and end are left to the caller."""
        match event:
            case e.Started():
                self.plan = {}
            case e.Planned():
                label = "New plan" if self.plan else "Plan"
                self.plan = {step.number: step for step in event.steps}
                if todo := [step.tool for step in event.steps if step.status == "open"]:
                    return Beat("◇", "cyan", line(f"{label}: {' → '.join(todo)}"))
            case e.StepEnded() if event.number in self.plan:
                step = self.plan[event.number]
                self.plan[event.number] = step.model_copy(update={"status": event.status})
            case e.Proposed():
                self.open_calls |= {call.id: call for call in event.reply.calls}
                self._tools.update(call.tool for call in event.reply.calls)
            case e.Requested():
                self._requests[event.request.id] = event.request
            case e.Decided() if event.request in self._requests:
                return self._decided(self._requests[event.request], event.outcome)
            case e.Answered() if event.call in self.open_calls:
                return self._answered(self.open_calls.pop(event.call), event)
            case e.WriteSettled() if event.write in self._writes:
                what = _SETTLED.get(event.state, f"is {event.state}")
                return Beat("•", "cyan", _remark(self._writes[event.write], what))
            case Stepped() if event.step not in self._tools:
                look = ("✗", "red") if event.error else ("·", "dim")
                return Beat(*look, line(f"{event.step}  {shorten(event.error, 300)}".strip()))
            case e.Reflected(expected=False, by_model=True):
                return Beat("↻", "yellow", line(shorten(event.why, 300), "dim"))
            case Sent(message=m):
                said = shorten(" ".join(m.instruction.split()), 200)
                mark, style = _SENT.get(m.type, ("→", "cyan"))
                return Beat(mark, style, line(f"{m.sender} to {m.receiver}: {said}"))
            case e.Judged() if event.missing:
                missing = shorten(" ".join(event.missing.values()), 300)
                return Beat("↻", "yellow", line(f"Draft not accepted: {missing}", "dim"))
        return None

    def _decided(self, request: Request, outcome: Outcome) -> Beat:
        decision = outcome.decision
        if decision.args and (call := self.open_calls.get(request.call or "")):
            self.open_calls[call.id] = call.model_copy(update={"args": call.args | decision.args})
        what = outcome.lapsed or DECISIONS[decision.type].lower()
        who = f" by {outcome.by}" if outcome.by else ""
        why = f": {shorten(decision.message, 200)}" if decision.message else ""
        return Beat("•", "cyan", line(f"{request.tool or request.kind} {what}{who}{why}", "dim"))

    def _answered(self, call: Call, event: e.Answered) -> Beat | None:
        error = event.result.error
        if event.write:
            self._writes[event.write] = call
        if event.state in ("unknown", "abandoned"):
            return Beat("?", "yellow", _remark(call, "outcome unknown"))
        if error:
            return Beat("✗", "red" if event.ran else "dim", _remark(call, error.message))
        if call.tool in ("ask_user", "hand_over"):
            return None
        if call.tool in ("find_tools", "read_result", "pin_fact"):
            return Beat("·", "dim", _remark(call, ""))
        if not event.ran:
            return Beat("=", "dim", _remark(call, event.result.note or "not run again"))
        return Beat("✓", "green", _remark(call, f"{event.seconds:.1f} s" * (event.seconds >= 1)))


def ending(answer: str, reason: str) -> Text:
    return prose(answer if reason in answer else f"{answer}\n{reason}".strip())


def call_text(tool: str, args: dict[str, object]) -> Text:
    return line(visible(describe_call(tool, args)))


def _remark(call: Call, remark: str) -> Text:
    after = line(shorten(remark, 300), "dim")
    return Text.assemble(call_text(call.tool, call.args), "  " if remark else "", after)
