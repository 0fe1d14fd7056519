"""The command with a person at a real terminal."""

from pathlib import Path

import pytest
from command import Terminal, surestep, wait_until
from desk import TASK, effects, write_agent

PROMPT = "refund: [y] approve  [e] edit  [n] reject  [l] later > "
CTRL_C, CTRL_D = "\x03", "\x04"
PLAN = "plan={'steps': [{'tool': 'get_order'}, {'tool': 'refund', 'purpose': '退款'}]}"
SLOW_MODEL = """
import asyncio
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

class Slow(FakeListChatModel):
    def bind_tools(self, tools):
        return self

    async def _astream(self, *args, **options):
        for piece in self.responses:
            yield ChatGenerationChunk(message=AIMessageChunk(piece))
            while Path("hold").exists():
                await asyncio.sleep(0.02)

agent = make(model=Slow(responses=["订单在路上。", "明天送到。"]), strategy="react")
graph = agent.graph
"""
COUNTING = """
from surestep import ToolContext

@tool(effect="read")
def count(ctx: ToolContext) -> int:
    "Count the shelves."
    ctx.progress("3 of 8\\n\\x1b]0;shelves\\x07")
    while Path("hold").exists():
        time.sleep(0.02)
    return 8

agent = Agent(ScriptedModel([call("count"), "Eight."]), [count], strategy="react")
graph = agent.graph
"""


@pytest.fixture
def hold():
    """While this file is there, a refund or the slow model waits half way."""
    Path("hold").touch()
    return Path("hold")


def test_the_plan_and_the_call_show_while_it_runs(hold):
    write_agent(PLAN)
    with Terminal("run", TASK) as terminal:
        terminal.sees("Plan: get_order → refund").sees("✓ get_order").sees("amount = 59")
        terminal.sees("from a result (get_order.total)").sees(PROMPT)
        assert effects() == []
        terminal.types("y\n").sees("● get_order").sees("○ refund  退款").sees(" refund(order_id=")
        hold.unlink()
        assert terminal.sees("✓ refund").sees("Refunded.").sees("1 write").ends() == 0
    assert effects() == ["refund A-1042 59"]


def test_a_tools_progress_shows_while_it_works_with_its_control_codes_spelt_out(hold):
    write_agent(after=COUNTING)
    with Terminal("run", "Count the shelves") as terminal:
        terminal.sees("count  3 of 8 \\u001b]0;shelves\\u0007")
        hold.unlink()
        assert terminal.sees("✓ count()").sees("Eight.").ends() == 0
    assert b"\x1b]0;" not in terminal.raw


def test_the_answer_shows_as_it_is_written(hold):
    write_agent(after=SLOW_MODEL)
    with Terminal("run", "我的订单呢？") as terminal:
        assert "明天" not in terminal.sees("┆ 订单在路上。").text
        hold.unlink()
        assert terminal.sees("\n订单在路上。明天送到。").ends() == 0


def test_neither_enter_nor_what_was_typed_ahead_approves():
    write_agent()
    with Terminal("run", TASK) as terminal:
        terminal.types("y\n").sees(PROMPT).types("\n").sees(PROMPT).types("n\n")
        terminal.sees("Reason (optional) > ").types("太晚了\n").sees("refund rejected").sees(
            "太晚了"
        )
        terminal.ends()
    assert effects() == []


def test_an_edit_is_checked_and_asked_again():
    write_agent()
    with Terminal("run", TASK) as terminal:
        for amount in ("lots", "30"):
            terminal.sees(PROMPT).types("e\n").sees("order_id (Enter keeps it) > ").types("\n")
            terminal.sees("amount (Enter keeps it) > ").types(f"{amount}\n")
            terminal.sees("note (Enter keeps it) > ").types("\n")
        assert terminal.ends() == 0
    assert ("bad arguments" in terminal.text, effects()) == (True, ["refund A-1042 30"])


@pytest.mark.parametrize("keys", ["l\n", CTRL_C, CTRL_D], ids=["later", "ctrl-c", "ctrl-d"])
def test_leaving_the_prompt_leaves_the_request_for_resume(keys):
    write_agent()
    with Terminal("run", TASK, "--thread", "t") as terminal:
        assert terminal.sees(PROMPT).types(keys).sees("surestep approve").ends() == 3
    with Terminal("resume", "t") as terminal:
        assert terminal.sees(PROMPT).types("y\n").ends() == 0
    assert effects() == ["refund A-1042 59"]


def test_json_asks_nothing_even_at_a_terminal():
    write_agent()
    with Terminal("run", TASK, "--json") as terminal:
        assert terminal.sees('"status": "paused"').ends() == 3


def test_ctrl_c_while_the_model_writes_leaves_the_run_resumable(hold):
    write_agent(after=SLOW_MODEL)
    with Terminal("run", "我的订单呢？", "--thread", "t") as terminal:
        assert terminal.sees("┆ ").types(CTRL_C).sees("surestep resume t").ends() == 130
    hold.unlink()
    assert surestep("resume", "t")[:2] == (0, "订单在路上。明天送到。\n")


def test_ctrl_c_lets_a_write_end_and_resume_does_not_repeat_it(hold):
    write_agent()
    with Terminal("run", TASK, "--thread", "t") as terminal:
        terminal.sees(PROMPT).types("y\n").sees(" refund(order_id=")
        wait_until(effects)
        terminal.types(CTRL_C).sees("Letting the call end")
        hold.unlink()
        assert terminal.sees("surestep resume t").ends() == 130
    assert (surestep("resume", "t").code, effects()) == (0, ["refund A-1042 59"])


def test_a_second_ctrl_c_leaves_at_once_and_the_write_is_then_a_doubt(hold):
    write_agent()
    with Terminal("run", TASK, "--thread", "t") as terminal:
        terminal.sees(PROMPT).types("y\n").sees(" refund(order_id=")
        wait_until(effects)
        assert terminal.types(CTRL_C).sees("Letting the call end").types(CTRL_C).ends() == 130
    (request,) = surestep("resume", "t", "--json").json["pending"]
    assert (request["kind"], effects()) == ("doubt", ["refund A-1042 59"])


def test_stop_ends_a_run_that_is_at_work_in_another_process(hold):
    write_agent(after=SLOW_MODEL)
    with Terminal("run", "Hello", "--thread", "t") as terminal:
        terminal.sees("┆ ")
        assert surestep("stop", "t").code == 0
        assert terminal.sees("stopped on request").ends() == 1


def test_a_chat_asks_approves_and_goes_on_in_chinese():
    question = "call('ask_user', question='哪个订单？')"
    write_agent(f"{question}, LOOK_UP, REFUND, '已退款。', '不客气。'")
    with Terminal("chat") as terminal:
        terminal.sees("> ").types("请退钱\x7f款\n").sees("哪个订单？").sees("> ").types("A-1042\n")
        terminal.sees(PROMPT).types("是\n").sees("Done").sees("> ").types("谢谢\n")
        assert terminal.sees("不客气。").sees("> ").types(CTRL_D).ends() == 0
    (thread,) = surestep("runs", "--json").json
    assert ("> 请退款\n" in surestep("runs", thread["id"]).out, len(effects())) == (True, 1)
