"""What is typed in the edit form is what the tool gets, or an error that names its field."""

from datetime import date
from decimal import Decimal
from typing import Any, Literal

import pytest
from command import wait_until
from pydantic import BaseModel, Field

from surestep import Agent, ScriptedModel, Tool, call, tool
from surestep.tools.schema import from_json_schema

LONG = 202401151234567891


class Line(BaseModel):
    sku: str
    count: int = Field(gt=0)
    parts: list["Line"] = []


class Asked:
    """A call that waits in the console, and what its tool is given in the end."""

    def __init__(self, serve, make, **args):
        self.got = []
        made = make(self.got.append)
        model = ScriptedModel([call(made.name, **args), "Sent."])
        agent = Agent(model, [made], strategy="react", memory=False)
        self.id = agent.run(f"Ship {args}", thread_id="t").pending[0].id
        self.console = serve(agent)

    def edit(self, **typed):
        return self.console.post("wang", "decide", id=self.id, choice="edit", typed=typed)

    def ran(self, **typed):
        self.edit(**typed).raise_for_status()
        wait_until(lambda: self.got)
        return self.got[0]


def shipping(note):
    @tool(effect="danger")
    def ship(
        order: int,
        code: str,
        price: Decimal,
        weight: float,
        by: Literal["air", "sea"] | None,
        day: date,
        lines: list[Line],
        extra: dict[str, Any],
    ):
        """Ship an order."""
        note(locals())

    return ship


@pytest.fixture
def asked(serve):
    lines = [{"sku": "K-1", "count": 1}, {"sku": "K-2", "count": 2}]
    plain = {"order": LONG, "code": "7", "price": 59, "weight": 2, "by": "air", "day": "2027-01-05"}
    return Asked(serve, shipping, **plain, lines=lines, extra={"floor": 3, "gate": "12"})


def test_an_edit_keeps_each_type_and_every_digit(asked):
    (card,) = asked.console.get("wang", "inbox").json()["requests"]
    assert card["values"]["order"] == card["arguments"][0]["text"] == str(LONG)
    got = asked.ran(
        order=str(LONG + 2),
        code="007",
        price="12345678901234567.80",
        weight="２．５",
        by="",
        lines=[card["values"]["lines"][1], {"sku": "急", "count": "3"}],
        extra={"floor": "4", "gate": "13", "flags": '["a"]'},
    )
    assert (got["order"], got["code"], got["weight"], got["by"]) == (LONG + 2, "007", 2.5, None)
    assert repr(got["price"]) == "Decimal('12345678901234567.80')"
    assert got["lines"] == [Line(sku="K-2", count=2), Line(sku="急", count=3)]
    assert got["extra"] == {"floor": 4, "gate": "13", "flags": ["a"]}


def test_an_error_names_its_field_and_the_format(asked):
    for typed, path, said in [
        ({"weight": "true"}, "weight", "weight must be a number, such as"),
        ({"weight": True}, "weight", "must be sent as text"),
        ({"price": "1,5"}, "price", "price must be a number"),
        ({"price": ""}, "price", "price must be a number"),
        ({"weight": "0.12345678901234567891"}, "weight", "more digits than this tool keeps"),
        ({"weight": str(LONG)}, "weight", "more digits than this tool keeps"),
        ({"extra": {"floor": "0.12345678901234567891"}}, "extra.floor", "more digits"),
        ({"order": "1.5"}, "order", "order must be a whole number"),
        ({"by": "road"}, "by", "by must be one of: air, sea."),
        ({"day": "5 January"}, "day", "day must be written like 2027-01-31"),
        ({"lines": [{"sku": "K-1", "count": "0"}]}, "lines.0.count", "greater than 0"),
        ({"lines": '[{"sku": "K-1", "count": true}]'}, "lines.0.count", "not true"),
        ({"lines": "[" * 10**5}, "lines", "lines must be JSON"),
        ({"colour": "1"}, "colour", "not permitted"),
    ]:
        reply = asked.edit(**typed)
        assert reply.status_code == 422 and said in reply.json()["fields"][path], reply.text
    assert asked.edit(code="7").json()["message"] == "Nothing was changed."
    assert asked.got == []


def test_why_lists_an_edit_that_clears_a_default(serve):
    def shipping_by_air(note):
        @tool(effect="danger")
        def ship(order: int, by: Literal["air", "sea"] | None = "air"):
            """Ship an order."""
            note({"by": by})

        return ship

    asked = Asked(serve, shipping_by_air, order=7)
    assert asked.ran(by="") == {"by": None}
    assert "by: its default → null" in asked.console.get("wang", "run", thread="t").text


def test_an_optional_choice_that_takes_no_null_is_left_out(serve):
    def ticketing(note):
        fields = {"cost": {"type": "number"}, "urgency": {"enum": ["low", "high"]}}
        schema = from_json_schema({"properties": fields, "required": ["cost"]})
        about = {"name": "file", "description": "File a ticket.", "effect": "danger"}
        return Tool(function=lambda **given: note(given), parameters=schema, timeout=9, **about)

    asked = Asked(serve, ticketing, cost=5, urgency="high")
    assert asked.ran(cost="30.50", urgency="") == {"cost": 30.5}
