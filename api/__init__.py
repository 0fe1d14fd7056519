"""Surestep: agents on LangGraph that act on real systems.

Names load on first use, so that `import surestep` and the command start quickly.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surestep.kernel import Policy as Policy
    from surestep.kernel import Verdict as Verdict
    from surestep.memory.langgraph_store import MemoryStore as MemoryStore
    from surestep.models.options import ModelOptions as ModelOptions
    from surestep.models.prices import Price as Price
    from surestep.models.scripted import ScriptedModel as ScriptedModel
    from surestep.models.scripted import call as call
    from surestep.runtime.agent import Agent as Agent
    from surestep.runtime.guard.middleware import SurestepMiddleware as SurestepMiddleware
    from surestep.runtime.guard.tool_node import SurestepToolNode as SurestepToolNode
    from surestep.runtime.team import Team as Team
    from surestep.runtime.workflow import Workflow as Workflow
    from surestep.server.events import publish as publish
    from surestep.state.approvers import Grant as Grant
    from surestep.state.errors import Conflict as Conflict
    from surestep.state.errors import DecisionError as DecisionError
    from surestep.state.errors import Interrupted as Interrupted
    from surestep.state.errors import RunStopped as RunStopped
    from surestep.state.errors import StorageError as StorageError
    from surestep.state.errors import SurestepError as SurestepError
    from surestep.state.errors import ThreadBusy as ThreadBusy
    from surestep.state.errors import ToolError as ToolError
    from surestep.state.errors import UsageError as UsageError
    from surestep.state.goal import Goal as Goal
    from surestep.state.graph import State as State
    from surestep.state.requests import Decision as Decision
    from surestep.state.requests import Request as Request
    from surestep.state.run import Run as Run
    from surestep.state.usage import Budget as Budget
    from surestep.tools.contract import Tool as Tool
    from surestep.tools.contract import ToolContext as ToolContext
    from surestep.tools.contract import tool as tool

_MODULES = {
    "kernel": ["Policy", "Verdict"],
    "state.approvers": ["Grant"],
    "memory.langgraph_store": ["MemoryStore"],
    "models.options": ["ModelOptions"],
    "models.prices": ["Price"],
    "models.scripted": ["ScriptedModel", "call"],
    "runtime.agent": ["Agent"],
    "runtime.guard.middleware": ["SurestepMiddleware"],
    "runtime.guard.tool_node": ["SurestepToolNode"],
    "server.events": ["publish"],
    "runtime.team": ["Team"],
    "runtime.workflow": ["Workflow"],
    "state.errors": [
        "Conflict",
        "DecisionError",
        "Interrupted",
        "RunStopped",
        "StorageError",
        "SurestepError",
        "ThreadBusy",
        "ToolError",
        "UsageError",
    ],
    "state.goal": ["Goal"],
    "state.graph": ["State"],
    "state.requests": ["Decision", "Request"],
    "state.run": ["Run"],
    "state.usage": ["Budget"],
    "tools.contract": ["Tool", "ToolContext", "tool"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

if not TYPE_CHECKING:
    # Or `from surestep import *` would need the extra.
    __all__ = sorted(n for n in _HOMES if n != "SurestepMiddleware" or find_spec("langchain"))

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(import_module(f"surestep.{_HOMES[name]}"), name)
        if name == "tools":
            return import_module("surestep.tools")
        raise AttributeError(f"module 'surestep' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
