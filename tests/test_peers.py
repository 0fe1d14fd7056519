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
    assert [replay(s, [RECORDING])["calls"] for s in (SURESTEP, LANGCHAIN)] == [3, 2]


def test_a_tool_that_is_not_on_offer_is_a_miss_and_costs_a_call():
    found = replay(LANGCHAIN.having("tool search"), [RECORDING])
    assert (found["calls"], found["tool on offer, %"]) == (3, 0)


def test_a_repeated_prefix_is_billed_at_a_tenth_until_the_conversation_ends():
    meter, request = Meter(), {"messages": [{"role": "user", "content": "word " * 998}]}
    meter.add(request, "")
    once = meter.counts["prompt tokens"]
    meter.add(request, "")
    meter.new_conversation()
    meter.add(request, "")
    assert meter.counts["billed, cold"] == 2 * once + round(once / 10)
    assert meter.counts["billed, warm"] == once + 2 * round(once / 10)
