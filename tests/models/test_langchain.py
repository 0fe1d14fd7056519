import asyncio
from dataclasses import replace

import pytest
from apis import Claude, Responses
from endpoint import Say, error, events
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.graph import START, MessagesState, StateGraph

from surestep.models import providers
from surestep.models.replies import as_message
from surestep.models.scripted import ScriptedModel, call
from surestep.state.calls import Call

KEY = "my-very-private-key"
HI = [HumanMessage("Hi")]


def chat_openai(url):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="house", base_url=url, api_key=KEY, max_retries=0, temperature=0.7)


def graph(models):
    async def work(state):
        await models.structured("plan", HI, {"type": "object"})
        await models.chat("summarize", HI)
        await models.structured("decide", HI, {"type": "object"})
        await models.chat("decide", HI)

    return StateGraph(MessagesState).add_node(work).add_edge(START, "work").compile()


def watch(models, **config):
    async def collect():
        stream = graph(models).astream({"messages": []}, config, stream_mode="messages")
        return [message async for message, _ in stream]

    return asyncio.run(collect())


@pytest.mark.parametrize("model", ["openai:house", chat_openai])
def test_a_servers_clients_see_only_the_agents_own_turn(serve, model):
    desk = serve([{"a": 1}, "A summary", {"b": 2}, "It is refunded."], model)
    assert "".join(message.text for message in watch(desk.models)) == "It is refunded."


def test_tracers_see_every_call_and_never_the_key(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    tracer = RunCollectorCallbackHandler()
    watch(serve([{}, "Sum", {}, error(503, f"Busy for {KEY}"), "Done"]).models, callbacks=[tracer])
    runs = tracer.traced_runs[0].child_runs[0].child_runs
    assert [run.name for run in runs] == ["plan", "summarize", "decide", "decide", "decide"]
    assert runs[0].extra["metadata"]["ls_model_name"] == "house"
    assert "Busy" in runs[3].error
    assert KEY not in str([(r.serialized, r.extra, r.inputs, r.outputs, r.error) for r in runs])


@pytest.mark.parametrize("api", [Responses, Claude])
def test_a_key_that_a_provider_quotes_reaches_no_tracer(host, desk, monkeypatch, api):
    host(api, [{}, "Sum", {}, error(503, f"Busy for {KEY}"), "Done"])
    monkeypatch.setenv(f"{api.prefix}_API_KEY", KEY)
    tracer = RunCollectorCallbackHandler()
    watch(desk(api.model).models, callbacks=[tracer])
    runs = tracer.traced_runs[0].child_runs[0].child_runs
    assert "Busy" in runs[3].error
    assert KEY not in str([(r.serialized, r.extra, r.inputs, r.outputs, r.error) for r in runs])


def test_a_model_object_keeps_its_settings_and_works_from_one_loop_after_another(serve):
    desk = serve(lambda _: call("refund", amount=5), chat_openai)
    assert [desk.chat().calls[0].args for _ in range(3)] == [{"amount": 5}] * 3
    assert desk.requests[0]["temperature"] == 0.7


def test_langchain_is_not_left_to_complete_a_cut_off_call(serve):
    piece = {"index": 0, "id": "a", "function": {"name": "refund", "arguments": '{"amount": 5'}}
    stream = events({"choices": [{"delta": {"role": "assistant", "tool_calls": [piece]}}]})
    (got,) = serve([stream], chat_openai).chat(on_text=print).calls
    assert (got.args, bool(got.broken)) == ({}, True)


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (error(401, f"Bad {KEY}"), "auth"),
        (error(400, "maximum context length is 4096"), "overflow"),
        (error(429, retry_after=3600), "unreachable"),
        (Say(delay=30), "unreachable"),
    ],
)
def test_the_faults_of_a_model_object_have_the_same_kinds(serve, reply, kind):
    fault = serve([reply], chat_openai, timeout=1 if reply.delay else None, retries=0).failure()
    assert fault.kind == kind
    assert KEY not in str(fault)


def test_openai_itself_is_called_with_tools_streams_and_schemas(serve, desk, monkeypatch):
    endpoint = serve([call("refund", amount=5), "Hello there", {"a": 1}]).endpoint
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    moved = replace(providers.PROVIDERS["openai"], url=endpoint.url)
    monkeypatch.setitem(providers.PROVIDERS, "openai", moved)
    openai, shown = desk("openai:house", retries=0), []
    assert openai.chat().calls[0].args == {"amount": 5}
    assert openai.chat(on_text=shown.append).text == "".join(shown) == "Hello there"
    assert openai.structured({"type": "object"}).data == {"a": 1}
    assert "x-stainless-lang" in endpoint.headers[0]


def test_a_plain_model_gives_data_and_says_that_it_has_no_tools(desk):
    plain = desk(GenericFakeChatModel(messages=iter(['{"a": 1}'])))
    assert plain.structured({"type": "object"}).data == {"a": 1}
    assert "cannot call tools" in str(plain.failure())


def test_signed_thinking_blocks_return_to_the_model(desk):
    block = {"type": "thinking", "thinking": "Hm", "signature": "s"}
    said = AIMessage([block, {"type": "text", "text": "Hello"}])
    prompts = []

    class Thinker(GenericFakeChatModel):
        def _generate(self, messages, *args, **kwargs):
            prompts.append(messages)
            return super()._generate(messages, *args, **kwargs)

    thinker = desk(Thinker(messages=iter([said, "Bye"])))
    thinker.chat(*HI, as_message(thinker.chat(tools=())), *HI, tools=())
    assert prompts[1][1].content == said.content


@pytest.mark.parametrize("on_text", [None, print])
def test_the_scripted_model_plays_each_role_and_keeps_its_prompts(desk, on_text):
    calls = [call("refund", amount=5), Call(tool="refund", broken="cut")]
    model = ScriptedModel([calls, "退款完成 ok"], plan=lambda messages: {"saw": messages[0].text})
    scripted = desk(model)
    assert scripted.structured({"type": "object"}).data == {"saw": "Make a plan"}
    first = scripted.chat(on_text=on_text).calls
    assert [(each.args, bool(each.broken)) for each in first] == [
        ({"amount": 5}, False),
        ({}, True),
    ]
    assert scripted.chat(on_text=on_text).text == "退款完成 ok"
    assert (model.prompts[1].role, model.prompts[1].tools) == ("decide", ["refund"])
    assert "no reply left for decide" in str(scripted.failure())
    assert "no script for judge" in str(scripted.failure(role="judge"))
