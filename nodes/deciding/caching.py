"""The cache of answers: an earlier run's turns stand in for the model's.

Its reads are proposed again and meet the gate like any others. Its answer is given only if each
of them returns what it returned then, so the new thread has all that the answer rests on.
"""

import time

from sqlalchemy import Connection

from surestep.kernel import has_write_since
from surestep.memory.questions import canonical
from surestep.nodes.hosting.context import Context
from surestep.nodes.hosting.reading import edited_task
from surestep.state.base import digest
from surestep.state.calls import Call, Reply
from surestep.state.events import Forked, Proposed, Seen
from surestep.state.record import Record, RunState
from surestep.storage import answers, journal


async def cached_reply(ctx: Context) -> Reply | None:
    """The next turn of a run that answered the same question, while this one has gone alike."""
    if not _is_cacheable(ctx) or not all(reply.cached_from for reply in _turns(ctx.record)):
        return None
    if recording := ctx.setup.recording:
        return recording.cached(ctx.record.thread_id, len(_turns(ctx.record)))
    if not (source := await ctx.setup.database.aread(_source, _question(ctx))):
        return None
    reads, turns = _reads(ctx.run), _turns(source)[len(_turns(ctx.record)) :]
    if not turns or reads != _reads(source.runs[0])[: len(reads)]:
        return None
    calls = tuple(Call(tool=call.tool, args=call.args) for call in turns[0].calls)
    origin = turns[0].cached_from or source.thread_id
    return Reply(text="" if calls else turns[0].text, calls=calls, cached_from=origin)


async def keep_answer(ctx: Context) -> None:
    """Cache the answer of a run that needed nothing but reads that allow caching."""
    run, tools, thread_id = ctx.run, ctx.setup.tools, ctx.record.thread_id
    if ctx.setup.recording or not (_is_cacheable(ctx) and run.calls and run.finished):
        return
    seconds = min(tools[s.call.tool].cache if s.ran and s.ok else 0 for s in run.calls)
    is_whole = not (run.halted or run.requests or run.warnings or run.finished.reason)
    turns, question = _turns(ctx.record), _question(ctx)
    if not (seconds and is_whole) or any(reply.found is not None for reply in turns):
        return

    def keep(connection: Connection) -> None:
        if not turns[-1].cached_from:
            answers.keep(connection, question, thread_id, time.time() + seconds)
        elif found := answers.find(connection, question):  # So that its rating counts too.
            answers.keep(connection, question, thread_id, found[1])

    await ctx.session.commit_with(keep)


def _is_cacheable(ctx: Context) -> bool:
    """Whether the run rests on nothing but a user's question, which no message came before."""
    started = ctx.run.started
    if not ctx.setup.cache_answers or ctx.run.number > 1 or edited_task(ctx):
        return False
    if started.explicit or started.attachments or started.occasion.event or started.confirm_plan:
        return False
    if started.has_context and not started.user:  # The context may be all that tells users apart.
        return False
    is_corrected = bool(ctx.progress.judgements and ctx.progress.judgements[0].missing)
    return not (is_corrected or any(isinstance(e, Seen | Forked) for e in ctx.record.events))


def _question(ctx: Context) -> str:
    """A hash of the question, of who asks, and of all else that the model is told."""
    started, setup = ctx.run.started, ctx.setup
    return digest(
        canonical(started.goal.task),
        started.goal.model_dump(mode="json", exclude={"task"}),
        [started.tenant, started.user, sorted(started.roles)],
        [setup.name, setup.models.name("decide"), started.instructions, started.today],
        [tool.spec for tool in ctx.tools],
        sorted(memory.id for memory in ctx.run.recalled),
    )


def _source(connection: Connection, question: str) -> Record | None:
    if not (found := answers.find(connection, question)):
        return None
    record = Record(found[0])
    for entry in journal.entries(connection, record.thread_id):
        if entry.run == 1:
            record.add(entry.event)
    return record if record.runs and not has_write_since(connection, record) else None


def _turns(record: Record) -> list[Reply]:
    return [event.reply for event in record.events if isinstance(event, Proposed)]


def _reads(run: RunState) -> list[str]:
    return [digest(s.call.tool, s.call.args, s.ok, s.result and s.result.data) for s in run.calls]
