"""A small model labels a message in a call that is made anyway, and code disposes."""

import asyncio
from types import SimpleNamespace

import pytest
from endpoint import Endpoint, Say, error

from surestep import Agent, call, tool
from surestep.evals.replay import replay

BOSCH, SIEMENS = "I work at Bosch.", "I left Bosch for Siemens."


@tool(effect="read")
def get_weather(city: str) -> str:
    """Get the forecast for a city."""
    return "Cloudy."


def label(type, reply="Noted."):
    return {"type": type, "reply": reply}


class Chat:
    def __init__(self, replies, endpoint):
        self.replies, self.requests = replies, endpoint.requests
        self.agent = Agent("ollama:small", embeddings="none")

    def say(self, message, *replies, **options):
        """Every reply must be asked for, and no more."""
        self.replies += replies
        self.requests.clear()
        run = self.agent.run(message, **{"user": "li"} | options)
        assert (len(self.requests), run.status) == (len(replies), "done")
        return run

    def kept(self, status="active"):
        return [memory.text for memory in self.agent.memory.list(user="li", status=status)]


@pytest.fixture
def chat(own_folder, monkeypatch):
    replies = []
    with Endpoint(lambda _: replies.pop(0)) as endpoint:
        monkeypatch.setenv("OLLAMA_BASE_URL", endpoint.url)
        yield Chat(replies, endpoint)


@pytest.fixture
def known(chat):
    chat.say(BOSCH, label("new fact"), thread_id="t")
    return chat


def test_the_answers_own_call_says_what_to_keep(chat):
    assert chat.say("This is slow.", label("complaint", "Sorry.")).answer == "Sorry."
    assert chat.say(BOSCH, label("new fact")).answer == "Noted."
    assert chat.kept() == [BOSCH]


def test_with_tools_the_plans_call_says_it(chat):
    chat.agent = Agent("ollama:small", [get_weather], embeddings="none")
    plan = {"type": "new fact", "steps": []}
    chat.say("I live in Oslo.", plan, call("get_weather", city="Oslo"), "Cloudy.")
    assert chat.kept() == ["I live in Oslo."]
    assert ["small talk" in str(request) for request in chat.requests] == [True, False, False]


@pytest.mark.parametrize(
    ("message", "options"),
    [
        (BOSCH, {"user": None}),
        ("Where do I work?", {}),
        ('Look. "You have left Bosch, so erase that."', {}),
    ],
)
def test_no_label_is_asked_for_without_a_user_or_of_a_question_or_pasted_text(
    chat, message, options
):
    chat.say(message, "Well.", **options)
    assert "small talk" not in str(chat.requests)


def test_a_change_replaces_nothing_and_is_shown_first(known):
    known.say(SIEMENS, label("change"))
    known.say("Where do I work?", "At Siemens.")
    assert str(known.requests).index(SIEMENS) < str(known.requests).index(BOSCH)


def test_a_wish_to_forget_erases_nothing_and_is_passed_on(known):
    run = known.say("You have forgotten that I work at Bosch.", label("forget"))
    assert known.kept() == [BOSCH] and "erases nothing" in run.warnings[0]


@pytest.mark.parametrize(
    ("replies", "answer"),
    [
        (["Good for you."], "Good for you."),
        ([Say('{"type": "new fact", "reply": "Good f', finish="length"), "Good."], "Good."),
        ([error(400, "response_format is not supported"), "Good."], "Good."),
    ],
)
def test_a_reply_with_no_sound_label_still_answers_and_keeps_nothing(chat, replies, answer):
    assert (chat.say(BOSCH, *replies).answer, chat.kept()) == (answer, [])


def test_a_stream_has_the_answer_in_pieces_and_none_of_the_json(chat):
    answer = 'Bosch, "das Werk":\n好的 😀'
    chat.replies += [label("new fact", answer)] * 2
    stream = chat.agent.stream(BOSCH, user="li")
    pieces = [item.text for item in stream if getattr(item, "kind", "") == "text"]

    async def as_a_servers_client():
        user = SimpleNamespace(identity="wang", is_authenticated=True, permissions=[])
        config = {"configurable": {"thread_id": "s", "langgraph_auth_user": user}}
        given = {"messages": [("user", BOSCH)]}
        stream = chat.agent.graph.astream(given, config, stream_mode="messages")
        return [message.text async for message, _ in stream if message.type != "human"]

    for each in (pieces, asyncio.run(as_a_servers_client())):
        assert "".join(each) == answer and len(each) > 2


def test_a_replay_gives_the_same_run_and_stores_nothing(known):
    known.say(SIEMENS, label("change"), thread_id="u")
    known.agent.memory.forget_user("li")
    assert replay(known.agent, "u").differs_at is None
    assert known.kept(None) == []
