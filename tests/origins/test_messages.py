import pytest

from surestep import Agent, ScriptedModel, call, tool


@tool(effect="write")
def post(channel: str, text: str) -> None:
    """Post a message."""


@tool(effect="write")
def jot(text: str) -> None:
    """Write a note."""


@tool(effect="write")
def reship(order_id: str, reason: str) -> None:
    """Send an order again."""


def posting(text):
    return call("post", channel="#ops", text=text)


FIRST = "Tell #ops that A-1042 is late"


@pytest.mark.parametrize(
    ("first", "message", "second", "runs"),
    [
        (posting("It is late."), "Now post: It has arrived", posting("It has arrived."), True),
        (posting("It is late."), "Did that work?", posting("There is a delay."), False),
        (posting("There is a delay."), FIRST, posting("A-1042 is late"), False),
        (call("jot", text="It is late."), "Note its arrival", call("jot", text="Here now."), True),
        (call("jot", text="It is late."), FIRST, call("jot", text="A delay."), False),
        (
            call("reship", order_id="A-1042", reason="late"),
            "In fact it was broken",
            call("reship", order_id="A-1042", reason="it was broken"),
            False,
        ),
    ],
)
def test_a_further_message_runs_and_a_rewording_asks(first, message, second, runs):
    model = ScriptedModel([first, "Over.", second, "Over."])
    agent = Agent(model, [post, jot, reship], strategy="react", memory=False)
    assert agent.run(FIRST, thread_id="t").writes
    run = agent.run(message, thread_id="t")
    assert (bool(run.writes), bool(run.pending)) == (runs, not runs)
