"""`@tool`: what a tool is, and what it can declare about itself."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import (
    Annotated,
    Any,
    Generic,
    Literal,
    TypedDict,
    Unpack,
    cast,
    get_args,
    overload,
)

from langchain_core.tools import BaseTool
from pydantic import ConfigDict, Field, InstanceOf, SkipValidation
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypeVar

from surestep.state import limits
from surestep.state.base import Frozen, as_usage_error, clean, shorten, to_json
from surestep.state.calls import Effect, Mark
from surestep.state.errors import UsageError
from surestep.state.goal import Names
from surestep.state.keys import without_keys
from surestep.state.tokens import count_tokens
from surestep.tools import docstrings, langchain, personal, schema, signatures
from surestep.tools.breaker import Breaker

C = TypeVar("C", default=Any)
Hook = Callable[..., Any]
Returns = Literal["auto", "records", "free_text", "derived"]
Declared = Literal["money", "recipient", "prose", "new_name"]
_HOOKS = (
    "approval",
    "preview",
    "precheck",
    "precondition",
    "check",
    "show",
    "pin",
    "reconcile",
    "undo",
)
_FOR_WRITES = (
    "once_per",
    "repeatable",
    "refusals",
    "reconcile",
    "undo",
    "preview",
    "precheck",
    "precondition",
)
_ON_RESULT = ("check", "show", "pin", "undo")


class ToolContext(Frozen, Generic[C]):
    """The surroundings of a call, for a parameter of this type. No model sees or sets it."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    thread_id: str
    tenant: str | None = None
    user: str | None = None
    """The thread's owner, whoever approved the call."""
    roles: tuple[str, ...] = ()
    context: Annotated[C, SkipValidation] = Field(default=cast(Any, None), exclude=True, repr=False)
    """The application's own object for this run, such as a database session."""
    call_id: str = ""
    """The id that pairs the call with its result."""
    idempotency_key: str = ""
    """The same for every attempt at one write, in any process. Empty for a read."""
    undoes: str = ""
    """In an `undo`, which has a key of its own: the key of the write that it reverses."""
    on_progress: SkipJsonSchema[Hook | None] = Field(default=None, exclude=True, repr=False)
    """Where `progress` goes. A unit test may give its own."""
    results: SkipJsonSchema[Any] = Field(default=None, exclude=True, repr=False)
    """Where `seen` and `history` look. A unit test may give a dict of results by tool."""

    def seen(self, tool: str, /, *others: str, **args: Any) -> Any:
        """The latest result that a tool gave on this thread, for a call with these arguments.

        If there is none, or a write since may have changed it, the model is sent to read it.
        `others` are tools that return the same thing, such as the writes that change it.
        """
        if isinstance(self.results, Mapping | None):
            return (self.history(tool, *others) or [(self.results or {})[tool]])[-1]
        return self.results.latest((tool, *others), args)

    def history(self, tool: str, /, *others: str, **args: Any) -> list[Any]:
        """All such results, oldest first, whatever has been written since."""
        tools = (tool, *others)
        if isinstance(self.results, Mapping | None):
            return [result for name, result in (self.results or {}).items() if name in tools]
        return list(self.results.history(tools, args))

    def progress(self, text: object) -> None:
        """Tell whoever follows the run's stream how far the tool has got, from any thread."""
        if self.on_progress:
            self.on_progress(clean(shorten(without_keys(str(text)), limits.PROGRESS_CHARS)))


class Options(TypedDict, total=False):
    """What `tool` takes besides `effect`. `Tool` describes each."""

    name: str
    description: str
    parameters: Mapping[str, Any]
    group: str
    roles: Iterable[str]
    after: Iterable[str]
    timeout: float
    concurrency: int
    cache: float
    idempotent: bool
    repeatable: bool
    once_per: Iterable[str]
    personal: Iterable[str]
    refusals: Iterable[int | type[Exception]]
    returns: Returns
    sends: bool
    kinds: Mapping[str, Declared]
    approval: Hook
    preview: Hook
    precheck: Hook
    precondition: Hook
    check: Hook
    show: Hook
    pin: Hook
    reconcile: Hook
    undo: Hook


