"""Lessons that are distilled from several runs, counted, and retired."""

import pytest

from surestep import Agent, ScriptedModel, ToolError, UsageError, call, tool
from surestep.runtime.purging import purge
from surestep.storage import ratings

LESSON = "Give free_rooms its day as YYYY-MM-DD."


@tool(effect="read")
def free_rooms(day: str) -> str:
    """List the meeting rooms that are free."""
    if "/" in day:
        raise ToolError(f"Cannot read the day {day}. Use YYYY-MM-DD.", "arguments")
    return "Room 4"


class Office:
    def __init__(self, *lessons):
        self.replies = []
        self.model = ScriptedModel(lambda _: self.replies.pop(0), reflect=lessons)
        self.agent = Agent(self.model, [free_rooms], strategy="react", embeddings="none")
        self.memory = self.agent.memory

    def ask(self, *days, user="li", task="Which meeting rooms are free?", **where):
        self.replies = [*(call("free_rooms", day=day) for day in days), "That is all."]
        return self.agent.run(task, user=user, **where)

    def fail(self, times, **where):
        return [self.ask(f"{n + 1}/3/2027", user=f"user-{n}", **where) for n in range(times)]

    def rate(self, run, good, note=""):
        self.memory.database.write(ratings.rate, run.thread_id, None, "wang", good, note)

    @property
    def last_prompt(self):
        return self.model.prompts[-1].text


def taught(text=LESSON):
    office = Office({"lesson": text, "cases": [1, 2, 3]})
    office.fail(3)
    [lesson] = office.agent.learn()
    return office, office.memory.review(lesson.id, accept=True)


def test_like_failures_give_one_lesson_with_evidence_which_counts_once_accepted(database):
    office = Office({"lesson": LESSON, "cases": [1, 2, 3]})
    runs = office.fail(2) + office.fail(2, tenant="acme")
    assert office.agent.learn() == []
    runs = [*runs[:2], office.ask("9/9/2027")]
    [lesson] = office.agent.learn()
    assert {case.thread_id for case in lesson.evidence} == {run.thread_id for run in runs}
    assert office.agent.learn() == []
    office.ask(user="new")
    assert LESSON not in office.last_prompt
    office.memory.review(lesson.id, accept=True)
    office.ask(user="new")
    assert LESSON in office.last_prompt
    office.ask(user="new", tenant="acme")
    assert LESSON not in office.last_prompt


def test_a_lesson_holds_no_value_of_a_single_case():
    _, lesson = taught("For user-1, 2/3/2027 failed. Use YYYY-MM-DD.")
    assert lesson.text == "For a-9, 9/9/9999 failed. Use YYYY-MM-DD."


def test_a_lesson_that_cites_no_case_rests_on_all_and_an_empty_one_is_none():
    office = Office({"lesson": "", "cases": [1]}, {"lesson": LESSON, "cases": []})
    office.fail(3)
    assert office.agent.learn() == []
    assert [len(lesson.evidence) for lesson in office.agent.learn()] == [3]


def test_a_lesson_that_keeps_the_agent_from_its_tool_is_judged_by_ratings():
    office, lesson = taught()
    office.rate(office.ask(), good=False)
    assert office.memory.scores([lesson])[lesson.id].failed == 1


def test_a_rejected_lesson_is_not_drawn_again_from_the_same_runs():
    office = Office(*({"lesson": text, "cases": [1]} for text in ("Wrong.", LESSON)))
    office.fail(3)
    office.memory.review(office.agent.learn()[0].id, accept=False)
    assert office.agent.learn() == []
    office.fail(3)
    assert [lesson.text for lesson in office.agent.learn()] == [LESSON]


def test_a_lesson_is_counted_retired_if_it_does_not_help_and_can_be_restored(database):
    office, lesson = taught()
    office.ask()
    office.ask("2027-03-01")
    office.fail(3)
    assert office.memory.scores([lesson]) == {lesson.id: (1, 3)}
    office.fail(1)
    office.ask()
    assert LESSON not in office.last_prompt
    assert [each.id for each in office.memory.list(status="retired")] == [lesson.id]
    office.memory.restore(lesson.id)
    office.ask("2027-03-01")
    assert office.memory.scores([lesson]) == {lesson.id: (1, 0)}


def test_a_bad_rating_gives_a_lesson_that_later_ratings_count(database):
    office = Office({"lesson": "Name each free meeting room.", "cases": [1]})
    office.rate(office.ask("2027-03-01"), True)
    run = office.ask("2027-03-01", task="Mail the free rooms to li@example.com")
    office.rate(run, False, "It never said which room.")
    [lesson] = office.agent.learn()
    assert "never said which" in office.last_prompt and "li@example" not in office.last_prompt
    assert [(case.thread_id, case.what) for case in lesson.evidence] == [
        (run.thread_id, "rated bad")
    ]
    assert office.agent.learn() == []
    office.memory.review(lesson.id, accept=True)
    first, second, _ = (office.ask("2027-03-02") for _ in range(3))
    office.rate(first, True)
    office.rate(second, False)
    assert office.memory.scores([lesson]) == {lesson.id: (1, 1)}


def test_purging_a_thread_takes_the_lessons_that_were_drawn_from_it():
    office, lesson = taught()
    purge(office.memory.database, thread_id=lesson.evidence[0].thread_id)
    assert office.memory.list(kind="lesson", status=None) == []


@pytest.mark.parametrize("days", [0, 91, "7"])
def test_a_bad_period_is_refused(days):
    with pytest.raises(UsageError, match="days"):
        Office().agent.learn(days=days)
