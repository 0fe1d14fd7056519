"""An approval step, and how any step puts a request to a person."""

from collections.abc import Sequence
from typing import Any

from surestep.nodes.workflow.tries import Missed, StepTry, Waiting
from surestep.state.requests import Decision, Kind, Request

FOREIGN = "A client edited the state, jumped or forked, and nobody has approved that."


async def get_approval(question: str, shows: Sequence[str], turn: StepTry) -> None:
    """An edit of the state withdraws the request, so what was shown is what goes on."""
    if not (request := request_of(turn)):
        raise put(turn, "approval", question, turn.pick(shows))
    decision_on(turn, request)
    turn.approved = None if turn.now.due[turn.task] else tuple(shows)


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