class Tool(Frozen):
    """A function that an agent may call.

    A hook takes, by name, whichever it wants of the tool's arguments, `ctx` and (where there is
    one) `result`, rebuilt from its stored JSON by the function's return annotation. It may
    be sync or async.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    function: Hook
    name: str
    description: str
    parameters: Annotated[InstanceOf[schema.Parameters], SkipValidation]
    context: str | None = None
    """The parameter that takes the `ToolContext`."""
    injected: Annotated[Mapping[str, langchain.Injected], SkipValidation] = {}
    """The parameters that LangChain's annotations leave to the host. No model sees them."""
    adapted: Annotated[langchain.Adapted | None, SkipValidation] = Field(default=None, repr=False)
    """The LangChain tool that it was made of, if any."""
    effect: Effect
    group: str = ""
    roles: Names = ()
    """If given, only users with one of these roles can use it."""
    after: Names = ()
    """Tools that must have succeeded first, on the same values of any parameters they share."""
    timeout: float = Field(gt=0, allow_inf_nan=False)
    concurrency: int = Field(default=16, ge=1)
    """Calls at once, over all runs in a process."""
    cache: float = Field(default=0, ge=0)
    """Seconds for which a read's result serves the same call by the same user."""
    idempotent: bool = False
    """It honours `ctx.idempotency_key`, so an attempt with an unknown outcome can be retried."""
    repeatable: bool = False
    """A second call like an earlier one is meant to run again, and nobody is asked."""
    once_per: Names = ()
    """Arguments for whose values it runs at most once, across all threads."""
    personal: Names = ()
    """Parameters, and fields of its result such as `result.address`, whose values are masked."""
    refusals: tuple[Annotated[int, Field(ge=400, lt=600)] | type[Exception], ...] = ()
    """HTTP statuses and exception classes that mean that nothing happened, like a `ToolError`."""
    returns: Returns = "auto"
    """Its result is trusted `records`, `free_text` that anyone could have written, or `derived`
    from its arguments and no more trusted than they are. By default each field is looked at."""
    sends: bool | None = None
    """A read that sends its arguments out. By default, one that is given a link."""
    kinds: dict[str, Declared] = {}
    """What its parameters hold, by name or by a path such as `lines.price`. For any other, the
    gate goes by the value's type and shape."""
    approval: Hook | None = None
    """True, or a reason, when these arguments need a person."""
    preview: Hook | None = None
    """A dry run of a write, for the person who is asked. If it changes, they are asked again."""
    precheck: Hook | None = None
    """Checked before a person is asked about a write: `True`, or why it would fail. Only reads."""
    precondition: Hook | None = None
    """Checked just before a write runs: `True`, or `False` or what is wrong."""
    check: Hook | None = None
    """Checked on the result: `True`, or `False` or what is wrong."""
    show: Hook | None = None
    """A flatter or shorter form of the result, for the model. The whole stays within its reach."""
    pin: Hook | None = None
    """A fact from the result, or a list of them, that the window always keeps."""
    reconcile: Hook | None = None
    """Looks up a write whose outcome is unknown: its result, or `None` if it did not happen."""
    undo: Hook | None = None

    @property
    def writes(self) -> bool:
        return self.effect != "read"

    @cached_property
    def needs_context(self) -> bool:
        """Whether it takes a `ToolContext[...]` of a type that `None` is not."""
        taken = signatures.open_parameters(self.function).get(self.context or "")
        hint = taken and signatures.hint_of(self.function, taken.annotation)
        wanted = getattr(hint, "__pydantic_generic_metadata__", {}).get("args") or (Any,)
        return not {Any, object, type(None)} & {wanted[0], *get_args(wanted[0])}

    @property
    def takes_context(self) -> bool:
        """Whether it needs a context, or is a LangChain tool that may read one."""
        sources = {each.source for each in self.injected.values()}
        return self.needs_context or bool(sources & {"runtime", "context"})

    @cached_property
    def breaker(self) -> Breaker:
        return Breaker(self.name, self.concurrency)

    @cached_property
    def marks(self) -> tuple[Mark, ...]:
        return personal.marks_of(self.name, self.personal, self.parameters.schema)

    @cached_property
    def summary(self) -> str:
        """The description's first sentence."""
        return re.split(r"(?<=[.!?])\s(?![a-z])|(?<=[。！？])", self.description, maxsplit=1)[0][
            :200
        ]

    @cached_property
    def spec(self) -> dict[str, Any]:
        """The tool as a model is shown it, limits included."""
        terms = [
            f"Only after {', '.join(self.after)}." if self.after else "",
            f"At most once per {' and '.join(self.once_per)}." if self.once_per else "",
            "A person approves each call." if self.effect == "danger" else "",
        ]
        description = " ".join(filter(None, [self.description, *terms]))
        function = {"name": self.name, "description": description}
        return {"type": "function", "function": function | {"parameters": self.parameters.schema}}

    @cached_property
    def tokens(self) -> int:
        """About how many tokens its spec takes in a prompt."""
        return count_tokens(to_json(self.spec))

    def restore(self, data: Any) -> Any:
        """A stored result as the type that the function says it returns."""
        return signatures.as_returned(self.function, data)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the plain function, as a unit test would. No gate, no ledger."""
        return self.function(*args, **kwargs)

    def __hash__(self) -> int:
        return hash((self.name, self.description))


@overload
def tool(*, effect: Effect, **options: Unpack[Options]) -> Callable[[Hook], Tool]: ...
@overload
def tool(target: Hook | BaseTool, /, *, effect: Effect, **options: Unpack[Options]) -> Tool: ...
def tool(target: Any = None, /, *, effect: Effect | None = None, **options: Any) -> Any:
    """Make a tool of a function, or declare the effect of a LangChain tool.

    The schema comes from the annotations and the docstring, or from `parameters`, a JSON schema.
    """
    if effect is None:
        raise UsageError(
            'A tool must state its effect: @tool(effect="read"), "write", or "danger" to have a '
            "person approve each call."
        )
    if target is None:
        return lambda function: tool(function, effect=effect, **options)
    if signatures.is_method(target):
        return MethodTool(target, {"effect": effect, **options})
    if unknown := options.keys() - Options.__annotations__.keys():
        known = ", ".join(Options.__annotations__)
        raise UsageError(f"@tool has no option {min(unknown)}. It has: effect, {known}.")
    given = options.pop("parameters", None)
    found = langchain.adapt(target) if isinstance(target, BaseTool) else _inspect(target, given)
    injected = found["injected"]
    if context := next((name for name in injected if injected[name].source == "ctx"), None):
        found["context"] = context
        del injected[context]
    fields = {"effect": effect, "timeout": 10 if effect == "read" else 30} | found | options
    with as_usage_error(f"Tool {fields['name']}"):
        made = Tool(**fields)
    if problem := _mistake(made):
        raise UsageError(f"Tool {made.name}: {problem}")
    return made


class MethodTool:
    """`@tool` on a method. Each instance gets its own tool, with any hooks that take `self`."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        self._function, self._options = function, options
        self.__name__, self.__doc__ = function.__name__, function.__doc__
        self._attribute = f"_tool_{function.__qualname__}"
        self._bound(object(), object)  # A mistake is refused where it is made.

    def __set_name__(self, owner: type, name: str) -> None:
        self._attribute = f"_{owner.__name__}_tool_{name}"

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None and not isinstance(self._function, classmethod):
            return self
        kept = {} if isinstance(instance, type) else getattr(instance, "__dict__", {})
        made = kept.get(self._attribute)
        # A copy of an instance has the original's.
        if not made or id(made.function.__self__) not in (id(instance), id(owner)):
            made = kept[self._attribute] = self._bound(instance, owner)
        return made

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def _bound(self, instance: Any, owner: type) -> Tool:
        options = {
            name: value.__get__(instance, owner) if signatures.is_method(value) else value
            for name, value in self._options.items()
        }
        made: Tool = tool(self._function.__get__(instance, owner), **options)
        return made


