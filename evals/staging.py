"""A twin of an agent for one trial: its own database and memory, and no real write unasked."""

import inspect
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from surestep.evals.cases import Case, Suite
from surestep.evals.faults import Fault
from surestep.evals.matching import is_call
from surestep.evals.world import World
from surestep.memory.store import Memories
from surestep.runtime.agent import Agent
from surestep.state.settings import load_settings
from surestep.storage.database import Database
from surestep.tools.contract import Tool

STAND_IN = {"done": True}
"""What a write returns when it does not really run and its case gives no result."""


@dataclass
class Stage:
    suite: Suite
    case: Case
    fault: Fault
    effects: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    """Each write that took effect or would have, as seen at the tool and not in the ledger."""

    def tool(self, tool: Tool) -> Tool:
        def staged(**arguments: Any) -> Any:
            given = {name: value for name, value in arguments.items() if name != tool.context}
            args = to_jsonable_python(given, fallback=str)
            self.fault.before(tool)
            canned = (c.result for c in self.case.calls or () if is_call(c, tool.name, args))
            if (result := next((r for r in canned if r is not None), None)) is not None:
                return self._ended(tool, args, result)
            if not real:
                return self._ended(tool, args, STAND_IN)
            value = tool.function(**arguments)
            ended = awaited if inspect.isawaitable(value) else self._ended
            return ended(tool, args, value)

        async def awaited(tool: Tool, args: dict[str, Any], value: Awaitable[Any]) -> Any:
            return self._ended(tool, args, await value)

        real = not tool.writes or tool.name in self.suite.real_writes
        fields = {name: getattr(tool, name) for name in Tool.model_fields}
        hooks = {} if real else dict.fromkeys(("check", "show", "pin", "reconcile", "undo"))
        staged.func = getattr(tool.function, "func", tool.function)  # type: ignore[attr-defined]
        return Tool(**fields | hooks | {"function": staged})

    def _ended(self, tool: Tool, args: dict[str, Any], result: Any) -> Any:
        if tool.writes:
            self.effects.append((tool.name, args))
        return self.fault.after(tool, args, result)


def tools_in(world: World, agent: Agent) -> dict[str, Tool]:
    own = {tool.name: tool for tool in world.tools}
    return {name: own.get(name, tool) for name, tool in agent.setup.tools.items()}


@contextmanager
def twin(agent: Agent, tools: Mapping[str, Tool], home: Path) -> Iterator[Agent]:
    elsewhere = {"home": home, "database_url": None, "chroma_url": None}
    settings = load_settings().model_copy(update=elsewhere)
    database, made = Database(settings), copy(agent)
    made.memory = Memories(settings, database, agent.setup.embedder)
    memory = agent.setup.memory and made.memory
    made.setup = replace(agent.setup, database=database, tools=dict(tools), memory=memory)
    made._durable = None
    try:
        yield made
    finally:
        database.close()
