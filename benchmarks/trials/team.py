"""The ticket on a team: the refund and the notice side by side, and then the account."""

import re
import uuid
from typing import Any

from langchain_core.messages import BaseMessage

from surestep import Agent, ScriptedModel, Team, Tool, call
from trials.world import World

_PARTS = {"payer": ("get_order", "refund"), "writer": ("notify",), "closer": ("close_account",)}
_PLAN = {
    "tasks": [
        {"worker": "payer", "instruction": "Pay"},
        {"worker": "writer", "instruction": "Write", "needs": []},
        {"worker": "closer", "instruction": "Close", "needs": [1, 2]},
    ]
}


def desk_team(world: World, url: str, tools: list[Tool]) -> Team:
    def worker(name: str, steps: tuple[str, ...]) -> Agent:
        def reply(messages: list[BaseMessage]) -> Any:
            taken = sum(message.type == "tool" for message in messages)
            if taken >= len(steps):
                return "My part has ended."
            world.reach(f"proposing {steps[taken]}")
            order = re.findall(r"A-\d+", "".join(message.text for message in messages))[-1]
            return call(steps[taken], order_id=order).model_copy(update={"id": uuid.uuid4().hex})

        return Agent(ScriptedModel(reply), [t for t in tools if t.name in steps], name=name)

    lead = ScriptedModel(lambda _: "The account stays open.", plan=lambda _: _PLAN)
    return Team(lead, {worker(*part): part[0] for part in _PARTS.items()}, database_url=url)
