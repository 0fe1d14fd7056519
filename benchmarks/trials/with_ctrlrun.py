"""The ticket on `create_agent` with CTRLRun's middleware, which sends nothing anywhere.

The middleware does not pause a run. It tells the model that a call is held; a person answers in
CTRLRun's store, as `ctrlrun approve` and `ctrlrun resolve` do; and the agent is asked again.
"""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from datetime import timedelta
from typing import Any

import ctrlrun
from ctrlrun.postgres import PostgresStateStore
from ctrlrun_langchain import CTRLRunMiddleware
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import BaseMessage

from trials.desk import LONGEST_WRITE, peer_tools, scripted
from trials.ticket import Ask, Refused, Ticket
from trials.with_langchain import Checkpointed
from trials.world import World

POLICY = """
schema: ctrlrun.policy/v2
actions:
  get_order: {decision: allow}
  refund: {decision: approve, effect: "refund:{order_id}"}
  notify: {decision: allow, effect: "notify:{order_id}"}
  close_account: {decision: approve, effect: "close_account:{order_id}"}
"""
_HELD = re.compile(
    r"'ctrlrun approve (?P<request>\w+)'|'ctrlrun resolve (?P<effect>\S+)'|already in_progress"
)
_RESOLUTIONS = {
    "happened": ctrlrun.EffectState.COMMITTED,
    "not_happened": ctrlrun.EffectState.FAILED,
}


class CTRLRun:
    """Each write's effect key is its order. The lease is cut from five minutes, to save waiting."""

    name, can_undo = "CTRLRun", False

    def __init__(self, world: World, url: str, kind: str) -> None:
        path = url.removeprefix("sqlite:///")
        self._store = (
            PostgresStateStore(url) if path == url else ctrlrun.SQLiteStateStore(f"{path}2")
        )
        policy, lease = ctrlrun.Policy.from_yaml(POLICY), timedelta(seconds=LONGEST_WRITE)
        gate = CTRLRunMiddleware(ctrlrun.Control(policy, self._store, lease=lease))
        presenter = wrap_tool_call(lambda request, handler: self._present(request, handler))
        model = scripted(world, is_held=lambda message: bool(_HELD.search(message.text)))
        agent = create_agent(model, peer_tools(world, kind), middleware=[presenter, gate])
        self.kind, self._agent = kind, Checkpointed(agent, url)
        self._store.close()

    def send(self, ticket: Ticket) -> list[Ask]:
        with self._session():
            return self._asks(ticket, self._agent.say(ticket, ticket.message))

    def decide(self, ticket: Ticket, decisions: Mapping[str, str]) -> list[Ask]:
        with self._session():
            for key, word in decisions.items():
                if word == "approve":
                    self._store.grant_approval(key, "person")
                elif word == "reject":
                    self._store.deny_approval(key, "person")
                else:
                    self._store.resolve_effect(key, _RESOLUTIONS[word], "person")
        return self.recover(ticket)

    def recover(self, ticket: Ticket) -> list[Ask]:
        with self._session():
            return self._asks(ticket, self._agent.carry_on(ticket))

    def _asks(self, ticket: Ticket, state: dict[str, Any]) -> list[Ask]:
        """What a person must answer. Until there is such a thing, a held call is tried again."""
        for _ in range(20):
            last = next(m for m in reversed(state["messages"]) if m.type == "tool")
            if not (held := _HELD.search(last.text)):
                return []
            if key := held["request"]:
                if self._store.get_approval(key).status == "pending":
                    return [Ask(key, "approval", last.name)]
            elif key := held["effect"]:
                if self._store.get_effect(key).state == ctrlrun.EffectState.AMBIGUOUS:
                    return [Ask(key, "doubt", last.name)]
            else:
                time.sleep(LONGEST_WRITE / 2)
            state = self._agent.say(ticket, "Try again.")
        raise RuntimeError(f"The call stays held: {last.text}")

    def _present(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        """Present the person's answer with the call that it is for, which is left to the app."""
        key = _last_request(request.state["messages"], request.tool_call["name"])
        is_answered = key and self._store.get_approval(key).status in ("granted", "denied")
        with ctrlrun.with_approval(key) if is_answered else nullcontext():
            return handler(request)

    @contextmanager
    def _session(self) -> Iterator[None]:
        """Closes the store's connections afterwards, so that a fork inherits none."""
        try:
            with closing(self._store), ctrlrun.context(agent="desk"):
                yield
        except ctrlrun.ApprovalMismatch as error:
            raise Refused(str(error)) from error


def _last_request(messages: list[BaseMessage], tool: str) -> str | None:
    holds = (_HELD.search(message.text) for message in reversed(messages) if message.name == tool)
    return next((held["request"] for held in holds if held and held["request"]), None)
