import pytest
from apis import Claude, Gemini, Responses
from endpoint import Say, error

from surestep.models.scripted import call
from surestep.state.errors import ModelError

SCHEMA = {"type": "object", "properties": {"steps": {"type": "array"}}, "required": ["steps"]}
PLAN = {"steps": ["查订单"]}


def spelled_out(body):
    return '"required": ["steps"]' in body["messages"][0]["content"]


@pytest.mark.parametrize(
    "said",
    [
        PLAN,
        'Here it is:\n```json\n{"steps": ["查订单"],}\n```\nAnything else?',
        '<think>{"steps": []}</think>The plan is {"steps": ["查订单"]}.',
        call("plan", **PLAN),
    ],
)
def test_one_call_is_enough_and_no_tool_is_forced(serve, said):
    desk = serve([said])
    assert desk.structured(SCHEMA).data == PLAN
    assert not {"tools", "tool_choice"} & desk.requests[0].keys()


@pytest.mark.parametrize("model", ["deepseek:a", "qwen:a"])
def test_providers_known_to_refuse_json_schema_are_not_sent_it(serve, model):
    desk = serve([PLAN], model)
    assert desk.structured(SCHEMA).data == PLAN
    assert "response_format" not in desk.requests[0]
    assert spelled_out(desk.requests[0])


@pytest.mark.parametrize("refusal", [error(400, "参数有误"), error(500, "bad grammar")])
def test_an_endpoint_that_refuses_json_schema_is_sent_it_once(serve, refusal):
    desk = serve(lambda body: refusal if "response_format" in body else PLAN)
    assert desk.structured(SCHEMA).data == desk.structured(SCHEMA).data == PLAN
    assert len(desk.requests) == 3


def test_an_endpoint_that_ignores_json_schema_is_told_it_in_words(serve):
    desk = serve(lambda body: PLAN if '"required"' in body["messages"][-1]["content"] else "Sure!")
    assert [desk.structured(SCHEMA).usage.model_calls for _ in range(2)] == [2, 1]


def test_a_reply_that_does_not_fit_is_sent_back_once_with_the_reason(serve):
    desk = serve(lambda _: {"steps": 3})
    with pytest.raises(ModelError, match="no usable JSON for plan") as caught:
        desk.structured(SCHEMA)
    assert (caught.value.kind, caught.value.usage.model_calls) == ("nonsense", 2)
    assert '3 is not of type "array"' in desk.requests[1]["messages"][-1]["content"]


def test_a_whole_value_inside_a_cut_off_reply_is_not_taken(serve):
    with pytest.raises(ModelError, match="cut off"):
        serve([Say('{"first": {"steps": []}, "steps": ["a', finish="length")]).structured(SCHEMA)


def test_nonsense_from_the_cheap_model_moves_up_to_the_strong_one(serve):
    desk = serve(["Sure!", PLAN], {"default": "openai:strong", "cheap": "openai:cheap"})
    reply = desk.structured(SCHEMA, role="route")
    assert (reply.data, reply.model, reply.usage.model_calls) == (PLAN, "strong", 2)


@pytest.mark.parametrize(
    ("api", "sent"),
    [
        (Responses, lambda body: body["text"]["format"]["schema"]),
        (Claude, lambda body: body["output_config"]["format"]["schema"]),
        (Gemini, lambda body: body["generationConfig"]["responseJsonSchema"]),
    ],
)
def test_each_providers_own_schema_mode_is_used(host, desk, api, sent):
    server = host(api, [PLAN])
    assert desk(api.model).structured(SCHEMA).data == PLAN
    assert [sent(body)["required"] for body in server.requests] == [["steps"]]


def test_claude_is_told_in_words_a_schema_that_its_mode_would_narrow(host, desk):
    server = host(Claude, [{"args": {"a": 1}}, PLAN])
    claude = desk(Claude.model)
    claude.structured({"type": "object", "properties": {"args": {"type": "object"}}})
    claude.structured(SCHEMA)
    assert ["output_config" in body for body in server.requests] == [False, True]
