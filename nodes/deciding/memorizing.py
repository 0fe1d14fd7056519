"""Answers the model's calls of `remember`: the model proposes a memory, and code disposes."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from surestep.memory import quotes, saving
from surestep.memory.digests import users_words
from surestep.models.structured import object_schema
from surestep.nodes.hosting.context import Context
from surestep.state.base import shorten, to_json
from surestep.state.calls import Call, Reply, Result
from surestep.state.errors import ModelError
from surestep.state.events import Remembered, TriggerInput
from surestep.state.memories import Kind, Memory
from surestep.tools.contract import Tool
from surestep.tools.controls import remember

PROMPT = """\
A user once made a statement, and has now sent a message. Does the message say that the statement \
no longer holds, or ask to forget it? It does not if it only asks about it or complains."""
_MOST_A_RUN = 20
_ABOUT_CHARS = 100
_KEPT = "remembered"


class _Refused(Exception):
    """Its text tells the model why nothing was stored."""


def may_remember(ctx: Context) -> bool:
    """Whether the model is offered `remember`. It is the same for all of a thread.

    A small model is not: it would call it in place of answering. See `labels.py`.
    """
    setup, started = ctx.setup, ctx.run.started
    if remember.name in setup.tools or started.parent or not started.user:
        return False
    if setup.recording:
        return setup.recording.remembers(ctx.record.thread_id)
    return bool(setup.memory) and setup.models.takes_tools and not setup.models.is_small()


async def chat(
    ctx: Context, messages: Sequence[BaseMessage], tools: Sequence[Tool], *how: bool
) -> Reply:
    """The deciding model's turn. One that takes no tools still answers, and keeps nothing."""
    try:
        return await ctx.chat(messages, tools, *how)
    except ModelError as error:
        is_about_tools = error.kind in ("setup", "refused") and "tool" in str(error).lower()
        if not (is_about_tools and len(tools) == 1 and tools[0] is remember):
            raise
    reply = await ctx.chat(messages, [], *how)
    ctx.setup.models.takes_tools = False
    ctx.warn(f"{ctx.setup.models.name('decide')} cannot call tools, so it remembers nothing.")
    return reply


async def memorize(ctx: Context, calls: Sequence[Call]) -> list[Result]:
    """Keep, replace or forget as one reply's calls propose, where the user's words bear it out."""
    quoted, results = [str(call.args.get("quote", "")) for call in calls], []
    for call in calls:
        try:
            if call.broken:
                raise ValueError(call.broken)
            given = remember.parameters.validate(call.args).values
        except ValueError as error:
            results.append(Result.failed("arguments", f"Bad arguments: {error}"))
            continue
        try:
            results.append(Result(data=await _dispose(ctx, given, quoted)))
        except _Refused as why:
            results.append(Result.failed("business", f"Memory is unchanged: {why}"))
    return results


def answer_with(ctx: Context, calls: Sequence[Call], results: Sequence[Result]) -> Reply | None:
    """The answer that came inside these calls, which saves a turn. It stands only if all held."""
    texts = [text for call in calls if isinstance(text := call.args.get("answer"), str)]
    text = max(texts, key=len, default="").strip()
    held = all(result.data in (_KEPT, "forgotten") for result in results)
    if not (text and held) or ctx.run.started.output_schema:
        return None
    if ctx.caller.on_text:
        ctx.caller.on_text(text)
    return Reply(text=text)


async def answer_alone(ctx: Context, messages: Sequence[BaseMessage]) -> Reply:
    """An answer from a model that has no tool but `remember`, such as a team's orchestrator."""
    reply = await chat(ctx, messages, [remember] * may_remember(ctx), False)
    if calls := [call for call in reply.calls if call.tool == remember.name and may_remember(ctx)]:
        results = await memorize(ctx, calls)
        told = HumanMessage(f"[system] Memory: {to_json([r.error or r.data for r in results])}")
        reply = answer_with(ctx, calls, results) or await ctx.chat([*messages, told], [], False)
    return reply.model_copy(update={"calls": ()})


