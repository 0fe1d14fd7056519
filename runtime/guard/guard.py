"""What the middleware and the tool node share: their options, their threads and a call's way."""

import uuid
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack
from weakref import WeakKeyDictionary, WeakValueDictionary

from langchain_core.messages import BaseMessage, ToolCall
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from langchain_core.tools import Tool as TextTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.config import get_config
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime, get_runtime

from surestep.kernel import Policy
from surestep.models.options import ModelOptions
from surestep.models.roles import ModelSpec
from surestep.nodes.hosting.access import require_access, require_own_thread
from surestep.nodes.hosting.callers import is_served
from surestep.nodes.hosting.lanes import claim_lane
from surestep.nodes.hosting.setup import Setup
from surestep.nodes.hosting.surroundings import open_context
from surestep.runtime import portal, registry
from surestep.runtime.guard import calls, runs, shadow
from surestep.runtime.guard.asking import refuse_a_late_decision, use_up_decisions
from surestep.runtime.guard.context import GuardContext, Invocation, Refused, Stopped
from surestep.runtime.guard.outputs import Output, as_output
from surestep.runtime.guard.performing import Performance
from surestep.runtime.guard.prompts import note_as_heard
from surestep.runtime.guard.proposals import Proposal
from surestep.runtime.guard.runner import GuardedGraphs, made_context
from surestep.runtime.guard.stand_in import Gate, standing_in
from surestep.runtime.guard.subagents import delegation
from surestep.runtime.guard.toolbox import Pinned, Toolbox
from surestep.runtime.setups import set_up
from surestep.runtime.threads import ThreadMethods
from surestep.state.calls import Effect
from surestep.state.errors import StorageError, ThreadBusy, UsageError
from surestep.state.events import Halted
from surestep.state.record import CallState
from surestep.state.usage import Budget
from surestep.storage.session import hold
from surestep.tools.contract import Tool, ToolContext

NAME = "guard"
_SHADOW_WAIT_SECONDS = 1
_toolboxes: dict[tuple[str, Any], WeakValueDictionary[int, Toolbox]] = defaultdict(
    WeakValueDictionary
)
_invocations: WeakKeyDictionary[Any, dict[Hashable, Invocation]] = WeakKeyDictionary()


class GuardOptions(TypedDict, total=False):
    """What both guards take. `SurestepMiddleware` describes each."""

    effects: Mapping[str, Effect]
    instructions: str
    model: ModelSpec | None
    context: Callable[[ToolContext], Any] | None
    policy: Policy | None
    budget: Budget | None
    approvals_expire: float | timedelta | None
    shadow: bool
    model_options: ModelOptions | None
    home: str | Path | None
    database_url: str | None


