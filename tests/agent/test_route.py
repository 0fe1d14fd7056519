import pytest
from shop import steps

from surestep import Agent, Goal, ScriptedModel, call, tool

THINGS = {
    "travel": ["flight", "hotel", "train", "ferry", "taxi", "visa", "luggage", "tour"],
    "money": ["invoice", "salary", "loan", "tax", "budget", "receipt", "pension", "expense"],
    "office": ["desk", "printer", "badge", "laptop", "locker", "parking", "chair", "phone"],
}
TOOLS = [
    tool(
        lambda: {"count": 1},
        effect="read",
        name=f"{verb}_{thing}",
        description=f"{verb} each {thing}.",
        group=group,
    )
    for group, things in THINGS.items()
    for thing in things
    for verb in ("list", "count")
]
CONTROLS = {"ask_user", "hand_over", "find_tools", "read_result", "pin_fact"}


def agent_with(*replies, tools=TOOLS, strategy="react", **roles):
    model = ScriptedModel(replies, **roles)
    return Agent(model, tools, strategy=strategy, embeddings="none"), model


def offered(model):
    turns = [prompt for prompt in model.prompts if prompt.role == "decide"]
    return [[name for name in turn.tools if name not in CONTROLS] for turn in turns]


def test_up_to_fifteen_tools_are_all_shown_with_no_search():
    agent, model = agent_with("Fine.", tools=TOOLS[:15])
    agent.run("Hello")
    assert len(offered(model)[0]) == 15
    assert "find_tools" not in model.prompts[0].tools


def test_of_many_tools_fifteen_are_shown_with_no_model_call():
    agent, model = agent_with(call("list_printer"), "One.", route=[])
    agent.run("List every printer")
    first, second = offered(model)
    assert (first[0], len(first), len(model.prompts)) == ("list_printer", 15, 2)
    assert second == first


def test_the_tools_stay_the_same_until_a_message_needs_others():
    agent, model = agent_with(*["Fine."] * 4)
    for message in ["List every printer", "Yes, go on", "List each printer again", "Count loans"]:
        agent.run(message, thread_id="t")
    first, second, third, last = offered(model)
    assert first == second == third
    assert "count_loan" in last


def test_the_model_is_asked_once_for_a_group_when_retrieval_is_unsure():
    agent, model = agent_with("好。", strategy="auto", route=[{"group": "office"}], plan=[steps()])
    agent.run("打印机坏了")
    assert [prompt.role for prompt in model.prompts] == ["route", "plan", "decide"]
    assert {name.split("_")[1] for name in offered(model)[0]} == set(THINGS["office"])


def test_a_run_goes_on_without_a_group():
    agent, model = agent_with("好。", route=["nonsense"] * 2)
    assert agent.run("打印机坏了").status == "done"
    assert len(offered(model)[0]) == 15


@pytest.mark.parametrize("strategy", ["react", "auto", "plan"])
def test_the_model_can_ask_for_more_tools(strategy):
    replies = [call("find_tools", need="pension"), call("list_pension"), call("count_taxi"), "One."]
    agent, model = agent_with(*replies, strategy=strategy, plan=[steps("count_taxi")])
    assert agent.run("How many taxis?").status == "done"
    before, after, *_ = offered(model)
    assert "list_pension" in set(after) - set(before)
    assert after[: len(before)] == before and "count_taxi" in after


def test_asking_for_more_never_shows_a_forbidden_tool():
    agent, model = agent_with(call("find_tools", need="pension"), call("find_tools"), "None.")
    run = agent.run(Goal(task="How many taxis?", forbidden_tools=["list_pension"]))
    assert "list_pension" not in model.prompts[-1].text + str(offered(model))
    assert run.calls[1].result.error.kind == "arguments"


def test_a_later_message_keeps_the_tools_that_were_planned():
    agent, model = agent_with("Which?", "Fine.", strategy="auto", plan=[steps("list_pension")])
    agent.run("List my pension", thread_id="t")
    agent.run("Count each ferry, taxi, visa, train, hotel, tour and flight", thread_id="t")
    assert {"list_pension", "count_ferry"} <= set(offered(model)[-1])


def test_instructions_bring_the_tools_of_their_trade_and_a_message_its_own():
    model = ScriptedModel(["Hello."] * 2)
    trade = "You do the payroll. List each salary. List each pension. List each invoice."
    agent = Agent(model, TOOLS, trade, strategy="react")
    agent.run("Good morning")
    agent.run("How many printers are there?")
    greeted, asked = offered(model)
    assert {"list_invoice", "list_salary", "list_pension"} <= set(greeted)
    assert "count_printer" in asked


def test_threads_of_one_trade_start_with_the_same_tools_and_a_thread_only_adds_to_them():
    model = ScriptedModel(["Hello."] * 3, plan=lambda _: steps())
    trade = "You do the payroll. List each salary. List each pension. List each invoice."
    agent = Agent(model, TOOLS, trade)
    agent.run("List my pension")
    agent.run("Which invoices are there?", thread_id="t")
    agent.run("Count each ferry", thread_id="t")
    one, other, later = offered(model)
    assert one == other == later[: len(one)] and "count_ferry" in later[len(one) :]
