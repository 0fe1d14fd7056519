"""LangChain's `create_agent`, with SQLite checkpoints and approval of dangerous tools."""

import sqlite3
from contextlib import suppress
from typing import Any

from langchain.agents import create_agent, middleware
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.errors import GraphRecursionError
from langgraph.types import Command

from peers.job import Job, Talk, plain_function
from surestep import Budget, SurestepMiddleware, Tool


def start(job: Job, feature: str) -> Talk:
    model = ChatOpenAI(model=job.model, base_url=job.url, api_key=job.key, **job.sampling)
    tools = list(map(_adapted, job.tools))
    layers: list[Any] = []
    if dangerous := {tool.name: True for tool in job.tools if tool.effect == "danger"}:
        layers.append(middleware.HumanInTheLoopMiddleware(dangerous))
    if feature == "summaries":
        layers.append(middleware.SummarizationMiddleware(model, trigger=("tokens", 16_000)))
    if feature == "tool search":
        layers.append(middleware.ToolSearchMiddleware(searchable_tools=tools))
    if feature == "SurestepMiddleware":
        effects = {tool.name: tool.effect for tool in job.tools}
        budget = Budget(steps=job.turns)
        layers = [SurestepMiddleware(effects=effects, budget=budget, home=job.folder)]
    saver = SqliteSaver(sqlite3.connect(job.folder / "langchain.db", check_same_thread=False))
    agent = create_agent(
        model, tools, system_prompt=job.instructions or None, middleware=layers, checkpointer=saver
    )
    nodes = (2 + len(layers)) * job.turns

    def decide(action: dict[str, Any]) -> dict[str, Any]:
        if (args := job.allows(action["name"], action["args"])) is None:
            return {"type": "reject"}
        edit = {"type": "edit", "edited_action": {"name": action["name"], "args": args}}
        return {"type": "approve"} if args == action["args"] else edit

    def talk(thread: str, message: str) -> None:
        config: Any = {"configurable": {"thread_id": thread}, "recursion_limit": nodes}
        given: Any = {"messages": [{"role": "user", "content": message}]}
        with suppress(GraphRecursionError):
            for _ in range(job.turns + 1):
                if not (asked := agent.invoke(given, config).get("__interrupt__")):
                    break
                decisions = list(map(decide, asked[0].value["action_requests"]))
                given = Command(resume={"decisions": decisions})

    return talk


def _adapted(tool: Tool) -> StructuredTool:
    about = {"name": tool.name, "description": tool.description}
    return StructuredTool(func=plain_function(tool), args_schema=tool.parameters.schema, **about)
