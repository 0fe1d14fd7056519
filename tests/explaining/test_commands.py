"""`why`, `runs`, `replay`, `stats` and `rate`, each in a process of its own."""

import sqlite3
from contextlib import closing
from pathlib import Path

import planted
from command import surestep
from desk import LOOK_UP, REFUND, TASK, effects, write_agent
from endpoint import Endpoint
from shop import steps

from surestep import call

ON_THE_ENDPOINT = "model='openai:first', instructions='Be brief.'"


def everything_stored():
    with closing(sqlite3.connect(".surestep/surestep.db")) as connection:
        return list(connection.iterdump())


def refund_across_two_processes():
    write_agent(ON_THE_ENDPOINT)
    with Endpoint([steps("get_order", "refund"), LOOK_UP, REFUND, "Refunded."]) as endpoint:
        paused = surestep("run", TASK, "-t", "t", "-u", "li", "--json", **endpoint.env)
        request = paused.json["pending"][0]["id"]
        assert f"Request {request} waits for a person" in surestep("why", "t").out
        assert surestep("approve", request, "--by", "wang", **endpoint.env).code == 0


def test_a_run_that_crossed_processes_is_explained_and_replays_with_the_endpoint_gone():
    refund_across_two_processes()
    told = surestep("why", "t").out
    parts = [
        f"li asked: {TASK}",
        "Step 1",
        '"total": 59',
        'refund(order_id="A-1042", amount=59)',
        "amount = 59, from a result (get_order.total)",
        "Asked a person (rule: danger)",
        "Approved by wang",
        "It took effect",
        "Done: Refunded.",
    ]
    assert sorted(parts, key=told.index) == parts
    before, again = everything_stored(), surestep("replay", "t", "--json")
    assert (again.code, again.json["differs_at"]) == (0, None), again
    moves = [move["text"] or move["name"] for move in again.json["replayed"]]
    asked = "Asked a person (rule: danger)"
    assert moves == ["get_order → refund", "get_order", "refund", asked, "Refunded."]
    assert "a tool's own output" not in again.err
    assert (effects(), everything_stored()) == (["refund A-1042 59"], before)
    prompts = surestep("runs", "t", "--json").json["prompts"]
    assert [prompt["purpose"] for prompt in prompts] == ["plan", "decide", "decide", "decide"]
    assert {"instructions", "tools", "messages", "results"} <= prompts[-1]["parts"].keys()
    assert "results" not in prompts[1]["parts"]


def test_another_model_and_prompt_get_recorded_results_and_the_first_difference_is_shown():
    refund_across_two_processes()
    Path("stingy.txt").write_text("\ufeff只退一半。\r\n", encoding="utf-8")
    half = call("refund", order_id="A-1042", amount=29)
    with Endpoint([steps("get_order", "refund"), LOOK_UP, half, half]) as endpoint:
        words = "--model", "openai:second", "--instructions", "stingy.txt"
        ended = surestep("replay", "t", *words, **endpoint.env)
    sent = endpoint.requests[2]
    assert sent["model"] == "second" and "只退一半。" in sent["messages"][0]["content"]
    assert '"total":59' in sent["messages"][-1]["content"]
    assert (ended.code, effects()) == (1, ["refund A-1042 59"])
    assert "first difference is at move 3" in ended.out
    assert '- refund(order_id="A-1042", amount=59)' in ended.out
    assert '+ refund(order_id="A-1042", amount=29)' in ended.out


def test_no_planted_data_is_shown_unless_masking_is_off():
    write_agent(after="import planted\nagent = planted.make()\ngraph = agent.graph\n")
    task = f"{planted.TASK} {'x' * 116} {planted.CARD}"
    paused = surestep("run", task, "-t", "t", "-u", planted.EMAIL, "--json")
    surestep("approve", paused.json["pending"][0]["id"], "--reason", f"Call {planted.LANDLINE}")
    assert surestep("rate", "t", "bad", "--note", f"Wrote to {planted.PHONE}").code == 0
    for command in ("why t", "runs", "runs t", "replay t", "stats", "rate"):
        for ended in (surestep(*command.split()), surestep(*command.split(), "--json")):
            assert (ended.code, planted.leaks(ended.out + ended.err)) == (0, []), command
            assert "4111 1" not in ended.out
    assert planted.ORDER in surestep("why", "t").out
    assert planted.PHONE in surestep("why", "t", SURESTEP_MASK="false").out


def test_a_bad_rating_waits_for_review_and_goes_with_its_thread():
    write_agent("'Hello.'")
    for thread in "ab":
        surestep("run", "Hi", "-t", thread)
        assert surestep("rate", thread, "bad", "--note", "太慢了", "--by", "li").code == 0
    assert "太慢了" in surestep("rate").out
    assert surestep("rate", "a", "reviewed").code == 0
    assert [rating["thread_id"] for rating in surestep("rate", "--json").json] == ["b"]
    assert "0 good, 2 bad; 1 to review" in surestep("stats").out
    assert surestep("purge", "b", "--yes").code == 0
    assert surestep("rate", "--json").json == []
    for wrong in ("rate a", "rate a fine", "rate b good", "rate a good --run 2", "why a --run 0"):
        assert surestep(*wrong.split()).code == 2, wrong


def test_an_empty_folder_stays_empty():
    ended = [surestep(*words.split()).code for words in ("stats", "rate", "why t", "replay t")]
    assert (ended, list(Path().iterdir())) == ([0, 0, 2, 2], [])
