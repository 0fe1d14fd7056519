"""A bike hire's desk, on each host. A file such as `declined-H-101` makes something go wrong."""

import os
import re
import sqlite3
import time
from decimal import Decimal
from pathlib import Path
from typing import Literal

from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.constants import END, START
from langgraph.types import Send
from pydantic import BaseModel

from surestep import (
    Agent,
    Policy,
    ScriptedModel,
    SurestepMiddleware,
    Team,
    ToolError,
    Verdict,
    Workflow,
    call,
    tool,
)

if Path("unloadable").exists():
    raise ImportError("No module named 'docks'")

ANSWER = "**Closed.** <b id=planted>Thanks</b> ![map](https://maps.example/a.png)"


def hires(text):
    return list(dict.fromkeys(re.findall(r"H-\d+", text)))


def deposit(hire_id):
    return {"H-1": 120, "H-2": 900, "H-3": 2000}[hire_id[:3]]


def note(line):
    with Path("effects.txt").open("a") as file:
        file.write(f"{line}\n")


def unrack(hire_id):
    if Path(f"jammed-{hire_id}").exists():
        raise ToolError("The dock is jammed.")
    note(f"unracked {hire_id} ")


def was_paid(hire_id, amount):
    return amount <= deposit(hire_id) or f"Only {deposit(hire_id)} was left."


@tool(effect="read")
def get_hire(hire_id: str) -> dict:
    """Look up a hire."""
    return {"hire_id": hire_id, "deposit": deposit(hire_id)}


@tool(effect="write")
def print_slip(hire_id: str) -> str:
    """Print a hire's slip."""
    return "printed"


@tool(effect="write", undo=unrack)
def rack_bike(hire_id: str) -> str:
    """Put a hire's bike back on offer."""
    return "racked"


@tool(
    effect="danger",
    preview=lambda hire_id: f"The card of {hire_id} is credited",
    precondition=was_paid,
    undo=lambda hire_id: note(f"recalled {hire_id} "),
)
def return_deposit(hire_id: str, amount: Decimal, by: Literal["card", "cash"] | None) -> str:
    """Pay a hire's deposit back."""
    if Path(f"declined-{hire_id}").exists():
        raise ToolError("The card has expired.")
    note(f"paid {hire_id} {amount} {by}")
    if (hold := Path(f"hold-{hire_id}")).exists():
        hold.write_text(str(os.getpid()))
        while hold.exists():
            time.sleep(0.05)
    return "paid"


class Dock(BaseModel):
    street: str
    stand: int


@tool(effect="danger")
def move_bike(hire_id: str, to: Dock, remark: str) -> str:
    """Have a hire's bike taken to another dock."""
    note(f"moved {hire_id} {to.street} {to.stand} {remark.split()[-1]}")
    return "moved"


TOOLS = [get_hire, print_slip, rack_bike, return_deposit, move_bike]


def removal(order):
    to = {"street": "Elm", "stand": 2}
    return {"hire_id": hires(order)[0], "to": to, "remark": order.partition(": ")[2]}


def payment(hire_id):
    return {"hire_id": hire_id, "amount": deposit(hire_id), "by": "card"}


def latest(messages):
    """The latest order, and how many replies it has had."""
    at = max(n for n, m in enumerate(messages) if m.type == "human" and "Close H-" in m.text)
    return re.findall(r"Close H-.*", messages[at].text)[-1], sum(
        m.type == "ai" for m in messages[at:]
    )


def decide(messages):
    order, turns = latest(messages)
    if "move it" in order:
        return ANSWER if turns else call("move_bike", **removal(order))
    first, payments = hires(order)[0], [call("return_deposit", **payment(h)) for h in hires(order)]
    replies = [
        [call("get_hire", hire_id=each) for each in hires(order)],
        [call("print_slip", hire_id=first), call("rack_bike", hire_id=first)],
        *(payments if "in turn" in order else [payments]),
    ]
    return replies[turns] if turns < len(replies) else ANSWER


def connect(ctx):
    if Path(f"closed-{ctx.thread_id}").exists():
        raise ConnectionError("The dock is closed.")


policy = Policy(shadow="HIRE_SHADOW" in os.environ)


@policy.rule("return_deposit")
def large(amount):
    return Verdict.ask("Over 1,000.", role="approve", people=2) if amount > 1000 else None


OPTIONS = {"policy": policy, "context": connect}
agent = Agent(ScriptedModel(decide), TOOLS, name="agent", strategy="react", **OPTIONS).graph

clerk = Agent(ScriptedModel(decide), TOOLS, name="clerk", strategy="react")
leads = ScriptedModel(
    lambda _: ANSWER,
    plan=lambda said: {"tasks": [{"worker": "clerk", "instruction": latest(said)[0]}]},
)
team = Team(leads, {clerk: "Closes hires."}, **OPTIONS).graph

middleware = SurestepMiddleware(TOOLS, **OPTIONS)
is_served = "SURESTEP_TOKENS" in os.environ
saver = None if is_served else SqliteSaver(sqlite3.connect("app.db", check_same_thread=False))
guard = create_agent(ScriptedModel(decide), middleware=[middleware], checkpointer=saver)


class Closing(BaseModel):
    order: str
    paid: int = 0


def first(state):
    return {"hire_id": hires(state.order)[0]}


def pay(state):
    if "in turn" in state.order:
        return "next_deposit"
    return [Send("return_deposit", payment(each)) for each in hires(state.order)]


flow = Workflow(Closing, name="workflow", **OPTIONS)
flow.add_tool(print_slip, first).add_tool(rack_bike, first).add_tool(return_deposit)
flow.add_tool(return_deposit, lambda s: payment(hires(s.order)[s.paid]), name="next_deposit")
flow.add_node("count", lambda state: {"paid": state.paid + 1})
flow.add_tool(move_bike, lambda state: removal(state.order))
flow.add_conditional_edges(
    START, lambda s: "move it" in s.order, {True: "move_bike", False: "print_slip"}
)
flow.add_edge("print_slip", "rack_bike")
flow.add_conditional_edges("rack_bike", pay, ["next_deposit", "return_deposit"])
flow.add_edge("next_deposit", "count")
flow.add_conditional_edges(
    "count", lambda s: s.paid < len(hires(s.order)), {True: "next_deposit", False: END}
)
workflow = flow.graph


def plan(messages):
    names = ["get_hire"] + ["rack_bike"] * ("was rejected" not in messages[-1].text)
    return {"steps": [{"purpose": name, "tool": name} for name in names]}


planner = Agent(ScriptedModel(decide, plan=plan), TOOLS, name="planner", confirm_plan=True).graph
