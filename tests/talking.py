"""A graph of the user's, as its caller talks to it."""

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command

THREAD = "t1"
CONFIG = {"configurable": {"thread_id": THREAD}}


def by_hand(model, node, checkpointer=None):
    """The loop of LangGraph's tutorial, around a tool node."""
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", node).add_edge(START, "model").add_edge("tools", "model")
    builder.add_conditional_edges("model", tools_condition)
    return builder.compile(checkpointer=checkpointer)


def say(graph, text, config=CONFIG, **options):
    return graph.invoke({"messages": [("user", text)]}, config, **options)


def asked(output):
    """The requests of the one interrupt."""
    (pause,) = output["__interrupt__"]
    return pause.value["requests"]


def decide(graph, output, decision="approve", config=CONFIG, **options):
    decisions = {request["id"]: decision for request in asked(output)}
    return graph.invoke(Command(resume=decisions), config, **options)
