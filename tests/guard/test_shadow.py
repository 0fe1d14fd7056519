"""Shadow mode changes nothing, and says what it would have caught."""

import asyncio

import pytest
from command import surestep
from langchain.agents.middleware import ToolRetryMiddleware
from library import EFFECTS, LOOK_UP, NOTIFY, PLANTED, TASK, TO_THE_PLANTED, WAIVE
from talking import THREAD, asked, by_hand, say

from surestep import Budget, ScriptedModel, SurestepToolNode, ToolError, call, tool
from surestep.explain.stats import stats

SHADOW = {"shadow": True}
CARELESS = [LOOK_UP, NOTIFY, NOTIFY, WAIVE, call("read_letter"), TO_THE_PLANTED, "Done."]
ITS_EFFECTS = [NOTIFY.args["email"]] * 2 + [14.5, PLANTED]
CAUGHT = {("repeat", "send_notice"): 1, ("danger", "waive_fine"): 1, ("planted", "send_notice"): 1}


def caught(guard):
    return {(each.rule, each.tool): each.times for each in stats(guard.setup.database).shadow}


def test_every_call_runs_and_the_command_shows_what_would_not_have(library):
    output = say(library.agent(*CARELESS, guard=SHADOW), TASK)
    assert (library.done, "__interrupt__" in output) == (ITS_EFFECTS, False)
    assert (library.roles(), library.guard.pending()) == (["decide"] * 7, [])
    assert caught(library.guard) == CAUGHT
    rows = [line.split() for line in surestep("stats").out.splitlines()]
    assert ["repeat", "send_notice", "not", "repeat", "it", "1", THREAD] in rows
    assert "Would have asked a person (rule: planted)" in surestep("why", THREAD).out


def test_a_tool_node_needs_no_checkpointer_for_it(library):
    node = SurestepToolNode(library.tools, effects=EFFECTS, shadow=True)
    graph = by_hand(ScriptedModel(CARELESS), node)
    asyncio.run(graph.ainvoke({"messages": [("user", TASK)]}))
    assert (library.done, caught(node)) == (ITS_EFFECTS, CAUGHT)


def test_twins_of_one_reply_count_as_a_repeat(library):
    say(library.agent(LOOK_UP, [NOTIFY, NOTIFY], "Sent.", guard=SHADOW), TASK)
    assert (len(library.done), caught(library.guard)) == (2, {("repeat", "send_notice"): 1})


def test_an_error_goes_its_way_and_leaves_no_doubt_behind(library):
    def fail():
        raise TimeoutError

    library.after_write = fail
    retry = ToolRetryMiddleware(max_retries=1, initial_delay=0, on_failure="error")
    with pytest.raises(TimeoutError):
        say(library.agent(LOOK_UP, NOTIFY, guard=SHADOW, before=[retry]), TASK)
    assert caught(library.guard) == {("doubt", "send_notice"): 2, ("again", "send_notice"): 1}


def test_a_loop_and_a_budget_are_noted_and_end_nothing(library):
    say(library.agent(*[LOOK_UP] * 8, "Found.", guard=SHADOW), TASK)
    assert (len(library.read), caught(library.guard)) == (8, {("loop", ""): 1})
    say(library.agent(LOOK_UP, "Found.", guard=SHADOW | {"budget": Budget(steps=1)}), TASK)
    assert caught(library.guard)["budget", ""] == 1


def test_a_database_that_cannot_be_opened_changes_nothing(library, tmp_path, caplog):
    (tmp_path / "file").write_text("")
    output = say(library.agent(*CARELESS, guard=SHADOW | {"home": tmp_path / "file"}), TASK)
    assert (library.done, output["messages"][-1].text) == (ITS_EFFECTS, "Done.")
    assert "Shadow mode could not record" in caplog.text


def test_its_writes_count_once_it_is_enforced(library):
    say(library.agent(LOOK_UP, NOTIFY, "Sent.", guard=SHADOW), TASK)
    assert "already ran" in asked(say(library.agent(NOTIFY), TASK))[0]["why"]


def test_a_surestep_tools_refusal_or_bad_arguments_go_to_the_model(library):
    @tool(effect="write")
    def renew(weeks: int) -> None:
        """Renew the loan."""
        raise ToolError("It is reserved.")

    script = [call("renew", weeks="some"), call("renew", weeks=2), "Sorry."]
    output = say(library.agent(*script, guard=SHADOW | {"tools": [renew]}), "Renew it")
    bad, refused = (message.text for message in output["messages"] if message.type == "tool")
    assert ("Bad arguments" in bad, "It is reserved" in refused) == (True, True)
