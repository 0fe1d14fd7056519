"""A plain `create_agent`, for the same server to run."""

from typing import Any

from langchain.agents import create_agent

from surestep import Agent


def get_order(order_id: str) -> dict[str, object]:
    """Look up an order."""
    return {"order_id": order_id, "total": 59}


def ship(order_id: str) -> str:
    """Send an order out."""
    return "done"


class Peer(Agent):
    """The server takes only Surestep's agents, so one lends its name to the other graph."""

    @property
    def graph(self) -> Any:
        return create_agent("openai:scripted", [get_order, ship])


peer = Peer("openai:scripted", name="peer", memory=False)
