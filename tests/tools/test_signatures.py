"""Whatever a signature may hold either works, or is refused when the tool is declared."""

import copy
import dataclasses
import enum
import functools
from collections import deque
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from uuid import UUID

import pytest
from langchain_core.tools import StructuredTool
from langchain_core.tools import Tool as SimpleTool
from pydantic import (
    AliasPath,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    InstanceOf,
    Strict,
    StrictInt,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import Doc, TypedDict

from surestep import Agent, ScriptedModel, ToolContext, UsageError, call, tool


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


class Search(BaseModel):
    model_config = ConfigDict(strict=True)
    day: date
    size: Size = Size.SMALL
    span: tuple[int, int] = (0, 1)
    price: Decimal = Decimal(0)

    @model_validator(mode="before")
    @classmethod
    def _as_it_is(cls, given):
        return given


class Deep(BaseModel):
    city: str = Field(validation_alias=AliasPath("address", "city"))


class Tree(BaseModel):
    leaves: list["Tree"] = []


class Point(NamedTuple):
    x: int
    y: int


@dataclasses.dataclass
class Box:
    grams: Annotated[int, "In grams."]


class Line(TypedDict):
    cents: Annotated[int, "In cents."]


class Fee(BaseModel):
    rate: Annotated[float, "In percent."]


class Plain:
    def find(self, order: str):
        """Find an order."""


def taking(hint, default=...):
    def take(value):
        return value

    take.__annotations__ = {"value": hint}
    take.__defaults__ = None if default is ... else (default,)
    return tool(take, effect="read")


def result_of(made, **args):
    model = ScriptedModel([call(made.name, **args), "Done."])
    return Agent(model, [made], strategy="react", memory=False).run("Go").calls[0].result


@pytest.mark.parametrize(
    ("hint", "given", "taken"),
    [
        (
            Search,
            {"day": "2024-03-04", "size": "l", "span": [2, 3], "price": 19.99},
            Search(day=date(2024, 3, 4), size=Size.LARGE, span=(2, 3), price=Decimal("19.99")),
        ),
        (Annotated[UUID, Strict()], str(UUID(int=7)), UUID(int=7)),
        (Annotated[set[int], Strict()], [1], {1}),
        (Annotated[timedelta, Strict()], "PT1H", timedelta(hours=1)),
        (Annotated[Path, Strict()], "a/b", Path("a/b")),
        (Annotated[float, Field(multiple_of=0.01)], 19.99, 19.99),
        (Annotated[str, Field(pattern=r"^\p{L}+$")], "Bergé", "Bergé"),
        (Annotated[str, Field(validation_alias="from")], "me", "me"),
        (InstanceOf[Fee], {"rate": 2}, Fee(rate=2)),
        (Deep, {"city": "Oslo"}, Deep(address={"city": "Oslo"})),
        (Tree, {"leaves": [{}]}, Tree(leaves=[Tree()])),
        (Point, [1, 2], Point(1, 2)),
        (deque[int], [1], deque([1])),
        (dict[Size, int], {"s": 1}, {Size.SMALL: 1}),
        (bytes, "abc", b"abc"),
        (Base64Bytes, "/w==", b"\xff"),
        (dict[str, Iterable[int]], {"a": [1, 2]}, {"a": [1, 2]}),
        (Annotated[str, Field(pattern=r"^(?!test)\w+$")], "live", "live"),
        (complex, "1+2j", 1 + 2j),
    ],
)
def test_the_json_that_a_schema_asks_for_reaches_the_tool_as_its_type(hint, given, taken):
    assert taking(hint).parameters.validate({"value": given}).values == {"value": taken}


@pytest.mark.parametrize(
    ("hint", "args"),
    [
        (StrictInt, {"value": "5"}),
        (Search, {"value": {"day": 0}}),
        (Search, {"value": {"day": "2024-03-04", "colour": "red"}}),
        (int, {"field_0": 5}),
    ],
)
def test_a_strict_type_still_refuses_other_json(hint, args):
    with pytest.raises(ValueError, match=r"value|field_0"):
        taking(hint, None).parameters.validate(args)


def test_a_default_of_none_may_be_given_and_one_that_is_not_json_is_not_shown():
    assert taking(int, None).parameters.validate({"value": None}).values == {"value": None}
    assert taking(float, float("inf")).parameters.schema["properties"] == {
        "value": {"type": "number"}
    }


def test_a_field_may_stand_as_the_default():
    made = taking(int, Field(5, alias="other", gt=0, description="How many."))
    assert made.parameters.schema["properties"]["value"]["description"] == "How many."
    assert made.parameters.validate({}).values == {"value": 5}
    assert taking(int, Field(gt=0)).parameters.schema["required"] == ["value"]


@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda: taking(Callable[[], int]), "JSON-like"),
        (lambda: taking(Annotated[str, Field(pattern="(")]), "JSON-like"),
        (lambda: taking(type[int]), "a class"),
        (lambda: tool(functools.wraps(lambda a: a)(lambda *a: a), effect="read"), "decorator"),
        (lambda: tool(StructuredTool.from_function(Plain.find), effect="read"), "no instance"),
        (lambda: taking(SkipJsonSchema[int]), "needs a default"),
        (lambda: taking(Literal[Size.LARGE]), "StrEnum"),
        (lambda: taking("Nowhere"), "Nowhere"),
        (lambda: tool(lambda a, /: a, name="f", effect="read"), "named parameters"),
        (lambda: tool(dict, effect="read"), "parameters are known"),
        (lambda: tool(lambda a: a, name="f", effect="read", parameters={}), "needs `a`"),
        (
            lambda: tool(lambda: 1, name="f", effect="read", parameters={"properties": {"a": {}}}),
            "does not take",
        ),
        (lambda: tool(lambda a: a, name="f", effect="read", check=lambda a, /: a), "by name"),
        (lambda: Agent(tools=[Shop.get_order]), "from an instance"),
    ],
)
def test_what_could_not_be_called_is_refused_when_declared(declare, cause):
    with pytest.raises(UsageError, match=cause):
        declare()


