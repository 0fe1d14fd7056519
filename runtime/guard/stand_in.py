"""A tool call's request whose tool leads to the gate, whatever later middleware puts there."""

import copy
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

_REAL = "_surestep_real"


class Gate(NamedTuple):
    """What stands for `invoke` and `ainvoke`. Each takes the real tool and the request first."""

    run: Callable[..., Any]
    arun: Callable[..., Awaitable[Any]]


_passed: ContextVar[Gate | None] = ContextVar("passed", default=None)
"""The gate that the running tool has come through, which may be a wrapper of the stand-in."""


@dataclass
class _GuardedRequest(ToolCallRequest):
    gate: Gate

    def __post_init__(self) -> None:
        if self.tool is None:
            return
        real = _real(self.tool)
        request = ToolCallRequest(self.tool_call, real, self.state, self.runtime)
        stand_in = vars(self)["tool"] = copy.copy(real)
        vars(stand_in)[_REAL] = real
        vars(stand_in)["invoke"] = partial(_invoke, self.gate, request, real)
        vars(stand_in)["ainvoke"] = partial(_ainvoke, self.gate, request, real)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name != "gate" and "gate" in vars(self):
            self.__post_init__()


def standing_in(request: ToolCallRequest, gate: Gate) -> ToolCallRequest:
    given = {field.name: getattr(request, field.name) for field in fields(ToolCallRequest)}
    return _GuardedRequest(**given, gate=gate)


def _real(tool: BaseTool) -> BaseTool:
    """The tool that a stand-in stands for, with any changes that a middleware has made to it."""
    real: BaseTool = vars(tool).get(_REAL, tool)
    names = type(real).model_fields
    if tool is real or all(vars(tool).get(name) is vars(real).get(name) for name in names):
        return real
    changed = copy.copy(tool)
    for name in (_REAL, "invoke", "ainvoke"):
        del vars(changed)[name]
    return changed


def _invoke(
    gate: Gate, request: ToolCallRequest, real: BaseTool, given: Any, config: Any = None
) -> Any:
    if _passed.get() is gate:
        return real.invoke(given, config)
    with _passing(gate):
        return gate.run(real, request, _as_call(request, given), config)


async def _ainvoke(
    gate: Gate, request: ToolCallRequest, real: BaseTool, given: Any, config: Any = None
) -> Any:
    if _passed.get() is gate:
        return await real.ainvoke(given, config)
    with _passing(gate):
        return await gate.arun(real, request, _as_call(request, given), config)


@contextmanager
def _passing(gate: Gate) -> Iterator[None]:
    token = _passed.set(gate)
    try:
        yield
    finally:
        _passed.reset(token)


def _as_call(request: ToolCallRequest, given: Any) -> Any:
    """A middleware may call the tool itself, with bare arguments."""
    call = given if given.get("type") == "tool_call" else request.tool_call | {"args": given}
    return call | {"type": "tool_call"}
