import time

import pytest
from shop import LOOK_UP, MOVE, REFUND, TASK, steps

from surestep import Agent, Goal, ModelOptions, Price, ScriptedModel, UsageError, call, tool
from surestep.explain.why import explain


@pytest.fixture
def cached(shop):
    """Agents whose look-up is cached, and the look-ups that really ran."""
    reads = []

    def get_order(order_id: str) -> dict:
        """Look up an order."""
        reads.append(order_id)
        return shop.get_order(order_id)

    def make(seconds=60):
        tools = [tool(get_order, effect="read", cache=seconds), *shop.tools()[1:]]
        script = {"look": LOOK_UP, "other": call("get_order", order_id="B-2077"), TASK: MOVE}
        script["wrong"] = call("get_order", order_id="Z-1")
        model = ScriptedModel(lambda messages: script.get(messages[-1].text, "Done."))
        return Agent(model, tools, strategy="react")

    return make, reads


def test_a_read_is_cached_by_arguments_and_user(cached):
    make, reads = cached
    agent = make()
    asked = [("look", "li"), ("look", "li"), ("look", "wang"), ("other", "li")]
    runs = [agent.run(text, user=user) for text, user in asked]
    assert reads == ["A-1042", "A-1042", "B-2077"]
    assert runs[1].calls[0].result.data == runs[0].calls[0].result.data


def test_a_write_by_another_agent_on_the_database_drops_the_cache(cached):
    make, reads = cached
    agent = make()
    agent.run("look")
    assert make().run(TASK).writes
    agent.run("look")
    assert len(reads) == 2


def test_errors_and_old_results_are_not_served(cached):
    make, reads = cached
    lasting, brief = make(), make(0.01)
    lasting.run("wrong"), lasting.run("wrong"), brief.run("look")
    time.sleep(0.02)
    brief.run("look")
    assert reads == ["Z-1", "Z-1", "A-1042", "A-1042"]


def test_a_write_cannot_be_cached(shop):
    with pytest.raises(UsageError, match="cache is for reads"):
        tool(shop.refund, effect="write", cache=5)


def test_the_cheap_model_takes_reads_and_the_answer_but_not_writes(shop):
    strong = ScriptedModel([MOVE], plan=[steps("get_order", "set_address")])
    cheap = ScriptedModel([LOOK_UP, "Moved."])
    run = Agent({"default": strong, "cheap": cheap}, shop.tools()).run(TASK)
    assert (run.answer, len(run.writes)) == ("Moved.", 1)


def test_the_strong_model_takes_over_after_a_miss(shop):
    strong = ScriptedModel([LOOK_UP, "It cost 59."], plan=[steps("get_order")])
    cheap = ScriptedModel([call("get_order", order="A-1042"), "Never said."])
    run = Agent({"default": strong, "cheap": cheap}, shop.tools()).run("What did A-1042 cost?")
    assert (run.answer, len(cheap.prompts)) == ("It cost 59.", 1)


def test_an_easy_message_is_the_cheap_models_from_the_start_with_no_plan(shop):
    strong = ScriptedModel([], plan=[steps("get_order")])
    cheap = ScriptedModel([LOOK_UP, "It cost 59.", "You are welcome."])
    agent = Agent({"default": strong, "cheap": cheap}, shop.tools(), memory=False)
    runs = [agent.run(text, thread_id="t") for text in ("What did A-1042 cost?", "Thanks")]
    assert ([run.answer for run in runs], strong.prompts) == (
        ["It cost 59.", "You are welcome."],
        [],
    )


@pytest.mark.parametrize("hard", ["Refund A-1042", "Why is it late? " * 40, Goal(task="Hello")])
def test_a_long_message_a_goal_or_one_that_names_a_write_is_not_easy(shop, hard):
    cheap = ScriptedModel(["Never said."])
    agent = Agent({"default": ScriptedModel(["No."]), "cheap": cheap}, shop.tools(), memory=False)
    assert (agent.run(hard).answer, cheap.prompts) == ("No.", [])


@pytest.mark.parametrize("beyond", [REFUND, call("ask_user", question="Which order?")])
def test_a_write_or_a_question_of_the_cheap_model_is_dropped_and_the_run_stays_up(shop, beyond):
    strong, cheap = ScriptedModel([MOVE, "Moved."]), ScriptedModel([LOOK_UP, beyond, "Never said."])
    agent = Agent({"default": strong, "cheap": cheap}, shop.tools(), memory=False)
    run = agent.run("A-1042 should go to 5 Elm Street")
    assert [made.tool for made in run.calls] == ["get_order", "set_address"]
    assert (run.answer, run.usage_by("role")["decide"].model_calls) == ("Moved.", 4)
    assert (
        f"proposed {beyond.tool}" in explain(agent.setup.database, run.thread_id).model_dump_json()
    )


def test_the_cheap_model_changes_no_memory(shop):
    cheap = ScriptedModel([call("remember", quote="I hate waiting.", answer="Noted.")])
    agent = Agent({"default": ScriptedModel(["Sorry."]), "cheap": cheap}, embeddings="none")
    assert agent.run("I hate waiting.", user="li").answer == "Sorry."
    assert agent.memory.list_all() == []


def test_usage_adds_up_by_role_and_by_step(shop):
    prices = ModelOptions(prices={"scripted": Price(input=1, output=2)})
    run = shop.agent(LOOK_UP, "59.", plan=[steps("get_order")], model_options=prices).run(TASK)
    by_role, by_step = run.usage_by("role"), run.usage_by("step")
    assert {role: usage.model_calls for role, usage in by_role.items()} == {"plan": 1, "decide": 2}
    assert {step: usage.model_calls for step, usage in by_step.items()} == {1: 2, 2: 1}
    assert sum(usage.tokens for usage in by_step.values()) == run.usage.tokens
    assert sum(usage.cost for usage in by_role.values()) == pytest.approx(run.usage.cost) != 0
