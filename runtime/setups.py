"""From the arguments that `Agent`, `Team` and `Workflow` share to a checked `Setup`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.tools import BaseTool

from surestep.kernel import Policy
from surestep.memory.store import Memories
from surestep.models.embeddings import Embedder
from surestep.models.roles import ModelOptions, Models, ModelSpec
from surestep.nodes.hosting.setup import Instructions, Setup
from surestep.runtime.control import valid_name
from surestep.runtime.registry import defining_file
from surestep.state.errors import UsageError
from surestep.state.settings import load_settings
from surestep.state.usage import Budget
from surestep.storage.database import Database
from surestep.tools.contract import MethodTool, Tool, tool


def set_up(
    name: str,
    model: ModelSpec | Mapping[str, ModelSpec] | None,
    tools: dict[str, Tool],
    instructions: Instructions = "",
    *,
    context: Callable[..., Any] | None = None,
    budget: Budget | None,
    steps: int = Budget().steps,
    approvals_expire: float | timedelta | None = None,
    policy: Policy | None = None,
    memory: bool = False,
    embeddings: str | Embeddings | None = None,
    model_options: ModelOptions | None,
    home: str | Path | None,
    database_url: str | None,
    hosted_tools: Sequence[Mapping[str, Any]] = (),
    default_model: bool = True,
    **as_given: Any,
) -> tuple[Setup, Memories]:
    """`steps` holds unless the budget names its own. The store is there even if runs ignore it."""
    for argument, given, kind, wanted in (
        ("instructions", instructions, str | Callable, "text, or a function of a ToolContext"),
        ("context", context, Callable | None, "a function of a ToolContext; run() takes an object"),
        ("budget", budget, Budget | None, f"a Budget, such as Budget(steps={steps})"),
        ("policy", policy, Policy | None, "a Policy"),
        ("memory", memory, bool, "True or False"),
        ("model_options", model_options, ModelOptions | None, "a ModelOptions"),
    ):
        if not isinstance(given, kind):  # type: ignore[arg-type]
            raise UsageError(f"{argument} must be {wanted}, not {type(given).__name__}.")
    settings = load_settings(home=home, database_url=database_url)
    settings = settings if default_model else settings.model_copy(update={"model": None})
    database = Database(settings)
    embedder = Embedder(settings.embedding_model if embeddings is None else embeddings)
    store = Memories(settings, database, embedder)
    setup = Setup(
        name=valid_name(name, "name"),
        source=f"{defining_file()}#{name}",
        database=database,
        models=Models(model, settings, model_options, hosted_tools),
        tools=tools,
        instructions=instructions.strip() if isinstance(instructions, str) else instructions,
        context=context,
        budget=Budget(**{"steps": steps} | (budget or Budget()).model_dump(exclude_unset=True)),
        approvals_expire=_duration(approvals_expire),
        policies=(policy,) if policy else (),
        memory=store if memory else None,
        embedder=embedder,
        **as_given,
    )
    require_prices(setup.budget, setup.models)
    if policy:
        policy.check(tools, is_all=False)
    return setup, store


def require_prices(budget: Budget, models: Models) -> None:
    if budget.cost and (unpriced := models.unpriced()):
        raise UsageError(
            f"A money budget needs a price for {unpriced[0]}. Give one in "
            "ModelOptions(prices=...), or budget tokens instead."
        )


def as_tool(item: Tool | BaseTool) -> Tool:
    made = tool(item, effect="danger") if isinstance(item, BaseTool) else item
    if isinstance(made, MethodTool):
        raise UsageError(f"{made.__name__} is a method. Take it from an instance, not the class.")
    if not isinstance(made, Tool):
        what = getattr(made, "__name__", type(made).__name__)
        raise UsageError(f'{what} is not a tool. Declare it with @tool(effect="read") or such.')
    return made


def sort_tools(
    given: Iterable[Tool | BaseTool | Mapping[str, Any]],
) -> tuple[dict[str, Tool], list[Mapping[str, Any]]]:
    """The agent's own tools by name, and those that the provider runs."""
    if isinstance(given, Tool | BaseTool | Mapping | str):
        raise UsageError("tools must be a list, even of one.")
    listed = list(given)
    own = by_name(each for each in listed if not isinstance(each, Mapping))
    return own, [each for each in listed if isinstance(each, Mapping)]


def by_name(given: Iterable[Tool | BaseTool]) -> dict[str, Tool]:
    """Tools with distinct names, whose order rules can be met."""
    tools: dict[str, Tool] = {}
    for made in map(as_tool, given):
        if tools.setdefault(made.name, made) is not made:
            raise UsageError(f"Two tools are named {made.name}. Rename one with name=...")
    for made in tools.values():
        if absent := [name for name in made.after if name not in tools]:
            raise UsageError(f"{made.name} must come after {absent[0]}, which is not among tools.")
    try:
        TopologicalSorter({name: made.after for name, made in tools.items()}).prepare()
    except CycleError as error:
        raise UsageError(f"These tools wait for each other: {', '.join(error.args[1])}.") from None
    return tools


def _duration(given: float | timedelta | None) -> timedelta | None:
    if given is None:
        return None
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if not isinstance(seconds, int | float) or not 0 < seconds < 1e10:
        raise UsageError("approvals_expire must be a positive number of seconds, or a timedelta.")
    return timedelta(seconds=seconds)
