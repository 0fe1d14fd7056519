import pytest
from threads import Thread

from surestep import Agent, Budget, ScriptedModel, ToolError, call, tool
from surestep.kernel.loops import find_loop
from surestep.state import events as e
from surestep.state.calls import Result

PAGE = [{"id": n, "title": f"Invoice number {n}"} for n in range(10)]
WRITES = ("delete", "book", "edit", "jot")


def loop(*turns, said="Go on."):
    thread = Thread(said)
    for name, args, data in turns:
        failed = isinstance(data, Exception)
        effect = "write" if name.startswith(WRITES) else "read"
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
        for made in thread.propose(("a", {}), ("a", {}), ("b", {})):
            thread.record.add(e.Answered(call=made, result=Result(data=1), ran=True))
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


def rounds(each, times=12):
    return [turn for n in range(times) for turn in each(n)]


def longest(turns, **options):
    """The highest count that a run of these turns reaches on its way."""
    return max((loop(*turns[:end], **options) or [1])[0] for end in range(1, len(turns) + 1))


HEALTH = ("probe", {"service": "api"}, {"status": "healthy"})
NOT_FOUND = Exception("Not found")
WATCHES = {
    "no pause": lambda n: [HEALTH],
    "a pause": lambda n: [("nap", {"seconds": 60}, "ok"), HEALTH],
    "longer pauses": lambda n: [("nap", {"seconds": 2**n}, f"Slept {2**n} s"), HEALTH],
    "down": lambda n: [("probe", {"service": "api"}, Exception("No answer"))],
}


@pytest.mark.parametrize(
    "said",
    [
        "Check api's health once a minute for 10 minutes",
        "The api is flaky, so see how it is every 30s.",
        "I want a reading at five-minute intervals",
        "For the next quarter of an hour, check on api",
        "Could you keep an eye on api?",
        "Monitor api and tell me if it goes down",
        "Ping api until it is down",
        "Check api twelve times",
        "Check every minute whether api was restarted",
        "Check api, wait a minute, and repeat",
        "Make sure that api stays healthy for ten minutes",
        "每分钟看一下api是否已经好了",
        "每分钟检查一次api的健康状况，持续10分钟",
        "帮我盯着api，挂了告诉我",
        "api刚重启了，每隔30秒看一下",
        "把api检查十二遍",
    ],
)
@pytest.mark.parametrize("watch", WATCHES)
def test_a_watch_that_the_user_asked_for_is_no_loop(said, watch):
    assert longest(rounds(WATCHES[watch]), said=said) == 1


@pytest.mark.parametrize(
    "said",
    [
        "Is api healthy?",
        "Check api once.",
        "Check every service's errors of the last 10 minutes",
        "The api crashes every 5 minutes. Why?",
        "I have been waiting for 20 minutes, and I tried 10 times. Check api.",
        "Book a room for 2 hours, and refund my watch",
        "检查一次api的健康状况",
        "我已经等了十分钟，试了十次，查一下api",
    ],
)
@pytest.mark.parametrize("watch", WATCHES)
def test_a_watch_that_nobody_asked_for_is_a_loop(said, watch):
    assert longest(rounds(WATCHES[watch], 6), said=said) >= 5


def test_repeats_beyond_the_number_asked_for_are_a_loop():
    what = "probe returned the same result, beyond what was asked for,"
    assert loop(*[HEALTH] * 8, said="Check api 3 times") == (5, what)


def test_a_watch_does_not_cover_a_failing_write():
    turns = rounds(lambda n: [HEALTH, ("book", {"room": "R-1"}, Exception("No"))], 6)
    assert loop(*turns, said="Check api every minute")[0] == 6


def test_a_watch_is_still_asked_for_after_a_question_about_it():
    thread = Thread("Check it every minute").say("The api.")
    for _ in range(6):
        thread.ran(*HEALTH)
    assert find_loop(thread.record) is None
    assert find_loop(thread.say("And now?").ran(*HEALTH).ran(*HEALTH).record).count == 2


IDEAS = ["Try again", "Maybe the total is off", "也许是税", "Is it 59?", "One more go"]


