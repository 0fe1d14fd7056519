import subprocess
import sys
from pathlib import Path

import pytest
from shop import LOOK_UP, MOVE, TASK, Shop, steps

from surestep import Agent, ScriptedModel, ToolError, call, tool

OTHER_TASK = "Please refund order B-2077 in full and send it to 9 Elm Street."
OTHER = [
    call("get_order", order_id="B-2077"),
    call("set_address", order_id="B-2077", address="9 Elm Street"),
]
PLAN = steps("get_order", "set_address")


@pytest.fixture(autouse=True)
def words_alone(monkeypatch):
    monkeypatch.setenv("SURESTEP_EMBEDDING_MODEL", "none")


def chat(message, user="li", thread_id=None, **options):
    """What the model was shown."""
    model = ScriptedModel(["Fine."])
    Agent(model, **options).run(message, user=user, thread_id=thread_id)
    return model.prompts[0].text


def test_a_run_goes_on_and_says_so_when_embeddings_cannot_be_loaded(tmp_path):
    model = ScriptedModel(["Fine."])
    agent = Agent(model, embeddings=str(tmp_path))
    agent.memory.add("My puppy is a beagle.", user="li")
    run = agent.run("Find food for my puppy", user="li")
    assert run.status == "done"
    assert "beagle" in model.prompts[0].text
    assert "words alone" in run.warnings[0]


@pytest.mark.parametrize(("trusted", "status"), [(True, "done"), (False, "paused")])
def test_an_address_from_a_document_keeps_its_origin(trusted, status):
    @tool(effect="write")
    def send(to: str) -> str:
        """Send the claim."""
        return "sent"

    replies = [call("send", to="claims@example.com"), "Sent."]
    agent = Agent(ScriptedModel(replies, plan=[steps("send")]), [send])
    agent.memory.add_document("manual", "Each claim goes to claims@example.com.", trusted=trusted)
    assert agent.run("Send my claim", user="li").status == status


@pytest.mark.parametrize("user", ["li", None])
def test_a_like_goal_reuses_the_plan_that_worked(user):
    shop = Shop()
    agent = shop.agent(LOOK_UP, MOVE, "Done.", *OTHER, "Done.", plan=[PLAN])
    first, second = agent.run(TASK, user=user), agent.run(OTHER_TASK, user=user)
    assert [(step.tool, step.status) for step in second.plan] == [
        ("get_order", "done"),
        ("set_address", "done"),
    ]
    assert second.usage.model_calls == first.usage.model_calls - 1
    [recipe] = agent.memory.list(user=user)
    assert "1042" not in recipe.model_dump_json(include={"text", "steps"})


@pytest.mark.parametrize(
    ("task", "user"),
    [
        (TASK, "wang"),
        (TASK.replace("Refund", "Cancel"), "li"),
        (TASK.replace("Refund", "Do not refund"), "li"),
        (TASK.replace("Refund", "Did you refund"), "li"),
    ],
)
def test_another_goal_or_user_is_planned_afresh(task, user):
    shop = Shop()
    agent = shop.agent(LOOK_UP, MOVE, "Done.", "No.", plan=[PLAN, steps()])
    agent.run(TASK, user="li")
    assert agent.run(task, user=user).plan == ()


def test_a_recipe_that_does_not_work_out_is_dropped():
    agent = Shop().agent(LOOK_UP, MOVE, "Done.", "No.", "No.", plan=[PLAN])
    agent.run(TASK)
    agent.run(TASK)
    assert agent.memory.list() == []


def test_a_recipe_does_not_count_as_the_users_intent():
    shop = Shop()
    look_up, _, move = shop.tools()
    tools = [look_up.model_copy(update={"returns": "free_text"}), move]
    model = ScriptedModel([LOOK_UP, MOVE, "Done.", *OTHER], plan=[PLAN], judge=[{"tools": []}])
    agent = Agent(model, tools)
    assert agent.run(TASK).status == "done"
    assert "did not ask" in agent.run(OTHER_TASK).pending[0].why


def booking(user, error, returns="records", second="2027-03-01"):
    errors = [error] * (3 if error.kind == "transient" else 1)

    @tool(effect="read", returns=returns)
    def free_rooms(day: str) -> str:
        """List the meeting rooms that are free."""
        if errors:
            raise errors.pop()
        return "Room 4"

    replies = [call("free_rooms", day="1/3/2027"), call("free_rooms", day=second), "Room 4."]
    agent = Agent(ScriptedModel(replies), [free_rooms], strategy="react")
    assert agent.run("Find a meeting room", user=user).status == "done"
    return agent.memory


def test_a_failure_and_its_fix_come_back_as_a_warning():
    booking("li", ToolError("Bad date.", "arguments"))
    warning = chat("Any meeting rooms on Friday?").partition("Warnings")[2]
    assert "Bad date" in warning
    assert "2027-03-01" in warning


def test_a_lesson_with_no_user_holds_no_values():
    [lesson] = booking(None, ToolError("Bad date for Li.", "arguments")).list()
    assert lesson.text == (
        'free_rooms failed. It worked with day in the form "9999-99-99", '
        'not in the form "9/9/9999".'
    )


def test_a_passing_outage_is_no_lesson():
    assert booking("li", ToolError("Busy.", "transient")).list(user="li", status=None) == []


def test_a_lesson_shaped_by_free_text_waits_for_review():
    memory = booking("li", ToolError("Bad date.", "arguments"), returns="free_text")
    assert [waiting.kind for waiting in memory.waiting()] == ["lesson"]
    assert "Warnings" not in chat("Any meeting rooms on Friday?")


def test_runs_with_nothing_to_search_load_nothing_heavy():
    code = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from shop import *
agent = Shop().agent(*[LOOK_UP, "Done."] * 2, plan=[steps("get_order")], embeddings="any/model")
agent.memory.add("I prefer short answers.", user="li", kind="preference")
print(agent.run(TASK, user="li").status, agent.run(TASK, user="li").status)
print({{"chromadb", "onnxruntime", "huggingface_hub"}} & set(sys.modules))
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == ["done", "done", "set()"]
