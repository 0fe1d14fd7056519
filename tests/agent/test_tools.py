import asyncio
from datetime import date
from typing import Annotated, Literal

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool as langchain_tool
from pydantic import BaseModel, Field
from shop import LOOK_UP, MOVE, TASK, approve, errors

from surestep import Agent, ScriptedModel, ToolContext, ToolError, UsageError, call, tool


class Guest(BaseModel):
    name: str


def book(
    guest: Guest,
    day: date,
    nights: Annotated[int, Field(ge=1, le=14, examples=[2])],
    ctx: ToolContext,
    room: Literal["single", "double"] = "single",
) -> dict:
    """Price a stay. Use before booking; not for groups.

    Args:
        day: The first night.
    """
    return {"guest": guest.name, "weekday": day.strftime("%A"), "for": ctx.user}


STAY = {"guest": {"name": "李"}, "day": "2027-01-04", "nights": 2}


def run_with(tools, *replies, **options):
    return Agent(ScriptedModel([*replies, "Done."]), tools, strategy="react").run(TASK, **options)


def test_the_schema_comes_from_types_and_docstring():
    function = tool(book, effect="read").spec["function"]
    fields = function["parameters"]["properties"]
    assert function["description"] == "Price a stay. Use before booking; not for groups."
    assert fields["day"] == {"type": "string", "format": "date", "description": "The first night."}
    assert fields["nights"] == {"type": "integer", "minimum": 1, "maximum": 14, "examples": [2]}
    assert fields["room"]["enum"] == ["single", "double"] and "ctx" not in fields


def test_a_tool_gets_typed_arguments_and_its_context():
    run = run_with([tool(book, effect="read")], call("book", **STAY), user="li")
    assert run.calls[0].result.data == {"guest": "李", "weekday": "Monday", "for": "li"}


@pytest.mark.parametrize(
    "wrong", [{"nights": 15}, {"room": "suite"}, {"day": "soon"}, {"ctx": {"user": "root"}}]
)
def test_arguments_are_validated_before_anything_runs(wrong):
    (made,) = run_with([tool(book, effect="danger")], call("book", **STAY | wrong)).calls
    assert not made.ran and next(iter(wrong)) in made.result.error.message


@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda: tool(book), "must state its effect"),
        (lambda: tool(book, effect="safe"), "'read', 'write' or 'danger'"),
        (lambda: tool(book, effect="write", once_per="guest_id"), "guest_id"),
        (lambda: tool(book, effect="write", approval=lambda price: True), "takes price"),
        (lambda: Agent(tools=[book]), "book is not a tool"),
        (lambda: Agent(tools=[tool(book, effect="read", after="log_in")]), "log_in"),
    ],
)
def test_a_wrong_declaration_is_refused_at_once(declare, cause):
    with pytest.raises(UsageError, match=cause):
        declare()


def test_every_call_gets_exactly_one_answer_whatever_goes_wrong(shop):
    @tool(effect="read")
    async def crash() -> None:
        raise KeyError("oops")

    @tool(effect="read")
    def refuse() -> None:
        raise ToolError("Closed today.", hint="Try tomorrow.")

    @tool(effect="read", timeout=0.01)
    async def hang() -> None:
        await asyncio.Event().wait()

    calls = [call("get_ordr"), call("crash"), call("refuse"), call("hang"), LOOK_UP]
    model = ScriptedModel([calls, "Done."])
    run = Agent(model, [crash, refuse, hang, *shop.tools()], strategy="react").run(TASK)
    assert errors(run) == ["arguments", "unexpected", "business", "transient", None]
    answers = [message.text for message in model.prompts[-1].messages if message.type == "tool"]
    assert len(answers) == 5 and "get_order" in answers[0] and "Try tomorrow." in answers[2]


@pytest.mark.parametrize(
    ("arguments", "addresses"),
    [
        ('```json\n{"order_id": "A-1042", "address": "5 Elm Street"}\n```', 1),
        ('{"order_id": "A-1042", "address": "5 Elm', 0),
    ],
)
def test_wrapped_arguments_are_read_but_cut_off_ones_never_completed(shop, arguments, addresses):
    broken = [{"name": "set_address", "args": arguments, "id": "a", "error": None}]
    run = run_with(shop.tools(), AIMessage("", invalid_tool_calls=broken))
    assert len(shop.addresses) == addresses and errors(run) == [None if addresses else "arguments"]


def test_a_langchain_tool_is_danger_until_declared():
    @langchain_tool
    def double(number: int) -> int:
        """Double a number."""
        return 2 * number

    agent = Agent(ScriptedModel([call("double", number=21), "42."]), [double])
    assert approve(agent, agent.run("Double 21")).calls[0].result.data == 42
    declared = run_with([tool(double, effect="read")], call("double", number=21))
    assert declared.calls[0].result.data == 42


@pytest.mark.parametrize(("roles", "moved"), [(["lead"], True), (["intern"], False), ((), False)])
def test_a_tool_can_be_limited_by_role(shop, roles, moved):
    shop.agent(MOVE, "Ok.", address={"roles": "lead"}).run(TASK, user="li", roles=roles)
    assert bool(shop.addresses) == ("set_address" in shop.prompts()[0].tools) == moved
