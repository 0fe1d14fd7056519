import json

import pytest
from endpoint import Raw, Say, events
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage, ToolMessage

from surestep.models.replies import as_message
from surestep.models.scripted import call
from surestep.models.text import AnswerStream, read_call, split_calls, split_reasoning

MARKUP = '<tool_call>{"name": "refund", "arguments": {"amount": 5}}</tool_call>'
both_ways = pytest.mark.parametrize("streamed", [False, True])


def message(streamed=False, finish="stop", **fields):
    if streamed:
        return events({"choices": [{"delta": fields, "finish_reason": finish}]}, done=False)
    return Raw({"choices": [{"message": fields, "finish_reason": finish}]})


def written(arguments, call_id="a", **more):
    return {"id": call_id, "function": {"name": "refund", "arguments": arguments}, **more}


@both_ways
@pytest.mark.parametrize(
    ("arguments", "args"),
    [
        (None, {}),
        ("", {}),
        ({"why": "坏了"}, {"why": "坏了"}),
        (json.dumps('{"amount": 5}'), {"amount": 5}),
        ('```json\n{"amount": 5}\n```', {"amount": 5}),
        ('{"why": "a,}", "ids": [1,],}', {"why": "a,}", "ids": [1]}),
        ('{"why": "two\nlines"}', {"why": "two\nlines"}),
    ],
)
def test_arguments_are_unwrapped_where_that_is_safe(serve, streamed, arguments, args):
    (got,) = serve([message(streamed, tool_calls=[written(arguments)])]).chat().calls
    assert (got.args, got.broken) == (args, "")


@pytest.mark.parametrize(
    "arguments",
    ['{"amount": 5', '{"a": 1}{"a": 2}', "[5]", '{"a": NaN}', '{"a": 1e999}', "[" * 9999],
    ids=lambda text: text[:20],
)
def test_other_arguments_make_a_broken_call_that_can_be_answered(serve, arguments):
    desk = serve([message(True, tool_calls=[written(arguments)]), "Sorry"])
    reply = desk.chat()
    assert [(each.args, bool(each.broken)) for each in reply.calls] == [({}, True)]
    desk.chat(HumanMessage("Hi"), as_message(reply), ToolMessage("bad", tool_call_id="a"))
    assert desk.requests[1]["messages"][1]["tool_calls"][0]["id"] == "a"


@given(st.dictionaries(st.text(), st.text() | st.lists(st.integers()), max_size=3), st.data())
def test_no_cut_off_arguments_are_ever_completed(args, data):
    text = json.dumps(args)
    assert read_call("refund", text).args == args
    assert read_call("refund", text[: data.draw(st.integers(1, len(text) - 1))]).broken


@both_ways
def test_a_call_that_the_server_closed_after_a_cut_is_broken(serve, streamed):
    calls = [written('{"amount": 1}'), written('{"amount": 5}', "b")]
    reply = serve([message(streamed, "length", tool_calls=calls)]).chat()
    assert reply.cut_off
    assert [each.args for each in reply.calls if not each.broken] == [{"amount": 1}]


@both_ways
@pytest.mark.parametrize("call_id", ["", "same"])
def test_empty_and_repeated_ids_are_made_distinct(serve, streamed, call_id):
    calls = [written(f'{{"n": {n}}}', call_id, index=0) for n in (1, 2)]
    desk = serve(lambda _: message(streamed, tool_calls=calls))
    first = desk.chat()
    every = first.calls + desk.chat(HumanMessage("Hi"), as_message(first)).calls
    assert [each.args["n"] for each in every] == [1, 2, 1, 2]
    assert len({each.id for each in every} - {""}) == 4


def test_interleaved_calls_in_a_stream_are_kept_apart(serve):
    pieces = [written('{"n":', "a", index=0), written('{"n":', "b", index=1)]
    pieces += [{"index": n, "function": {"arguments": f"{n}}}"}} for n in (0, 1)]
    stream = events(*({"choices": [{"delta": {"tool_calls": [piece]}}]} for piece in pieces))
    assert [each.args for each in serve([stream]).chat().calls] == [{"n": 0}, {"n": 1}]


@both_ways
def test_content_may_be_a_list(serve, streamed):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    reply = serve([message(streamed, content=[thinking, {"type": "text", "text": "好"}])]).chat()
    assert (reply.reasoning, reply.text) == ("Hm", "好")


def test_streamed_text_comes_in_pieces_without_reasoning_or_markup(serve):
    shown = []
    desk = serve([f"<think>Let me see</think>\n\nI will refund it.\n{MARKUP}"])
    reply = desk.chat(on_text=shown.append)
    assert len(shown) > 1
    assert "".join(shown) == reply.text == "I will refund it."
    assert (reply.reasoning, reply.calls[0].args) == ("Let me see", {"amount": 5})


@given(st.lists(st.sampled_from(["a", " ", "<", "<tool", "好", "`", MARKUP])), st.integers(1, 9))
def test_the_streamed_text_is_the_final_text_however_it_is_split(parts, size):
    whole, shown = "<think>x</think>" + "".join(parts), []
    stream = AnswerStream(shown.append)
    for start in range(0, len(whole), size):
        stream.feed(whole[start : start + size])
    stream.finish(text := split_calls(split_reasoning(whole)[1])[0])
    assert "".join(shown) == text


def test_an_emoji_split_between_events_is_whole(serve):
    shown, halves = [], ("ok \ud83d", "\ude00")
    stream = events(*({"choices": [{"delta": {"content": half}}]} for half in halves))
    assert serve([stream]).chat(on_text=shown.append).text == "".join(shown) == "ok 😀"


@pytest.mark.parametrize(
    ("role", "text"),
    [("decide", f"The mail says `{MARKUP}`."), ("summarize", f"It wrote {MARKUP}")],
)
def test_quoted_markup_is_not_a_call(serve, role, text):
    reply = serve([text]).chat(role=role)
    assert (reply.text, reply.calls) == (text, ())


def test_a_call_is_neither_doubled_nor_dropped_when_markup_is_left_in(serve):
    desk = serve([Say(MARKUP + MARKUP.replace("5", "6"), [call("refund", amount=5)])])
    assert [each.args["amount"] for each in desk.chat().calls] == [5, 6]


def test_a_call_that_the_provider_rejected_comes_back_to_be_corrected(serve):
    rejected = {"code": "tool_use_failed", "failed_generation": '{"name": "refund", "arguments": {'}
    (got,) = serve([Raw({"error": rejected}, 400)]).chat().calls
    assert (got.tool, bool(got.broken)) == ("refund", True)


def test_a_message_is_read_once_whatever_stands_beside_it(serve):
    empty = {"role": "assistant", "content": ""}
    whole = Raw({"choices": [{"message": {"content": "Oslo."}, "delta": empty}]})
    parts = [
        ({"content": "Os"}, "Os"),
        ({"content": "lo."}, "Oslo."),
        (empty, "Oslo."),
        ({}, "Oslo."),
    ]
    stream = events(*({"choices": [{"delta": d, "message": {"content": m}}]} for d, m in parts))
    desk = serve([whole, stream])
    assert [desk.chat().text, desk.chat().text] == ["Oslo."] * 2


@pytest.mark.parametrize(
    "body",
    [[], [1], {"choices": []}, {"choices": "a"}, {"choices": [{"message": {"tool_calls": [1]}}]}],
)
def test_a_garbled_body_is_a_clear_error(serve, body):
    assert "openai:house" in str(serve([Raw(body)], retries=0).failure())
