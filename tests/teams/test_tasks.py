import threading

import pytest
from crew import prompts, talk, tasks, team, worker
from shop import LOOK_UP, MOVE, TASK

from surestep import Agent, Budget, Goal, ScriptedModel, Team, UsageError, call, tool


def test_a_task_gets_the_results_that_it_needs_and_no_transcript(shop):
    finder = worker("finder", LOOK_UP, "It cost 59.", tools=shop.tools())
    other, writer = worker("other", "Unrelated news."), worker("writer", "Dear customer.")
    plan = tasks(("finder", "Find it"), ("other", "Read the news"), ("writer", "Write", 1))
    made = team([finder, other, writer], plan)
    run = made.run(TASK, thread_id="t")
    assert (run.status, run.answer) == ("done", "Merged.")
    assert "It cost 59." in prompts(writer)[0]
    assert not any(text in prompts(writer)[0] for text in ("Unrelated", '"total"'))
    assert all(text in prompts(made)[0] for text in ("It cost 59.", "Unrelated", "Dear customer"))
    assert "Skilled as a finder" in prompts(made, "plan")[0]
    assert (run.usage.model_calls, run.usage.steps) == (6, 5)
    *_, task, result = made.messages("t")
    assert (task.receiver, task.references, task.deadline) == ("writer", ("task-1-1",), 600)
    assert made.workspace("t").get(result.references[0]).value == "Dear customer."


def test_independent_tasks_run_side_by_side():
    meeting = threading.Barrier(8, timeout=30)

    @tool(effect="read", timeout=40)
    def meet() -> int:
        """Wait for the others."""
        return meeting.wait()

    def script(messages):
        return "Met." if messages[-1].type == "tool" else call("meet")

    plan = tasks(*(("guest", f"Meet as guest {n}") for n in range(8)))
    run = team([worker("guest", script, tools=[meet])], plan).run("Meet")
    assert sorted(each.result.data for each in run.calls) == list(range(8))


def test_a_worker_has_only_its_own_tools_within_the_goals_scope(shop):
    reader = worker("reader", MOVE, "No.", tools=shop.tools()[:1])
    mover = worker("mover", MOVE, "No.", tools=shop.tools())
    made = team([reader, mover], tasks(("reader", "Move it"), ("mover", "Move it", 1)))
    run = made.run(Goal(task=TASK, forbidden_tools=["set_address"]))
    assert [each.result.error.kind for each in run.calls] == ["arguments", "permission"]
    assert shop.addresses == []


def test_workers_side_by_side_stay_within_one_budget(shop):
    def script(messages):
        return call("get_order", order_id=f"A-{len(messages)}")

    plan = tasks(("quick", "Greet"), *(("busy", f"Look {n}", 1) for n in range(4)))
    workers = [worker("quick", "Hello there."), worker("busy", script, tools=shop.tools())]
    run = team(workers, plan, budget=Budget(steps=7)).run(TASK)
    assert (run.status, run.reason) == ("stopped", "The budget of 7 steps is used up.")
    assert run.usage.steps == 7
    assert "quick reported: Hello there." in run.answer


def test_a_budget_of_tokens_is_shared_too():
    first, second = worker("first", "word " * 3000), worker("second", "Never asked.")
    plan = tasks(("first", "Write"), ("second", "Check", 1))
    run = team([first, second], plan, budget=Budget(tokens=2000)).run("Write")
    assert (run.reason, prompts(second)) == ("The budget of 2000 tokens is used up.", [])


def test_a_missed_deadline_returns_to_the_orchestrator_and_no_write_is_repeated(shop):
    released, tools = threading.Event(), shop.tools()
    hang = tool(lambda: released.wait(30), name="hang", description="Hang.", effect="read")
    slow = worker("slow", MOVE, call("hang"), tools=[*tools, hang])
    quick = worker("quick", MOVE, "Moved.", tools=tools)
    made = team([slow, quick], tasks(("slow", "Move it")), tasks(("quick", "Move it")), deadline=3)
    run = made.run(TASK, thread_id="t")
    released.set()
    assert (run.status, len(shop.addresses)) == ("done", 1)
    assert "missed its deadline of 3 seconds" in prompts(made, "plan")[1]
    assert "Not run again" in prompts(quick)[1]


def passing(name, to):
    return worker(name, lambda _: call("pass_task", worker=to, reason="It is not mine."))


