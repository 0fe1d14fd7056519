"""A twin of an agent for one trial: its own database and memory, and no real write unasked."""

import inspect
from collections import Counter
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from surestep.evals.cases import Case, Suite, is_call
from surestep.evals.faults import InjectedFault
from surestep.evals.world import World
from surestep.memory.store import Memories
from surestep.nodes.hosting.performing import in_parts
from surestep.nodes.hosting.setup import Setup
from surestep.runtime.runner import Runner
from surestep.state.base import digest
from surestep.state.settings import load_settings
from surestep.storage.database import Database
from surestep.tools.contract import Tool

STAND_IN = {"done": True}
"""What a write returns when it does not really run and its case gives no result."""
_AFTER_A_WRITE = ("check", "show", "pin", "reconcile", "undo")


@dataclass
class Stage:
    suite: Suite
    case: Case
    fault: InjectedFault
    effects: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    """Each write that took effect or would have, as seen at the tool and not in the ledger."""
    _keys: set[str] = field(default_factory=set)
    _served: Counter[str] = field(default_factory=Counter)

    def tool(self, tool: Tool) -> Tool:
        """The tool as a trial has it: under the fault, and with a stand-in for a write."""
        canned = [c for c in self.case.calls or () if c.tool == tool.name and c.result is not None]
        real = not tool.writes or (tool.name in self.suite.real_writes and not canned)

        def staged(**arguments: Any) -> Any:
            hidden = {tool.context, *tool.injected}
            given = {name: value for name, value in arguments.items() if name not in hidden}
            args = to_jsonable_python(given, fallback=str)
            key = getattr(arguments.get(tool.context or ""), "idempotency_key", "")

            def ended(result: Any) -> Any:
                self._note(tool, args, key)
                output = in_parts(result)
                content = self.fault.after(tool, args, output.content)
                return content if output.content is result else replace(output, content=content)

            async def awaited(result: Awaitable[Any]) -> Any:
                return ended(await result)

            self.fault.before(tool)
            if results := [call.result for call in canned if is_call(call, tool.name, args)]:
                return ended(self._next(results, digest(tool.name, args)))
            value = tool.function(**arguments) if real else STAND_IN
            return awaited(value) if inspect.isawaitable(value) else ended(value)

        # As with a `partial`, this is where the function's return annotation is looked for.
        vars(staged)["func"] = getattr(tool.function, "func", tool.function)
        idle = () if real else (*_AFTER_A_WRITE, "precheck", *["precondition"] * bool(canned))
        fields: dict[str, Any] = {
            name: None if name in idle else getattr(tool, name) for name in Tool.model_fields
        }
        return Tool(**fields | {"function": staged})

    def _note(self, tool: Tool, args: dict[str, Any], key: str) -> None:
        """Record that a write took effect. An idempotent tool's retry is no second effect."""
        write = digest(tool.name, args, key)
        if tool.writes and not (tool.idempotent and write in self._keys):
            self.effects.append((tool.name, args))
            self._keys.add(write)

    def _next(self, results: list[Any], call: str) -> Any:
        """A call's next canned result: each in turn, and then the last again."""
        self._served[call] += 1
        return results[min(self._served[call], len(results)) - 1]


@contextmanager
def twin(agent: Runner, world: World, stage: Stage, home: Path) -> Iterator[Runner]:
    def staged(setup: Setup) -> Setup:
        return replace(setup, tools={n: stage.tool(world.own(t)) for n, t in setup.tools.items()})

    elsewhere = {"home": home, "database_url": None, "chroma_url": None}
    settings = load_settings().model_copy(update=elsewhere)
    database, setup = Database(settings), agent.setup.throughout(staged)
    memory = setup.memory and Memories(settings, database, setup.embedder)
    try:
        yield agent.with_setup(replace(setup, database=database, memory=memory))
    finally:
        database.close()