async def _dispose(ctx: Context, given: dict[str, Any], quoted: Sequence[str]) -> str:
    if len(ctx.run.remembered) >= _MOST_A_RUN:
        raise _Refused(f"one message may leave {_MOST_A_RUN} memories at most.")
    forgets = given["kind"] == "forget"
    old = _named(ctx, given["replaces"])
    if forgets and not old:
        raise _Refused("under `replaces`, give the words of one memory that the user stated.")
    quote = _users_words(ctx, given["quote"], quoted, in_this_run=bool(old))
    if old and not forgets and quotes.is_part_of(quote.text, old.text):
        return _KEPT
    is_outdated = old and quote.is_own and await _is_outdated(ctx, old, quote)
    if old and forgets:
        if not is_outdated:
            raise _Refused("the user's message does not plainly ask for that.")
        await _store(ctx, partial(saving.withdraw, memory=old), [_forgotten(old)])
        return "forgotten"
    new = _as_memory(ctx, given, quote)
    if old and is_outdated:
        await _store(ctx, lambda c: [saving.replace(c, old, new)], [new])
        return _KEPT
    if old and quote.is_own:
        if is_outdated is False:
            raise _Refused("the user's message does not say that the old memory is outdated.")
        new = saving.succeeding(new, old).model_copy(update={"tentative": True})
    await _store(ctx, partial(saving.save, memories=[new]), [new])
    return _KEPT if quote.is_own else "not yet: it may be pasted text, so it waits for review"


def _users_words(
    ctx: Context, words: str, quoted: Sequence[str], in_this_run: bool
) -> quotes.Quote:
    """The quote as the user wrote it. What an earlier message said cannot undo a memory."""
    run = ctx.run
    if run.started.occasion != TriggerInput():
        raise _Refused("no person started this run.")
    for each in [run] if in_this_run else ctx.record.runs[:-4:-1]:
        outcomes = filter(None, (ctx.record.outcomes.get(r.id) for r in each.requests))
        answers = (o for o in outcomes if o.decision.type == "answer" and o.by == run.started.user)
        task = each.goal.task if each.started.occasion == TriggerInput() else ""
        for message in [task, *(outcome.decision.message for outcome in answers)]:
            if quote := quotes.find_quote(words, message, quoted):
                return quote
    raise _Refused("`quote` must be the user's exact words, from their latest message.")


def _named(ctx: Context, words: str) -> Memory | None:
    """The one memory with these words, of the user's own that this thread was shown or left.

    One that code stored under a key is the application's, and no conversation changes it.
    """
    if not words.strip():
        return None
    met = {m.id: m for run in ctx.record.runs for m in (*run.recalled, *run.remembered)}
    own = [
        memory
        for memory in met.values()
        if memory.owner and memory.status == "active" and memory.kind in ("preference", "fact")
        if memory.source == "user" or not memory.key
    ]
    holding = [memory for memory in own if quotes.is_part_of(words, memory.text)]
    held = [memory for memory in own if quotes.is_part_of(memory.text, words)]
    found = [memory for memory in holding if memory in held] or holding or held
    return found[-1] if len({memory.lineage for memory in found}) == 1 else None


async def _is_outdated(ctx: Context, old: Memory, quote: quotes.Quote) -> bool | None:
    """Whether the old memory is to go, or `None` if that cannot be told.

    The deciding model is believed unless it has read free text or quotes a question: then a
    model that sees only the user's words is asked.
    """
    if not (ctx.thread.evidence.exposed or quote.is_a_question):
        return True
    if ctx.setup.models.is_small("judge"):
        return None
    message = shorten(users_words(ctx.record)[-1], 2_000)
    account = f"Statement: {to_json(old.text)}\nMessage: {to_json(message)}"
    schema = object_schema({"outdated": {"type": "boolean"}})
    said = await ctx.consult(
        "judge", "memory", [SystemMessage(PROMPT), HumanMessage(account)], schema
    )
    return None if said is None else bool(said["outdated"])


def _as_memory(ctx: Context, given: dict[str, Any], quote: quotes.Quote) -> Memory:
    """Only the user's words are ever shown again. The model's keywords serve the search alone."""
    if len(quote.text) > quotes.MOST_CHARS:
        raise _Refused(f"a memory has {quotes.MOST_CHARS} characters at most.")
    if quote.holds_a_secret:
        raise _Refused("passwords, keys, and card and identity numbers are never kept.")
    kind: Kind = "fact" if given["kind"] == "fact" else "preference"
    return Memory(
        kind=kind,
        text=quote.text,
        cue=shorten(given["about"], _ABOUT_CHARS),
        standing=given["kind"] == "style",
        tenant=ctx.run.started.tenant,
        owner=ctx.run.started.user,
        source="user",
        status="active" if quote.is_own else "review",
        free_text=not quote.is_own,
        confidence=0.9,
        thread_id=ctx.record.thread_id,
        run=ctx.run.number,
        expires=datetime.now(UTC) + saving.LIFETIME[kind],
    )


def _forgotten(memory: Memory) -> Memory:
    return memory.model_copy(update={"status": "forgotten"})


async def _store(ctx: Context, write: Any, in_a_replay: list[Memory]) -> None:
    changed = await ctx.session.commit_with(write) if ctx.setup.memory else in_a_replay
    ctx.add(Remembered(memories=tuple(changed)))
