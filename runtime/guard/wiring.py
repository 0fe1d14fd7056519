"""What `create_agent` was given beside the middleware, which no hook is told.

A hook sees the system prompt only as the middleware before it has changed it, and cannot tell
whether any comes after it. So the arguments are read from `create_agent`'s own frame, while it
collects the middleware's tools. Where that fails, no system text is trusted.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage

_FRAMES = 4
_TEXTS_KEPT = 1_000


@dataclass(frozen=True)
class Wiring:
    model: BaseChatModel
    tools: Sequence[Any]
    system_prompt: str | SystemMessage | None
    before: Sequence[AgentMiddleware[Any, Any, Any]]
    after: Sequence[AgentMiddleware[Any, Any, Any]]

    @property
    def others(self) -> list[AgentMiddleware[Any, Any, Any]]:
        return [*self.before, *self.after]

    @property
    def instructions(self) -> Iterator[str]:
        """The system text that the developer fixed, for the agent or for its middleware."""
        for text in (self.system_prompt, *(getattr(m, "system_prompt", "") for m in self.others)):
            if isinstance(text, str | SystemMessage):
                yield text if isinstance(text, str) else str(text.text)

    @property
    def sees_the_input(self) -> bool:
        return not any(_has(each, "before_agent") for each in self.before)

    @property
    def sees_the_prompt(self) -> bool:
        return not any(_has(each, "wrap_model_call") for each in self.after)

    @property
    def leads_on(self) -> bool:
        """Whether nothing can pause between the model's reply and the guard's next hook."""
        return not any(_has(each, "after_model") for each in self.others)

    @property
    def is_sync_only(self) -> bool:
        hooks = ("wrap_model_call", "wrap_tool_call")
        return any(
            _defines(m, hook) and not _defines(m, f"a{hook}") for m in self.others for hook in hooks
        )


@dataclass
class Knowledge:
    """What holds for all the agents that share one middleware. `None` before there is one."""

    sees_the_input: bool | None = None
    sees_the_prompt: bool | None = None
    leads_on: bool | None = None
    instructions: tuple[str, ...] = ()

    def add(self, wiring: Wiring) -> None:
        self.sees_the_input = self.sees_the_input is not False and wiring.sees_the_input
        self.sees_the_prompt = self.sees_the_prompt is not False and wiring.sees_the_prompt
        self.leads_on = self.leads_on is not False and wiring.leads_on
        new = list(filter(None, wiring.instructions))
        old = (text for text in self.instructions if text not in new)
        self.instructions = (*old, *new)[-_TEXTS_KEPT:]


def wiring_of(own: AgentMiddleware[Any, Any, Any]) -> Wiring | None:
    """The agent that is being made with this middleware, if one is."""
    frame: FrameType | None = sys._getframe(1)
    for _ in range(_FRAMES):
        if frame and frame.f_code is create_agent.__code__:
            given = frame.f_locals
            listed = list(given["middleware"])
            if own not in listed:
                return None
            before, after = listed[: listed.index(own)], listed[listed.index(own) + 1 :]
            return Wiring(
                given["model"], given["tools"] or (), given["system_prompt"], before, after
            )
        frame = frame and frame.f_back
    return None


def _has(middleware: object, hook: str) -> bool:
    return _defines(middleware, hook) or _defines(middleware, f"a{hook}")


def _defines(middleware: object, hook: str) -> bool:
    return getattr(type(middleware), hook) is not getattr(AgentMiddleware, hook)
