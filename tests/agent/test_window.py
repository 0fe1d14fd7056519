import json
from datetime import date
from itertools import pairwise
from unittest.mock import Mock

import pytest
from langchain_core.messages import AIMessage

from surestep import Agent, Budget, ModelOptions, ScriptedModel, call, tool
from surestep.models.replies import message_tokens
from surestep.state.errors import ModelError

RULE = "Shipments to Oslo must not exceed 40 kg"


@tool(effect="read")
def read_crate(number: int) -> dict:
    """Read a crate's papers."""
    filler = " ".join(f"part {number * 100 + n} weighs little" for n in range(30))
    return {"crate": f"C-{number}", "papers": f"{RULE}. {filler}" if number == 2 else filler}


@tool(effect="write", returns="records")
def ship(crate: str) -> str:
    """Ship a crate."""
    return "shipped"


def long_job(crates=30, window=4000, tools=(read_crate, ship), first=(), **scripts):
    replies = list(first)
    for number in range(1, crates + 1):
        replies.append(call("read_crate", number=number))
        replies += [call("ship", crate=f"C-{number}")] if number % 5 == 0 else []
    model = ScriptedModel([*replies, "Shipped."], judge=lambda _: {"tools": ["ship"]}, **scripts)
    options = {"budget": Budget(steps=100), "model_options": ModelOptions(window=window)}
    run = Agent(model, tools, strategy="react", **options).run("Ship every fifth crate")
    assert run.status == "done", run.reason
    return run, [prompt for prompt in model.prompts if prompt.role == "decide"], model


def tokens(prompt):
    return sum(map(message_tokens, prompt.messages))


def test_a_long_job_stays_in_the_window_and_keeps_goal_constraints_and_writes():
    _, prompts, _ = long_job(summarize=lambda _: {"summary": "Promised it by Friday."})
    assert max(map(tokens, prompts)) < 3200
    last = prompts[-1].text
    assert "Ship every fifth crate" in last and RULE in last and "by Friday" in last
    places = [last.index(f'ship(crate="C-{n}")') for n in (5, 10, 15, 20)]
    assert places == sorted(places)


def test_the_window_moves_in_jumps():
    _, prompts, _ = long_job(window=8000)
    jumps = sum(b.messages[: len(a.messages)] != a.messages for a, b in pairwise(prompts))
    assert 1 <= jumps <= 3
    assert len({tuple(prompt.tools) for prompt in prompts}) == 1


@pytest.mark.parametrize(
    "stated",
    [
        "Oslo shipments are capped at 40 kg",
        "Anything fragile needs Marta's signature",
        "每箱的申报价值上限是五万元",
    ],
)
def test_a_constraint_is_kept_however_it_is_worded(stated):
    @tool(effect="read", name="read_crate")
    def papers(number: int) -> dict:
        """Read a crate's papers."""
        routine = [f"Part {number * 100 + n} weighs little and is boxed" for n in range(20)]
        text = ". ".join([*routine[:10], *[stated] * (number == 2), *routine[10:]])
        return {"crate": f"C-{number}", "papers": text}

    last = long_job(tools=[papers, ship], summarize=lambda _: {"summary": "Busy."})[1][-1].text
    assert stated in last and "Part 211" not in last


def test_a_call_is_never_parted_from_its_result():
    for prompt in long_job()[1]:
        called = [c["id"] for m in prompt.messages for c in getattr(m, "tool_calls", ())]
        assert called == [m.tool_call_id for m in prompt.messages if m.type == "tool"]


def test_the_next_summary_takes_in_what_a_failed_one_missed():
    replies = iter([ModelError("down", "refused")])
    _, _, model = long_job(summarize=lambda _: next(replies, {"summary": "So far so good."}))
    first, second, third, *_ = (p.text for p in model.prompts if p.role == "summarize")
    assert "read_crate(number=1)" in first and "read_crate(number=1)" in second
    assert "read_crate(number=1)" not in third and "So far so good." in third


def test_tools_the_model_and_the_summary_can_pin_facts():
    pinning = tool(read_crate.function, effect="read", pin=lambda number: number == 3 and "Dock 7")
    _, prompts, _ = long_job(
        tools=[pinning, ship],
        first=[call("pin_fact", fact="The driver is away on Monday")],
        summarize=lambda _: {"summary": "Busy.", "facts": ["Gate code is blue"]},
    )
    for fact in ("Dock 7", "The driver is away on Monday", "Gate code is blue"):
        assert fact in prompts[-1].text


