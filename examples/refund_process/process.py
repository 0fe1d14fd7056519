"""A refund from ticket to notice. Code steers, and the model makes one judgment call.

From this folder: surestep run process.py T-1
"""

from decimal import Decimal
from typing import Literal

import helpdesk
from helpdesk import Customer, Order, Ticket
from langgraph.graph import END, START
from pydantic import BaseModel

from surestep import Workflow

WINDOW_DAYS = 30
REVIEW_ABOVE = 100
SHARES = {"faulty": Decimal(1), "unwanted": Decimal("0.9")}


class Refund(BaseModel):
    """Only the field with no default is input, so a caller cannot set the amount."""

    ticket_id: str
    ticket: Ticket | None = None
    order: Order | None = None
    customer: Customer | None = None
    policy: list[str] = []
    cause: Literal["faulty", "unwanted"] | None = None
    amount: Decimal = Decimal(0)
    answer: str = ""


def compute_amount(state: Refund) -> dict:
    share = 1 if state.customer.vip else SHARES[state.cause]
    amount = (state.order.total * share).quantize(Decimal("0.01"))
    return {"amount": amount, "answer": f"We have refunded {amount} for order {state.order.id}."}


def decline(state: Refund) -> dict:
    return {"amount": 0, "answer": f"We are sorry: we cannot refund order {state.order.id}."}


def triage(state: Refund) -> Literal["decline", "compute_amount", "find_cause"]:
    if state.order.days_since_delivery > WINDOW_DAYS:
        return "decline"
    return "compute_amount" if state.customer.vip else "find_cause"


def by_amount(state: Refund) -> Literal["review", "pay"]:
    return "review" if state.amount > REVIEW_ABOVE and not state.customer.vip else "pay"


def notice(state: Refund) -> dict:
    return {"customer_id": state.customer.id, "message": state.answer}


flow = Workflow(Refund, name="refund_process")

flow.add_tool(helpdesk.get_ticket, into="ticket")
flow.add_tool(helpdesk.get_order, lambda s: {"order_id": s.ticket.order_id}, into="order")
flow.add_tool(helpdesk.get_customer, lambda s: {"id": s.ticket.customer_id}, into="customer")
flow.add_tool(helpdesk.find_policy, lambda s: {"item": s.order.item}, into="policy")
flow.add_decision(
    "find_cause",
    "Is the item faulty, or just unwanted?",
    sees=["policy", "ticket.text"],
    into="cause",
)
flow.add_node(compute_amount)
flow.add_approval(
    "review",
    "Pay this refund?",
    shows=["ticket.text", "order", "cause", "amount"],
    otherwise="decline",
)
flow.add_node(decline)
flow.add_tool(helpdesk.pay, lambda s: {"order_id": s.order.id, "amount": s.amount})
flow.add_tool(helpdesk.close_ticket)  # If this fails, the payment is undone.
flow.add_tool(helpdesk.send_email, notice, retries=2, otherwise=END)  # If these do, it stands.
flow.add_tool(helpdesk.send_sms, notice, retries=2, otherwise=END)

flow.add_edge(START, "get_ticket")
flow.add_edge("get_ticket", "get_order")
flow.add_edge("get_ticket", "get_customer")
flow.add_edge(["get_order", "get_customer"], "find_policy")
flow.add_conditional_edges("find_policy", triage)
flow.add_edge("find_cause", "compute_amount")
flow.add_conditional_edges("compute_amount", by_amount)
flow.add_edge("review", "pay")
flow.add_edge("pay", "close_ticket")
flow.add_edge("decline", "close_ticket")
flow.add_conditional_edges(
    "close_ticket",
    lambda s: s.customer.contact,
    {"email": "send_email", "sms": "send_sms", "none": END},
)

graph = flow.graph
