"""The ticket on Surestep's runners: an agent, a workflow and a team."""

from collections.abc import Mapping
from functools import partial

from langgraph.graph import END, START
from pydantic import BaseModel

from surestep import Agent, Run, UsageError, Workflow
from surestep.runtime.runner import Runner
from trials.desk import desk_tools, scripted
from trials.team import desk_team
from trials.ticket import STEPS, Ask, Ticket
from trials.world import World


def desk_agent(world: World, url: str, kind: str) -> "Surestep":
    return Surestep(Agent(scripted(world), desk_tools(world, kind), database_url=url), kind)


class Order(BaseModel):
    message: str
    order_id: str = ""


def desk_workflow(world: World, url: str, kind: str) -> "Surestep":
    """The same steps, drawn by hand. A rejected one is passed over, as the agent does."""

    def arguments(name: str, state: Order) -> dict[str, str]:
        world.reach(f"proposing {name}")
        return {"order_id": state.order_id}

    flow = Workflow(Order, database_url=url).add_edge(START, "read").add_edge("read", STEPS[0])
    flow.add_node("read", lambda state: {"order_id": state.message.split()[-1]})
    for made, then in zip(desk_tools(world, kind), [*STEPS[1:], END], strict=True):
        flow.add_tool(made, partial(arguments, made.name), otherwise=then).add_edge(made.name, then)
    return Surestep(flow, kind)


class Surestep:
    """Any runner that takes the ticket's steps with `desk_tools`."""

    can_undo = True

    def __init__(self, runner: Runner, kind: str) -> None:
        self.runner, self.name, self.kind = runner, type(runner).__name__, kind

    def send(self, ticket: Ticket) -> list[Ask]:
        return self._asks(self.runner.run(ticket.message, thread_id=ticket.thread))

    def decide(self, ticket: Ticket, decisions: Mapping[str, str]) -> list[Ask]:
        return self._asks(self.runner.resume(ticket.thread, decisions, by="person"))

    def recover(self, ticket: Ticket) -> list[Ask]:
        try:
            self.runner.get(ticket.thread)
        except UsageError:  # The message itself was lost.
            return self.send(ticket)
        return self.decide(ticket, {})

    def undo(self, ticket: Ticket) -> list[Ask]:
        self.runner.undo(ticket.thread)
        return self._asks(self.runner.get(ticket.thread))

    def _asks(self, run: Run) -> list[Ask]:
        if run.status not in ("done", "paused"):
            raise RuntimeError(f"The run is {run.status}: {run.reason}")
        return [Ask(r.id, r.kind, r.tool or "", r.why) for r in run.pending]


def on_a_team(world: World, url: str, kind: str) -> Surestep:
    return Surestep(desk_team(world, url, desk_tools(world, kind)), kind)
