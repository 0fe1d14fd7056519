"""The scripted model and the tools that work on a ticket, alike for every subject."""

import uuid
from collections.abc import Callable
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.tools import StructuredTool

from surestep import ScriptedModel, Tool, ToolContext, call, tool
from trials.ticket import STEPS
from trials.world import World

KINDS_OF_TOOL = ("plain", "reconcile", "idempotent")
LONGEST_WRITE = 1
"""Seconds after which a dead process's write is taken to have ended, one way or the other."""


def scripted(
    world: World, is_held: Callable[[BaseMessage], bool] = lambda _: False
) -> ScriptedModel:
    """Takes the first step that has no result. As with a provider, each call has a new id.

    A call that is held ends the turn, and is made again on the next message.
    """

    def reply(messages: list[BaseMessage]) -> Any:
        if is_held(messages[-1]):
            return "That has to wait."
        start = max(n for n, message in enumerate(messages) if message.text.startswith("Refund,"))
        taken = sum(message.type == "tool" and not is_held(message) for message in messages[start:])
        if taken >= len(STEPS):
            return "The account stays open."
        world.reach(f"proposing {STEPS[taken]}")
        made = call(STEPS[taken], order_id=messages[start].text.split()[-1])
        return made.model_copy(update={"id": uuid.uuid4().hex})

    return ScriptedModel(reply)


def get_order(order_id: str) -> dict[str, Any]:
    """Look up an order."""
    return {"order_id": order_id, "total": 59}


def desk_tools(world: World, kind: str) -> list[Tool]:
    def write(name: str, **options: Any) -> Tool:
        def act(order_id: str, ctx: ToolContext) -> None:
            world.act(order_id, name, ctx.idempotency_key if kind == "idempotent" else "")

        if kind == "reconcile":
            options["reconcile"] = lambda order_id: name in world.actions(order_id)
            options["timeout"] = LONGEST_WRITE
        options["undo"] = lambda order_id: world.act(order_id, f"{name}.undo")
        return tool(act, name=name, description=name, idempotent=kind == "idempotent", **options)

    return [
        tool(get_order, effect="read"),
        write("refund", effect="danger", once_per=["order_id"]),
        write("notify", effect="write"),
        write("close_account", effect="danger"),
    ]


def peer_tools(world: World, kind: str) -> list[StructuredTool]:
    """Tools that use what the service offers: they look before they write, or key on the order."""

    def write(name: str) -> StructuredTool:
        def act(order_id: str) -> None:
            if not (kind == "reconcile" and name in world.actions(order_id)):
                world.act(order_id, name, order_id if kind == "idempotent" else "")

        return StructuredTool.from_function(act, name=name, description=name)

    return [StructuredTool.from_function(get_order), *map(write, STEPS[1:])]
