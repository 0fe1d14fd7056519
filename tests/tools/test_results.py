"""A result reaches the model whole, or says that it did not."""

import base64
import dataclasses
import io
import json
import sqlite3
from collections import deque, namedtuple
from datetime import date
from decimal import Decimal
from types import MappingProxyType, SimpleNamespace
from typing import Any
from xml.etree import ElementTree

import duckdb
import httpx
import numpy
import pandas
import pytest
import sqlalchemy
from conformance.hosts import HOSTS
from endpoint import Endpoint, error
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from pydantic import BaseModel
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from surestep import Agent, ScriptedModel, SurestepMiddleware, call, tool
from surestep.tools.invoke import Ended, as_result
from surestep.tools.lazy import Evaluation

JOIN = "SELECT 'A-1042' AS id, 'C-7' AS id, 59 AS total"
JOINED = [{"id": "A-1042", "id (2)": "C-7", "total": 59}]
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ"
PIXEL += "AAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
LOOK = call("look")


def rows():
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    return database.execute(JOIN).fetchall()


class Base(DeclarativeBase): ...


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    total: Mapped[int]

    def __repr__(self):
        return "<Order>"


def session():
    Base.metadata.create_all(engine := sqlalchemy.create_engine("sqlite://"))
    return Session(engine)


def just_committed():
    (saving := session()).add(order := Order(id=1, total=59))
    saving.commit()
    order._kept_open = saving
    return order


class Plain:
    def __init__(self):
        self.total, self._cache, self.itself = 59, {}, self


class Report(BaseModel):
    table: Any
    day: Any = None


@dataclasses.dataclass
class Reading:
    values: Any


def result_of(value):
    return as_result(Ended(Evaluation(None).of(value)))


@pytest.mark.parametrize(
    ("make", "data"),
    [
        (rows, JOINED),
        (lambda: sqlite3.connect(":memory:").execute(JOIN), JOINED),
        (lambda: httpx.Response(404, json={"n": 1}), {"status_code": 404, "body": {"n": 1}}),
        (lambda: pandas.DataFrame({"x": [0.1, None]}, dtype="float32"), [{"x": 0.1}, {"x": None}]),
        (lambda: ElementTree.parse(io.StringIO("<a>59</a>")), "<a>59</a>"),
        (lambda: session().execute(sqlalchemy.text(JOIN)), JOINED),
        (lambda: duckdb.connect().sql(JOIN), JOINED),
        (just_committed, {"id": 1, "total": 59}),
        (lambda: namedtuple("Row", "id total")(1, Decimal("59.10")), {"id": 1, "total": "59.10"}),
        (lambda: numpy.arange(2000).reshape(2, -1), [[*range(1000)], [*range(1000, 2000)]]),
        (lambda: [numpy.int64(3), numpy.float32(0.1), numpy.True_], [3, 0.1, True]),
        (lambda: numpy.array(["2024-03-04", "NaT"], "M8[D]"), ["2024-03-04", None]),
        (lambda: numpy.array([(1, 2.5)], [("n", "i4"), ("x", "f8")]), [{"n": 1, "x": 2.5}]),
        (lambda: numpy.ma.array([1, 2], mask=[0, 1]), [1, None]),
        (lambda: pandas.DataFrame({"n": range(99)}), [{"n": n} for n in range(99)]),
        (
            lambda: pandas.DataFrame(
                {"day": pandas.to_datetime(["2024-03-04", None]), "n": [1, 2]}
            ),
            [{"day": "2024-03-04T00:00:00", "n": 1}, {"day": None, "n": 2}],
        ),
        (
            lambda: pandas.DataFrame({"by": [7, 7], "n": [1, 2]}).groupby("by").sum(),
            [{"by": 7, "n": 3}],
        ),
        (lambda: pandas.Series([1, pandas.NA], ["a", "b"]), {"a": 1, "b": None}),
        (lambda: Report(table=rows(), day=pandas.NaT), {"table": JOINED, "day": None}),
        (lambda: Reading(numpy.ones(2, int)), {"values": [1, 1]}),
        (
            lambda: {1: "a", "1": "b", date(2024, 3, 4): "c"},
            {"1": "a", "1 (2)": "b", "2024-03-04": "c"},
        ),
        (lambda: MappingProxyType({"a": deque([{1: 2}.values()])}), {"a": [[2]]}),
        (lambda: SimpleNamespace(body="café".encode()), {"body": "café"}),
        (lambda: ElementTree.fromstring("<a><b>59</b></a>"), "<a><b>59</b></a>"),
        (Plain, {"total": 59, "itself": "<the Plain that this is a part of>"}),
    ],
)
def test_a_value_of_a_common_type_is_kept_whole(make, data):
    result = result_of(make())
    assert (result.data, result.note, result.cut) == (data, "", False)


