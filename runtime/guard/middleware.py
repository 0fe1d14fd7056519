"""`SurestepMiddleware`: the promises on LangChain's `create_agent`."""

import copy
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Unpack, cast

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime

from surestep.state.errors import UsageError

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
except ImportError:
    raise UsageError("SurestepMiddleware needs: pip install 'surestep[langchain]'") from None

from surestep.models import hosted
from surestep.models.roles import Models
from surestep.runtime import portal, registry
from surestep.runtime.guard import runs, shadow, turns
from surestep.runtime.guard.built_in import guard_subagents, learn_tools_of
from surestep.runtime.guard.context import GuardContext
from surestep.runtime.guard.guard import NAME, Guard, GuardOptions
from surestep.runtime.guard.images import ask_with_images
from surestep.runtime.guard.prompts import account_for
from surestep.runtime.guard.proposals import Proposal
from surestep.runtime.guard.subagents import learn_from_other_lanes
from surestep.runtime.guard.wiring import Knowledge, Wiring, wiring_of
from surestep.runtime.setups import require_prices
from surestep.state.events import Halted
from surestep.state.record import CallState
from surestep.tools.contract import Tool

Handler = Callable[[Any], Any]
_MODELS_KEPT = 32


class SurestepMiddleware(Guard, AgentMiddleware[Any, Any, Any]):
    """Keeps an agent from writing twice, unasked or with a value from nowhere, and from looping.

    Args:
        tools: Tools made with `@tool`, or MCP tools. The agent gets them from here.
        name: Its threads belong to this name.
        effects: `read`, `write` or `danger` for LangChain tools, by name. Any other is `danger`.
        instructions: Text to trust besides the agent's `system_prompt`, such as the fixed lines
            of a dynamic prompt.
        model: Checks that the user asked for a write that follows free text. By default the
            agent's own.
        context: Makes the graph's context for a thread's owner, when the command or the console
            carries a run on.
        policy: Business rules and caps, which every call must keep.
        budget: Limits for each user message.
        approvals_expire: Seconds, or a `timedelta`, after which an approval counts as rejected.
        shadow: Change nothing, and record what would have been stopped or asked.
        model_options: Prices, and the timeout and retries of that check.
        home: The data folder. By default `SURESTEP_HOME`, or `./.surestep`.
        database_url: By default `SURESTEP_DATABASE_URL`, or SQLite in the data folder.
    """

    def __init__(
        self, tools: Iterable[Tool] = (), *, name: str = NAME, **options: Unpack[GuardOptions]
    ) -> None:
        if isinstance(tools, Mapping | Tool | BaseTool | str):
            raise UsageError("tools must be a list. State the effects of others as effects={...}.")
        given = list(tools)
        Guard.__init__(self, name, [t for t in given if not isinstance(t, BaseTool)], **options)
        theirs = [cast(BaseTool, t) for t in given if isinstance(t, BaseTool)]
        self._handed_on = [*self.toolbox.offered, *theirs]
        self._judge, self._knowledge = options.get("model"), Knowledge()
        self._models: dict[int, tuple[object, Models]] = {}

    @property
    def tools(self) -> Sequence[BaseTool]:  # type: ignore[override]
        if wiring := wiring_of(self):
            self._wire(wiring)
        return self._handed_on

    def _wire(self, wiring: Wiring) -> None:
        for middleware in wiring.others:
            learn_tools_of(middleware, self.toolbox)
            guard_subagents(middleware, partial(self._for_subagent, wiring), self.toolbox)
        self._knowledge.add(wiring)
        self.runner.is_sync_only |= wiring.is_sync_only
        theirs = [tool for each in wiring.others for tool in getattr(each, "tools", ())]
        try:
            if not _is_configurable(wiring.model):
                self.runner.setup = replace(self.setup, models=self._models_of(wiring.model))
            for each in [*self._handed_on, *theirs, *wiring.tools]:
                self._learn(each)
        except Exception:
            if not self.shadow:
                raise

    def _for_subagent(self, wiring: Wiring, spec: dict[str, Any]) -> "SurestepMiddleware":
        """A subagent that lists tools of its own is not handed this guard's."""
        if _names(spec.get("tools", ())) == _names(wiring.tools):
            return self
        bare = copy.copy(self)
        bare._handed_on = []
        return bare

    def _models_of(self, model: Any) -> Models:
        model = model._model(get_config()) if _is_configurable(model) else model
        if not (known := self._models.get(id(model))):
            roles = {"default": model} | ({"judge": self._judge} if self._judge else {})
            known = model, self.setup.models.using(roles)
            require_prices(self.setup.budget, known[1])
            self._models = dict([*self._models.items(), (id(model), known)][-_MODELS_KEPT:])
        return known[1]

    def _learn(self, given: Any) -> None:
        if isinstance(given, Tool):
            raise UsageError(
                f"Give {given.name} to SurestepMiddleware(tools=[...]) alone, which hands it on. "
                "create_agent takes only LangChain's tools."
            )
        if not isinstance(given, Mapping):
            self.toolbox.learn(given)
        elif (
            not hosted.is_function(given)
            and self.toolbox.effects.get(str(given.get("type"))) != "read"
        ):
            hosted.checked([given])

    # The run.

    def before_agent(self, state: Any, runtime: Runtime[Any]) -> None:
        registry.halt_if_loading()
        portal.wait_for(self.abefore_agent(state, runtime))

    async def abefore_agent(self, state: Any, runtime: Runtime[Any]) -> None:
        registry.halt_if_loading()
        await self._quietly(partial(self._begin, state["messages"]))

    def after_agent(self, state: Any, runtime: Runtime[Any]) -> None:
        portal.wait_for(self.aafter_agent(state, runtime))

    async def aafter_agent(self, state: Any, runtime: Runtime[Any]) -> None:
        await self._quietly(partial(self._end, state["messages"]))

    async def _begin(self, messages: Sequence[BaseMessage]) -> None:
        async with self._held(messages) as ctx:
            # Inside another graph, the input is what that graph's nodes have left.
            is_first = self._knowledge.sees_the_input and "|" not in ctx.task
            if ctx.record.runs and not runs.has_news(messages, ctx.record):
                runs.carry_on(ctx)
            else:
                await runs.begin(
                    ctx, messages, runs.latest_words(messages, ctx.record, not is_first)
                )
            await learn_from_other_lanes(ctx, messages)

    async def _end(self, messages: Sequence[BaseMessage]) -> None:
        async with self._held(messages) as ctx:
            if ctx.record.runs:
                await runs.end(ctx, "".join(str(last.text) for last in messages[-1:]))

    async def _quietly(self, notes: Callable[[], Awaitable[None]]) -> None:
        async def nothing() -> None: ...

        await (shadow.unnoticed(lambda _: notes(), nothing) if self.shadow else notes())

    # The model.

    def wrap_model_call(self, request: ModelRequest[Any], handler: Handler) -> ModelResponse[Any]:
        registry.halt_if_loading()
        return portal.work_with(lambda back: self._ask(request, partial(back, handler), False))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Handler
    ) -> ModelResponse[Any]:
        registry.halt_if_loading()
        return await self._ask(request, handler, True)

    async def _ask(
        self, request: ModelRequest[Any], ask: Handler, is_async: bool
    ) -> ModelResponse[Any]:
        ask = partial(ask_with_images, ask)

        async def watch(once: Handler) -> None:
            async with self._turn(request) as ctx:
                await turns.watch_turn(ctx, request, once, self._knowledge)

        if self.shadow:
            response: ModelResponse[Any] = await shadow.unnoticed(watch, lambda *_: ask(request))
            return response
        async with self._turn(request) as ctx:
            # A sync call cannot be abandoned, so a stop is met only after it.
            stoppable = (lambda final: ctx.thread.bounded(ask(final))) if is_async else ask
            return await turns.take_turn(ctx, request, stoppable, self._knowledge)

    @asynccontextmanager
    async def _turn(self, request: ModelRequest[Any]) -> AsyncIterator[GuardContext]:
        """The thread, with the model and the tools of the agent that is at work."""
        for each in request.tools:
            if isinstance(each, BaseTool) and each.name not in self.toolbox:
                self.toolbox.learn(each)
        async with self._held(request.messages) as ctx:
            if (models := self._models_of(request.model)) is not ctx.setup.models:
                ctx.invocation.models, ctx.setup = models, replace(ctx.setup, models=models)
            yield ctx

    # Tools.

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return handler(self._guarded(request))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return await handler(self._guarded(request))

    async def _before_a_reply(self, ctx: GuardContext, proposal: Proposal) -> Halted | None:
        if not ctx.record.runs:  # It was paused before it had a guard, or is a copy.
            await runs.begin_unseen(ctx, proposal.messages)
        if not ctx.invocation.prompt:
            account_for(ctx.thread, proposal.messages[: proposal.position])
        is_counted = ctx.session.turn > ctx.run.usage.steps  # Other middleware may have replied.
        return None if is_counted else ctx.thread.out_of_steps()

    async def _after_a_call(self, ctx: GuardContext, state: CallState) -> None:
        if state.result and state.result.to_parent and not ctx.run.open_calls:
            await runs.end(ctx, "")


def _is_configurable(model: object) -> bool:
    """Whether `init_chat_model` has left the choice of model to each call's config."""
    return type(model).__name__ == "_ConfigurableModel"


def _names(tools: Iterable[Any]) -> list[str]:
    return [getattr(each, "name", None) or repr(each) for each in tools]
