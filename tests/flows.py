"""A small state, and a workflow over it whose effects can be counted."""

import operator
from decimal import Decimal
from itertools import pairwise
from typing import Annotated, Literal

from langgraph.graph import START
from pydantic import BaseModel

from surestep import ToolError, Workflow, tool


class Case(BaseModel):
    order_id: str
    amount: Decimal = Decimal(0)
    note: str = ""
    cause: Literal["faulty", "unwanted"] | None = None
    receipt: str | None = None
    log: Annotated[list[str], operator.add] = []


def chain(flow, *names):
    for start, end in pairwise((START, *names)):
        flow.add_edge(start, end)
    return flow


def logs(word):
    return lambda state: {"log": [word]}


class Bank:
    def __init__(self):
        self.effects = []
        self.faults = {}
        """What each action raises, one error a call."""

    def act(self, action, *details):
        if self.faults.get(action):
            raise self.faults[action].pop(0)
        self.effects.append((action, *details) if details else action)

    def refuses(self, action, times=1, kind="business"):
        self.faults[action] = [ToolError(f"No {action} today.", kind)] * times

    def write(self, name, undo=True, effect="write"):
        def act(order_id: str) -> None:
            self.act(name)

        undoing = {"undo": lambda: self.act(f"un{name}")} if undo else {}
        return tool(act, name=name, effect=effect, **undoing)

    def pay(self, effect="write"):
        def pay(order_id: str, amount: Decimal) -> str:
            self.act("pay", order_id, amount)
            return "R-1"

        return tool(pay, effect=effect)

    def reviewed(self, effect="write", **options):
        """price, review, pay."""
        flow = Workflow(Case, **options).add_node("price", lambda s: {"amount": "59.00"})
        flow.add_approval("review", "Pay it?", shows=["order_id", "amount"])
        return chain(flow.add_tool(self.pay(effect), into="receipt"), "price", "review", "pay")


def decide(flow, run, decision, **options):
    return flow.resume(run.thread_id, {run.pending[0].id: decision}, **options)
