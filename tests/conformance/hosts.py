"""Every host of the kernel behind one face: given tools and the calls to make, it makes them."""

import sqlite3
from contextlib import suppress
from itertools import chain, pairwise

from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START
from pydantic import BaseModel
from talking import CONFIG, THREAD, by_hand, say

from surestep import (
    Agent,
    RunStopped,
    ScriptedModel,
    SurestepMiddleware,
    SurestepToolNode,
    Team,
    Workflow,
)


def model_for(calls, **roles):
    """Makes the next call that has no result, so that another process can take over."""

    def reply(messages):
        made = sum(message.type == "tool" for message in messages)
        return calls[made] if made < len(calls) else "That is all."

    def judge(messages):
        return {"tools": sorted({each.tool for each in calls}), "says_done": False}

    return ScriptedModel(reply, judge=judge, **roles)


class Own:
    """One of Surestep's own runners."""

    has_a_model = True

    def send(self, text):
        return self.controls.run(text, thread_id=THREAD)

    def resume(self, decisions=None):
        return self.controls.resume(THREAD, decisions, by="wang")


class OfAgent(Own):
    def __init__(self, tools, calls, **options):
        self.controls = Agent(model_for(calls), tools, strategy="react", memory=False, **options)


class OfTeam(Own):
    def __init__(self, tools, calls, **options):
        worker = Agent(model_for(calls), tools, name="clerk", strategy="react", memory=False)
        plan = {"tasks": [{"worker": "clerk", "instruction": "See to it"}]}
        lead = ScriptedModel(lambda _: "That is all.", plan=lambda _: plan)
        self.controls = Team(lead, {worker: "Does the work"}, memory=False, **options)


class Job(BaseModel):
    message: str


class OfWorkflow(Own):
    has_a_model = False

    def __init__(self, tools, calls, **options):
        flow, by_name = Workflow(Job, **options), {tool.name: tool for tool in tools}
        names = [f"step_{number}" for number in range(len(calls))]
        for name, call in zip(names, calls, strict=True):
            flow.add_tool(by_name[call.tool], lambda _, call=call: call.args, name=name)
        for edge in pairwise(chain([START], names, [END])):
            flow.add_edge(*edge)
        self.controls = flow


class Guarded:
    """A graph of the user's."""

    has_a_model = True

    @staticmethod
    def saver():
        return SqliteSaver(sqlite3.connect("checkpoints.db", check_same_thread=False))

    def send(self, text):
        with suppress(RunStopped):
            say(self.graph, text, durability="sync")
        return self.controls.get(THREAD)

    def resume(self, decisions=None):
        self.controls.decide(THREAD, decisions or {}, by="wang")
        with suppress(RunStopped):
            self.graph.invoke(None, CONFIG, durability="sync")
        return self.controls.get(THREAD)


class OfMiddleware(Guarded):
    def __init__(self, tools, calls, **options):
        self.controls = guard = SurestepMiddleware(tools, **options)
        self.graph = create_agent(model_for(calls), middleware=[guard], checkpointer=self.saver())


class OfToolNode(Guarded):
    def __init__(self, tools, calls, **options):
        model = model_for(calls)
        self.controls = SurestepToolNode(tools, model=model, **options)
        self.graph = by_hand(model, self.controls, self.saver())


HOSTS = {
    "Agent": OfAgent,
    "Workflow": OfWorkflow,
    "Team": OfTeam,
    "middleware": OfMiddleware,
    "tool node": OfToolNode,
}
