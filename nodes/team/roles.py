"""Roles made on the fly: what the orchestrator is offered, and what code makes of its answer."""

import re
from itertools import count
from typing import Any

from surestep.nodes.hosting.context import Context
from surestep.nodes.planning.planner import MENU_TOOLS, menu
from surestep.nodes.route import candidates
from surestep.nodes.team.crew import Crew
from surestep.state.base import shorten
from surestep.state.messages import ORCHESTRATOR
from surestep.state.plan import WorkerRole
from surestep.tools.contract import Tool

PROMPT = """\
You can make a worker for a task, and give it the fewest of these tools that the task needs:
{tools}
{workers}
Split the request into the fewest tasks. Tasks run side by side, except that one which uses the \
results of earlier tasks lists them, counted from 1, under "needs". You write the final answer \
yourself. Write {{"tasks": [{{"worker": "<a short name>", "role": "<how it should work>", \
"tools": ["<name>"], "instruction": "<what to do>", "needs": []}}]}}"""
WORKERS = """
You also lead these workers. For a task that fits one, give its name, and no role or tools:
{menu}
"""
ANY = "generalist"
_ROLE_CHARS = 2_000
_NAME_CHARS = 30


async def tools_on_offer(ctx: Context, crew: Crew) -> list[Tool]:
    """The team's own tools that the goal and the user admit or, of many, those that fit best."""
    tools = [tool for tool in ctx.tools if tool.name in crew.tools]
    if len(tools) <= MENU_TOOLS:
        return tools
    ranked = await candidates(ctx, ctx.run.goal.task, len(ctx.tools) - len(tools) + MENU_TOOLS)
    return [tool for tool in ranked if tool.name in crew.tools][:MENU_TOOLS]


def prompt(crew: Crew, tools: list[Tool]) -> str:
    workers = WORKERS.format(menu=crew.menu()) if crew.workers else ""
    return PROMPT.format(tools=menu(tools) or "none", workers=workers)


def fields(crew: Crew, tools: list[Tool]) -> dict[str, Any]:
    """The part of a task's schema that says who does it."""
    name = {"type": "string"} | ({"enum": [tool.name for tool in tools]} if tools else {})
    listed = {"type": "array", "items": name, "maxItems": len(tools)}
    return {
        "worker": {"type": "string"},
        "role": {"type": "string", "default": ""},
        "tools": listed | ({"default": []} if crew.workers else {}),
    }


def cast(tasks: list[dict[str, Any]], ctx: Context, crew: Crew) -> list[dict[str, Any]]:
    """The tasks, each new worker with its `WorkerRole` and a name that stands for no other."""
    taken: dict[str, WorkerRole | None] = dict.fromkeys([ORCHESTRATOR, *crew.workers])
    taken |= {step.tool: step.role for step in ctx.state.plan}

    def with_its_role(task: dict[str, Any]) -> dict[str, Any]:
        for name in (task["worker"], task["worker"].lower()):
            if name in crew.workers:
                return task | {"worker": name, "role": None}
        stem = "-".join(re.findall(r"\w+", task["worker"]))[:_NAME_CHARS] or ANY
        instructions = shorten(task.get("role", "").strip(), _ROLE_CHARS)
        role = WorkerRole(instructions=instructions, tools=_closed(task.get("tools", ()), ctx))
        if not (role.instructions or role.tools):
            role = taken.get(stem) or role
        names = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
        name = next(name for name in names if taken.setdefault(name, role) == role)
        return task | {"worker": name, "role": role}

    return list(map(with_its_role, tasks))


def _closed(names: list[str], ctx: Context) -> tuple[str, ...]:
    """The tools, and those that must run before them."""
    found = list(names)
    for name in found:
        found += [before for before in ctx.setup.tools[name].after if before not in found]
    return tuple(sorted(set(found)))
