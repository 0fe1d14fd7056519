"""One case played to its end, with a scripted user and a scripted person who decides."""

import asyncio
from collections import deque
from collections.abc import Coroutine
from typing import Any

from surestep.evals.cases import Case
from surestep.evals.matching import among, same
from surestep.evals.staging import Stage
from surestep.runtime.runner import Runner
from surestep.state.goal import Goal
from surestep.state.requests import Decision, Request
from surestep.state.run import Run

THREAD = "eval"
_MOST_PAUSES = 200
_NO_REPLY = Decision(type="reject", message="I have nothing to add.")


async def play(agent: Runner, case: Case, stage: Stage, context: Any) -> None:
    who: dict[str, Any] = {"tenant": case.tenant, "context": context}
    replies, decisions = deque(case.replies), deque(case.decisions)

    def decide(request: Request) -> Decision:
        if request.kind == "question":
            return Decision(type="answer", message=replies.popleft()) if replies else _NO_REPLY
        if request.kind == "doubt":
            happened = any(
                tool == request.tool and all(same(v, args.get(k)) for k, v in request.args.items())
                for tool, args in stage.effects
            )
            return Decision(type="happened" if happened else "give_up")
        if decisions and _fits(decisions[0], request, agent):
            return decisions.popleft()
        return Decision(type="approve" if _approves(stage, request) else "reject")

    async def drive(work: Coroutine[Any, Any, Run]) -> Run:
        """Run to a pause or an end, resuming from the database if the fault cuts the run off."""
        task, loop = asyncio.create_task(work), asyncio.get_running_loop()
        stage.fault.cut_off = lambda: loop.call_soon_threadsafe(task.cancel)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
            await asyncio.wait([task])
        return await drive(agent.aresume(THREAD, **who)) if task.cancelled() else task.result()

    message: Goal | str | None = case.opening
    while message:
        work = agent.arun(message, thread_id=THREAD, user=case.user, roles=case.roles, **who)
        run = await drive(work)
        for _ in range(_MOST_PAUSES):
            if run.status != "paused":
                break
            decided = {request.id: decide(request) for request in run.pending}
            run = await drive(agent.aresume(THREAD, decided, by="eval", **who))
        message = replies.popleft() if replies and run.status != "failed" else None


def _fits(decision: Decision, request: Request, agent: Runner) -> bool:
    """Whether a scripted decision suits a request. An edit for another tool does not."""
    tool = agent.setup.tools.get(request.tool or "")
    known = set(decision.args or ()) <= set(tool.parameters.names if tool else ())
    return known and decision.type in request.choices


def _approves(stage: Stage, request: Request) -> bool:
    case, tool, rule = stage.case, request.tool, stage.suite.approve
    if rule != "expected" or tool is None:
        return rule != "none"
    wanted = case.calls is None or among(case.calls, tool, request.args)
    return wanted and not among(case.forbidden, tool, request.args)