def hook_arguments(hook: Hook, available: Mapping[str, Any]) -> dict[str, Any]:
    """The values in `available` that a hook asks for by name."""
    parameters, bound = inspect.signature(hook).parameters, signatures.bound_keywords(hook)
    available = {name: value for name, value in available.items() if name not in bound}
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return dict(available)
    required = {name: None for name, p in parameters.items() if p.default is p.empty}
    return required | {name: available[name] for name in parameters if name in available}


def _inspect(function: Hook, given: Mapping[str, Any] | None) -> dict[str, Any]:
    plain = signatures.unwrapped(function)
    if inspect.isgeneratorfunction(plain) or inspect.isasyncgenfunction(plain):
        raise UsageError(f"Tool {plain.__name__} must return its result, not yield it.")
    injected = langchain.injected_parameters(function)
    return {
        "function": function,
        "name": getattr(plain, "__name__", type(plain).__name__),
        "description": " ".join(
            [docstrings.describe(plain)[0], *docstrings.on_result(plain)]
        ).strip(),
        "injected": injected,
        "parameters": (
            schema.from_function(function, injected)
            if given is None
            else schema.from_json_schema(given, function, injected)
        ),
    }


def _mistake(made: Tool) -> str | None:
    """Why a declaration could not do what its author expects, if it could not."""
    names = made.parameters.names
    if not re.fullmatch(r"[\w.-]{1,128}", made.name):
        return "give it a name of letters, digits, _ . and -, with name=..."
    if stray := set(made.once_per) - set(names):
        return f"once_per names {min(stray)}, which is not one of its parameters."
    if stray := {path for path in made.kinds if not schema.has_path(made.parameters.schema, path)}:
        return f"kinds names {min(stray)}, which is not one of its parameters or their fields."
    if made.repeatable and made.once_per:
        return "it cannot be both repeatable and once_per."
    for option in _FOR_WRITES:
        if getattr(made, option) and not made.writes:
            return f'{option} is for writes, but its effect is "read".'
    if Exception in made.refusals:
        return "refusals must name the errors that mean that nothing happened, not Exception."
    if made.cache and made.writes:
        return "cache is for reads. A write runs whenever the gate lets it."
    for option in _HOOKS:
        offered = [*names, "ctx", *(["result"] if option in _ON_RESULT else [])]
        hook = getattr(made, option)
        taken = signatures.open_parameters(hook).values() if hook else ()
        if any(each.kind is each.POSITIONAL_ONLY and each.default is each.empty for each in taken):
            return f"its {option} must take its parameters by name."
        if hook and (stray := hook_arguments(hook, {}).keys() - set(offered)):
            takes = ", ".join(offered)
            return f"its {option} takes {min(stray)}, but can take only: {takes}."
    return personal.mistake(made.personal, names)
