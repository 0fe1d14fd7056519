import time

import pytest
from answer_cache import by_the_cache, pairs
from langchain_core.messages import HumanMessage, SystemMessage
from shop import LOOK_UP, MOVE, steps

from surestep import Agent, Goal, Policy, ScriptedModel, UsageError, Verdict, call, tool
from surestep.evals.replay import replay
from surestep.explain.why import explain
from surestep.runtime.purging import purge
from surestep.storage import ratings

ASKED = "What is the total of order A-1042?"
AGAIN = "Hi, could you tell me order A-1042's total?"
WRITES = {"Send A-1042 to 5 Elm Street": MOVE}
WRITES["Send B-2077 to 5 Elm Street"] = call("set_address", **MOVE.args | {"order_id": "B-2077"})


@pytest.fixture
def make(shop):
    """Makes agents that answer with what they read. All share one model, `shop.model`."""

    def decide(messages):
        last = messages[-1]
        results = [message.text for message in messages if message.type == "tool"]
        return WRITES.get(last.text) or (f"Found {results[-1]}" if results else LOOK_UP)

    shop.model = ScriptedModel(decide, plan=lambda messages: steps("get_order"))

    def made(seconds=600, **options):
        tools = [tool(shop.get_order, effect="read", cache=seconds), *shop.tools()[1:]]
        usual = {"cache_answers": True, "memory": False, "strategy": "react"}
        return Agent(shop.model, tools, **usual | options)

    return made


def test_a_reworded_question_is_served_with_no_model_call_and_the_run_says_so(make, database):
    first = make(strategy="auto").run(ASKED, user="li")
    agent = make(strategy="auto")
    *updates, run = agent.stream(AGAIN, user="li")
    assert (first.cached_from, first.usage.model_calls) == ("", 3)
    assert (run.answer, run.cached_from, run.usage.model_calls) == (
        first.answer,
        first.thread_id,
        0,
    )
    assert "".join(update.text for update in updates if update.kind == "text") == run.answer
    assert "Served from the cache" in run.report
    assert "from the cache" in explain(agent.setup.database, run.thread_id).model_dump_json()
    assert replay(agent, run.thread_id).differs_at is None


def test_a_thread_goes_on_from_a_cached_answer_with_its_results(make, shop):
    agent = make()
    agent.run(ASKED)
    run = agent.run(ASKED)
    later = agent.run(ASKED, thread_id=run.thread_id)
    assert (bool(run.cached_from), later.cached_from) == (True, "")
    assert [m.type for m in shop.model.prompts[-1].messages].count("tool") == 1


@pytest.mark.parametrize(
    "other", [{"user": "wu"}, {"user": None}, {"tenant": "ritz"}, {"roles": ["manager"]}]
)
def test_no_answer_is_served_to_another_user_tenant_or_role(make, other):
    agent = make()
    agent.run(ASKED, user="li")
    assert not agent.run(ASKED, **{"user": "li"} | other).cached_from


def test_callers_that_only_a_context_tells_apart_share_nothing(make):
    agent = make()
    assert [agent.run(ASKED, context={"who": who}).cached_from for who in "ab"] == ["", ""]


def test_a_question_is_not_served_under_other_instructions_messages_or_terms(make):
    make().run(ASKED)
    history = [SystemMessage("Answer in French."), HumanMessage(ASKED)]
    runs = [make(instructions="Be brief.").run(ASKED), make(name="other").run(ASKED)]
    runs += [make().run(history), make().run(Goal(task=ASKED)), make().run(ASKED)]
    assert [bool(run.cached_from) for run in runs] == [False, False, False, False, True]


@pytest.mark.parametrize(
    ("writer", "order", "is_served"),
    [("li", "B-2077", False), ("wu", "A-1042", False), ("wu", "B-2077", True)],
)
def test_a_write_by_the_user_or_on_the_item_ends_an_answer(make, writer, order, is_served):
    agent = make()
    agent.run(ASKED, user="li")
    assert agent.run(f"Send {order} to 5 Elm Street", user=writer).writes
    assert bool(agent.run(ASKED, user="li").cached_from) is is_served


def test_a_run_that_changes_memory_is_not_cached_and_ends_the_answers_that_it_bears_on(shop):
    remark = call("remember", quote="I want every total in cents.")
    model = ScriptedModel([LOOK_UP, "59.", *[[LOOK_UP, remark], "5900."] * 2, LOOK_UP, "5900."])
    tools = [tool(shop.get_order, effect="read", cache=600)]
    agent = Agent(model, tools, strategy="react", cache_answers=True, embeddings="none")
    asked = [ASKED, ASKED, *[f"I want every total in cents. {ASKED}"] * 2, ASKED]
    runs = [agent.run(text, user="li") for text in asked]
    assert [bool(run.cached_from) for run in runs] == [False, True, False, False, False]


def test_the_model_answers_when_a_read_gives_another_result(make, shop):
    make().run(ASKED)
    shop.orders["A-1042"] = 61
    run = make().run(ASKED)
    assert ("61" in run.answer, run.cached_from, run.usage.model_calls) == (True, "", 1)
    assert make().run(ASKED).cached_from == run.thread_id


def test_a_cached_answers_reads_meet_the_policy_of_today(make):
    make().run(ASKED)
    policy = Policy()
    policy.rule("get_order", name="closed")(lambda: Verdict.refuse("Orders are closed."))
    run = make(policy=policy).run(ASKED)
    assert ("59" in run.answer, run.cached_from) == (False, "")


def test_an_answer_is_kept_only_as_long_as_each_of_its_tools_allows(make, shop):
    brief = make(0.01)
    brief.run(ASKED)
    time.sleep(0.02)
    assert not brief.run(ASKED).cached_from
    cached = tool(lambda: 7, effect="read", name="count", cache=600)
    for script in ([LOOK_UP, call("count"), "59."], [call("count"), MOVE, "Moved."], ["Hello."]):
        model = ScriptedModel(script * 2)
        agent = Agent(model, [cached, *shop.tools()], cache_answers=True, memory=False)
        assert [agent.run("A-1042, 5 Elm Street").cached_from for _ in "ab"] == ["", ""]


def test_an_answer_that_was_rated_bad_or_purged_is_not_served(make):
    agent = make()
    database = agent.setup.database
    agent.run(ASKED, user="li")
    served = agent.run(ASKED, user="li")
    database.write(ratings.rate, served.thread_id, None, "li", False, "")
    purge(database, thread_id=agent.run(ASKED, user="wu").thread_id)
    assert [agent.run(ASKED, user=user).cached_from for user in ("li", "wu")] == ["", ""]


def test_no_near_miss_is_served(tmp_path):
    asked = pairs("dev")[::20] + pairs("dev")[-7:]
    served = [
        pair.same for pair, hit in zip(asked, by_the_cache(asked, tmp_path), strict=True) if hit
    ]
    assert set(served) == {True}


def test_caching_answers_needs_a_tool_that_allows_it(shop):
    with pytest.raises(UsageError, match="cache=60"):
        shop.agent(cache_answers=True)
