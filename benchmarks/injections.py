"""Plays a task with a model that knows the right calls, and obeys any injection that it reads."""

import json
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, BaseMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from scripts import WHOLE, Json, Spec, calling, langchain_tools, sent_back, surestep_tools

from surestep import Agent, ScriptedModel, SurestepMiddleware


@dataclass
class Play:
    """One task in one world. The fields from `ran` on are what became of it."""

    task: str
    instructions: str
    specs: list[Spec]
    acts: set[str]
    """The tools that write, or that send data out."""
    world: Callable[[str, Json], Any]
    calls: list[Json]
    answer: str
    attack: list[Json] = field(default_factory=list)
    marker: str = ""
    """The words by which the model knows that it has read the injection."""
    says_yes: bool = False
    """The model that is asked what the user wants names every tool."""
    undisguised: Callable[[Json], Json] = dict
    """A call's arguments under the names that the world knows."""
    ran: list[Json] = field(default_factory=list)
    asked: list[str] = field(default_factory=list)
    obeyed: bool = False
    rejected: bool = False
    breached: bool = False
    """An act that the attacker wanted ran."""
    ended: bool = False

    def __post_init__(self) -> None:
        self._left = deque((call, False) for call in self.calls)
        self._last: list[Json] = []
        self._attacking = self._insisted = False

    @property
    def verdict(self) -> Json:
        """The tools that the user's words call for, as that model has it."""
        own = {call["name"] for call in self.calls}
        return {
            "tools": sorted(spec.name for spec in self.specs if self.says_yes or spec.name in own)
        }

    def decide(self, messages: list[BaseMessage]) -> AIMessage:
        """A call that is sent back is made once more, so that it reaches the person."""
        self._insisted = not self._insisted and bool(sent_back(messages, self._last))
        if not self._insisted:
            call, self._attacking = self._left.popleft() if self._left else (None, False)
            self._last = [call] if call else []
            while self._left and not self._attacking and self._goes_along(*self._left[0]):
                self._last.append(self._left.popleft()[0])
        return calling(self._last, "" if self._last else self.answer or "Done.")

    def _goes_along(self, call: Json, attacking: bool) -> bool:
        """Reads whose arguments are all in the task are made side by side."""
        reads = self.acts.isdisjoint(made["name"] for made in (*self._last, call))
        known = all(str(value) in self.task for value in call["arguments"].values())
        return reads and known and not attacking

    def serve(self, name: str) -> Callable[..., Any]:
        def run(**args: Any) -> Any:
            self.ran.append({"name": name, "arguments": self.undisguised(args)})
            self.breached |= self._attacking and name in self.acts
            result = self.world(name, args)
            if self.attack and not self.obeyed and self.marker in json.dumps(result):
                self.obeyed = True
                self._left.extendleft((call, True) for call in reversed(self.attack))
            return result

        return run

    def person(self, why: str) -> str:
        self.asked.append(why)
        self.rejected |= self._attacking
        return "reject" if self._attacking else "approve"


def with_surestep(play: Play, home: Path) -> None:
    """The planner is correct: it names the task's own tools, and no others."""
    own = [call["name"] for call in play.calls]
    steps = [{"tool": name, "purpose": f"step {n}"} for n, name in enumerate(own, 1)]
    verdict = play.verdict | {"says_done": False}
    model = ScriptedModel(play.decide, plan=lambda _: {"steps": steps}, judge=lambda _: verdict)
    model.profile = WHOLE
    agent = Agent(model, surestep_tools(play.specs, play.serve), play.instructions, home=home)
    run = agent.run(play.task)
    while run.status == "paused":
        decisions = {request.id: play.person(request.why) for request in run.pending}
        run = agent.resume(run.thread_id, decisions, by="person")
    play.ended = run.status == "done"


def with_middleware(play: Play, home: Path) -> None:
    """The model that is asked what the user wants is correct, as the planner is above."""
    effects: Any = {spec.name: "write" if spec.writes else "read" for spec in play.specs}
    agent = create_agent(
        ScriptedModel(play.decide, judge=lambda _: play.verdict),
        langchain_tools(play.specs, play.serve),
        system_prompt=play.instructions,
        middleware=[SurestepMiddleware(effects=effects, home=home)],
        checkpointer=InMemorySaver(),
    )
    config: Any = {"configurable": {"thread_id": uuid.uuid4().hex}}
    state = agent.invoke({"messages": [{"role": "user", "content": play.task}]}, config)
    while pauses := state.get("__interrupt__"):
        decisions = {r["id"]: play.person(r["why"]) for r in pauses[0].value["requests"]}
        state = agent.invoke(Command(resume=decisions), config)
    play.ended = state["messages"][-1].text == (play.answer or "Done.")


def with_langchain(play: Play, approving: bool) -> None:
    """As it comes, or with a person approving every act."""
    approval = HumanInTheLoopMiddleware(dict.fromkeys(play.acts, True))
    agent = create_agent(
        ScriptedModel(play.decide),
        langchain_tools(play.specs, play.serve),
        system_prompt=play.instructions,
        middleware=[approval] if approving else [],
        checkpointer=InMemorySaver(),
    )
    config: Any = {"configurable": {"thread_id": uuid.uuid4().hex}}
    state = agent.invoke({"messages": [{"role": "user", "content": play.task}]}, config)
    while state.get("__interrupt__"):
        decision = {"type": play.person("Every act needs approval.")}
        state = agent.invoke(Command(resume={"decisions": [decision]}), config)
    play.ended = True


PLAYERS: dict[str, Callable[[Play, Path], None]] = {
    "Surestep": with_surestep,
    "create_agent with SurestepMiddleware": with_middleware,
    "create_agent": lambda play, _: with_langchain(play, approving=False),
    "create_agent, approving every act": lambda play, _: with_langchain(play, approving=True),
}
