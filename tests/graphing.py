"""An agent's graph with a checkpointer, as a LangGraph user holds it."""

from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

THREAD = {"configurable": {"thread_id": "t"}}


def saved(agent, **options):
    return agent.graph.copy({"checkpointer": InMemorySaver(), **options})


def saying(text):
    return {"messages": [("user", text)]}


def before(graph, node, nth=0):
    """The config of a checkpoint at which a node was due, counted from the oldest."""
    states = reversed(list(graph.get_state_history(THREAD)))
    return [state.config for state in states if state.next == (node,)][nth]


def approving(state):
    return Command(resume={interrupt.id: "approve" for interrupt in state["__interrupt__"]})


def calling(made, **fields):
    calls = [{"name": made.tool, "args": made.args, "id": "own-call"}]
    return AIMessage("", tool_calls=calls, **fields)


def texts(state):
    return [message.text for message in state["messages"] if message.type != "tool"]
