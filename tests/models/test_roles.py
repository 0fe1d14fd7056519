import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from apis import Claude, Responses
from endpoint import Say, error, events
from langchain_core.messages import HumanMessage, SystemMessage

from surestep.models.prices import Price
from surestep.models.scripted import call
from surestep.state.tokens import count_tokens

PAIR = {"default": "openai:strong", "cheap": "openai:cheap"}
SPARE = {"default": "openai:main", "fallback": "openai:spare"}
COUNTS = {"prompt_tokens": 100_000, "completion_tokens": 1000}


def asked(desk):
    return [request["model"] for request in desk.requests]


def test_each_role_has_its_model_and_the_environment_gives_the_default(serve, monkeypatch):
    monkeypatch.setenv("SURESTEP_MODEL", "openai:usual")
    desk = serve(lambda _: "Hello", {"judge": "openai:stern", "cheap": "ollama:qwen3:4b"})
    for role in ("decide", "judge", "plan", "route", "summarize"):
        desk.chat(role=role)
    assert asked(desk) == ["usual", "stern", "usual", "qwen3:4b", "qwen3:4b"]


def test_an_easy_turn_stays_with_the_cheap_model(serve):
    desk = serve([call("refund"), "Done"], PAIR)
    desk.chat(easy=True)
    desk.chat()
    assert asked(desk) == ["cheap", "strong"]


@pytest.mark.parametrize(
    ("poor", "billed"),
    [(error(400), 1), ("", 2), (call("made_up"), 2), (Say("It is", finish="length"), 2)],
)
def test_the_cheap_model_gives_way_and_what_it_spent_is_counted(serve, poor, billed):
    desk = serve([poor, "Hello"], PAIR)
    reply = desk.chat(easy=True)
    assert (reply.text, reply.model, reply.usage.model_calls) == ("Hello", "strong", billed)


@pytest.mark.parametrize(
    "void",
    [
        Say("It is", finish="length"),
        events({"choices": [{"delta": {"content": "It is"}}]}, done=False),
    ],
)
def test_text_that_was_streamed_and_then_discarded_is_retracted(serve, void):
    shown, drafts = [], []

    def retract():
        drafts.append("".join(shown))
        shown.clear()

    serve([void, "Hello"], PAIR).chat(easy=True, on_text=shown.append, on_retract=retract)
    assert (drafts, "".join(shown)) == (["It is"], "Hello")


def test_the_fallback_serves_an_outage_without_waiting_for_it_each_time(serve):
    desk = serve(lambda body: error(503) if body["model"] == "main" else "Hello", SPARE, retries=1)
    assert [desk.chat().model, desk.chat().model] == ["spare", "spare"]
    assert asked(desk) == ["main", "main", "spare", "spare"]


def test_the_main_model_returns_after_an_outage(serve, monkeypatch):
    monkeypatch.setattr("surestep.models.model._OUTAGE", 0)
    desk = serve([error(503), "One", "Two"], SPARE, retries=0)
    assert [desk.chat().model, desk.chat().model] == ["spare", "main"]


@pytest.mark.parametrize("fault", [error(401), error(400, "maximum context length"), error(400)])
def test_the_fallback_does_not_hide_a_fault_that_needs_fixing(serve, fault):
    desk = serve([fault, "Hello"], SPARE)
    desk.failure()
    assert asked(desk) == ["main"]


def test_when_both_fail_the_error_names_both(serve):
    fault = serve(lambda _: error(503), SPARE, retries=0).failure()
    assert "openai:main" in str(fault)
    assert "openai:spare" in str(fault)


@pytest.mark.parametrize(
    "cached",
    [{"prompt_tokens_details": {"cached_tokens": 60_000}}, {"prompt_cache_hit_tokens": 60_000}],
)
def test_cached_tokens_are_counted_apart_and_cost_less(serve, cached):
    prices = {"house": Price(input=1, output=10, cached=0.1)}
    usage = serve([Say("Hello", usage=COUNTS | cached)], prices=prices).chat().usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (100_000, 60_000, 1000)
    assert usage.cost == pytest.approx(0.04 + 0.006 + 0.01)


STORED = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 30_000}
SPLIT = {"ephemeral_5m_input_tokens": 20_000, "ephemeral_1h_input_tokens": 10_000}
OWN = {"claude-sonnet-5-5": Price(input=1, output=1, cache_write=10, cache_write_1h=100)}


@pytest.mark.parametrize(
    ("usage", "prices", "cost"),
    [
        (STORED, {}, 0.075),
        (STORED | {"cache_creation": SPLIT}, {}, 0.05 + 0.04),
        (STORED | {"cache_creation": SPLIT}, OWN, 0.2 + 1),
    ],
)
def test_claude_is_asked_to_cache_and_its_writes_are_priced(host, desk, usage, prices, cost):
    server = host(Claude, [Say("Hello", usage=usage)])
    claude = desk("anthropic:claude-sonnet-5-5", prices=prices)
    assert claude.chat(SystemMessage("Be kind"), HumanMessage("Hi")).usage.cost == pytest.approx(
        cost
    )
    (body,) = server.requests
    assert body["cache_control"] == body["system"][0]["cache_control"] == {"type": "ephemeral"}


def test_openais_cache_writes_are_priced(host, desk):
    details = {"cached_tokens": 0, "cache_write_tokens": 10_000}
    usage = {"input_tokens": 10_000, "output_tokens": 0, "input_tokens_details": details}
    host(Responses, [Say("Hello", usage=usage)])
    assert desk(Responses.model).chat().usage.cost == pytest.approx(0.025)


def test_a_well_known_model_has_a_price_and_a_window(serve):
    desk = serve([Say("Hello", usage=COUNTS)], "openai:gpt-4o-mini")
    assert desk.chat().usage.cost == pytest.approx(0.015 + 0.0006)
    assert (desk.models.unpriced(), desk.models.window()) == ([], 128_000)


def test_an_unknown_price_is_not_taken_for_free(serve):
    desk = serve(["Hello"], {"default": "openai:house", "cheap": "ollama:small"})
    assert desk.chat().usage.cost is None
    assert desk.models.unpriced() == ["openai:house"]


def test_usage_is_estimated_when_the_endpoint_reports_none(serve):
    desk = serve([Say("好的", usage={"prompt_tokens": 0})])
    assert 300 < desk.chat(HumanMessage("请把这个订单全额退款" * 50)).usage.input_tokens < 600


def test_chinese_is_not_counted_at_four_characters_a_token():
    assert count_tokens("请把这个订单全额退款给客户") >= 9
    assert 8 <= count_tokens("Please refund this order in full to the customer.") <= 14


def test_one_set_of_models_serves_many_loops_and_threads(serve):
    desk = serve(lambda body: body["messages"][0]["content"], retries=0)
    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(lambda n: desk.chat(HumanMessage(str(n))).text, range(24)))
    assert texts == [str(n) for n in range(24)]


def test_a_call_to_an_endpoint_loads_no_heavy_library_and_ends_cleanly(serve):
    serve(["Hello"])
    program = """
import asyncio, sys
from langchain_core.messages import HumanMessage
from surestep.models.roles import Models
from surestep.state.settings import Settings
print(asyncio.run(Models("ollama:a", Settings()).chat("decide", [HumanMessage("Hi")])).text)
heavy = {"langchain", "anthropic", "openai", "genai_prices", "gguf", "xllamacpp", "tiktoken"}
print(sorted(heavy & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Hello\n[]\n", "")
