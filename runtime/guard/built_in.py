"""The tools and subagents that LangChain's and deepagents' own middleware bring."""

from collections.abc import Callable
from typing import Any

from surestep.runtime.guard.toolbox import Known, Toolbox

_NOTE = Known("read", {"sends": False}, reply="echo")
"""It changes only the graph's state, and says nothing new."""
_LOOK = Known("read", {"sends": False, "returns": "free_text"})
_CHANGE = Known("danger", reply="refusal")
_COMMAND = Known("danger", {"returns": "free_text"}, reply="output")
_FILE_CHANGES = ("write_file", "edit_file", "delete")
_TOOLS = {
    "TodoListMiddleware": {"write_todos": _NOTE},
    "ToolSearchMiddleware": {"*": _NOTE},
    "FilesystemFileSearchMiddleware": {"*": _LOOK},
    "ShellToolMiddleware": {"*": _COMMAND},
    "FilesystemMiddleware": {"execute": _COMMAND}
    | dict.fromkeys(("ls", "read_file", "glob", "grep"), _LOOK)
    | dict.fromkeys(_FILE_CHANGES, _CHANGE),
    "SummarizationToolMiddleware": {"compact_conversation": _NOTE},
    "AsyncSubAgentMiddleware": dict.fromkeys(("check_async_task", "list_async_tasks"), _LOOK),
}
"""By class and tool name, with `*` for any. A subclass may do more, so it is not known."""


def learn_tools_of(middleware: Any, toolbox: Toolbox) -> None:
    known = _TOOLS.get(_built_in(middleware), {})
    if _built_in(getattr(middleware, "backend", None)) == "StateBackend":
        known = known | dict.fromkeys(known.keys() & _FILE_CHANGES, _NOTE)
    for each in getattr(middleware, "tools", ()):
        if found := known.get(getattr(each, "name", ""), known.get("*")):
            toolbox.know(each, found)


def guard_subagents(
    middleware: Any, guard_for: Callable[[dict[str, Any]], Any], toolbox: Toolbox
) -> None:
    """If this is deepagents' `SubAgentMiddleware`, rebuild its subagents with a guard each.

    Its `task` tool then changes nothing by itself, and counts as a read. It still asks a person if
    a subagent came compiled, and so may lack a guard, unless `effects` calls it a read.
    """
    specs = getattr(middleware, "_subagents", None)
    if not (specs and hasattr(middleware, "private_state_keys")):
        return
    middleware._subagents = [_with(guard_for(spec), spec) for spec in specs]
    (task,) = middleware.tools
    middleware.private_state_keys = middleware.private_state_keys  # This builds them again.
    task.func, task.coroutine = middleware.tools[0].func, middleware.tools[0].coroutine
    middleware.tools = [task]  # The agent may have taken this one already.
    usual = "danger" if any("runnable" in spec for spec in specs) else "read"
    asks = toolbox.effects.get(task.name, usual) == "danger"
    rule: Any = {"approval": lambda: "It starts a subagent."} if asks else {}
    toolbox.know(task, Known("read", _LOOK.options | rule, is_fixed=True))


def _with(guard: Any, spec: dict[str, Any]) -> dict[str, Any]:
    own = list(spec.get("middleware", ()))
    if "runnable" in spec or any(each.name == guard.name for each in own):
        return spec
    return spec | {"middleware": [*own, guard]}


def _built_in(thing: object) -> str:
    """Its class's name, if that is LangChain's or deepagents'."""
    kind = type(thing)
    return kind.__name__ if kind.__module__.startswith(("langchain.", "deepagents.")) else ""