def test_a_task_can_be_passed_to_a_peer_with_no_model_call_between():
    made = team([passing("a", "b"), worker("b", "Done.")], tasks(("a", "Do it")))
    assert made.run("Do it", thread_id="t").status == "done"
    assert talk(made)[1:] == [
        ("a", "handoff", "b"),
        ("orchestrator", "task", "b"),
        ("b", "result", "orchestrator"),
    ]
    assert len(prompts(made, "plan")) == 1


def test_a_task_passed_back_and_forth_returns_to_the_orchestrator_until_it_gives_up():
    plan = tasks(("a", "Do it"), ("b", "Check it", 1))
    made = team([passing("a", "b"), passing("b", "a")], plan, plan, plan, plan)
    run = made.run("Do it", thread_id="t")
    assert (run.status, run.answer, len(prompts(made, "plan"))) == ("stopped", "Merged.", 3)
    assert 'a did not finish "Do it"' in run.reason
    assert talk(made).count(("b", "status", "orchestrator")) == 3


def test_a_worker_may_ask_a_peer_a_bounded_number_of_times_and_the_peer_may_only_read(shop):
    asks = [call("ask_peer", worker="clerk", question=f"What is fact {n}?") for n in range(3)]
    back = call("ask_peer", worker="asker", question="Why?")
    clerk = worker("clerk", MOVE, back, "Fact zero.", "Fact one.", tools=shop.tools())
    asker = worker("asker", *asks, "Done.")
    made = team([asker, clerk], tasks(("asker", "Find out")), questions=2)
    assert made.run(TASK, thread_id="t").status == "done"
    assert all(text in prompts(asker)[-1] for text in ("Fact zero.", "Fact one.", "2 questions"))
    assert talk(made)[1:5] == [("asker", "question", "clerk"), ("clerk", "answer", "asker")] * 2
    assert shop.addresses == []


def test_a_wrong_form_is_merged_again_and_a_failed_check_is_planned_for():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    goal = Goal(task="Count", output=schema, checks=lambda run: run.output["n"] > 1 or "Too few.")
    plans = tasks(("counter", "Count")), tasks(("counter", "Count more"))
    made = team([worker("counter", "One.", "Two.")], *plans, merge=["One", {"n": 1}, {"n": 2}])
    run = made.run(goal)
    assert (run.status, run.output) == ("done", {"n": 2})
    assert "Too few." in prompts(made, "plan")[1]


def test_with_no_usable_plan_the_workers_take_turns():
    first, second = worker("first", "第一部分。"), worker("second", "第二部分。")
    run = team([first, second], "nonsense", "nonsense").run("写一份报告")
    assert (run.status, len(run.warnings)) == ("done", 1)
    assert "第一部分。" in prompts(second)[0]


def test_a_worker_whose_model_fails_is_carried_on_by_resume_and_others_are_not_run_again():
    sound, shaky = worker("sound", "Fine."), worker("shaky", ValueError("It is down."), "Back.")
    made = team([sound, shaky], tasks(("sound", "One"), ("shaky", "Two")))
    run = made.run("Do both", thread_id="t")
    assert (run.status, run.reason[:12]) == ("failed", "shaky failed")
    assert (made.resume("t").status, len(prompts(sound))) == ("done", 1)


def test_a_follow_up_needs_no_task_and_sees_the_last_answer():
    made = team([worker("a", "Done.")], tasks(("a", "Do it")), tasks())
    made.run("Do it", thread_id="t")
    assert made.run("Thanks", thread_id="t").status == "done"
    assert "the assistant said: Merged." in prompts(made)[1]


def test_a_team_that_could_not_work_is_refused(shop):
    a, model = worker("a"), ScriptedModel()
    twins = [worker(name, tools=shop.tools()) for name in "bc"]
    for workers, options, cause in [
        ([a], {}, "with their skills"),
        ({team([a]): "Leads."}, {}, "two levels"),
        ({Agent(model): "One.", Agent(model): "Two."}, {}, "agent is taken"),
        ({a: " "}, {}, "skills of a"),
        (dict.fromkeys(twins, "Sells."), {}, "Two different tools are named refund"),
        ({a: "Works."}, {"deadline": 0}, "deadline"),
        ({a: "Works."}, {"at_once": 0}, "at_once"),
    ]:
        with pytest.raises(UsageError, match=cause):
            Team(model, workers, **options)


def test_a_worker_sees_the_end_of_a_long_request():
    reader = worker("reader", "Read.")
    team([reader], tasks(("reader", "Read it"))).run("Sum up: " + "so on " * 1_000 + "The end.")
    assert "The end." in prompts(reader)[0]
