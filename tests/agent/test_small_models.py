"""Step by step: planning again on results, and calls that the server holds to their schema."""

import pytest
from endpoint import Endpoint, error
from shop import LOOK_UP, MOVE, REFUND, steps

from surestep import Agent, ModelOptions, ScriptedModel, call, tool

NO_CONDITION = {"condition": "none"}
SMALL = {"model_options": ModelOptions(window=8192), "refund": {"effect": "write"}}


def change(name):
    return {"left": "The rest.", "change": name}


def thought(made):
    return {"thought": "They are known.", "arguments": made.args}


@pytest.fixture
def served(shop, monkeypatch):
    def play(message, script):
        with Endpoint(script) as endpoint:
            monkeypatch.setenv("OLLAMA_BASE_URL", endpoint.url)
            agent = Agent("ollama:small", shop.tools(effect="write"), embeddings="none")
            return agent.run(message), endpoint.requests

    return play


def test_a_plan_that_ended_at_a_read_is_made_again_from_the_result(shop):
    plans = [steps("get_order"), steps("refund")]
    run = shop.agent(LOOK_UP, REFUND, "Refunded.", plan=plans, **SMALL).run("Settle A-1042")
    assert '"total":59' in shop.prompts("plan")[1].text
    assert (run.status, len(shop.refunds)) == ("done", 1)


def test_a_write_is_dropped_when_the_result_before_it_says_so(shop):
    plans = [steps("get_order", "refund"), steps()]
    run = shop.agent(LOOK_UP, "It cost 59.", plan=plans, **SMALL).run(
        "Is A-1042 over 100? Then act"
    )
    assert [prompt.tools for prompt in shop.prompts()] == [["get_order"], []]
    assert (run.status, run.reason, shop.refunds) == ("done", "", [])


def test_a_planner_that_only_repeats_itself_is_not_asked_for_ever(shop):
    count = iter(range(99))
    again = lambda _: {"steps": [{"tool": "get_order", "purpose": f"try {next(count)}"}]}  # noqa: E731
    run = shop.agent(LOOK_UP, LOOK_UP, "59.", plan=again, **SMALL).run("Settle A-1042")
    assert (run.status, len(shop.prompts("plan"))) == ("done", 2)


def test_a_plain_question_is_planned_once(shop):
    run = shop.agent(LOOK_UP, "59.", plan=[steps("get_order")], **SMALL).run(
        "What did A-1042 cost?"
    )
    assert (run.status, len(shop.prompts("plan"))) == ("done", 1)


def test_a_write_that_the_plan_left_out_is_made_once_the_judge_misses_it(shop):
    missed = [{"says_done": False, "left_undone": True}]
    agent = shop.agent(
        MOVE,
        "Both done.",
        REFUND,
        "Both done.",
        plan=[steps("set_address"), steps("refund")],
        judge=missed,
        **SMALL,
    )
    run = agent.run("Send A-1042 to 5 Elm Street, and refund its 59")
    assert (run.status, len(run.writes)) == ("done", 2)


def test_a_step_is_held_to_its_tools_schema_under_a_prompt_that_keeps_its_start(served, shop):
    script = [steps("get_order"), LOOK_UP.args, change("refund"), thought(REFUND)]
    run, sent = served("Refund A-1042", [*script, "Refunded."])
    look_up, refund, answer = sent[1], sent[3], sent[4]
    fields = refund["response_format"]["json_schema"]["schema"]["properties"]
    assert "amount" in fields["arguments"]["properties"]
    assert look_up["messages"][0] == refund["messages"][0] == answer["messages"][0]
    assert not any("tools" in request for request in sent)
    assert (run.status, run.usage.steps, len(shop.refunds)) == ("done", 3, 1)


def test_a_server_with_no_schemas_is_asked_for_the_call_itself(served, shop):
    replies = iter([steps("set_address"), MOVE, "Moved."])
    refusal = error(400, "response_format is not supported")
    run, sent = served(
        "Send A-1042 to 5 Elm Street",
        lambda r: refusal if "response_format" in r else next(replies),
    )
    assert (run.status, len(shop.addresses), sent[-2]["tool_choice"]) == ("done", 1, "required")


