"""An approval step, and how any step puts a request to a person."""

from collections.abc import Sequence
from typing import Any

from surestep.nodes.workflow.turn import Missed, StepTry, Waiting
from surestep.nodes.workflow.values import pick
from surestep.state.requests import Decision, Kind, Request


async def get_approval(question: str, shows: Sequence[str], turn: StepTry) -> None:
    """The state cannot change while the request waits, so what was shown is what goes on."""
    if not (request := request_of(turn)):
        raise put(turn, "approval", question, pick(turn.flow.values, shows))
    decision_on(turn, request)


def request_of(turn: StepTry) -> Request | None:
    return next((r for r in reversed(turn.ctx.run.requests) if r.subject == turn.key), None)


def put(turn: StepTry, kind: Kind, why: str, shown: dict[str, Any]) -> Waiting:
    turn.ctx.thread.ask(kind, why, shown, subject=turn.key)
    return Waiting()


def decision_on(turn: StepTry, request: Request) -> Decision:
    """Raises unless it has been approved or answered."""
    if not (outcome := turn.ctx.record.outcomes.get(request.id)):
        raise Waiting
    if outcome.decision.type == "reject":
        raise Missed(f"It was rejected. {outcome.decision.message}".strip(), rejected=True)
    return outcome.decision
