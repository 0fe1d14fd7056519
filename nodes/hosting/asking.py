"""Takes the value that a graph was resumed with as decisions on the requests that it showed."""

from typing import Any

from langgraph.config import get_config
from langgraph.runtime import Runtime
from langgraph.types import Interrupt

from surestep.kernel import Thread, read_decision
from surestep.nodes.hosting import wire
from surestep.nodes.hosting.callers import Caller
from surestep.state.errors import DecisionError
from surestep.state.requests import Request


async def take_decisions(
    thread: Thread, caller: Caller, runtime: Runtime[Any], pending: list[Request], given: Any
) -> None:
    """Store what `interrupt(wire.ask(pending, ...))` returned, or raise `DecisionError`."""
    record = thread.record
    if caller.sent is not None and given not in caller.sent:
        # LangGraph replays the value of a resume that was cut short, whoever sent that.
        raise DecisionError("Another decision was left over, so none was taken. Send yours again.")
    # A decision that names no request could be meant for an earlier one.
    is_for_these = not record.outcomes or _names_the_interrupt(runtime, given)
    decisions = {}
    for key, value in wire.answers(given, pending, is_for_these).items():
        if (request := record.requests.get(key)) is None:
            raise DecisionError(f"This thread has no request {key}.")
        own_question = request.is_for_the_user and caller.user == record.run.started.user
        if not (caller.may_approve or own_question):
            who = caller.user or "A caller with no identity"
            raise DecisionError(f"{who} may not decide request {key}.")
        decisions[key] = read_decision(request, value, thread.tools)
    await thread.decide(decisions, caller.user)


def _names_the_interrupt(runtime: Runtime[Any], given: Any) -> bool:
    """Whether a decision came under this interrupt's id, as in `Command(resume={id: ...})`."""
    info = runtime.execution_info
    own = Interrupt.from_ns(None, info.checkpoint_ns).id if info else None
    maps = (each for each in get_config()["configurable"].values() if isinstance(each, dict))
    return any(own in each and each[own] == given for each in maps)
