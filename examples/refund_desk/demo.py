"""Two tickets for the refund desk: one that it finishes alone, and one that needs a person."""

import sys

from agent import agent, desk, model
from rich.console import Console

from surestep import Goal, SurestepError
from surestep.cli.live import watch

console = Console(markup=False, highlight=False, soft_wrap=True)


def main() -> int:
    console.print(f"The refund desk, on the model {model}. Its shop is {desk.path}.")
    on_its_way = desk.place_order({"desk lamp": "42.00"}, None)
    delivered = desk.place_order({"kettle": "59.00"}, 3)
    tickets = [
        f"I have moved. Please change the address of order {on_its_way} to 5 Elm Street, Leeds.",
        f"The kettle in order {delivered} leaks. Please refund it in full.",
    ]
    for number, ticket in enumerate(tickets, 1):
        console.print(f"\nTicket {number}: {ticket}", style="bold")
        # Neither ticket asks for a text, and a small model would send one all the same.
        goal = Goal(task=ticket, forbidden_tools=["notify_by_sms"])
        if watch(agent, goal).status not in ("done", "paused"):
            return 1
    (address,) = desk.query("SELECT address FROM orders WHERE id = ?", on_its_way)[0]
    paid = desk.query("SELECT cents FROM payments WHERE order_id = ?", delivered)
    payments = ", ".join(f"{cents / 100:.2f}" for (cents,) in paid) or "none"
    console.print(f"\nIn the shop's database, {on_its_way} goes to {address}.")
    console.print(f"Payments for {delivered}: {payments}.")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SurestepError as error:
        sys.exit(str(error))
