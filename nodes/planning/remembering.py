"""Long-term memory's part in a run: intake recalls, plan reuses, finish remembers."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from langchain_core.messages import HumanMessage, SystemMessage

from surestep.kernel import Halt
from surestep.memory import lessons, recipes, saving
from surestep.memory.history import History
from surestep.memory.recall import recall
from surestep.memory.statements import Statement, corrections, own_sentences, statements
from surestep.memory.store import QUERY_CHARS
from surestep.models.structured import object_schema
from surestep.nodes.hosting.context import Context
from surestep.state.events import Recalled, Remembered
from surestep.state.memories import Memory
from surestep.state.owners import Owner
from surestep.storage import memories as stored

PROMPT = """\
A user stated some preferences, and has now sent a message. Give the number of the preference that \
the message changes or takes back, or 0 if there is none."""
_REMARK_CHARS, _COMPARED = 300, 40
RECALL_SECONDS = 30
_CORRECTIONS = 3
TTL = {"preference": timedelta(days=730), "fact": timedelta(days=365)}


async def recall_for_goal(ctx: Context) -> None:
    """Recall what bears on the goal, after storing what it says, which may replace a memory."""
    if ctx.setup.recording:
        return ctx.add(*ctx.setup.recording.recalled(ctx.record.thread_id))
    if not (memory := ctx.setup.memory):
        return None
    task = ctx.run.goal.task
    if not ctx.run.started.parent:
        await _keep(ctx, await _said(ctx, task))
    earlier = [run.goal.task for run in ctx.record.runs[-2:-1] if len(task) < 40]
    query = " ".join([task, *earlier])[:QUERY_CHARS]
    just_said = [kept.id for kept in ctx.run.remembered]
    seconds = min(RECALL_SECONDS, ctx.run.started.budget.seconds or RECALL_SECONDS)
    try:
        async with asyncio.timeout(seconds):
            found = await asyncio.to_thread(recall, memory, query, _owner(ctx), just_said)
    except TimeoutError:
        return ctx.warn(f"Nothing was recalled: memory gave no answer in {seconds:g} seconds.")
    if (gone := await _no_longer_held(ctx)) or found:
        ctx.add(Recalled(memories=tuple(found), gone=gone))
    return ctx.warn(memory.problem)


async def _no_longer_held(ctx: Context) -> tuple[str, ...]:
    """The ids of the memories in the window that have been replaced, forgotten or have expired."""
    if not (ids := sorted(ctx.record.view(History).recalled)):
        return ()
    found = await ctx.setup.database.aread(lambda c: [stored.get(c, id) for id in ids])
    held = {memory.id for memory in found if memory and memory.usable(datetime.now(UTC))}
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
    """Store what the run has taught, and delete a recipe that did not work out."""
    if not ctx.setup.memory:
        return
    run, record, tools = ctx.run, ctx.record, ctx.setup.tools
    outcomes = filter(None, (record.outcomes.get(request.id) for request in run.requests))
    answers = [o for o in outcomes if o.decision.type == "answer" and o.by == run.started.user]
    new = [said for outcome in answers for said in await _said(ctx, outcome.decision.message)]
    if not (run.halted or run.calls or run.remembered or run.started.parent):
        with suppress(Halt):
            new += await _indirect_correction(ctx)
    recipe = None if run.halted else recipes.learned(record)
    if recipe and not ctx.progress.recipe:
        new.append(recipe)
    elif ctx.progress.recipe and not recipe:
        await ctx.session.commit_with(lambda c: stored.delete(c, ctx.progress.recipe))
    if not run.halted and any(state.ran and not state.ok for state in run.calls):
        used = {s.call.tool: tools[s.call.tool].summary for s in run.calls if s.call.tool in tools}
        new += lessons.learned(record, used, ctx.thread.evidence.exposed)
    await _keep(ctx, new)


async def _said(ctx: Context, message: str) -> list[Memory]:
    if not ctx.run.started.user:
        return []
    heard = statements(message)
    known = await ctx.setup.database.aread(saving.replaceable, _owner(ctx))
    heard += list(islice(corrections(message, heard, known), _CORRECTIONS))
    return _as_memories(ctx, heard)


async def _indirect_correction(ctx: Context) -> list[Memory]:
    """Ask a model whether a remark changes a preference, in words that no rule knows."""
    user, remark = ctx.run.started.user, " ".join(own_sentences(ctx.run.goal.task))
    if not (user and 0 < len(remark) <= _REMARK_CHARS):
        return []
    known = await ctx.setup.database.aread(saving.replaceable, _owner(ctx))
    known.sort(key=lambda memory: memory.at, reverse=True)
    texts = [m.text for m in known if m.kind == "preference" and not m.tentative][:_COMPARED]
    if not texts:
        return []
    listed = "\n".join(f"{number}. {text}" for number, text in enumerate(texts, 1))
    prompt = [SystemMessage(PROMPT), HumanMessage(f"Preferences:\n{listed}\nMessage: {remark}")]
    fields = {"changes": {"type": "integer", "enum": list(range(len(texts) + 1))}}
    schema = object_schema(fields)
    said = await ctx.consult("summarize", "correction", prompt, schema)
    if not (said and said["changes"]):
        return []
    heard = Statement("preference", remark, own=True, tentative=True)
    return _as_memories(ctx, [heard], cue=texts[int(said["changes"]) - 1])


def _as_memories(ctx: Context, heard: list[Statement], cue: str = "") -> list[Memory]:
    (tenant, user), now = _owner(ctx), datetime.now(UTC)
    about: dict[str, Any] = {"tenant": tenant, "owner": user, "at": now, "run": ctx.run.number}
    return [
        Memory(
            kind=said.kind,
            text=said.text,
            source="user",
            status="active" if said.own else "review",
            free_text=not said.own,
            tentative=said.tentative,
            confidence=0.6 if said.tentative else 0.9,
            thread_id=ctx.record.thread_id,
            place=place,
            cue=cue,
            expires=now + TTL[said.kind],
            **about,
        )
        for place, said in enumerate(heard)
    ]


def _owner(ctx: Context) -> Owner:
    return Owner(ctx.run.started.tenant, ctx.run.started.user)


async def _keep(ctx: Context, new: list[Memory]) -> None:
    if new:
        kept = await ctx.session.commit_with(lambda connection: saving.save(connection, new))
        ctx.add(Remembered(memories=tuple(kept)))
