import pytest
from threads import Thread

from surestep.state import events as e
from surestep.state.calls import Result
from surestep.tools.loops import find_loop

PAGE = [{"id": n, "title": f"Invoice number {n}"} for n in range(10)]


def loop(*turns):
    thread = Thread()
    for name, args, data in turns:
        failed = isinstance(data, Exception)
        effect = "write" if name.startswith("delete") else "read"
        thread.ran(name, args, data, error=str(data) if failed else None, effect=effect)
    found = find_loop(thread.record)
    return found and (found.count, found.what)


@pytest.mark.parametrize(
    "result",
    [
        lambda n: {"id": 7, "status": "pending"},
        lambda n: {"total": 5, "fetched_at": 1700000000 + n, "requestId": f"r{n}", "took_ms": n},
        lambda n: f'{{"total": 5, "时间戳": {n}}}',
        lambda n: f"[2025-03-03 10:00:0{n}] total 5 (request id: ab{n}, {n}ms)",
        lambda n: "x" * 100_000,
    ],
)
def test_the_same_call_with_the_same_result_is_a_loop(result):
    turns = [("get_order", {"id": 7}, result(n)) for n in range(5)]
    assert loop(*turns) == (5, "get_order returned the same result")


def test_a_reworded_search_that_finds_the_same_is_a_loop():
    assert loop(*[("search", {"query": q}, []) for q in ("a", "b", "c")])[0] == 3


def test_paging_that_keeps_getting_one_page_is_a_loop():
    assert loop(*[("list_all", {"page": n}, PAGE) for n in range(4)])[0] == 4


def test_the_same_error_is_a_loop_whatever_the_arguments():
    turns = [("get_order", {"id": n}, Exception("Access denied")) for n in range(3)]
    assert loop(*turns) == (3, "get_order failed with the same error")


@pytest.mark.parametrize("names", ["ab", "abc"])
def test_going_round_between_calls_is_a_loop(names):
    assert loop(*[(name, {}, name) for name in names * 5])[0] == 5


def test_calls_that_are_repeated_side_by_side_count_once_a_turn():
    thread = Thread()
    for _ in range(3):
        for call in thread.propose(("a", {}), ("a", {}), ("b", {})):
            thread.record.add(e.Answered(call=call, result=Result(data=1), ran=True))
    assert find_loop(thread.record).count == 3


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("get_build", {"id": 7, "state": "RUNNING"}),
        ("get_job", {"id": 7, "status": "pending"}),
        ("get_report", "processing"),
        ("check_export", {"id": 7, "done": False}),
        ("get_report", {"id": 7, "状态": "生成中"}),
    ],
)
def test_polling_is_not_a_loop_nor_is_sleeping_in_between(name, result):
    poll, sleep = (name, {"id": 7}, result), ("sleep", {"seconds": 5}, "ok")
    assert loop(*[poll] * 8) is None
    assert loop(*[poll, sleep] * 8) is None


def test_polling_a_job_that_has_ended_is_a_loop():
    states = ["running"] * 4 + ["failed"] * 3
    assert loop(*[("get_job", {}, {"status": state}) for state in states])[0] == 3


@pytest.mark.parametrize(
    "turn",
    [
        lambda n: ("list_all", {"page": n}, [{"id": n}]),
        lambda n: ("next_page", {}, [{"id": n}]),
        lambda n: (
            "get_log",
            {"page": n},
            [f"10:0{n}:{s}0 heartbeat received ok" for s in "012345"],
        ),
        lambda n: ("get_upload", {}, {"percent": n * 10}),
        lambda n: ("in_stock", {"sku": n}, "yes"),
        lambda n: ("delete_row", {"id": n}, "ok"),
    ],
)
def test_paging_and_working_through_a_list_are_not_loops(turn):
    assert loop(*map(turn, range(8))) is None


def test_looking_again_after_each_change_is_not_a_loop():
    turns = [t for n in range(6) for t in [("delete_row", {"id": n}, "ok"), ("health", {}, "ok")]]
    assert loop(*turns) is None


def test_a_new_message_starts_the_count_again():
    thread = Thread().ran("a").ran("a").say("Look again.").ran("a")
    assert find_loop(thread.record) is None
