"""`Policy`: the business rules that every call must keep."""

import difflib
import inspect
import itertools
import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Any, TypeVar

from surestep.state.base import as_number
from surestep.state.errors import UsageError
from surestep.storage.caps import OF_THE_CALLER, Cap
from surestep.tools.contract import Hook, Tool, hook_arguments

F = TypeVar("F", bound=Hook)
log = logging.getLogger("surestep")
Named = str | Tool


@dataclass(frozen=True)
class Rule:
    name: str
    tools: tuple[str, ...]
    """With none, it is for every write."""
    function: Hook

    def covers(self, tool: Tool) -> bool:
        return tool.name in self.tools if self.tools else tool.writes

    def meets(self, tools: tuple[str, ...]) -> bool:
        """Whether it may cover a call that a rule for these tools covers."""
        return not (tools and self.tools and set(tools).isdisjoint(self.tools))

    def mistake(self, tool: Tool) -> str | None:
        offered = [*tool.parameters.names, "ctx"]
        if stray := hook_arguments(self.function, {}).keys() - set(offered):
            takes = ", ".join(offered)
            return f"The rule {self.name} takes {min(stray)}, but {tool.name} offers only: {takes}."
        return None


@dataclass(eq=False)
class Policy:
    """Rules and caps, which any host takes as `policy=`.

    Args:
        trusted_hosts: Links to these hosts and their subdomains may come from free text.
        shadow: Record its verdicts, and enforce none of them.
    """

    trusted_hosts: Iterable[str] = ()
    shadow: bool = False
    rules: list[Rule] = field(default_factory=list, init=False)
    caps: list[Cap] = field(default_factory=list, init=False)
    _warned: set[str] = field(default_factory=set, init=False, repr=False)

    def __post_init__(self) -> None:
        self.trusted_hosts = hosts = _names(self.trusted_hosts, "trusted_hosts")
        if wrong := [host for host in hosts if set(host) & set("/:@* ") or not host.strip(".")]:
            raise UsageError(
                f"A trusted host is a name such as wiki.example.com, not {wrong[0]!r}."
            )

    def rule(self, *tools: Named, name: str | None = None) -> Callable[[F], F]:
        """Declare a function that judges each call of these tools or, with none, of every write.

        It takes by name whichever it wants of the call's arguments and `ctx`, and returns a
        `Verdict`, or `None` if it has no objection. If it raises, a person is asked.
        """
        names = _names(tools, 'The tools of a rule, as in @policy.rule("refund"),')

        def declare(function: F) -> F:
            own = name or getattr(function, "__name__", type(function).__name__)
            if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
                raise UsageError(f"The rule {own} must return its verdict, not yield it.")
            # A grant goes by a rule's name, so two that may meet on one call cannot share it.
            taken = {rule.name for rule in self.rules if rule.meets(names)}
            numbered = (f"{own} {number}" for number in itertools.count(2))
            free = next(each for each in itertools.chain([own], numbered) if each not in taken)
            self.rules.append(Rule(free, names, function))
            return function

        return declare

    def cap(
        self,
        *tools: Named,
        at_most: float | Decimal,
        total: str | None = None,
        per: str | Iterable[str] = (),
        within: timedelta | None = None,
    ) -> None:
        """Limit how often these writes run or, with `total`, the sum of that argument.

        Args:
            per: Arguments, `"user"` or `"tenant"`, for each of whose values it is counted apart.
            within: How far back writes count. By default, all do.
        """
        if not (names := _names(tools, "The tools of a cap")):
            raise UsageError('A cap must name its tools, as in policy.cap("refund", at_most=3).')
        if (most := as_number(at_most)) is None or most < 0:
            raise UsageError(f"at_most must be a number from 0 up, not {at_most!r}.")
        if not (within is None or (isinstance(within, timedelta) and within > timedelta())):
            raise UsageError("within must be a positive timedelta, such as timedelta(days=1).")
        if not isinstance(total, str | None):
            raise UsageError("total must be the name of an argument.")
        self.caps.append(Cap(names, most, total, _names(per, "per"), within))

    def check(self, tools: Mapping[str, Tool], is_all: bool = True) -> None:
        """Raises `UsageError` for a rule or cap that could not do what its author expects.

        Agents may share a policy, so it may name tools that are not among these.
        """
        parts: list[Rule | Cap] = [*self.rules, *self.caps]
        named = {name for part in parts for name in part.tools}
        for name in sorted(named - tools.keys()):
            near = difflib.get_close_matches(name, tools.keys() - named, 1, 0.8)
            lacks = f"The policy names the tool {name}, which this agent does not have."
            if near or (is_all and named.isdisjoint(tools)):
                raise UsageError(lacks + "".join(f" It has {each}." for each in near))
            if is_all and name not in self._warned:
                self._warned.add(name)
                log.warning("%s", lacks)
        for tool in tools.values():
            mistakes = [rule.mistake(tool) for rule in self.rules if rule.covers(tool)]
            mistakes += [_mistake(cap, tool) for cap in self.caps if tool.name in cap.tools]
            if mistake := next(filter(None, mistakes), None):
                raise UsageError(mistake)


def _mistake(cap: Cap, tool: Tool) -> str | None:
    if not tool.writes:
        return f"A cap is for writes, and {tool.name} is a read."
    wanted = [*filter(None, [cap.total]), *(name for name in cap.per if name not in OF_THE_CALLER)]
    if stray := set(wanted) - set(tool.parameters.names):
        return f"A cap names {min(stray)}, which is not a parameter of {tool.name}."
    return None


def _names(given: Any, what: str) -> tuple[str, ...]:
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    names = tuple(getattr(each, "name", each) for each in listed)
    if not all(isinstance(name, str) and name for name in names):
        raise UsageError(f"{what} must be given by name.")
    return names
