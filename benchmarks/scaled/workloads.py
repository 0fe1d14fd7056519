"""The workloads. Each sets up, yields, does the timed work through an interface, yields, checks."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import console_scale
from waiting import until

from scaled import agents
from scaled.agents import TOWNS, meters, topic
from scaled.interfaces import PATIENCE, USER
from surestep.storage import ledger

Steps = Callable[[Any, int], Iterator[None]]
AS_A_GRAPH = ("Python", "Server")
LOCALLY = ("Python", "Command")


class Workload(NamedTuple):
    steps: Steps
    size: int
    agent: Callable[[int], Any] = agents.plain
    offered: tuple[str, ...] = ("Python", "Command", "Console", "Server")
    notified: bool = False


WORKLOADS: list[Workload] = []


def workload(*fields: Any, **named: Any) -> Callable[[Steps], Steps]:
    def add(steps: Steps) -> Steps:
        WORKLOADS.append(Workload(steps, *fields, **named))
        return steps

    return add


def order(word: str, count: int) -> str:
    return f"{word} {', '.join(meters(count))}"


def writes(via: Any, thread: str, state: str = "done") -> int:
    return sum(write.state == state for write in via.database.read(ledger.of_root, thread))


def first_result(via: Any, thread: str) -> str:
    return str(via.last_run(thread).calls[0].result.data)


def stored_run(via: Any, count: int) -> str:
    return str(via.agent.run(order("Check", count), user=USER).thread_id)


def stored_runs(via: Any, count: int) -> None:
    """Copies of recorded runs. They are made once, so the warm-up has none."""
    if count >= console_scale.SCENES:
        console_scale.build(count, tenant=None).setup.database.close()


def stored_memories(via: Any, count: int) -> None:
    for number in range(count):
        via.agent.memory.add(f"I once replaced {topic(number)}.", user=USER)
    via.agent.memory.search("Builds the index", user=USER)


@workload(30)
def messages_on_a_thread(via: Any, count: int) -> Iterator[None]:
    yield
    thread = via.say(*(f"Question {number}" for number in range(count)))
    yield
    assert via.last_run(thread).answer == "Yes."


@workload(100, offered=AS_A_GRAPH)
def messages_of_history_as_input(via: Any, count: int) -> Iterator[None]:
    said = [{"role": ("user", "ai")[n % 2], "content": f"About {topic(n)}."} for n in range(count)]
    yield
    thread = via.say([*said, {"role": "user", "content": "Ping it"}])
    yield
    assert first_result(via, thread) == "up"


@workload(20, offered=("Python", "Console", "Server"))
def runs_at_once(via: Any, count: int) -> Iterator[None]:
    yield
    threads = via.say_at_once(["Ping it"] * count)
    yield
    assert [first_result(via, thread) for thread in threads] == ["up"] * count


@workload(3000)
def rows_before_a_write(via: Any, count: int) -> Iterator[None]:
    yield
    thread = via.say(f"List {count} meters and reset M-40001")
    yield
    assert writes(via, thread) == 1


def checked_writes(via: Any, count: int) -> Iterator[None]:
    yield
    thread = via.say(order("Check", count))
    yield
    assert writes(via, thread) == count


@workload(10, agents.ruled)
def writes_under_a_rule_and_a_cap(via: Any, count: int) -> Iterator[None]:
    return checked_writes(via, count)


@workload(10, agents.extended)
def writes_with_a_cheap_model_a_context_and_an_added_node(via: Any, count: int) -> Iterator[None]:
    return checked_writes(via, count)


@workload(10, agents.guarded, AS_A_GRAPH)
def writes_under_the_middleware(via: Any, count: int) -> Iterator[None]:
    return checked_writes(via, count)


@workload(10, agents.by_hand, AS_A_GRAPH)
def writes_under_the_tool_node(via: Any, count: int) -> Iterator[None]:
    return checked_writes(via, count)


@workload(10, agents.with_mcp, ("Python", "Command", "Console"))
def calls_to_an_mcp_server(via: Any, count: int) -> Iterator[None]:
    yield
    thread = via.say(order("Clock", count))
    yield
    assert sum("Oslo" in str(each.result.data) for each in via.last_run(thread).calls) == count


@workload(10, offered=("Console", "Server"), notified=True)
def notices_to_a_webhook(via: Any, count: int) -> Iterator[None]:
    sent = len(via.webhook.bodies)
    yield
    via.agent.run(order("Cut", count // 2), user=USER)
    via.agent.run(order("Cut", count - count // 2), user=USER)
    until(lambda: len(via.webhook.bodies) == sent + count, PATIENCE)
    yield


@workload(6)
def previewed_writes_approved_together(via: Any, count: int) -> Iterator[None]:
    thread = via.say(order("Cut", count))
    (batch,) = via.last_run(thread).batches
    yield
    via.approve(thread, batch.id)
    yield
    assert writes(via, thread) == count


@workload(20, agents.workflow)
def sends_in_a_workflow(via: Any, count: int) -> Iterator[None]:
    yield
    thread = via.say({"meters": meters(count)})
    yield
    assert writes(via, thread) == count


@workload(2, agents.team)
def workers_made_on_the_fly(via: Any, count: int) -> Iterator[None]:
    yield
    thread = via.say(order("Audit", count))
    yield
    assert len(via.last_run(thread).calls) == count


@workload(50, agents.with_skills)
def skills_to_route_among(via: Any, count: int) -> Iterator[None]:
    yield
    thread = via.say(f"Service {topic(1)}")
    yield
    assert "Switch it off" in first_result(via, thread)


@workload(5000, agents.with_tables)
def rows_of_a_queried_table(via: Any, count: int) -> Iterator[None]:
    rows = (f"{m},{TOWNS[n % 7]},{n * 37 % 991}.5\n" for n, m in enumerate(meters(count)))
    Path("use.csv").write_text("meter,town,kwh\n" + "".join(rows))
    yield
    thread = via.say("Total the use by town")
    yield
    assert "Leeds" in first_result(via, thread)


@workload(10, agents.caching)
def cached_answers_beside_one_that_is_served(via: Any, count: int) -> Iterator[None]:
    for meter in meters(count)[1:]:
        via.agent.run(f"Read {meter}", user=USER)
    via.say("Read M-40000")
    yield
    thread = via.say("Read M-40000")
    yield
    assert via.last_run(thread).cached_from


@workload(100, agents.remembering)
def memories_to_recall_from(via: Any, count: int) -> Iterator[None]:
    stored_memories(via, count)
    yield
    thread = via.say(f"When did I replace {topic(1)}?")
    yield
    assert "I once replaced" in str(via.why(thread))


@workload(100, agents.remembering)
def memories_to_search(via: Any, count: int) -> Iterator[None]:
    stored_memories(via, count)
    yield
    found = via.search_memory("a new seal in Porto")
    yield
    assert "Porto" in str(found)


@workload(10, agents.learning, LOCALLY)
def failed_runs_to_learn_from(via: Any, count: int) -> Iterator[None]:
    for meter in meters(count):
        via.agent.run(f"Read {meter}", user=USER)
    yield
    lessons = via.learn()
    yield
    assert "the number alone" in str(lessons)
    via.agent.memory.forget(via.agent.memory.waiting()[0].id)  # So that it can be drawn again.


@workload(10)
def writes_to_explain(via: Any, count: int) -> Iterator[None]:
    thread = stored_run(via, count)
    yield
    told = via.why(thread)
    yield
    assert meters(count)[-1] in str(told)


@workload(10, offered=LOCALLY)
def writes_to_replay(via: Any, count: int) -> Iterator[None]:
    thread = stored_run(via, count)
    yield
    via.replay(thread)
    yield


@workload(10)
def writes_to_undo(via: Any, count: int) -> Iterator[None]:
    thread = stored_run(via, count)
    yield
    via.undo(thread)
    yield
    assert writes(via, thread, "undone") == count


@workload(10)
def writes_to_make_a_case_of(via: Any, count: int) -> Iterator[None]:
    thread = stored_run(via, count)
    yield
    case = via.case(thread)
    yield
    assert meters(count)[-1] in str(case)


@workload(5, offered=LOCALLY)
def cases_in_an_eval(via: Any, count: int) -> Iterator[None]:
    cases = [
        {"id": m, "input": f"Check {m}", "calls": ["get_meter", "reset"]} for m in meters(count)
    ]
    (suite := Path(f"{count}.jsonl")).write_text("\n".join(map(json.dumps, cases)))
    yield
    via.evaluate(suite)
    yield


@workload(10, agents.ruled, LOCALLY)
def threads_in_a_backtest(via: Any, count: int) -> Iterator[None]:
    for _ in range(count):
        stored_run(via, 1)
    yield
    via.backtest()
    yield


@workload(10, offered=LOCALLY)
def threads_of_a_purged_user(via: Any, count: int) -> Iterator[None]:
    threads = [stored_run(via, 1) for _ in range(count)]
    yield
    via.purge()
    yield
    assert not writes(via, threads[-1])


@workload(1000)
def runs_to_search_list_and_measure(via: Any, count: int) -> Iterator[None]:
    via.say("Ping it")
    stored_runs(via, count)
    yield
    found = via.search_runs("A-07000042"), via.pending(), via.stats()
    yield
    assert count < 100 or "A-07000042" in str(found[0])
