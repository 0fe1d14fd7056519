"""What an open graph adds to a run is explained too."""

import asyncio

from command import surestep
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from surestep import Agent, ScriptedModel
from surestep.explain.why import explain

CARD = "4111 1111 1111 1111"


def look_up_hours(state):
    return {"messages": [HumanMessage(f"The library closes at six. Its card is {CARD}.")]}


def test_a_users_node_and_the_text_that_it_added_are_told_masked():
    agent = Agent(ScriptedModel(["At six."]), memory=False).add_node(look_up_hours, before="decide")
    earlier = [HumanMessage("Hello"), AIMessage("Good day.")]
    agent.run([*earlier, HumanMessage("When do you close?")], thread_id="t")
    points = explain(agent.setup.database, "t").points
    (seen,) = (point.facts for point in points if point.title.startswith("Showed"))
    sources = [text.partition(":")[0] for _, text in seen]
    assert sources == ["an imported message"] * 2 + ["the node look_up_hours"]
    for told in (surestep("why", "t").out, surestep("runs", "t").out):
        assert told.index("Good day.") < told.index("Ran the node look_up_hours")
        assert "closes at six" in told and CARD not in told


def test_a_fork_is_told_between_the_two_answers():
    agent = Agent(ScriptedModel(["At six.", "At seven."]), memory=False)
    graph = agent.graph.builder.compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    asyncio.run(graph.ainvoke({"goal": "When do you close?"}, config))
    (before,) = (state for state in graph.get_state_history(config) if state.next == ("decide",))
    asyncio.run(graph.ainvoke(None, before.config))
    told = surestep("runs", "t").out
    parts = ["At six.", "Went back to an earlier checkpoint, before decide", "At seven."]
    assert sorted(parts, key=told.index) == parts
    assert parts[1] in surestep("why", "t").out
