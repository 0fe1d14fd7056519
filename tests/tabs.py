"""A browser tab of Agent Chat UI: it shows the state that it last loaded, and decides on that."""

import copy
import uuid
from dataclasses import dataclass
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from surestep import ScriptedModel, UsageError

APPROVE = {"type": "approve"}
THREAD = {"thread_id": "t"}


def in_order(*calls):
    """A model that makes the first call that has no result yet."""
    replies = (*calls, "Done.")
    return ScriptedModel(lambda said: replies[min(sum(m.type == "tool" for m in said), len(calls))])


@dataclass
class Tab:
    graph: Any
    names_checkpoints: bool
    shown: Any = None
    toast: str = ""
    """The error of a run that failed."""

    @classmethod
    def on(cls, graph, names_checkpoints=True):
        return cls(graph.copy({"checkpointer": InMemorySaver()}), names_checkpoints)

    def copy(self):
        return copy.copy(self)

    def load(self):
        self.shown = self.graph.get_state({"configurable": THREAD})
        return self

    def say(self, text):
        return self._send(
            {"messages": [{"id": str(uuid.uuid4()), "type": "human", "content": text}]}
        )

    def decide(self, *decisions):
        return self.resume({"decisions": list(decisions)})

    def submit(self, decision=None, **typed):
        """Presses Submit under the fields."""
        args = self.fields | typed | ({"your decision": decision} if decision else {})
        name = self.interrupt["action_requests"][0]["name"]
        return self.decide({"type": "edit", "edited_action": {"name": name, "args": args}})

    def respond(self, kind, args):
        return self.resume([{"type": kind, "args": args}])

    def resume(self, value):
        return self._send(Command(resume=value))

    def accept(self):
        assert self.interrupt["config"]["allow_accept"]
        return self.respond("accept", self.interrupt["action_request"])

    @property
    def values(self):
        return self.shown.values

    @property
    def messages(self):
        return self.values["messages"]

    @property
    def interrupt(self):
        return next((each.value for each in self.shown.interrupts), None)

    @property
    def request_id(self):
        return self.interrupt and self.interrupt["requests"][0]["id"]

    @property
    def fields(self):
        return self.interrupt["action_requests"][0]["args"]

    @property
    def allowed(self):
        return self.interrupt["review_configs"][0]["allowed_decisions"]

    def _send(self, given):
        where = (
            self.shown.config["configurable"] if self.shown and self.names_checkpoints else THREAD
        )
        try:
            self.graph.invoke(given, {"configurable": where, "recursion_limit": 200})
        except UsageError as error:
            self.toast = str(error)
        return self.load()