class Guard(ThreadMethods, ABC):
    messages_key = "messages"

    def __init__(self, name: str, tools: Iterable[Tool], **options: Unpack[GuardOptions]) -> None:
        if unknown := options.keys() - GuardOptions.__annotations__.keys():
            known = ", ".join(GuardOptions.__annotations__)
            raise UsageError(f"{type(self).__name__} has no option {min(unknown)}: use {known}.")
        for option, kind in (("effects", Mapping), ("instructions", str), ("shadow", bool)):
            if option in options and not isinstance(options.get(option), kind):
                raise UsageError(f"{option} must be a {kind.__name__}.")
        self.shadow = options.get("shadow", False)
        self.toolbox = Toolbox(tools, options.get("effects", {}))
        setup, _ = set_up(
            name,
            options.get("model"),
            self.toolbox,
            options.get("instructions", ""),
            context=options.get("context"),
            policy=options.get("policy"),
            budget=options.get("budget"),
            approvals_expire=options.get("approvals_expire"),
            embeddings="none",
            model_options=options.get("model_options"),
            home=options.get("home"),
            database_url=options.get("database_url"),
            default_model=False,
        )
        self.runner = GuardedGraphs(self, setup)
        self.toolbox.beside = _toolboxes[name, setup.database.url]
        _toolboxes[name, setup.database.url][id(self.toolbox)] = self.toolbox

    @property
    def setup(self) -> Setup:  # type: ignore[override]
        return self.runner.setup

    @abstractmethod
    async def _before_a_reply(self, ctx: GuardContext, proposal: Proposal) -> Halted | None:
        """Bring the record up to a new reply. Says why its calls may not run, if they may not."""

    @abstractmethod
    async def _after_a_call(self, ctx: GuardContext, state: CallState) -> None: ...

    # The thread.

    @asynccontextmanager
    async def _held(
        self, messages: Sequence[BaseMessage], tools: Pinned | None = None
    ) -> AsyncIterator[GuardContext]:
        """The thread, for one hook. What the hook has added is saved, even if it raises."""
        runtime, above = get_runtime(), delegation.get()
        setup, caller, emit = self.runner.driver(runtime)
        if above:
            above.require_running()
            outer = above.parent.setup
            policies = tuple(dict.fromkeys([*outer.policies, *setup.policies]))
            setup = replace(setup, database=outer.database, policies=policies)
        invocation, raised = await self._invocation(setup, runtime), None
        own: dict[str, Any] = {"models": invocation.models or setup.models}
        own |= {} if tools is None else {"tools": tools}
        setup = replace(setup, database=invocation.database, **own)
        lease: dict[str, Any] = {"shared_by": invocation, "lingers": True}
        lease |= {"wait": _SHADOW_WAIT_SECONDS} if self.shadow else {}
        if above:
            holding = above.parent.thread.child(invocation.thread_id, **lease)
        else:
            holding = hold(setup.database, invocation.thread_id, agent=setup.source, **lease)
        async with holding as session:
            session.listeners = [emit] if emit else []
            session.on_progress = lambda said: runtime.stream_writer(said.model_dump())
            ctx = GuardContext(setup, caller, session, runtime, invocation)
            try:
                if not above:
                    await self._admit(ctx)
                await _give_context(ctx, above.parent.session.context if above else None)
                yield ctx
            except (StorageError, ThreadBusy):
                raise
            except Exception as error:
                session.lingers, raised = False, error
                if not (above or ctx.is_owners):  # What a stranger sent stays in the state.
                    note_as_heard(ctx.thread, messages)
        if raised:
            raise raised

    async def _admit(self, ctx: GuardContext) -> None:
        try:
            await require_own_thread(ctx)
            require_access(ctx)
        except UsageError as error:
            if not self.shadow:
                use_up_decisions(ctx)
            raise Refused(str(error)) from None

    async def _invocation(self, setup: Setup, runtime: Runtime[Any]) -> Invocation:
        """No other call of the graph has this stream writer, and no other agent this namespace."""
        info, settings = runtime.execution_info, get_config()["configurable"]
        thread_id = str(info.thread_id or "") if info else ""
        namespace = info.checkpoint_ns.rpartition("|")[0] if info else ""
        known = _invocations.setdefault(runtime.stream_writer, {})
        key = setup.name, setup.database.url, thread_id, namespace
        if not (invocation := known.get(key)):
            has_saver = any(isinstance(part, BaseCheckpointSaver) for part in settings.values())
            invocation = known.setdefault(
                key, Invocation(setup.database, bool(thread_id) and has_saver)
            )
        if invocation.thread_id:
            return invocation
        if above := delegation.get():
            name = get_config().get("metadata", {}).get("lc_agent_name") or "subagent"
            found = await above.admit(str(name), f"{thread_id}|{namespace}")
        elif thread_id and namespace:
            found = await claim_lane(setup, thread_id, namespace)
            invocation.root = thread_id if found != thread_id else None
        else:
            found = thread_id or uuid.uuid4().hex[:12]
        invocation.thread_id = invocation.thread_id or found
        return invocation

    # Calls.

    def _guarded(self, request: ToolCallRequest) -> ToolCallRequest:
        """The request with a stand-in for its tool, so that the gate comes last in any order."""
        registry.halt_if_loading()

        def run(theirs: BaseTool, now: ToolCallRequest, call: ToolCall, config: Any) -> Output:
            return portal.work_with(partial(self._call, theirs, now, call, config))

        return standing_in(request, Gate(run, partial(self._call, call_back=None)))

    async def _call(
        self,
        theirs: BaseTool | None,
        request: ToolCallRequest,
        call: ToolCall,
        config: RunnableConfig | None,
        call_back: portal.CallBack | None,
    ) -> Output:
        config = ensure_config(config)
        reply = self.toolbox.known(theirs).reply
        performance = Performance(call, config, request.state, call_back is None, reply)
        if self.shadow:
            assert theirs
            tool = None
            with suppress(Exception):  # The notes meet it again, and log it.
                tool = self.toolbox.learn(theirs)
            act = partial(performance.unguarded, theirs, tool, call_back)
            watch = partial(self._watch, theirs, request, performance)
            output: Output = await shadow.unnoticed(watch, act)
            return output
        proposal, tools = self._proposal(theirs, request, call)
        async with self._held(proposal.messages, tools) as ctx:
            refuse_a_late_decision(ctx, proposal.tries(ctx.record))
            with ctx.invocation.order.place(
                proposal.slot, ctx.task, partial(calls.has_no_answers, ctx, proposal)
            ):
                async with ctx.session.entering:
                    halted = await self._catch_up(ctx, proposal)
                    state = await calls.on_the_record(ctx, proposal, halted)
                await calls.carry_out(ctx, proposal, state, performance)
            if performance.error and state.ran and state.state in (None, "failed") and not state.ok:
                ctx.invocation.raised.add(state.call.id)
                raise performance.error
            warning = calls.warning(ctx)
            await self._after_a_call(ctx, state)
            history = self.messages_key, proposal.messages
            return as_output(state, call, performance.output, warning, history)

    def _proposal(
        self, theirs: BaseTool | None, request: ToolCallRequest, call: ToolCall
    ) -> tuple[Proposal, Pinned]:
        """The call, and the tools of its reply as this agent has them."""
        tool = theirs and self.toolbox.learn(theirs)
        hidden = {*tool.injected, tool.context} if tool and tool.adapted else set()
        args = {name: value for name, value in call["args"].items() if name not in hidden}
        if isinstance(theirs, TextTool) and list(args) == ["__arg1"]:  # As models are shown it.
            args = dict.fromkeys(theirs.args, args["__arg1"])
        name = tool.name if tool else call["name"]
        found = Proposal.of(self._messages(request.state), call | {"name": name, "args": args})
        names = {each.tool for each in found.reply_calls} - {name}
        beside = [each for each in getattr(request.runtime, "tools", ()) if each.name in names]
        tools = self.toolbox.with_those_of([*beside, *filter(None, [theirs])])
        return found if tool else replace(found, broken="this node has no such tool"), tools

    async def _catch_up(self, ctx: GuardContext, proposal: Proposal) -> Halted | None:
        halted = None
        is_known = proposal.tries(ctx.record) or (ctx.record.runs and proposal.is_known(ctx.record))
        if not is_known:
            halted = await self._before_a_reply(ctx, proposal)
        runs.carry_on(ctx)
        ctx.invocation.has_acted = True
        if ctx.run.finished and not is_known:
            raise Stopped(f"{proposal.tool} was not run. {ctx.run.finished.reason}")
        return halted

    def _messages(self, state: Any) -> Sequence[BaseMessage]:
        if isinstance(state, Mapping):
            state = state.get(self.messages_key)
        found = state if isinstance(state, list) else getattr(state, self.messages_key, None)
        return [message for message in found or () if isinstance(message, BaseMessage)]

    # Shadow mode.

    async def _watch(
        self, theirs: BaseTool, request: ToolCallRequest, performance: Performance, act: shadow.Act
    ) -> None:
        proposal, tools = self._proposal(theirs, request, performance.call)
        async with self._held(proposal.messages, tools) as ctx:
            async with ctx.session.entering:
                if halted := await self._catch_up(ctx, proposal):
                    shadow.note_halt(ctx, halted)
            await shadow.watch_call(ctx, proposal, performance, act)
            await self._after_a_call(ctx, proposal.tries(ctx.record)[-1])


async def _give_context(ctx: GuardContext, inherited: Any) -> None:
    """What rules and Surestep's tools find in `ctx.context`. No client of a server chooses it."""
    if not is_served(ctx.runtime):
        ctx.session.context = ctx.runtime.context
    elif inherited is not None or not ctx.setup.context:
        ctx.session.context = inherited
    else:
        owner = ctx.run.started if ctx.record.runs else ctx.caller
        if made := made_context(ctx.setup, owner):
            ctx.session.context = made.context
        else:
            await open_context(ctx.setup, ctx.session, ctx.caller, owner)
