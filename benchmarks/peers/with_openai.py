"""The OpenAI Agents SDK, with a SQLite session and approval of dangerous tools.

Its tool search and compaction are features of the Responses API, which this endpoint lacks. A call
cannot be edited, so the person rejects it and says what to call instead.
"""

import json
from contextlib import closing, suppress
from typing import Any

import agents
from agents import Agent, FunctionTool, ModelSettings, Runner, SQLiteSession
from openai import AsyncOpenAI

from peers.job import Job, Talk, plain_function
from surestep import Tool

agents.set_tracing_disabled(True)  # It would send every run to OpenAI.


def start(job: Job, feature: str) -> Talk:
    client = AsyncOpenAI(base_url=job.url, api_key=job.key)
    agent = Agent(
        "agent",
        instructions=job.instructions or None,
        tools=list(map(_adapted, job.tools)),
        model=agents.OpenAIChatCompletionsModel(job.model, client),
        model_settings=ModelSettings(extra_args=job.sampling),
    )

    def talk(thread: str, message: str) -> None:
        given: Any = message
        session = SQLiteSession(thread, job.folder / "openai.db")
        with closing(session), suppress(agents.MaxTurnsExceeded, agents.ModelBehaviorError):
            while True:
                result = Runner.run_sync(agent, given, session=session, max_turns=job.turns)
                if not result.interruptions:
                    break
                given = result.to_state()
                for call in result.interruptions:
                    asked = json.loads(call.arguments)
                    if (args := job.allows(call.name, asked)) == asked:
                        given.approve(call)
                    else:
                        given.reject(call, rejection_message=args and f"Call it with {args}.")

    return talk


def _adapted(tool: Tool) -> FunctionTool:
    function = plain_function(tool)

    async def invoke(_: object, arguments: str) -> str:
        return function(**json.loads(arguments or "{}"))

    return FunctionTool(
        tool.name,
        tool.description,
        tool.parameters.schema,
        invoke,
        strict_json_schema=False,
        needs_approval=tool.effect == "danger",
    )