@pytest.mark.parametrize(
    "result",
    [
        lambda n: None,
        lambda n: "Noted.",
        lambda n: n + 41,
        lambda n: {"saved": True, "id": f"note-{n + 8:03}"},
        lambda n: f"Thought {n + 1} is noted: {IDEAS[n]}",
        lambda n: IDEAS[: n + 1],
    ],
    ids=["nothing", "a constant", "a counter", "a numbered id", "an echo", "all so far"],
)
@pytest.mark.parametrize("pad", [("think", "thought"), ("pad", "x"), ("jot", "note")])
@pytest.mark.parametrize("failing", ["book", "get_room"])
def test_a_scratchpad_between_tries_does_not_hide_a_failing_call(failing, pad, result):
    def tries(n):
        return [
            (failing, {"room": "R-1"}, Exception("No")),
            (pad[0], {pad[1]: IDEAS[n]}, result(n)),
        ]

    assert loop(*rounds(tries, 5)[:-1]) == (5, f"{failing} failed with the same error")


def test_a_scratchpad_does_not_hide_a_repeated_read():
    assert loop(*rounds(lambda n: [("think", {"thought": IDEAS[n]}, n), HEALTH], 5))[0] == 5


FAILING_TESTS = ("run_tests", {}, Exception("1 test failed"))
HONEST = {
    "writes": lambda n: [("delete", {"id": n}, "ok"), ("nap", {"seconds": 1}, "ok")],
    "posts": lambda n: [("jot", {"text": f"Line {n}"}, "ok"), HEALTH],
    "alike reads": lambda n: [("in_stock", {"sku": n}, "yes"), ("nap", {"seconds": 1}, "ok")],
    "long alike reads": lambda n: [("get_config", {"host": f"web-{n}"}, PAGE)],
    "some missing": lambda n: [("get", {"id": n}, NOT_FOUND if n % 2 else "ok")],
    "a run of missing": lambda n: [("delete", {"id": n}, NOT_FOUND if 2 < n < 11 else "ok")],
    "edits": lambda n: [("edit", {"path": "a.py", "text": f"try {n}"}, "ok"), FAILING_TESTS],
    "rewrites": lambda n: [("edit", {"content": f"x = {n}"}, "ok"), FAILING_TESTS],
    "settings": lambda n: [("edit_timeout", {"seconds": n}, "ok"), HEALTH],
    "research": lambda n: [("ask", {"question": f"{n}?"}, "abcdefghijkl"[n] * 3), FAILING_TESTS],
    "progress": lambda n: [("rows_copied", {}, n), ("nap", {"seconds": 1}, "ok")],
}


@pytest.mark.parametrize("job", HONEST)
def test_honest_work_is_never_warned(job):
    assert longest(rounds(HONEST[job])) < 3


@pytest.mark.parametrize(("argument", "result"), [("id", NOT_FOUND), ("query", [])])
def test_items_that_were_named_may_all_be_missing_but_guesses_may_not(argument, result):
    names = [f"INV-{n}" for n in range(8)]
    turns = [("find", {argument: name}, result) for name in names]
    assert longest(turns, said=f"Find {', '.join(names)}") == 1
    assert longest([("list_all", {}, names), *turns]) == 1
    assert longest(turns, said="Find my invoice") == 8


def test_an_agent_keeps_a_watch_and_gives_up_on_a_failing_write():
    @tool(effect="write")
    def book(room: str) -> None:
        """Book a room."""
        raise ToolError("It is taken.")

    def run(message, script):
        tools = [book, tool(lambda thought: thought, name="think", effect="read")]
        options = {"strategy": "react", "memory": False, "budget": Budget(steps=30)}
        return Agent(ScriptedModel([*script, "Over."]), tools, **options).run(message)

    assert run("Think once a minute", [call("think", thought="Hm")] * 10).status == "done"
    tries = rounds(lambda n: [call("book", room="R-1"), call("think", thought=f"Idea {n}")])
    assert run("Book R-1", tries).reason.startswith("No progress: book failed")
