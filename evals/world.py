"""What a trial acts on, and how its end state is checked."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from surestep.evals.cases import Case, Suite, same
from surestep.runtime import sources
from surestep.state.base import to_json
from surestep.state.errors import UsageError
from surestep.tools.contract import Tool

Maker = Callable[[dict[str, Any], Path], Any]


@dataclass(frozen=True)
class World:
    tools: Sequence[Tool] = ()
    """They take the place of the agent's tools of the same names."""
    state: Callable[[], Mapping[str, Any]] = dict
    """All that a case may change, as it is now."""
    context: Any = None
    """The run's context, in place of the one that the agent's function would make."""

    def own(self, tool: Tool) -> Tool:
        return next((each for each in self.tools if each.name == tool.name), tool)

    def snapshot(self) -> Any:
        return to_jsonable_python(self.state(), fallback=str)


def world_maker(suite: Suite) -> Maker:
    if not suite.world:
        return lambda given, folder: World()
    place, _, name = suite.source(suite.world).rpartition(":")
    if not place or not callable(found := getattr(sources.load_module(place), name, None)):
        raise UsageError(f"{suite.path}: world must be file.py:function, not {suite.world}.")
    maker: Maker = found
    return maker


@contextmanager
def open_world(maker: Maker, case: Case, folder: Path) -> Iterator[World]:
    """Make a trial's world. A maker that returns a context manager gets to clean up."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    made = maker(deepcopy(case.given), folder)
    with made if isinstance(made, AbstractContextManager) else nullcontext(made) as world:
        if not isinstance(world, World):
            raise UsageError(f"The suite's world must be a World, not {type(world).__name__}.")
        yield world


def state_problems(case: Case, before: Any, after: Any) -> list[str]:
    """How the last snapshot differs from the first with the case's changes made to it."""
    return [] if case.state is None else list(_differences(_with(before, case.state), after, ""))


def _with(before: Any, changes: Any) -> Any:
    if not (isinstance(before, dict) and isinstance(changes, dict)):
        return changes
    return before | {key: _with(before.get(key), change) for key, change in changes.items()}


def _differences(wanted: Any, found: Any, path: str) -> Iterator[str]:
    if isinstance(wanted, dict) and isinstance(found, dict):
        for key in wanted | found:
            yield from _differences(wanted.get(key), found.get(key), f"{path}.{key}")
    elif not same(wanted, found):
        yield f"{path[1:]} is {to_json(found)}, not {to_json(wanted)}"
