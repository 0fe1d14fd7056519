"""Long-term memory's part in a run: intake recalls, plan reuses, finish remembers."""

import asyncio
from datetime import UTC, datetime
from functools import partial

from surestep.memory import lessons, recipes, saving
from surestep.memory.history import History
from surestep.memory.recall import recall
from surestep.memory.store import QUERY_CHARS
from surestep.nodes.hosting.context import Context
from surestep.state.events import Recalled, Remembered
from surestep.state.memories import Memory
from surestep.state.owners import Owner
from surestep.storage import memories as stored

RECALL_SECONDS = 30


async def recall_for_goal(ctx: Context) -> None:
    """Recall what bears on the goal, and note what the window shows that no longer holds."""
    if ctx.setup.recording:
        return ctx.add(*ctx.setup.recording.recalled(ctx.record.thread_id))
    if not (memory := ctx.setup.memory):
        return None
    task = ctx.run.goal.task
    earlier = [run.goal.task for run in ctx.record.runs[-2:-1] if len(task) < 40]
    query = " ".join([task, *earlier])[:QUERY_CHARS]
    reader = Owner(ctx.run.started.tenant, ctx.run.started.user)
    seconds = min(RECALL_SECONDS, ctx.run.started.budget.seconds or RECALL_SECONDS)
    try:
        async with asyncio.timeout(seconds):
            found = await asyncio.to_thread(recall, memory, query, reader)
    except TimeoutError:
        return ctx.warn(f"Nothing was recalled: memory gave no answer in {seconds:g} seconds.")
    if (gone := await _no_longer_held(ctx)) or found:
        ctx.add(Recalled(memories=tuple(found), gone=gone))
    return ctx.warn(memory.problem)


async def _no_longer_held(ctx: Context) -> tuple[str, ...]:
    """The ids of the memories in the window that have been replaced, forgotten or have expired."""
    if not (ids := sorted(ctx.record.view(History).recalled)):
        return ()
    found = await ctx.setup.database.aread(stored.get_many, ids)
    held = {memory.id for memory in found if memory.usable(datetime.now(UTC))}
    return tuple(id for id in ids if id not in held)


async def find_recipe(ctx: Context) -> Memory | None:
    if ctx.setup.recording and not ctx.progress.plans:
        return ctx.setup.recording.recipe(ctx.record.thread_id)
    if not ctx.setup.memory or ctx.progress.plans or not recipes.may_use(ctx.run):
        return None
    recipe = await ctx.setup.database.aread(stored.get, recipes.recipe_id(ctx.run))
    if not recipe or not recipe.usable(datetime.now(UTC)):
        return None
    return recipe if {s.tool for s in recipe.steps} <= {t.name for t in ctx.tools} else None


async def remember(ctx: Context) -> None:
    """Store what the run has taught, score the lessons it was shown, and delete a failed recipe."""
    if not ctx.setup.memory:
        return
    run, record, tools, new = ctx.run, ctx.record, ctx.setup.tools, list[Memory]()
    recipe = None if run.halted else recipes.learned(record)
    if recipe and not ctx.progress.recipe:
        new.append(recipe)
    elif ctx.progress.recipe and not recipe:
        await ctx.session.commit_with(lambda c: stored.delete(c, ctx.progress.recipe))
    if not run.halted and any(state.ran and not state.ok for state in run.calls):
        used = {s.call.tool: tools[s.call.tool].summary for s in run.calls if s.call.tool in tools}
        new += lessons.learned(record, used, ctx.thread.evidence.exposed)
    if new:
        kept = await ctx.session.commit_with(partial(saving.save, memories=new))
        ctx.add(Remembered(memories=tuple(kept)))
    if verdicts := lessons.verdicts(run):
        score = partial(lessons.score, thread_id=record.thread_id, run=run.number, helped=verdicts)
        if retired := await ctx.session.commit_with(score):
            ctx.add(Remembered(memories=tuple(retired)))
