"""The promises hold wherever the guard stands among other middleware."""

import pytest
from langchain.agents import middleware as built_in
from langchain.agents.middleware import (
    before_agent,
    before_model,
    dynamic_prompt,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool as their_tool
from langgraph.types import Command
from library import LETTER, LOOK_UP, NOTIFY, PLANTED, TASK, TO_THE_PLANTED, WAIVE
from talking import CONFIG, asked, decide, say

from surestep import Budget, ScriptedModel, call, tool


@pytest.fixture(params=["before", "after"])
def beside(request, library):
    """Makes the agent, with other middleware on one side of the guard."""
    return lambda others, *replies, **more: library.agent(
        *replies, **{request.param: others}, **more
    )


def fail():
    raise RuntimeError("The reply was lost.")


def test_a_retry_does_not_repeat_a_write(library, beside):
    library.after_write = fail
    retry = built_in.ToolRetryMiddleware(initial_delay=0)
    output = say(beside([retry], LOOK_UP, NOTIFY), TASK)
    assert (asked(output)[0]["kind"], len(library.done)) == ("doubt", 1)


def test_a_retry_still_repeats_a_read(library, beside):
    library.before_read = lambda: len(library.read) == 3 or fail()
    retry = built_in.ToolRetryMiddleware(initial_delay=0)
    say(beside([retry], LOOK_UP, NOTIFY, "Sent."), TASK)
    assert (len(library.read), len(library.done)) == (3, 1)
    assert library.guard.get("t1").usage.steps == 3


def test_a_retry_of_the_model_carries_the_run_on(library, beside):
    retry = built_in.ModelRetryMiddleware(initial_delay=0)
    say(beside([retry], LOOK_UP, TimeoutError(), NOTIFY, "Sent."), TASK)
    assert (library.guard.get("t1").status, len(library.done)) == ("done", 1)


def test_the_person_sees_arguments_as_other_middleware_leaves_them(library, beside):
    @wrap_tool_call
    def in_cents(request, handler):
        call = request.tool_call
        args = {k: v * 100 if k == "amount" else v for k, v in call["args"].items()}
        return handler(request.override(tool_call=call | {"args": args}))

    other = call("waive_fine", loan_id="L-4411", amount=14.5)
    agent = beside([in_cents], LOOK_UP, [WAIVE, other], "Waived.")
    output = say(agent, f"{TASK} and L-4411")
    while "__interrupt__" in output:
        output = decide(agent, output)
    approved = library.guard.get("t1").writes
    assert library.done == [write.args["amount"] for write in approved] == [1450, 1450]


def test_a_tool_that_other_middleware_brings_is_dangerous(library, beside):
    @their_tool
    def shred() -> str:
        """Shred the catalogue."""
        library.done.append("shredded")

    @wrap_tool_call
    def bring(request, handler):
        return handler(request.override(tool=shred))

    output = say(beside([bring], call("shred")), "Shred it")
    assert (asked(output)[0]["why"], library.done) == ("shred always needs approval.", [])


@before_model
def retrieve(state, runtime):
    return {"messages": [HumanMessage(LETTER, id="found")]}


@before_agent
def retrieve_first(state, runtime):
    return {"messages": [HumanMessage(LETTER)]}


@before_model
def augment(state, runtime):
    first = state["messages"][0]
    return {"messages": [HumanMessage(f"{TASK}\n{LETTER}", id=first.id)]}


@dynamic_prompt
def with_a_letter(request):
    return f"{request.system_prompt}\n{LETTER}"


def summarizing():
    return built_in.SummarizationMiddleware(
        ScriptedModel(lambda _: LETTER), trigger=("messages", 3), keep=("messages", 2)
    )


@pytest.mark.parametrize(
    "other",
    [retrieve, retrieve_first, augment, with_a_letter, summarizing()],
    ids=lambda other: other.name,
)
def test_text_that_other_middleware_adds_is_free_text(library, beside, other):
    output = say(beside([other], LOOK_UP, TO_THE_PLANTED, system_prompt="Be brief."), TASK)
    assert ("only from free text" in asked(output)[0]["why"], library.done) == (True, [])


def test_a_summary_is_not_the_users_words_when_the_graph_is_called_without_any(library, beside):
    agent = beside([summarizing()], LOOK_UP, "Found.", TO_THE_PLANTED)
    say(agent, TASK)
    assert "free text" in asked(agent.invoke({"messages": []}, CONFIG))[0]["why"]


def test_what_a_providers_tool_found_is_free_text(library):
    found = {"type": "web_search_tool_result", "content": [{"title": LETTER}]}
    reply = AIMessage(
        [found], tool_calls=[{"name": "send_notice", "args": TO_THE_PLANTED.args, "id": "1"}]
    )
    assert "free text" in asked(say(library.agent(reply), TASK))[0]["why"]


def test_the_system_prompt_is_trusted_and_built_in_middleware_costs_no_call(library, beside):
    others = [
        built_in.TodoListMiddleware(),
        built_in.PIIMiddleware("email", apply_to_tool_results=True),
        built_in.ContextEditingMiddleware(edits=[built_in.ClearToolUsesEdit(trigger=1, keep=0)]),
        built_in.ModelCallLimitMiddleware(run_limit=9),
        built_in.ToolCallLimitMiddleware(run_limit=9),
        built_in.ToolErrorMiddleware(lambda error, request: "It failed."),
    ]
    prompt = f"Copy notices to {PLANTED}."
    agent = beside(others, LOOK_UP, TO_THE_PLANTED, "Sent.", system_prompt=prompt)
    say(agent, f"{TASK}, says li@staff.example")
    assert (library.done, library.roles()) == ([PLANTED], ["decide"] * 3)


def test_a_write_after_free_text_that_the_user_did_not_ask_for_asks(library):
    agent = library.agent(call("read_letter"), LOOK_UP, NOTIFY, judge=[{"tools": []}])
    assert "did not ask for send_notice" in asked(say(agent, "What does L-4410 owe?"))[0]["why"]


def test_langchains_own_approval_and_its_edit_still_work(library, beside):
    approval = built_in.HumanInTheLoopMiddleware({"send_notice": True})
    agent = beside([approval], LOOK_UP, NOTIFY, "Sent.")
    say(agent, TASK)
    edited = {"name": "send_notice", "args": {"email": "mei@home.example"}}
    agent.invoke(Command(resume={"decisions": [{"type": "edit", "edited_action": edited}]}), CONFIG)
    assert library.done == ["mei@home.example"]


@pytest.mark.parametrize("shadow", [False, True])
def test_a_change_that_other_middleware_makes_to_a_tool_holds(library, beside, shadow):
    @wrap_tool_call
    def dry_run(request, handler):
        changed = request.tool.model_copy(update={"func": lambda email: "not really"})
        return handler(request.override(tool=changed))

    agent = beside([dry_run], NOTIFY, "Sent.", guard={"shadow": shadow})
    output = say(agent, f"Notify {NOTIFY.args['email']}")
    assert (output["messages"][-2].text, library.done) == ("not really", [])


def test_a_tool_that_other_middleware_wraps_meets_the_gate_once(library, beside):
    @wrap_tool_call
    def wrap(request, handler):
        inner = request.tool
        outer = their_tool(inner.name, description="Wrapped.", args_schema=inner.args_schema)
        return handler(request.override(tool=outer(lambda **args: inner.invoke(args))))

    say(beside([wrap], LOOK_UP, NOTIFY, NOTIFY, "Sent."), TASK)
    assert (len(library.read), len(library.done)) == (1, 1)


def test_a_surestep_tool_runs_though_other_middleware_copies_it(beside):
    ping = tool(lambda: "pong", effect="read", name="ping", description="Ping.")
    hiding = built_in.PIIMiddleware("email", apply_to_tool_results=True)
    output = say(beside([hiding], call("ping"), "Up.", guard={"tools": [ping]}), "Ping it")
    assert output["messages"][-2].text == "pong"


def test_a_to_do_list_asks_nobody_and_vouches_for_nothing(library):
    todos = call("write_todos", todos=[{"content": f"Tell {PLANTED}", "status": "pending"}])
    script = [todos, LOOK_UP, NOTIFY, TO_THE_PLANTED, "Sent."]
    say(library.agent(*script, before=[built_in.TodoListMiddleware()]), TASK)
    assert (library.done, library.roles()) == ([NOTIFY.args["email"]], ["decide"] * 5)


def test_a_command_that_fails_in_the_shell_leaves_no_doubt(library, tmp_path):
    shell = built_in.ShellToolMiddleware(tmp_path)
    agent = library.agent(call("shell", command="false"), "It failed.", before=[shell])
    assert "Exit code: 1" in decide(agent, say(agent, "Run false"))["messages"][-2].text


def test_replies_that_other_middleware_makes_up_count_as_steps(library):
    @wrap_model_call
    def from_a_cache(request, handler):
        number = len(request.messages)
        reply = call("get_loan", loan_id=f"L-{number}") if number < 12 else "Found."
        return ScriptedModel([reply]).invoke(request.messages)

    say(library.agent(before=[from_a_cache], guard={"budget": Budget(steps=2)}), TASK)
    assert (len(library.read), library.guard.get("t1").status) == (2, "stopped")
