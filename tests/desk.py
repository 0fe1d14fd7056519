"""An agent in a file, for tests that load one: its effects are lines in `effects.txt`."""

import json
import time
from pathlib import Path

from surestep import Agent, ScriptedModel, call, tool

LOOK_UP = call("get_order", order_id="A-1042")
REFUND = call("refund", order_id="A-1042", amount=59)
TASK = "Refund order A-1042 in full"
FILE = "from desk import *\n\nagent = make({arguments})\ngraph = agent.graph\n"


def effects():
    path = Path("effects.txt")
    return path.read_text().splitlines() if path.exists() else []


def _note(effect):
    with Path("effects.txt").open("a") as file:
        print(effect, file=file)


@tool(effect="read")
def get_order(order_id: str) -> dict:
    """Look up an order."""
    print("a tool's own output")
    return {"order_id": order_id, "total": 59}


@tool(effect="danger", undo=lambda order_id: _note(f"undo {order_id}"))
def refund(order_id: str, amount: int, note: str = "") -> str:
    """Pay an order's money back."""
    _note(f"refund {order_id} {amount}")
    while Path("hold").exists():
        time.sleep(0.02)
    if Path("crash").exists():
        raise ConnectionError("The line dropped.")
    return "paid"


def in_turn(*replies):
    """A script that keeps its place across processes, by counting the model's earlier turns."""
    return lambda messages: replies[min(sum(m.type == "ai" for m in messages), len(replies) - 1)]


def make(*replies, model=None, plan=None, **options):
    script = in_turn(*replies or (LOOK_UP, REFUND, "Refunded."))
    model = model or ScriptedModel(script, plan=plan and (lambda _: plan))
    return Agent(model, [get_order, refund], **options)


def write_agent(arguments="", after="", name="agent.py", configured=True):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    tests = f"import sys\nsys.path.append({str(Path(__file__).parent)!r})\n"
    path.write_text(tests + FILE.format(arguments=arguments) + after, encoding="utf-8")
    if configured:
        graphs = {"dependencies": ["."], "graphs": {"desk": f"./{name}:graph"}}
        Path("langgraph.json").write_text(json.dumps(graphs))
