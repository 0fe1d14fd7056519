"""deepagents gives its subagents none of the agent's middleware, so the guard adds itself."""

from typing import Any

from surestep.runtime.guard.toolbox import AS_BEFORE, Toolbox
from surestep.tools.contract import Options, tool


def guard_subagents(middleware: Any, guard: Any, toolbox: Toolbox) -> None:
    """If this is deepagents' `SubAgentMiddleware`, rebuild its subagents with the guard.

    Its `task` tool then changes nothing by itself, and counts as a read. It still asks a person if
    a subagent came compiled, and so may lack a guard, unless `effects` calls it a read.
    """
    specs = getattr(middleware, "_subagents", None)
    if not (specs and hasattr(middleware, "private_state_keys")):
        return
    middleware._subagents = [_with(guard, spec) for spec in specs]
    (task,) = middleware.tools
    middleware.private_state_keys = middleware.private_state_keys  # This builds them again.
    task.func, task.coroutine = middleware.tools[0].func, middleware.tools[0].coroutine
    middleware.tools = [task]  # The agent may have taken this one already.
    usual = "danger" if any("runnable" in spec for spec in specs) else "read"
    asks = toolbox.effects.get(task.name, usual) == "danger"
    options: Options = AS_BEFORE | {"returns": "free_text"}
    if asks:
        options["approval"] = lambda: "It starts a subagent."
    toolbox.declared.setdefault(task.name, tool(task, effect="read", **options))


def _with(guard: Any, spec: dict[str, Any]) -> dict[str, Any]:
    own = list(spec.get("middleware", ()))
    if "runnable" in spec or any(each.name == guard.name for each in own):
        return spec
    return spec | {"middleware": [*own, guard]}
