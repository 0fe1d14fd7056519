"""The console shows each person their own tenant, and says when it cannot carry a run on."""

from command import wait_until
from hotel import TASK, WAIVE, Books, front_desk


def test_an_approver_sees_and_decides_within_their_tenant_alone(serve):
    agent = front_desk(WAIVE, WAIVE, context=lambda ctx: Books("all"))
    (request,) = agent.run(TASK, thread_id="t", tenant="ritz", user="wang").pending
    memory = agent.memory.add("Pillows are free.", tenant="ritz", shared=True)
    console = serve(agent)
    console.post("wang@ritz", "rate", thread="t", number=1, word="bad").raise_for_status()
    for who, count in (("wang@ritz", 1), ("wang@savoy", 0), ("wang", 0)):
        metrics = console.get(who, "metrics").json()
        assert metrics["all"]["runs"] == metrics["to_review"] == count
        assert console.get(who, "inbox").json()["total"] == count
        assert console.get(who, "runs").json()["total"] == count
        assert len(console.get(who, "memories", words="pillows").json()) == count
    for reply in (
        console.get("wang@savoy", "run", thread="t"),
        console.post("wang@savoy", "decide", id=request.id, choice="approve"),
        console.post("wang@savoy", "stop", thread="t"),
        console.post("wang@savoy", "forget", id=memory.id),
    ):
        assert reply.status_code == 404
    thread = console.post("wang@savoy", "start", agent="shop", goal=TASK).json()["thread"]
    wait_until(lambda: agent.pending(thread, tenant="savoy"))


def test_the_console_says_that_a_run_needs_its_applications_context(serve):
    agent, books = front_desk(WAIVE, "Waived."), Books("ritz")
    (request,) = agent.run(TASK, thread_id="t", tenant="ritz", context=books).pending
    console = serve(agent)
    for reply in (
        console.post("wang@ritz", "decide", id=request.id, choice="approve"),
        console.post("wang@ritz", "resume", thread="t"),
        console.post("wang@ritz", "start", agent="shop", goal=TASK),
    ):
        assert "Agent(context=...)" in reply.text
    assert agent.resume("t", context=books).status == "done" and len(books.entries) == 1
