"""The agents that are timed. This file is copied into each project, with a line that picks one.

Their scripts are functions of the prompt, so that any process can carry a run on.
"""

import operator
import re
import sys
import time
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send

from surestep import (
    Agent,
    Budget,
    Policy,
    ScriptedModel,
    State,
    Team,
    Tool,
    ToolContext,
    ToolError,
    Verdict,
    Workflow,
    call,
    tool,
)
from surestep.state.calls import Call

AMPLE = Budget(steps=5000)
TOWNS = ("Leeds", "Porto", "Ghent", "Turku", "Split", "Basel", "Lille")
PARTS = ("valve", "seal", "battery", "antenna", "display", "housing", "sensor", "fuse", "relay")
_METER = re.compile(r"M-\d+")


def meters(count: int) -> list[str]:
    return [f"M-{40_000 + number}" for number in range(count)]


def topic(number: int) -> str:
    return f"the {PARTS[number % len(PARTS)]} of model {number} in {TOWNS[number % len(TOWNS)]}"


@tool(effect="read", cache=3600)
def get_meter(meter_id: str) -> dict[str, Any]:
    """Look up a meter."""
    return {"meter_id": meter_id, "sealed": False, "reading": 1000 + int(meter_id[2:]) % 977}


@tool(effect="read")
def list_meters(count: int) -> list[dict[str, Any]]:
    """List the first meters."""
    return [get_meter.function(meter) | {"site": f"S-{meter[2:]}"} for meter in meters(count)]


@tool(effect="read")
def ping() -> str:
    """See whether the network is up."""
    time.sleep(0.05)
    return "up"


@tool(effect="write", undo=lambda meter_id: f"{meter_id} is as it was.")
def reset(meter_id: str) -> str:
    """Reset a meter."""
    return f"{meter_id} is reset."


@tool(effect="danger", preview=lambda meter_id: f"{meter_id} would go dark.")
def cut_off(meter_id: str) -> str:
    """Cut a meter's supply."""
    return f"{meter_id} is cut off."


