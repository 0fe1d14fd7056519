"""A shop's orders, refund policy and payments in SQLite, and the tools that work on them."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from surestep import Tool, ToolContext, ToolError, tool

SCHEMA = Path(__file__).with_name("shop.sql")
STOCK: list[tuple[dict[str, str], int | None]] = [
    ({"desk lamp": "42.00"}, None),
    ({"kettle": "59.00"}, 3),
    ({"boots": "120.00", "socks": "9.50"}, 12),
    ({"保温杯": "150.00"}, 31),
]
"""The items and days since delivery of the first orders, A-1041 to A-1044."""


class Desk:
    def __init__(self, path: Path) -> None:
        self.path = path

    def tools(self) -> list[Tool]:
        return [
            tool(self.get_order, effect="read"),
            tool(
                self.refund,
                effect="danger",
                after=["get_order"],
                once_per=["order_id"],
                precondition=self.within_policy,
                reconcile=self.find_payment,
            ),
            tool(self.change_address, effect="write", undo=self.restore_address),
            tool(self.notify_by_sms, effect="write"),
        ]

    def get_order(self, order_id: str) -> dict[str, Any]:
        """Look up an order."""
        order = self._order(order_id)
        items = self.query("SELECT name, cents FROM items WHERE order_id = ?", order["id"])
        return {
            "order_id": order["id"],
            "total": sum(item["cents"] for item in items) / 100,
            "items": [{"name": item["name"], "price": item["cents"] / 100} for item in items],
            "days_since_delivery": _days_since(order["delivered_on"]),
        }

    def refund(
        self,
        order_id: str,
        amount: Annotated[Decimal, Field(gt=0, decimal_places=2)],
        ctx: ToolContext,
    ) -> dict[str, Any] | None:
        """Pay money back for an order."""
        row = self._order(order_id)["id"], int(amount * 100), ctx.idempotency_key
        self.query("INSERT INTO payments (order_id, cents, key) VALUES (?, ?, ?)", *row)
        return self.find_payment(ctx)

    def within_policy(self, order_id: str, amount: Decimal) -> bool | str:
        order, days = self.get_order(order_id), self.query("SELECT * FROM policy")[0]["refund_days"]
        if (order["days_since_delivery"] or 0) > days:
            return f"Refunds end {days} days after delivery."
        return float(amount) <= order["total"] or f"The order's total is only {order['total']}."

    def find_payment(self, ctx: ToolContext) -> dict[str, Any] | None:
        rows = self.query("SELECT * FROM payments WHERE key = ?", ctx.idempotency_key)
        return {"refunded": rows[0]["cents"] / 100} if rows else None

    def change_address(self, order_id: str, address: str) -> dict[str, str]:
        """Change an order's delivery address."""
        order = self._order(order_id)
        if order["delivered_on"]:
            raise ToolError("The order has been delivered, so its address cannot change.")
        self.query("UPDATE orders SET address = ? WHERE id = ?", address, order["id"])
        return {"old_address": order["address"], "new_address": address}

    def restore_address(self, order_id: str, result: dict[str, str]) -> None:
        self.change_address(order_id, result["old_address"])

    def notify_by_sms(self, order_id: str, message: str) -> str:
        """Text the customer, if they ask for an SMS."""
        order = self._order(order_id)
        if not order["accepts_texts"]:
            raise ToolError("This customer has turned text messages off.", "permission")
        self.query("INSERT INTO texts VALUES (?, ?)", order["id"], message)
        return "sent"

    def place_order(self, items: Mapping[str, str], days_since_delivery: int | None) -> str:
        """Add an order with prices by item, delivered some days ago or not yet."""
        with self._connect() as db:
            return _place(db, items, days_since_delivery)

    def query(self, sql: str, *values: object) -> list[sqlite3.Row]:
        with self._connect() as db:
            return db.execute(sql, values).fetchall()

    def _order(self, order_id: str) -> sqlite3.Row:
        if found := self.query("SELECT * FROM orders WHERE id = ?", order_id.strip().upper()):
            return found[0]
        raise ToolError(f"There is no order {order_id}.")

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        """One transaction. The first opens the shop."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path, timeout=10)) as db, db:
            db.row_factory = sqlite3.Row
            db.executescript(f"BEGIN IMMEDIATE; {SCHEMA.read_text('utf-8')}")
            if not db.execute("SELECT * FROM orders").fetchone():
                for items, days in STOCK:
                    _place(db, items, days)
            yield db


def _place(db: sqlite3.Connection, items: Mapping[str, str], days: int | None) -> str:
    order_id = f"A-{1041 + db.execute('SELECT count(*) FROM orders').fetchone()[0]}"
    delivered = None if days is None else str(date.today() - timedelta(days))
    order = order_id, "12 Oak Road, York", delivered
    db.execute("INSERT INTO orders (id, address, delivered_on) VALUES (?, ?, ?)", order)
    rows = [(order_id, name, int(Decimal(price) * 100)) for name, price in items.items()]
    db.executemany("INSERT INTO items VALUES (?, ?, ?)", rows)
    return order_id


def _days_since(day: str | None) -> int | None:
    return (date.today() - date.fromisoformat(day)).days if day else None
