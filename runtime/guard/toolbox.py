"""A guard's tools: LangChain's with the effects that were stated for them, and Surestep's own."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from inspect import isfunction
from typing import Any, Literal, NamedTuple, NoReturn, get_args
from weakref import WeakKeyDictionary

from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools import tool as langchain_tool

from surestep.runtime.setups import by_name
from surestep.state.calls import Effect
from surestep.state.errors import UsageError
from surestep.tools.contract import Options, Tool, tool

AS_BEFORE: Options = {"timeout": 86_400, "concurrency": 10_000}
"""A tool that had no timeout and no limit on calls at once gets none that it would meet."""
_SOURCES_KEPT = 512
ReplyKind = Literal["plain", "echo", "refusal", "output"]


class Known(NamedTuple):
    """What is known of a LangChain tool, until `effects` says otherwise."""

    effect: Effect = "danger"
    options: Options = Options()
    reply: ReplyKind = "plain"
    """An `echo` is neither evidence nor free text. An error message is a `refusal` if nothing has
    happened, and `output` if the tool has run to its end. A `plain` one proves neither."""
    is_fixed: bool = False
    """`effects` has been taken into account."""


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
        self._placeholders = [
            vars(e)["func"] for e in self.offered if not self.declared[e.name].adapted
        ]
        self.beside: Mapping[int, Toolbox] = {}
        """Those of the other guards that work on the same threads."""
        super().__init__(self.declared)
        self._learned: dict[int, tuple[BaseTool, Tool]] = {}
        self._known: WeakKeyDictionary[Any, Known] = WeakKeyDictionary()

    def know(self, theirs: BaseTool, known: Known) -> None:
        """By its function, which its copies share and another tool of its name does not."""
        if isfunction(function := getattr(theirs, "func", None)):
            self._known[function] = known
            kept = self._learned.copy().items()
            self._learned = {key: pair for key, pair in kept if pair[0].name != theirs.name}

    def known(self, theirs: BaseTool | None) -> Known:
        function = getattr(theirs, "func", None)
        return self._known.get(function, Known()) if isfunction(function) else Known()

    def learn(self, theirs: Any) -> Tool:
        """The tool that stands for one of LangChain's, or for a function that it would take."""
        source = theirs if isinstance(theirs, BaseTool) else langchain_tool(theirs)
        if not (pair := self._learned.get(id(source))):
            pair = source, self._adapted(source)
            self._learned = dict(
                [*self._learned.copy().items(), (id(source), pair)][-_SOURCES_KEPT:]
            )
        self[source.name] = pair[1]
        return pair[1]

    def with_those_of(self, sources: Iterable[BaseTool]) -> "Pinned":
        """For one call. Another agent may meanwhile bring its own tool of the same name."""
        return Pinned({source.name: self.learn(source) for source in sources}, self)

    def _adapted(self, source: BaseTool) -> Tool:
        declared, known = self.declared.get(source.name), self.known(source)
        if declared and getattr(source, "func", None) in self._placeholders:
            return declared
        effect = known.effect if known.is_fixed else self.effects.get(source.name, known.effect)
        made = tool(source, effect=effect, **AS_BEFORE | known.options)
        if not declared:
            return made
        own = ("function", "parameters", "context", "injected", "adapted")
        return Tool(**dict(declared) | {field: getattr(made, field) for field in own})

    def get(self, name: str, default: Any = None) -> Any:
        """Also one of a guard beside it, so that its results can be judged."""
        boxes = [self] if name in self else list(self.beside.values())
        return next((box[name] for box in boxes if name in box), default)


class Pinned(ChainMap[str, Tool]):
    def get(self, name: str, default: Any = None) -> Any:
        own, toolbox = self.maps
        return own.get(name) or toolbox.get(name, default)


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