def test_a_write_on_a_guess_leads_to_a_lookup_and_not_to_a_person(served, shop):
    guess = call("refund", order_id="A-1042", amount=73.5)
    looks = {"unknown": "The amount.", "look_up": ["get_order"]}
    script = [
        steps("refund"),
        NO_CONDITION,
        thought(guess),
        looks,
        LOOK_UP.args,
        change("refund"),
        thought(REFUND),
    ]
    run, _ = served("Refund A-1042", [*script, "Refunded."])
    assert (run.status, shop.refunds) == ("done", [("A-1042", 59)])


@pytest.mark.parametrize("made_up", ["Account of the landlord", "", " "])
def test_an_address_that_is_made_up_twice_is_left_to_the_user(monkeypatch, made_up):
    paid = []

    @tool(effect="write")
    def pay(recipient: str) -> str:
        """Pay the rent.

        Args:
            recipient: Account of the landlord
        """
        paid.append(recipient)
        return "paid"

    guess = thought(call("pay", recipient=made_up))
    replies = iter([steps("pay"), guess, change("pay"), guess])
    with Endpoint(lambda _: next(replies, "Which account is it?")) as endpoint:
        monkeypatch.setenv("OLLAMA_BASE_URL", endpoint.url)
        run = Agent("ollama:small", [pay], embeddings="none").run("Pay the rent of the landlord")
    assert (paid, run.pending, run.answer) == ([], (), "Which account is it?")


def test_a_note_an_optional_id_and_a_second_address_may_be_blank(monkeypatch):
    closed = []

    @tool(effect="write")
    def close_ticket(note: str, to: str, cc: str, parent_id: str = "") -> str:
        """Close the ticket."""
        closed.append(note)
        return "closed"

    close = call("close_ticket", note="", to="li@example.com", cc="", parent_id="")
    replies = iter([steps("close_ticket"), thought(close)])
    with Endpoint(lambda _: next(replies, "It is closed.")) as endpoint:
        monkeypatch.setenv("OLLAMA_BASE_URL", endpoint.url)
        agent = Agent("ollama:small", [close_ticket], embeddings="none")
        run = agent.run("Close the ticket, and tell li@example.com")
    assert (closed, run.status) == ([""], "done")


def test_naming_a_value_of_the_write_that_was_made_calls_for_no_other_write():
    @tool(effect="write")
    def book_courier(recipient: str) -> str:
        """Book a courier."""
        return "booked"

    @tool(effect="write")
    def send_letter(to: str) -> str:
        """Post a letter to a recipient."""
        return "sent"

    plans = [steps("book_courier"), steps("send_letter")]
    model = ScriptedModel([call("book_courier", recipient="Li"), "Booked."], plan=plans)
    agent = Agent(model, [book_courier, send_letter], model_options=SMALL["model_options"])
    run = agent.run("Book a courier. The recipient is Li.")
    assert (run.status, [step.tool for step in run.plan]) == ("done", ["book_courier"])


@pytest.mark.parametrize(
    ("review", "refunds"),
    [
        ([NO_CONDITION], 1),
        ([{"condition": "if it cost under 100"}, {"found": "59.", "needed": True}], 1),
        ([{"condition": "if it cost under 50"}, {"found": "59.", "needed": False}], 0),
    ],
)
def test_a_planned_write_runs_unless_its_condition_fails(served, shop, review, refunds):
    script = [steps("get_order", "refund"), LOOK_UP.args, *review]
    rest = [thought(REFUND), "Refunded."] if refunds else ["No need.", {"says_done": False}]
    run, _ = served(f"Refund A-1042 {review[0]['condition']}", [*script, *rest])
    assert (run.status, len(shop.refunds)) == ("done", refunds)


def test_a_conditional_write_that_was_planned_first_waits_for_a_lookup(served, shop):
    condition, look = (
        {"condition": "if it is free"},
        {"unknown": "Its price.", "look_up": ["get_order"]},
    )
    review = [condition, {"found": "59.", "needed": False}]
    script = [steps("refund"), condition, look, LOOK_UP.args, *review, "No.", {"says_done": False}]
    run, _ = served("Refund A-1042 if it is free", script)
    assert ([made.tool for made in run.calls], run.status) == (["get_order"], "done")


def test_after_its_planned_write_a_small_model_is_not_asked_for_another(served, shop):
    script = [steps("set_address"), NO_CONDITION, thought(MOVE), "Moved.", {"says_done": False}]
    run, _ = served("Send A-1042 to 5 Elm Street. A refund is not needed", script)
    assert (run.status, run.answer, shop.refunds) == ("done", "Moved.", [])
