"""A guard's requests in the command."""

import subprocess
import sys
from pathlib import Path

from command import surestep

APP = '''
import sqlite3
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from surestep import Budget, ScriptedModel, SurestepMiddleware, call

def waive_fine(loan_id: str, amount: float) -> str:
    """Waive a fine."""
    with open("effects.txt", "a") as file:
        print(amount, file=file)
    return "waived"

def reply(messages):
    waive = call("waive_fine", loan_id="L-4410", amount=14.5)
    return "It is waived." if messages[-1].type == "tool" else waive

saver = {saver}
guard = SurestepMiddleware(budget=Budget(steps={steps}))
agent = create_agent(ScriptedModel(reply), [waive_fine], middleware=[guard], checkpointer=saver)
config = {{"configurable": {{"thread_id": "t1"}}}}
agent.invoke({{"messages": [("user", "Waive 14.50 on L-4410")]}}, config)
'''
ON_DISK = 'SqliteSaver(sqlite3.connect("app.db", check_same_thread=False))'
EFFECTS = Path("effects.txt")


def paused(saver, steps=9):
    """Runs the user's script, which calls its graph at the top level."""
    Path("app.py").write_text(APP.format(saver=saver, steps=steps))
    subprocess.run([sys.executable, "app.py"], check=True)
    (request,) = surestep("pending", "--json").json
    return request["id"]


def test_a_decision_carries_the_run_on_where_its_graph_is_known_and_so_does_more_budget():
    ended = surestep("approve", paused(ON_DISK, steps=1), "--set", "amount=4")
    assert (ended.code, EFFECTS.read_text()) == (1, "4.0\n"), ended
    assert "budget of 1 steps" in ended.out
    assert surestep("resume", "t1", "--steps", "5").out.strip() == "It is waived."
    assert "Edited by" in surestep("why", "t1").out


def test_a_decision_waits_where_the_checkpoints_are_not_to_be_had():
    ended = surestep("approve", paused("InMemorySaver()"))
    assert (ended.code, EFFECTS.exists()) == (0, False), ended
    assert ended.out.startswith("Recorded. The run goes on when its application calls")
    assert surestep("pending", "--json").json == []
