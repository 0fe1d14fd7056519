"""A turn of `create_agent`'s model: its limits before, and its prompt and cost after."""

import asyncio
import sys
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphBubbleUp

from surestep.kernel import Halt
from surestep.models.hosted import found_in
from surestep.nodes.hosting.context import prompt_change
from surestep.runtime.guard import runs, shadow
from surestep.runtime.guard.context import GuardContext
from surestep.runtime.guard.outputs import text_of
from surestep.runtime.guard.prompts import account_for, trust_instructions, unanswered
from surestep.runtime.guard.proposals import Proposal
from surestep.runtime.guard.runner import REPORT_ID
from surestep.runtime.guard.wiring import Knowledge
from surestep.state.calls import Reply, Result
from surestep.state.events import Halted, ModelCalled
from surestep.tools.invoke import explain

Ask = Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
_NO_RESULT = Result.failed("not_run", "It has no result. A new message came first.")


class _LastPrompt(BaseCallbackHandler):
    """Learns what the model is really sent, after the middleware that comes later."""

    run_inline = True
    messages: list[BaseMessage] | None = None

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], **_: Any
    ) -> None:
        self.messages = messages[0]


_watcher: ContextVar[_LastPrompt | None] = ContextVar("watcher", default=None)
register_configure_hook(_watcher, inheritable=True)


async def take_turn(
    ctx: GuardContext, request: ModelRequest[Any], ask: Ask, known: Knowledge
) -> ModelResponse[Any]:
    """The model's reply or, if the run may not go on, code's report in its place."""
    halted = await _limit(ctx, request)
    try:
        if halted:
            raise Halt(halted)
        request = _with_missing_results(ctx, request)
        return await _recorded(ctx, request, ask, known)
    except Halt as halt:
        if not ctx.run.finished:
            runs.moved(ctx, "decide", "finish")
            await ctx.thread.halt(halt.event)
    assert ctx.run.finished
    return ModelResponse([AIMessage(ctx.run.finished.answer, id=f"{REPORT_ID}{uuid.uuid4().hex}")])


async def watch_turn(
    ctx: GuardContext, request: ModelRequest[Any], ask: Ask, known: Knowledge
) -> None:
    if halted := await _limit(ctx, request):
        shadow.note_halt(ctx, halted)
    await _recorded(ctx, request, ask, known)


async def _limit(ctx: GuardContext, request: ModelRequest[Any]) -> Halted | None:
    if not ctx.record.runs:
        await runs.begin_unseen(ctx, request.state["messages"])
    runs.carry_on(ctx)
    await runs.close_turn(ctx)
    return ctx.run.halted or ctx.thread.out_of_steps() or ctx.thread.limit()


async def _recorded(
    ctx: GuardContext, request: ModelRequest[Any], ask: Ask, known: Knowledge
) -> ModelResponse[Any]:
    began, models = time.monotonic(), ctx.setup.models
    if "genai_prices.data" not in sys.modules and not ctx.invocation.prompt:
        await asyncio.to_thread(models.unpriced)  # Loads the price list, off the event loop.
    about: dict[str, Any] = {"role": "decide", "model": models.name("decide")}
    about["tools"] = tuple(name for tool in request.tools if (name := getattr(tool, "name", "")))
    ctx.session.turn = ctx.run.usage.steps + 1
    try:
        with _watching(not known.sees_the_prompt) as seen:
            response = await ask(request)
    except (Halt, GraphBubbleUp):
        raise
    except Exception as error:
        ctx.add(
            ModelCalled(
                **about,
                error=explain(error),
                seconds=time.monotonic() - began,
                kept=len(ctx.record.prompts.get("decide", ())),
            )
        )
        await ctx.thread.halt(Halted(status="failed", rule="model", reason=explain(error)))
        raise
    prompt = seen.messages or [*filter(None, [request.system_message]), *request.messages]
    said = next((m for m in response.result if isinstance(m, AIMessage)), AIMessage(""))
    reply = Reply(text=str(said.text), found=found_in(said), usage=models.usage_of(said, prompt))
    held = len(ctx.record.events)
    change = _account(ctx, prompt, known)
    # What the model has read must be saved before its reply is.
    ctx.session.saves_later = bool(known.leads_on) and held == len(ctx.record.events)
    ctx.add(ModelCalled(**about, **change, reply=reply, seconds=time.monotonic() - began))
    runs.moved(ctx, "decide", "execute" if said.tool_calls else "finish")
    return response


def _account(ctx: GuardContext, prompt: list[BaseMessage], known: Knowledge) -> dict[str, Any]:
    """Hold the messages that are new against the record, and give the prompt's change."""
    last, ctx.invocation.prompt = ctx.invocation.prompt, prompt
    pairs = enumerate(zip(last, prompt, strict=False))
    same = next((n for n, (old, new) in pairs if old is not new), min(len(last), len(prompt)))
    held = set(map(id, last[same:]))
    if not same and prompt and prompt[0].type == "system":
        trust_instructions(ctx.thread, str(prompt[0].text), known.instructions)
    account_for(ctx.thread, (message for message in prompt[same:] if id(message) not in held))
    return prompt_change(ctx.record.prompts.get("decide", []), prompt, same)


@contextmanager
def _watching(is_needed: bool) -> Iterator[_LastPrompt]:
    seen = _LastPrompt()
    token = _watcher.set(seen if is_needed else None)
    try:
        yield seen
    finally:
        _watcher.reset(token)


def _with_missing_results(ctx: GuardContext, request: ModelRequest[Any]) -> ModelRequest[Any]:
    """A new message leaves the calls that waited without results, which providers refuse."""
    if (missing := ctx.invocation.missing) is None:
        missing = ctx.invocation.missing = {}
        for reply, place in unanswered(request.messages):
            call = reply.tool_calls[place]
            slot = Proposal([reply], 0, place, call["name"], call["args"]).slot
            states = [state for id, state in ctx.record.calls.items() if id.startswith(slot)]
            text = text_of(states[-1].result or _NO_RESULT if states else _NO_RESULT)
            missing.setdefault(reply.id, []).append(ToolMessage(text, tool_call_id=call["id"]))
    if not missing:
        return request
    filled: Sequence[Any] = [m for own in request.messages for m in (own, *missing.get(own.id, ()))]
    return request.override(messages=list(filled))
