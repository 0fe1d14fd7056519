"""What the metrics count of each run, folded from its events. docs/explaining.md defines each."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from surestep.state import events as e
from surestep.state.base import digest
from surestep.state.flow import Advanced, Stepped
from surestep.state.usage import Usage

_WRONG = ("arguments", "permission", "rejected")


@dataclass(slots=True)
class Turn:
    tokens: int
    seconds: float
    useful: bool = False


@dataclass(slots=True)
class MeasuredCall:
    tool: str
    turn: Turn
    same: str
    right: bool | None = None
    failed: bool = False
    asked: bool = False
    seconds: float | None = None


@dataclass(slots=True)
class Measures:
    caught: list[tuple[str, str, e.Action]] = field(default_factory=list)
    """The rule, tool and action of each verdict in shadow mode."""
    asked: bool = False
    seconds: float = 0.0
    usage: Usage = field(default_factory=Usage)
    turns: list[Turn] = field(default_factory=list)
    calls: list[MeasuredCall] = field(default_factory=list)

    def include(self, worker: "Measures") -> None:
        """Count in the work of a worker, whose time passed within this run's."""
        self.usage += worker.usage
        self.turns += worker.turns
        self.calls += worker.calls
        self.caught += worker.caught
        self.asked |= worker.asked


def measure(events: Sequence[e.Event]) -> Measures:
    """The measures of one run's events."""
    run = Measures()
    calls: dict[str, MeasuredCall] = {}
    asked_about: dict[str, MeasuredCall] = {}
    seen: set[tuple[str, str]] = set()
    tokens, seconds, by_code = 0, 0.0, False
    for event in events:
        match event:
            case e.ModelCalled(reply=reply) if reply:
                run.usage += reply.usage
                tokens, seconds = reply.usage.tokens, event.seconds
            case e.Proposed():
                turn = Turn(tokens, seconds)
                run.turns += [] if by_code or event.joins else [turn]
                for call in event.reply.calls:
                    calls[call.id] = MeasuredCall(call.tool, turn, digest(call.tool, call.args))
            case Advanced():
                by_code = True
            case Stepped():
                run.turns.append(Turn(tokens, seconds, useful=not event.error))
                tokens, seconds = 0, 0.0
            case e.Requested(request=request):
                run.asked = True
                if request.call in calls:
                    asked_about[request.id] = calls[request.call]
                    asked_about[request.id].asked = True
            case e.Decided() if event.request in asked_about:
                if event.outcome.decision.type == "edit":
                    asked_about[event.request].right = False
            case e.Gated(action="send_back" | "refuse" | "repeat") if event.call in calls:
                calls[event.call].right = False
            case e.Shadowed():
                about = calls.get(event.call)
                run.caught.append((event.rule, about.tool if about else "", event.action))
            case e.Answered() if event.call in calls:
                _answered(calls[event.call], event, seen)
            case e.Judged() if run.turns:
                run.turns[-1].useful = not event.missing
            case e.Moved():
                run.seconds += event.seconds
    run.calls = list(calls.values())
    return run


def _answered(call: MeasuredCall, event: e.Answered, seen: set[tuple[str, str]]) -> None:
    error, news = event.result.error, (call.same, digest(event.result.data))
    call.failed = event.ran and error is not None
    call.seconds = event.seconds if event.ran else None
    call.turn.useful |= not error and news not in seen
    if call.right is None and not (error and error.kind == "not_run"):
        call.right = error.kind not in _WRONG if error else news not in seen
    if not error:
        seen.add(news)
