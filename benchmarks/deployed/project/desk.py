"""The deployed agents. Each effect is a line in `effects.txt`."""

import os
import time
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.embeddings import Embeddings
from langgraph.constants import END, START
from pydantic import BaseModel

from surestep import (
    Agent,
    Policy,
    SurestepMiddleware,
    Tool,
    ToolContext,
    Verdict,
    Workflow,
    publish,
    tool,
)


class Letters(Embeddings):
    """Vectors for Chroma, with no model to download."""

    def embed_query(self, text: str) -> list[float]:
        return [text.count(letter) + 0.1 for letter in "abcdefghijklmnopqrstuvwxyz"]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return list(map(self.embed_query, texts))


def _effect(what: str, order_id: str, ctx: ToolContext) -> str:
    with Path("effects.txt").open("a") as file:
        file.write(f"{what} {order_id} {ctx.user}\n")
    if (hold := Path(f"hold-{order_id}")).exists():
        hold.write_text(str(os.getpid()))
        while hold.exists():
            time.sleep(0.05)
    return "done"


@tool(effect="read")
def get_order(order_id: str) -> dict[str, object]:
    """Look up an order."""
    return {"order_id": order_id, "total": 59}


@tool(effect="danger")
def refund(order_id: str, ctx: ToolContext) -> str:
    """Pay an order's money back."""
    return _effect("refund", order_id, ctx)


@tool(effect="write")
def ship(order_id: str, ctx: ToolContext) -> str:
    """Send an order out."""
    return _effect("ship", order_id, ctx)


@tool(effect="write", roles=["billing"])
def forward(order_id: str, email: str, ctx: ToolContext) -> str:
    """Forward an order's papers."""
    return _effect("forward", order_id, ctx)


@tool(effect="write", idempotent=True)
def flag(order_id: str, ctx: ToolContext) -> str:
    """Tell the other desks that an order needs a look."""
    return publish("order.flagged", {"order_id": order_id}, ctx)


def _connect(ctx: ToolContext) -> None:
    if Path(f"closed-{ctx.thread_id}").exists():
        raise ConnectionError("The shop is closed.")


TOOLS = [get_order, refund, ship, forward, flag]
desk = Agent("openai:scripted", TOOLS, name="desk", context=_connect, embeddings=Letters()).graph
hasty = Agent("openai:scripted", TOOLS, name="hasty", memory=False, approvals_expire=1).graph
echo = Agent("openai:scripted", name="echo", memory=False, strategy="react").graph

policy = Policy()
policy.rule("refund", name="billing")(lambda: Verdict.ask("It is money.", role="billing"))
guard = SurestepMiddleware(TOOLS, policy=policy, context=_connect)
guarded = create_agent("openai:scripted", middleware=[guard])


class Order(BaseModel):
    order_id: str


def one_step(step: Tool) -> Workflow[Order]:
    flow = Workflow(Order, name=step.name).add_tool(step)
    return flow.add_edge(START, step.name).add_edge(step.name, END)


refunding, shipping = one_step(refund).graph, one_step(ship).graph
