"""Pydantic AI, with approval of dangerous tools. It has no checkpoints of its own."""

from contextlib import suppress
from typing import Any

from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    Tool,
    ToolApproved,
    UsageLimits,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls, ToolSearch
from pydantic_ai.exceptions import UnexpectedModelBehavior, UsageLimitExceeded
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from peers.job import Job, Talk, plain_function


def start(job: Job, feature: str) -> Talk:
    def decide(_: object, asked: DeferredToolRequests) -> DeferredToolResults:
        verdicts: dict[str, Any] = {}
        for call in asked.approvals:
            args = job.allows(call.tool_name, call.args_as_dict())
            verdicts[call.tool_call_id] = args is not None and ToolApproved(override_args=args)
        return asked.build_results(approvals=verdicts)

    tools = [
        Tool.from_schema(
            plain_function(t),
            t.name,
            t.description,
            t.parameters.schema,
            requires_approval=t.effect == "danger",
        )
        for t in job.tools
    ]
    layers: list[Any] = [ToolSearch(tools="all")] if feature == "tool search" else []
    if any(tool.requires_approval for tool in tools):
        layers.append(HandleDeferredToolCalls(decide))
    agent = Agent(
        OpenAIChatModel(job.model, provider=OpenAIProvider(base_url=job.url, api_key=job.key)),
        instructions=job.instructions or None,
        tools=tools,
        capabilities=layers,
        model_settings=job.sampling,
    )
    threads: dict[str, list[Any]] = {}

    def talk(thread: str, message: str) -> None:
        history, limits = threads.get(thread), UsageLimits(request_limit=job.turns)
        with suppress(UsageLimitExceeded, UnexpectedModelBehavior):
            result = agent.run_sync(message, message_history=history, usage_limits=limits)
            threads[thread] = result.all_messages()

    return talk
