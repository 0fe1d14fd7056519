"""A shop's tickets, orders, customers and payments in SQLite, as tools."""

import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from surestep import ToolContext, ToolError, tool
from surestep.state.settings import load_settings

DATABASE = load_settings().home.expanduser().absolute() / "helpdesk.db"
SET_UP = Path(__file__).with_name("helpdesk.sql").read_text(encoding="utf-8")


class Ticket(BaseModel):
    order_id: str
    customer_id: str
    text: str


class Order(BaseModel):
    id: str
    item: str
    total: Decimal
    days_since_delivery: int


class Customer(BaseModel):
    id: str
    vip: bool
    contact: Literal["email", "sms", "none"]


def query(sql: str, *values: object) -> list[dict[str, Any]]:
    DATABASE.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with closing(sqlite3.connect(DATABASE, timeout=10)) as db, db:
        db.row_factory = sqlite3.Row
        db.executescript(f"BEGIN IMMEDIATE; {SET_UP}")
        return [dict(row) for row in db.execute(sql, values)]


def _row(table: str, id: str) -> dict[str, Any]:
    if found := query(f"SELECT * FROM {table} WHERE id = ?", id):
        return found[0]
    raise ToolError(f"{id} is not among the {table}.")


@tool(effect="read")
def get_ticket(ticket_id: str) -> Ticket:
    """Look up a ticket."""
    return Ticket(**_row("tickets", ticket_id))


@tool(effect="read")
def get_order(order_id: str) -> Order:
    """Look up an order."""
    return Order(**_row("orders", order_id))


@tool(effect="read")
def get_customer(id: str) -> Customer:
    """Look up a customer."""
    return Customer(**_row("customers", id))


@tool(effect="read")
def find_policy(item: str) -> list[str]:
    """The passages of the refund policy that apply to an item."""
    return [row["text"] for row in query("SELECT text FROM policy WHERE item IN ('', ?)", item)]


def find_payment(ctx: ToolContext) -> bool:
    return bool(query("SELECT * FROM payments WHERE key = ?", ctx.idempotency_key))


def void_payment(ctx: ToolContext) -> None:
    query("DELETE FROM payments WHERE key = ?", ctx.undoes)


@tool(effect="write", once_per=["order_id"], reconcile=find_payment, undo=void_payment)
def pay(order_id: str, amount: Decimal, ctx: ToolContext) -> None:
    """Pay money back for an order."""
    query("INSERT INTO payments VALUES (?, ?, ?)", order_id, f"{amount:.2f}", ctx.idempotency_key)


def reopen_ticket(ticket_id: str) -> None:
    query("UPDATE tickets SET answer = NULL WHERE id = ?", ticket_id)


@tool(effect="write", idempotent=True, undo=reopen_ticket)
def close_ticket(ticket_id: str, answer: str) -> None:
    """Close a ticket with its answer."""
    if not query("UPDATE tickets SET answer = ? WHERE id = ? RETURNING id", answer, ticket_id):
        raise ToolError(f"Ticket {ticket_id} has been deleted.")


@tool(effect="write")
def send_email(customer_id: str, message: str) -> None:
    """Mail a customer."""
    query("INSERT INTO outbox VALUES ('email', ?, ?)", customer_id, message)


@tool(effect="write")
def send_sms(customer_id: str, message: str) -> None:
    """Text a customer."""
    query("INSERT INTO outbox VALUES ('sms', ?, ?)", customer_id, message)
