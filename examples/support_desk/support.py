"""One support agent for two shops, with a retrieval node and a database session as its context."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from langchain_core.messages import SystemMessage
from langgraph.runtime import Runtime
from sqlalchemy import create_engine, text
from sqlalchemy.orm import Session

from surestep import Agent, State, ToolContext, ToolError, tool

SHOPS = {"spokes": "Spokes, a shop for bicycle parts", "lumen": "Lumen, a shop for lamps"}
DATABASE = Path(".surestep/shops.db")
OWN_ORDER = "tenant = :tenant AND customer = :user AND id = :id"

DATABASE.parent.mkdir(mode=0o700, exist_ok=True)
with closing(sqlite3.connect(DATABASE)) as connection:
    connection.executescript(Path(__file__).with_name("shops.sql").read_text("utf-8"))
engine = create_engine(f"sqlite:///{DATABASE}")


def open_session(ctx: ToolContext) -> Iterator[Session]:
    """Called for the thread's owner, again when staff carry the run on."""
    if ctx.tenant not in SHOPS:
        raise ValueError(f"the tenant must be one of {', '.join(SHOPS)}")
    with Session(engine, info={"tenant": ctx.tenant}) as session:
        yield session


class Ticket(State):
    articles: list[str] = []
    """The titles of the help articles that the model was shown."""


def retrieve(state: Ticket, runtime: Runtime[Session]) -> dict[str, Any]:
    """Shows the model its own shop's help articles that share a long word with the message."""
    session, asked = runtime.context, words(state.task)
    query = text("SELECT title, text FROM articles WHERE tenant = :tenant")
    found = {row.title: row.text for row in session.execute(query, session.info)}
    found = {title: body for title, body in found.items() if asked & words(body)}
    shown = [SystemMessage(f"Help article: {body}") for body in found.values()]
    return {"articles": list(found), "messages": shown}


def words(sentence: str) -> set[str]:
    return set(re.findall(r"\w{6,}", sentence.casefold()))


# Reads run side by side, and a session serves one caller at a time.
@tool(effect="read", concurrency=1)
def get_order(order_id: str, ctx: ToolContext[Session]) -> dict[str, Any]:
    """Look up one of the customer's orders."""
    query = text(f"SELECT id, item, replaced FROM orders WHERE {OWN_ORDER}")
    whose = {"tenant": ctx.tenant, "user": ctx.user, "id": order_id}
    if (order := ctx.context.execute(query, whose).mappings().first()) is None:
        raise ToolError(f"You have no order {order_id}.")
    return dict(order)


@tool(effect="danger", once_per=["order_id"])
def send_replacement(order_id: str, ctx: ToolContext[Session]) -> str:
    """Send a replacement for an order that arrived damaged."""
    item = get_order(order_id, ctx)["item"]
    ctx.progress(f"Packing a new {item}")
    change = text(f"UPDATE orders SET replaced = replaced + 1 WHERE {OWN_ORDER}")
    ctx.context.execute(change, {"tenant": ctx.tenant, "user": ctx.user, "id": order_id})
    ctx.context.commit()
    return f"A new {item} is on its way."


agent = Agent(
    tools=[get_order, send_replacement],
    instructions=lambda ctx: f"You are the support desk of {SHOPS[str(ctx.tenant)]}.",
    name="support",
    context=open_session,
    state_schema=Ticket,
    memory=False,
)
agent.add_node(retrieve, after="intake")
graph = agent.graph
