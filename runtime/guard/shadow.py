"""Shadow mode: the graph does just what it would have done, and the kernel only takes notes."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

from langgraph.errors import GraphBubbleUp

from surestep.runtime.guard import proposals
from surestep.runtime.guard.context import GuardContext
from surestep.runtime.guard.performing import Performance
from surestep.runtime.guard.proposals import Proposal
from surestep.runtime.guard.subagents import Delegation, delegation
from surestep.state.events import Halted, Shadowed, Started
from surestep.tools.invoke import Ended, HostResult, explain

log = logging.getLogger("surestep")
Act = Callable[..., Awaitable[Any]]


async def unnoticed(notes: Callable[[Act], Awaitable[Any]], act: Act) -> Any:
    """What `act` returns or raises, called once, whatever goes wrong in the notes around it."""
    ended: Ended | None = None

    async def once(*arguments: Any) -> Any:
        nonlocal ended
        try:
            ended = Ended(await act(*arguments))
        except Exception as error:
            ended = Ended(error=error)
            raise
        return ended.value

    try:
        await notes(once)
    except Exception as error:
        if not (ended and ended.error is error):
            log.warning("Shadow mode could not record a step: %s", explain(error))
    if ended is None:
        return await act()
    if ended.error:
        raise ended.error
    return ended.value


async def watch_call(
    ctx: GuardContext, proposal: Proposal, performance: Performance, act: Act
) -> None:
    """`act` takes the call's idempotency key."""
    async with ctx.session.entering:
        state = proposals.standing(ctx, proposal, None)
        if not state or state.result or state.claim:  # Whatever comes again will run again.
            await proposals.propose(ctx, proposal)
            state = proposal.tries(ctx.record)[-1]
        write = await ctx.thread.foresee(state)
    within = Delegation(ctx, state)
    delegation.set(within)
    try:
        result = performance.result_of(await act(write.key if write else ""))
        ended = Ended(HostResult(result.model_copy(update={"free_text": bool(within.children)})))
    except GraphBubbleUp:
        await within.report(is_paused=True)
        raise
    except Exception as error:
        ended = Ended(error=error)
    finally:
        delegation.set(None)
    await within.report(is_paused=False)
    await ctx.thread.witness(state, write, ended)
    if isinstance(halted := ctx.thread.on_repetition(), Halted):
        note_halt(ctx, halted)


def note_halt(ctx: GuardContext, halted: Halted) -> None:
    """Record, once a run, that it would have been ended."""
    for event in reversed(ctx.record.events):
        if isinstance(event, Started):
            ctx.add(Shadowed(action="refuse", rule=halted.rule, why=halted.reason))
        if isinstance(event, Started) or (isinstance(event, Shadowed) and not event.call):
            return
