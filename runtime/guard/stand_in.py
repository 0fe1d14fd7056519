"""A tool call's request whose tool leads to the gate, whatever later middleware puts there."""

import copy
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

_REAL = "_surestep_real"


@dataclass
class _GuardedRequest(ToolCallRequest):
    ways: tuple[Callable[..., Any], Callable[..., Awaitable[Any]]]
    """What stands for `invoke` and `ainvoke`. Each takes the real tool and the request first."""

    def __post_init__(self) -> None:
        if self.tool is None:
            return
        real: BaseTool = vars(self.tool).get(_REAL, self.tool)
        request = ToolCallRequest(self.tool_call, real, self.state, self.runtime)
        stand_in = vars(self)["tool"] = copy.copy(real)
        vars(stand_in)[_REAL] = real
        for name, way in zip(("invoke", "ainvoke"), self.ways, strict=True):
            vars(stand_in)[name] = partial(_invoked, way, request)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name != "ways" and "ways" in vars(self):
            self.__post_init__()


def standing_in(
    request: ToolCallRequest, run: Callable[..., Any], arun: Callable[..., Awaitable[Any]]
) -> ToolCallRequest:
    given = {field.name: getattr(request, field.name) for field in fields(ToolCallRequest)}
    return _GuardedRequest(**given, ways=(run, arun))


def _invoked(
    way: Callable[..., Any], request: ToolCallRequest, given: Any, config: Any = None
) -> Any:
    """A middleware may call the tool itself, with bare arguments."""
    call = given if given.get("type") == "tool_call" else request.tool_call | {"args": given}
    return way(request.tool, request, call | {"type": "tool_call"}, config)