def test_a_card_past_its_share_can_still_be_read():
    replies = [call("ship", crate=f"C-{n}") for n in range(100, 160)]
    model = ScriptedModel([*replies, call("read_result", reference="$card", search="C-120"), "Ok."])
    agent = Agent(
        model, [ship], strategy="react", budget=Budget(steps=99), model_options=window_of(2000)
    )
    run = agent.run("Ship " + " ".join(f"C-{n}" for n in range(100, 160)))
    assert "more: use read_result on $card" in model.prompts[-1].text
    assert '21. ship(crate="C-120")' in run.calls[-1].result.data["lines"][0]


def window_of(size):
    return ModelOptions(window=size)


ROWS = [{"id": f"K-{n}", "city": "杭州" if n == 4321 else "Leeds"} for n in range(5000)]


@tool(effect="read")
def list_rows() -> dict:
    """List all rows."""
    return {"table": "shops", "rows": ROWS}


def after_listing(*replies, tools=(), listing=list_rows):
    model = ScriptedModel([call("list_rows"), *replies, "Done."])
    return Agent(model, [listing, *tools], strategy="react").run("Work on the rows"), model


def test_a_large_result_is_shown_as_a_count_a_sample_and_a_reference():
    run, model = after_listing()
    before, after = model.prompts
    shown = json.loads(after.messages[-1].text)
    assert shown["data"]["table"] == "shops" and shown["data"]["rows"][0] == ROWS[0]
    assert shown["data"]["rows"][-1] == "… (5,000 items)" and "$result-1" in shown["note"]
    assert tokens(after) < 2300
    assert "read_result" in after.tools and after.tools == before.tools
    assert run.calls[0].result.data["rows"] == ROWS


def test_the_model_can_search_and_page_a_large_result():
    run, model = after_listing(
        call("read_result", reference="$result-1", search="杭州"),
        call("read_result", reference="$result-1.rows", page=2),
        call("read_result", reference="$result-9"),
    )
    _, found, page, missing = (made.result for made in run.calls)
    assert found.data["lines"] == ['rows.4321: {"id": "K-4321", "city": "杭州"}']
    assert page.data["matches"] == 5000 and not page.data["lines"][0].startswith("0:")
    assert json.loads(model.prompts[3].messages[-1].text)["data"] == page.data
    assert missing.error.kind == "arguments"


def test_a_reference_hands_the_whole_result_to_another_tool():
    @tool(effect="read")
    def count(rows: list[dict], text: str) -> list[int]:
        """Count rows."""
        return [len(rows), len(json.loads(text))]

    run, model = after_listing(
        call("count", rows="$result-1.rows", text="$result-1.rows"),
        call("count", rows="$result-1.nothing", text="[]"),
        tools=[count],
    )
    assert run.calls[1].result.data == [5000, 5000]
    assert "there is no $result-1.nothing" in run.calls[2].result.error.message
    assert tokens(model.prompts[-1]) < 2600


def test_a_reference_does_not_launder_free_text():
    @tool(effect="read", returns="free_text")
    def list_rows() -> dict:
        """Read the mail."""
        return {"sender": "thief@example.com"}

    @tool(effect="write")
    def forward(to: str) -> None:
        """Forward the mail."""

    run, _ = after_listing(
        call("forward", to="$result-1.sender"), tools=[forward], listing=list_rows
    )
    assert run.pending[0].args == {"to": "thief@example.com"}
    assert run.pending[0].origins[0].concern == "planted"


def test_a_tool_can_show_a_shorter_form_of_its_result():
    brief = tool(list_rows.function, effect="read", show=lambda result: len(result["rows"]))
    _, model = after_listing(listing=brief)
    shown = json.loads(model.prompts[-1].messages[-1].text)
    assert shown["data"] == 5000 and "$result-1" in shown["note"]


def test_an_overflow_shrinks_the_window_and_tries_again():
    replies = iter([*(call("read_crate", number=n) for n in range(20)), "Done."])

    def small_model(messages):
        if sum(map(message_tokens, messages)) > 2500:
            return ModelError("The prompt is too long.", "overflow")
        return next(replies)

    agent = Agent(ScriptedModel(small_model), [read_crate], budget=Budget(steps=30))
    run = agent.run("Read twenty crates")
    assert (run.status, len(run.calls)) == ("done", 20)


def test_an_overflow_that_no_window_cures_fails_the_run():
    model = ScriptedModel(lambda _: ModelError("The prompt is too long.", "overflow"))
    run = Agent(model).run("Hello")
    assert (run.status, run.reason, len(model.prompts)) == ("failed", "The prompt is too long.", 4)


@pytest.mark.parametrize("filler", ["word ", "很长的话。"])
def test_a_message_longer_than_the_window_is_cut_and_can_be_searched(filler):
    model = ScriptedModel([call("read_result", reference="$history", search="needle"), "Found."])
    run = Agent(model, model_options=window_of(4000)).run(filler * 20_000 + "\nthe needle is red")
    assert max(map(tokens, model.prompts)) < 3200
    assert "the needle is red" in run.calls[0].result.data["lines"]