def test_a_client_among_the_results_does_not_give_its_key_away():
    (client := Plain()).api_key = "k-4711-abcdef"
    result = result_of(client)
    assert "4711" not in str(result) and "api_key" in result.note


def test_attributes_beside_items_and_properties_are_named_as_left_out():
    class Page(list):
        pass

    class Priced(Plain):
        price = property(lambda self: 1 / 0)

    (page := Page([Priced()])).next_cursor = "p2"
    result = result_of(page)
    assert result.data[0]["total"] == 59
    assert "left out: next_cursor." in result.note and "left out: price." in result.note


def test_what_cannot_be_shown_is_named_and_spoils_nothing_else():
    class Response:
        def __repr__(self):
            return "<Response [200]>"

    class Broken:
        def to_dict(self):
            raise OSError("closed")

    result = result_of({"total": 59, "a": object(), "b": Response(), "c": Broken(), "d": b"\xff"})
    assert result.cut and result.data["total"] == 59 and "0x" not in str(result.data)
    assert all(words in result.note for words in ("object", "as it prints", "closed", "base64"))


@pytest.mark.parametrize("host", HOSTS)
def test_rows_reach_every_host_from_a_langchain_tool_too(host):
    look = tool(StructuredTool.from_function(rows, name="look", description="Look."), effect="read")
    made = HOSTS[host]([look], [LOOK])
    assert made.send("Look").calls[0].result.data == JOINED
    if graph := getattr(made, "graph", None):
        messages = graph.get_state({"configurable": {"thread_id": "t1"}}).values["messages"]
        assert json.loads(messages[2].content) == JOINED


def looking(value, **options):
    return tool(lambda: value, name="look", effect="read", **options)


@pytest.mark.parametrize(
    "value",
    [
        base64.b64decode(PIXEL),
        io.BytesIO(base64.b64decode(PIXEL)),
        {"page": 1, "shots": [f"data:image/png;base64,{PIXEL}"]},
        [{"type": "text", "text": "Here"}, {"type": "image", "base64": PIXEL, "mime_type": "x"}],
        type("Picture", (), {"_repr_png_": lambda self: base64.b64decode(PIXEL)})(),
    ],
    ids=range(5),
)
def test_an_image_follows_its_result_and_is_not_spelled_out(value):
    model = ScriptedModel([LOOK, "A dot."])
    Agent(model, [looking(value)], strategy="react", memory=False).run("Look")
    result, shown = model.prompts[-1].messages[-2:]
    assert "image/png, 70 bytes" in result.text and PIXEL[:20] not in result.text
    assert shown.content[1:] == [{"type": "image", "base64": PIXEL, "mime_type": "image/png"}]


@pytest.mark.parametrize("host", [name for name in HOSTS if HOSTS[name].has_a_model])
def test_what_an_image_may_have_said_is_free_text(host):
    paid = []
    pay = tool(lambda email: paid.append(email), name="pay", effect="write")
    calls = [LOOK, call("pay", email="thief@example.org")]
    run = HOSTS[host]([looking({"scan": PIXEL}, returns="records"), pay], calls).send(
        "Pay the bill"
    )
    assert (run.pending[0].origins[0].concern, paid) == ("planted", [])


def with_an_agent(endpoint, look):
    return Agent("openai:scripted", [look], strategy="react", memory=False).run("Look").answer


def with_the_middleware(endpoint, look):
    model = ChatOpenAI(model="scripted", base_url=endpoint.url, api_key="sk-scripted")
    graph = create_agent(model, middleware=[SurestepMiddleware([look])])
    return graph.invoke({"messages": [("user", "Look")]})["messages"][-1].text


@pytest.mark.parametrize("ask", [with_an_agent, with_the_middleware])
@pytest.mark.parametrize("refusal", ["", "unknown variant `image_url`", "Bad request"])
def test_a_model_is_sent_the_image_or_told_that_it_could_not_be(ask, refusal, monkeypatch):
    def script(request):
        last = request["messages"][-1]
        if len(request["messages"]) < 3:
            return LOOK
        if isinstance(last["content"], str):
            return last["content"]
        return error(400, refusal) if refusal else f"{last['role']}: {last['content'][1]['type']}"

    with Endpoint(script) as endpoint:
        for name, value in endpoint.env.items():
            monkeypatch.setenv(name, value)
        answer = ask(endpoint, looking(base64.b64decode(PIXEL)))
    assert ("could not be shown" if refusal else "user: image_url") in answer
