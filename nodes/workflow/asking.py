"""An approval step, and how any step puts a request to a person."""

from collections.abc import Sequence
from typing import Any

from surestep.nodes.workflow.turn import Missed, Turn, Waiting
from surestep.nodes.workflow.values import pick
from surestep.state.requests import Decision, Kind, Request
from surestep.tools.screening import ask


async def get_approval(question: str, shows: Sequence[str], turn: Turn) -> None:
    """The state cannot change while the request waits, so what was shown is what goes on."""
    if not (request := request_of(turn)):
        raise put(turn, "approval", question, pick(turn.flow.values, shows))
    decision_on(turn, request)


def request_of(turn: Turn) -> Request | None:
    return next((r for r in reversed(turn.ctx.run.requests) if r.subject == turn.key), None)


def put(turn: Turn, kind: Kind, why: str, shown: dict[str, Any]) -> Waiting:
    ttl = turn.ctx.setup.approvals_expire if kind == "approval" else None
    ask(turn.ctx.session, kind, why, ttl, args=shown, subject=turn.key)
    return Waiting()


def decision_on(turn: Turn, request: Request) -> Decision:
    """Raises unless it has been approved or answered."""
    if not (outcome := turn.ctx.record.outcomes.get(request.id)):
        raise Waiting
    if outcome.decision.type == "reject":
        raise Missed(f"It was rejected. {outcome.decision.message}".strip(), rejected=True)
    return outcome.decision