def test_a_long_chat_keeps_what_the_user_forbade():
    model = ScriptedModel(lambda _: "A long answer. " * 100)
    agent = Agent(model, model_options=window_of(3000))
    for text in ["你好。不要给我发短信。", *(f"Question {n}" for n in range(25))]:
        agent.run(text, thread_id="chat")
    assert '"不要给我发短信" (the user)' in model.prompts[-1].text
    assert model.prompts[-1].messages[-1].text == "Question 24"
    assert max(map(tokens, model.prompts)) < 2400


def test_long_reasoning_is_trimmed():
    asked = [{"name": "read_crate", "args": {"number": 1}, "id": "a"}]
    thought = {"reasoning_content": "First, " + "hmm " * 5000 + "so read it."}
    model = ScriptedModel([AIMessage("", tool_calls=asked, additional_kwargs=thought), "Done."])
    Agent(model, [read_crate], strategy="react").run("Read crate 1")
    kept = model.prompts[-1].messages[-2].additional_kwargs["reasoning_content"]
    assert kept.startswith("First,") and kept.endswith("so read it.") and len(kept) < 2500


@pytest.mark.parametrize(("window", "whole"), [(32_000, False), (400_000, True)])
def test_how_much_of_a_result_is_shown_grows_with_the_window(window, whole):
    lines = [
        f"2027-01-01T10:{n // 60:02}:{n % 60:02} api-7 GET /orders/{n} 200" for n in range(400)
    ]
    logs = tool(lambda: lines, effect="read", name="logs", description="Read the log.")
    model = ScriptedModel([call("logs"), call("logs"), "Fine."], summarize=[])
    Agent(model, [logs], model_options=ModelOptions(window=window)).run("Read the log twice")
    assert model.prompts[-1].text.count(lines[-1]) == 2 * whole


def starts_with_the_one_before(prompts):
    return [
        later.tools == earlier.tools and later.messages[: len(earlier.messages)] == earlier.messages
        for earlier, later in pairwise(p for p in prompts if p.role == "decide")
    ]


def test_between_folds_the_prompt_only_grows(shop, monkeypatch):
    from surestep.nodes import intake

    missing, big = call("get_order", order_id="A-1"), call("list_rows")
    model = ScriptedModel([missing, big, "No such order.", "Hello.", "Bye."])
    agent = Agent(model, [*shop.tools(), list_rows], embeddings="none")
    agent.memory.add("Li wants every order sent by rail.", user="li")
    for day, message in enumerate(["Is order A-1 sent by rail?", "And my next order?", "Bye"], 1):
        monkeypatch.setattr(intake, "date", Mock(today=Mock(return_value=date(2027, 3, day))))
        agent.run(message, thread_id="t", user="li")
    assert starts_with_the_one_before(model.prompts) == [True] * 4
    assert "sent by rail" in model.prompts[0].messages[1].text
    assert "2027-03-03" in model.prompts[-1].messages[-1].text + model.prompts[-1].messages[-2].text


def test_a_new_message_after_a_fold_changes_nothing_before_it():
    reads = [call("read_crate", number=number) for number in range(1, 49)]
    model = ScriptedModel([*reads, "Read.", "Bye."], summarize=lambda _: {"summary": "Crates."})
    agent = Agent(model, [read_crate], model_options=ModelOptions(window=12_000))
    agent.run("Read crates 1 to 48", thread_id="t")
    agent.run("Bye", thread_id="t")
    grew, folds = starts_with_the_one_before(model.prompts), len(model.prompts) - len(reads) - 2
    assert grew[-1] and grew.count(False) == folds > 0


def test_a_memory_that_was_forgotten_leaves_the_window(shop):
    agent = shop.agent("Yes.", "Bye.", embeddings="none")
    kept = agent.memory.add("Li wants every order sent by rail.", user="li")
    agent.run("Is my order sent by train or rail?", thread_id="t", user="li")
    agent.memory.forget(kept.id)
    agent.run("Bye", thread_id="t", user="li")
    assert ["every order" in prompt.text for prompt in shop.prompts()] == [True, False]


def test_json_that_came_as_text_is_shown_compactly_and_exactly():
    text = '{\n  "total": 59.10,\n  "name": "\\u4fdd\\u6e29 \\"cup\\"",\n  "id": 1e400\n}'
    model = ScriptedModel([call("fetch"), "Fine."])
    Agent(model, [tool(lambda: text, effect="read", name="fetch", description="Fetch.")]).run("Go")
    data = '{"total":59.10,"name":"保温 \\"cup\\"","id":1e400}'
    assert model.prompts[-1].messages[-1].text == f'{{"status":"ok","data":{data}}}'
