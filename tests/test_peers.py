"""The benchmarks' own instruments, on a conversation of a few lines."""

from peers.cost import replay
from peers.job import LANGCHAIN, SURESTEP
from peers.meter import Meter
from recordings import Recording
from scripts import Spec

SHELF = {"type": "object", "properties": {"shelf": {"type": "integer"}}}
LOOK = {"name": "get_stock", "arguments": {"shelf": 3}}
MESSAGES = [
    {"role": "user", "content": "What is on shelf 3?"},
    {"role": "assistant", "content": "", "tool_calls": [LOOK]},
    {"role": "tool", "content": '{"count": 7}', "error": False},
    {"role": "assistant", "content": "Seven boxes."},
]
STOCK = Spec("get_stock", "Count what is on a shelf.", SHELF, writes=False)
RECORDING = Recording("r", True, "Be brief.", MESSAGES, [STOCK])


def test_a_conversation_costs_one_call_more_than_with_create_agent():
    assert [replay(s, [RECORDING], list)["r"]["calls"] for s in (SURESTEP, LANGCHAIN)] == [3, 2]


def test_a_tool_that_is_not_on_offer_is_a_miss_and_costs_a_call():
    found = replay(LANGCHAIN.having("tool search"), [RECORDING], list)["r"]
    assert (found["calls"], found["misses"]) == (3, 1)


def test_a_conversation_that_is_stopped_as_a_loop_does_not_count_as_cheap():
    looping = RECORDING._replace(messages=[MESSAGES[0], *MESSAGES[1:3] * 8, MESSAGES[3]])
    assert [len(replay(s, [looping], list)) for s in (SURESTEP, LANGCHAIN)] == [0, 1]


def test_a_repeated_prefix_is_billed_at_a_tenth_until_the_conversation_ends():
    meter, request = Meter(), {"messages": [{"role": "user", "content": "word " * 998}]}
    meter.add(request, "")
    once = meter.counts["prompt tokens"]
    meter.add(request, "")
    assert meter.counts["billed, cold"] == once + round(once / 10)
    meter.new_conversation()
    meter.add(request, "")
    assert (meter.counts["billed, cold"], meter.counts["billed, warm"]) == (once, round(once / 10))
