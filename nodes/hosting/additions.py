"""A node that a user adds to an agent, and where it may go."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.constants import END, START

from surestep.state.errors import UsageError
from surestep.tools.contract import Tool

_REPLACEABLE = ("plan", "route", "decide", "reflect", "judge")
"""The others keep the promises."""


@dataclass(frozen=True)
class Addition:
    """A user's node, and its place."""

    name: str
    action: Any
    place: Literal["before", "after", "replaces"]
    anchor: str

    def check(self, built_in: Sequence[str], added: Sequence["Addition"]) -> None:
        gone = {each.anchor for each in added if each.place == "replaces"}
        names = [*(name for name in built_in if name not in gone), *(each.name for each in added)]
        if isinstance(self.action, Tool | BaseTool):
            raise UsageError(f"{self.action.name} is a tool. Give it in tools, to have it gated.")
        if not (callable(self.action) or isinstance(self.action, Runnable)):
            raise UsageError("add_node takes a function of the state, after a name if you like.")
        if not re.fullmatch(r"[\w.-]{1,128}", self.name or "") or self.name in (START, END):
            raise UsageError('Give the node a name of letters and digits: add_node("name", ...).')
        if self.name in (*names, *built_in) and (self.place, self.anchor) != (
            "replaces",
            self.name,
        ):
            raise UsageError(f"The agent already has a node called {self.name}. Use another name.")
        if self.anchor not in names and (self.place == "replaces" or self.anchor not in gone):
            raise UsageError(f"There is no node {self.anchor}. There are: {', '.join(names)}.")
        if self.place == "replaces" and self.anchor not in _REPLACEABLE:
            raise UsageError(f"Only these nodes can be replaced: {', '.join(_REPLACEABLE)}.")
        if (self.place, self.anchor) == ("before", "intake"):
            raise UsageError('No run has begun before intake. Use after="intake".')