class Shop:
    def __init__(self, status):
        self.status = status

    def is_ours(self, result):
        return result.startswith(self.status)

    @tool(effect="read", check=is_ours)
    def get_order(self, order_id: str, ctx: ToolContext) -> "NotImported":  # noqa: F821
        """Look up an order."""
        return f"{self.status} {order_id}"

    @tool(effect="read")
    @classmethod
    def kind(cls) -> str:
        return cls.__name__

    @tool(effect="read")
    @staticmethod
    def hours(day: date) -> int:
        return day.day


def test_a_method_is_a_tool_of_each_instance():
    shop = Shop("shipped")
    assert shop.get_order is shop.get_order
    other = copy.copy(shop)
    other.status = "lost"
    assert result_of(shop.get_order, order_id="A-1").data == "shipped A-1"
    found = result_of(other.get_order, order_id="A-1")
    assert (found.status, found.data) == ("ok", "lost A-1")
    assert (Shop.kind(), shop.kind(), shop.hours(date(2024, 3, 4))) == ("Shop", "Shop", 4)


def test_a_class_a_callable_object_and_a_wrapped_function_keep_their_types():
    class Weekday:
        def __call__(self, day: date) -> str:
            """Name a day."""
            return f"{day:%A}"

    class Visit:
        def __init__(self, day: date):
            self.weekday = f"{day:%A}"

    cached = functools.lru_cache(Weekday().__call__)
    for target in (Weekday(), Visit, cached):
        made = tool(target, effect="read", name="weekday")
        assert "Monday" in str(result_of(made, day="2024-03-04").data)
    assert tool(Weekday(), effect="read").description == "Name a day."


def test_langchains_simple_tool_takes_one_text():
    made = tool(SimpleTool("shout", str.upper, "Shout."), effect="read")
    assert result_of(made, **dict.fromkeys(made.parameters.names, "hi")).data == "HI"


DOCSTRINGS = {
    "Google": """Pay back.

        Args:
            order (str): The order,
                by its number.
            cents: How much.

        Never for gift cards.

        Returns:
            A receipt.

        Warning:
            It is final.
        """,
    "NumPy": """Pay back.

        Never for gift cards.

        Parameters
        ----------
        order : str
            The order,
            by its number.
        cents : int
            How much.

        Returns
        -------
        str
            A receipt.

        Warnings
        --------
        It is final.
        """,
    "Sphinx": """Pay back.

        .. warning:: It is final.

        :param str order: The order,
            by its number.
        :param cents: How much.
        :type cents: int
        :returns: A receipt.

        Never for gift cards.
        """,
    "Epydoc": """Pay back.

        Never for gift cards.

        @param order: The order,
            by its number.
        @param cents: How much.
        @return: A receipt.
        @note: It is final.
        """,
}


def documented(text):
    def refund(order: str, cents: Annotated[int, "In cents."]) -> str: ...

    refund.__doc__ = text
    return tool(refund, effect="write")


@pytest.mark.parametrize("style", DOCSTRINGS)
def test_all_of_a_docstring_reaches_the_model_once(style):
    made = documented(DOCSTRINGS[style])
    assert {k: v["description"] for k, v in made.parameters.schema["properties"].items()} == {
        "order": "The order, by its number.",
        "cents": "In cents. How much.",
    }
    assert all(words in made.description for words in ("gift cards", "A receipt", "is final"))
    assert not any(words in made.description for words in ("How much", "Args", "Parameters"))
    assert made.summary == "Pay back."


@pytest.mark.parametrize(
    "text",
    [
        "Pay.\n\nArgs:\norder: Its number.\nNever for gift cards.",
        "Pay.\n\nArgs:\n    order - Its number.\n    Never for gift cards.",
        "Pay.\n\nArgs:\n    order_id: Its number.\n    Note: Never for gift cards.",
        "Pay.\n\n参数：\n    order：Its number.\n\n注意：Never for gift cards.",
        "Pay.\n\n:param order: Its number.\nNever for gift cards.\n:broken",
        "Pay.\n\n## Arguments\n\n- `order`: Its number.\n\n> Never for gift cards.",
    ],
)
def test_a_docstring_in_no_known_style_loses_nothing(text):
    shown = str(documented(text).spec)
    assert shown.count("Its number.") == shown.count("Never for gift cards.") == 1


@pytest.mark.parametrize(
    ("hint", "note"),
    [
        (Annotated[int, Doc("In cents.")], "In cents."),
        (Annotated[int, "In cents."] | None, "In cents."),
        (list[Annotated[int, "In cents."]], "In cents."),
        (Annotated[int, Field(description="A sum."), "In cents."], "A sum. In cents."),
        (Line, "In cents."),
        (Box, "In grams."),
        (list[Fee], "In percent."),
    ],
)
def test_text_in_an_annotation_reaches_the_model(hint, note):
    assert str(taking(hint).spec).count(note) == 1


def test_text_in_the_return_annotation_reaches_the_model():
    def balance() -> Annotated[int, "In cents."]:
        """Look up the balance."""

    assert tool(balance, effect="read").description == "Look up the balance. Returns: In cents."