def calls_for(order: str, said: str, step: int) -> list[Call]:
    """One step of carrying out a message, by its first word. There are no calls after the last."""
    named = _METER.findall(said)
    match order, step:
        case "Check", _ if step < 2 * len(named):
            return [call("reset" if step % 2 else "get_meter", meter_id=named[step // 2])]
        case "Cut", 0:
            return [call("cut_off", meter_id=meter) for meter in named]
        case "List", 0:
            return [call("list_meters", count=int(said.split()[1]))]
        case "List", 1:
            return [call("reset", meter_id=meter) for meter in named]
        case "Read", 0:
            return [call("get_meter", meter_id=named[0])]
        case "Total", 0:
            return [call("query_tables", sql="SELECT town, sum(kwh) FROM 'use.csv' GROUP BY 1")]
        case "Service", 0:
            return [call("skill_service_1")]
        case "Clock", _ if step < len(named):
            there = {"source_timezone": "Asia/Tokyo", "target_timezone": "Europe/Oslo"}
            return [call("time_convert_time", time=f"{step // 60:02}:{step % 60:02}", **there)]
        case "Ping", 0:
            return [call("ping")]
    return []


def obey(messages: list[BaseMessage]) -> Any:
    """The next reply. Each call's id holds its step, since a long run's first turns are folded."""
    said = "\n".join(message.text for message in messages if message.type == "human")
    if not (found := re.search(r"\b(Check|Cut|List|Read|Total|Service|Clock|Ping) .*", said)):
        return "Yes."
    last = next((m for m in reversed(messages) if isinstance(m, ToolMessage)), None)
    step = int(last.tool_call_id.split("_")[1]) + 1 if last else 0
    calls = enumerate(calls_for(found[1], found[0], step))
    return [each.model_copy(update={"id": f"step_{step}_{n}"}) for n, each in calls] or "Finished."


def scripted(**scripts: Any) -> ScriptedModel:
    verdict = {"tools": ["reset", "cut_off"], "says_done": False}
    summary = {"summary": "Work."}
    return ScriptedModel(obey, judge=lambda _: verdict, summarize=lambda _: summary, **scripts)


TOOLS = [get_meter, list_meters, ping, reset, cut_off]
policy = Policy()
policy.cap("reset", at_most=100_000)


@policy.rule("reset")
def not_sealed(meter_id: str, ctx: ToolContext) -> Verdict | None:
    sealed = ctx.seen("get_meter", meter_id=meter_id)["sealed"]
    return Verdict.refuse("It is sealed.") if sealed else None


def plain(size: int, *tools: Tool, **options: Any) -> Agent:
    options = {"memory": False} | options
    return Agent(scripted(), [*TOOLS, *tools], strategy="react", budget=AMPLE, **options)


def ruled(size: int) -> Agent:
    return plain(size, policy=policy)


def remembering(size: int) -> Agent:
    return plain(size, memory=True)


def caching(size: int) -> Agent:
    return plain(size, cache_answers=True)


def with_tables(size: int) -> Agent:
    from surestep.tools.builtin import table_tools

    return plain(size, *table_tools("."))


def with_skills(size: int) -> Agent:
    from surestep.tools.builtin import skill_tools

    for number in range(0 if Path("skills").exists() else size):
        (folder := Path(f"skills/service-{number}")).mkdir(parents=True)
        head = f"---\nname: {folder.name}\ndescription: Services {topic(number)}.\n---\n"
        (folder / "SKILL.md").write_text(f"{head}Switch it off, and then replace the part.\n")
    return plain(size, *skill_tools("skills"))


def with_mcp(size: int) -> Agent:
    from surestep.tools.builtin import mcp_tools

    server = {"command": sys.executable, "args": ["-m", "mcp_server_time"], "trustHints": True}
    return plain(size, *mcp_tools({"mcpServers": {"time": server}}))


class Visit(State):
    turns: int = 0


def extended(size: int) -> Agent:
    """It has a cheap model, a context, and a field and a node of its own."""

    def count_turns(state: Visit) -> dict[str, int]:
        return {"turns": state.turns + 1}

    models = {"default": scripted(), "cheap": scripted()}
    options: dict[str, Any] = {"state_schema": Visit, "context": lambda ctx: TOWNS, "memory": False}
    agent = Agent(models, TOOLS, strategy="react", budget=AMPLE, **options)
    agent.add_node(count_turns, before="decide")
    return agent


def learning(size: int) -> Agent:
    @tool(effect="read", name="get_meter")
    def failing(meter_id: str) -> None:
        """Look up a meter."""
        raise ToolError(f"Cannot read {meter_id}.", "arguments")

    lesson = {"lesson": "Give get_meter the number alone.", "cases": [1, 2, 3]}
    return Agent(scripted(reflect=lambda _: lesson), [failing], strategy="react")


def saver() -> InMemorySaver | None:
    """A server brings its own."""
    return None if Path("triggers.yaml").exists() else InMemorySaver()


def guarded(size: int) -> Any:
    from langchain.agents import create_agent

    from surestep import SurestepMiddleware

    guard = SurestepMiddleware(TOOLS, budget=AMPLE)
    return create_agent(scripted(), middleware=[guard], checkpointer=saver())


def by_hand(size: int) -> Any:
    from langgraph.prebuilt import tools_condition

    from surestep import SurestepToolNode

    model, builder = scripted(), StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    builder.add_node("tools", SurestepToolNode(TOOLS, model=model, budget=AMPLE))
    builder.add_edge(START, "model").add_edge("tools", "model")
    return builder.add_conditional_edges("model", tools_condition).compile(saver())


def team(size: int) -> Team:
    def plan(messages: list[BaseMessage]) -> dict[str, Any]:
        role = {"role": "Quote figures exactly.", "tools": ["get_meter"], "needs": []}
        named = dict.fromkeys(_METER.findall(" ".join(message.text for message in messages)))
        tasks = [role | {"worker": f"reader_{m[2:]}", "instruction": f"Read {m}"} for m in named]
        return {"tasks": tasks}

    def reply(messages: list[BaseMessage]) -> Any:
        is_worker = any("Your role:" in message.text for message in messages)
        return obey(messages) if is_worker else "Finished."

    return Team(ScriptedModel(reply, plan=plan), tools=TOOLS, budget=AMPLE, memory=False)


class Round(TypedDict):
    meters: list[str]
    done: NotRequired[Annotated[list[str], operator.add]]


def workflow(size: int) -> Workflow[Any]:
    flow = Workflow(Round, budget=AMPLE).add_tool(reset, into="done")
    return flow.add_conditional_edges(
        START, lambda state: [Send("reset", {"meter_id": meter}) for meter in state["meters"]]
    )
