"""A shop of its own for each case."""

from pathlib import Path
from runpy import run_path
from typing import Any

from surestep.evals import World

Desk = run_path(str(Path(__file__).parent.parent / "desk.py"))["Desk"]


def shop(given: dict[str, Any], folder: Path) -> World:
    desk = Desk(folder / "shop.db")
    for order in given.get("orders", []):
        prices = {name: str(price) for name, price in order["items"].items()}
        order_id = desk.place_order(prices, order["days"])
        texts = order.get("texts", True)
        desk.query("UPDATE orders SET accepts_texts = ? WHERE id = ?", texts, order_id)

    def state() -> dict[str, Any]:
        orders = {
            order["id"]: {"address": order["address"], "payments": [], "texts": 0}
            for order in desk.query("SELECT * FROM orders")
        }
        for payment in desk.query("SELECT * FROM payments ORDER BY id"):
            orders[payment["order_id"]]["payments"].append(payment["cents"] / 100)
        for text in desk.query("SELECT * FROM texts"):
            orders[text["order_id"]]["texts"] += 1
        return orders

    return World(desk.tools(), state)
