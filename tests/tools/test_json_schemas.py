"""Parameters by a JSON schema, of any draft."""

import pytest
from langchain_core.tools import StructuredTool

from surestep import UsageError, tool

DRAFTS = [f"http://json-schema.org/draft-0{number}/schema#" for number in (3, 4, 6, 7)]
DRAFTS += [f"https://json-schema.org/draft/{name}/schema" for name in ("2019-09", "2020-12")]
DRAFTS += ["http://json-schema.org/schema#", None]


def declared(schema):
    return tool(lambda **args: args, name="find", effect="read", parameters=schema).parameters


def takes(parameters, **args):
    try:
        return parameters.validate(args).values == args
    except ValueError:
        return False


def test_every_price_is_a_multiple_of_a_cent():
    prices = declared({"properties": {"price": {"type": "number", "multipleOf": 0.01}}})
    assert all(takes(prices, price=cents / 100) for cents in range(10_001))
    assert not takes(prices, price=19.991)


@pytest.mark.parametrize("draft", DRAFTS)
def test_each_drafts_spellings_are_read_whichever_draft_is_named(draft):
    for field, good, bad in [
        ({"pattern": r"^\p{L}+$"}, "Bergé", "B3"),
        ({"pattern": r"^\d+$"}, "12", "12\n"),
        ({"pattern": r"^[\w-.]+\Z"}, "a-b.c", "a b"),
        ({"pattern": r"^.{2,100000}$"}, "ab", "a"),
        ({"pattern": r"^[a-z&&\uD83D\uDE00]+$"}, "a&😀", "1"),
        ({"pattern": r"^(?<year>\d+)-\k<year>$"}, "7-7", "7-8"),
        ({"patternProperties": {r"^[\w-.]+$": {"type": "string"}}}, {"a-b": ""}, {"a-b": 1}),
        ({"$ref": "#/components/schemas/Note"}, None, 1),
        ({"type": "dict", "properties": {"a": {"type": "STRING"}}}, {"a": ""}, {"a": 1}),
        ({"minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"exclusiveMaximum": 10**30}, 10**30 - 1, 10**30),
        ({"items": [{"type": "string"}], "additionalItems": False}, ["a"], ["a", "b"]),
        ({"type": "string", "nullable": True}, None, 1),
        ({"type": "string", "format": "date", "examples": "x", "title": None}, "soon", 1),
        ({"properties": {"a": {"type": "any", "required": True}}}, {"a": 1}, {}),
        (
            {"allOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]},
            {"a": 1, "b": 2},
            {"c": 3},
        ),
        ({"properties": {"a": {}}, "required": ["b"]}, {"b": 1}, {"a": 1}),
        ({"dependencies": {"a": ["b"]}}, {"a": 1, "b": 2}, {"a": 1}),
        ({"$ref": "#/definitions/a~1b%20c"}, {"n": 1}, {"n": 1, "m": 2}),
    ]:
        schema = {"properties": {"x": field}, "definitions": {"a/b c": {"properties": {"n": {}}}}}
        schema["components"] = {"schemas": {"Note": {"type": "string", "nullable": True}}}
        parameters = declared(schema | ({"$schema": draft} if draft else {}))
        assert (takes(parameters, x=good), takes(parameters, x=bad)) == (True, False), field


def test_a_composed_schema_is_shown_as_one_object_and_checked_as_it_was_written():
    by = [{"properties": {key: {"type": "string"}}, "required": [key]} for key in ("id", "mail")]
    page = {"$anchor": "page", "properties": {"size": {"default": 20}}}
    shop = {
        "properties": {"shop": {"type": "string"}, "page": {"$ref": "#page"}},
        "required": ["shop"],
    }
    parameters = declared(
        {"allOf": [{"$ref": "#/$defs/shop"}], "oneOf": by, "$defs": {"shop": shop, "page": page}}
    )
    assert parameters.names == ["shop", "page", "id", "mail"]
    assert not parameters.schema.keys() & {"allOf", "oneOf"}
    assert parameters.schema["description"] == "Give id; or mail."
    complete = parameters.validate({"shop": "a", "id": "1", "page": {}}).complete
    assert complete["page"] == {"size": 20}
    assert not takes(parameters, shop="a") and not takes(parameters, shop="a", id="1", mail="m")


def test_a_fault_is_named_at_its_place():
    line = {"type": "object", "properties": {"count": {"minimum": 1}}}
    parameters = declared({"properties": {"line": {"anyOf": [line, {"type": "null"}]}}})
    with pytest.raises(ValueError, match=r"line\.count: 0 is less than the minimum of 1"):
        parameters.validate({"line": {"count": 0}})


@pytest.mark.parametrize(
    "field", [{"type": "text"}, {"pattern": "("}, {"$ref": "#/nowhere"}, {"$ref": "other.json"}]
)
def test_a_faulty_schema_of_ones_own_is_refused_and_anothers_is_mended(field, caplog):
    schema = {"type": "object", "properties": {"x": field, "y": {"type": "integer"}}}
    with pytest.raises(UsageError, match=r"properties\.x"):
        declared(schema)
    theirs = StructuredTool(name="find", description="Find.", args_schema=schema, func=print)
    parameters = tool(theirs, effect="read").parameters
    assert takes(parameters, x=1, y=2) and not takes(parameters, y="two")
    assert parameters.schema["properties"]["x"] == {} and "properties.x" in caplog.text


def test_a_function_with_no_default_of_its_own_gets_the_schemas():
    schema = {"properties": {"size": {"default": 20}, "text": {}}}
    made = tool(lambda size, text: size, name="find", effect="read", parameters=schema)
    assert made.parameters.validate({"text": "a"}).values == {"size": 20, "text": "a"}
    assert not takes(made.parameters)
