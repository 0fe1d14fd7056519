"""A guard's tools: LangChain's with the effects that were stated for them, and Surestep's own."""

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn, get_args

from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools import tool as langchain_tool

from surestep.runtime.setups import by_name
from surestep.state.calls import Effect
from surestep.state.errors import UsageError
from surestep.tools.contract import Options, Tool, tool

AS_BEFORE: Options = {"timeout": 86_400, "concurrency": 10_000}
"""A tool that had no timeout and no limit on calls at once gets none that it would meet."""


class Toolbox(dict[str, Tool]):
    """The tools by name. One with no stated effect is `danger`."""

    def __init__(self, declared: Iterable[Tool], effects: Mapping[str, Effect]) -> None:
        self.effects, self.declared = dict(effects), by_name(declared)
        for name, effect in self.effects.items():
            if effect not in get_args(Effect):
                raise UsageError(f"The effect of {name} must be read, write or danger: {effect!r}.")
            if name in self.declared:
                raise UsageError(f"{name} has an effect of its own. Leave it out of effects.")
        self.offered = [_as_offered(each) for each in self.declared.values()]
        """The declared tools, as LangChain is to know them."""
        self.beside: Mapping[int, Toolbox] = {}
        """Those of the other guards that work on the same threads."""
        super().__init__(self.declared)
        self._sources = {each.name: each for each in self.offered}

    def learn(self, theirs: Any) -> Tool:
        """The tool that stands for one of LangChain's, or for a function that it would take."""
        source = theirs if isinstance(theirs, BaseTool) else langchain_tool(theirs)
        if self._sources.get(name := source.name) is not source:
            made = tool(source, effect=self.effects.get(name, "danger"), **AS_BEFORE)
            if declared := self.declared.get(name):
                own = ("function", "parameters", "context", "injected", "adapted")
                made = Tool(**dict(declared) | {field: getattr(made, field) for field in own})
            self[name], self._sources[name] = made, source
        return self[name]

    def get(self, name: str, default: Any = None) -> Any:
        """Also one of a guard beside it, so that its results can be judged."""
        boxes = [self] if name in self else list(self.beside.values())
        return next((box[name] for box in boxes if name in box), default)


def _as_offered(made: Tool) -> BaseTool:
    if made.adapted:
        return made.adapted.original

    def unguarded(**arguments: Any) -> NoReturn:
        raise UsageError(f"{made.name} is a Surestep tool, and this agent lacks its guard.")

    shown = made.spec["function"]
    return StructuredTool(
        name=made.name,
        description=shown["description"],
        args_schema=shown["parameters"],
        func=unguarded,
    )
