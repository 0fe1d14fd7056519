"""A server's question in mid-call is a request, and never makes a write run twice."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest
from command import wait_until
from conformance.hosts import HOSTS
from talking import THREAD
from trials.world import ended, fork

from surestep import Agent, DecisionError, ScriptedModel, call
from surestep.evals.replay import replay
from surestep.explain.search import count_waiting
from surestep.state.questions import filled_in
from surestep.storage import requests
from surestep.tools.builtin import mcp_tools

BANK = str(Path(__file__).with_name("mcp_bank.py"))
EFFECTS = {"quote": "read", "statement": "read"}
EFFECTS |= dict.fromkeys(["pay", "pay_abroad", "reserve_and_pay"], "write")
TASK, PAY = "Pay Ana", call("bank_pay", payee="Ana")
SAVINGS = {"account": "savings"}


class Bank:
    def __init__(self, folder, *words, **server):
        self.file = folder / "bank.txt"
        server = server or {"command": sys.executable, "args": [BANK, *words], "cwd": str(folder)}
        self.tools = mcp_tools({"mcpServers": {"bank": server | {"effects": EFFECTS}}})

    @property
    def did(self):
        return self.file.read_text().splitlines() if self.file.exists() else []

    def agent(self, *calls):
        self.file.unlink(missing_ok=True)
        return HOSTS["Agent"](self.tools, calls)


@pytest.fixture(scope="module")
def banks(tmp_path_factory):
    return {age: Bank(tmp_path_factory.mktemp(age), age) for age in ("old", "new")}


@pytest.fixture(params=["old", "new"])
def bank(request, banks):
    banks[request.param].file.unlink(missing_ok=True)
    return banks[request.param]


def answer(host, run, given):
    (request,) = run.pending
    return host.resume({request.id: given})


def in_a_process_that_ends(work):
    assert ended(fork(work)) == 0


@pytest.mark.parametrize(
    ("bank", "name"), [*(("new", name) for name in HOSTS), ("old", "Agent")], indirect=["bank"]
)
def test_a_write_goes_on_once_with_the_answer(bank, name):
    host = HOSTS[name](bank.tools, [PAY])
    run = host.send(TASK)
    (request,) = run.pending
    assert (request.kind, bank.did) == ("question", [])
    assert "How is Ana paid?" in request.why and "one of current, savings" in request.why
    with pytest.raises(DecisionError, match="account"):
        answer(host, run, {"account": "gold"})
    run = answer(host, run, "Savings")
    assert (run.status, bank.did) == ("done", ["paid Ana from savings"])
    assert [write.state for write in run.writes] == ["done"]


@pytest.mark.parametrize("bank", ["new"], indirect=True)
def test_one_call_may_ask_twice_and_is_replayed_without_its_server(bank):
    host = bank.agent(call("bank_pay_abroad", payee="Ana"))
    run = answer(host, answer(host, host.send(TASK), SAVINGS), "4711")
    assert run.status == "done" and replay(host.controls, THREAD).differs_at is None
    assert bank.did == ["paid Ana with 4711"]


def test_reads_side_by_side_each_get_their_own_answer(bank):
    model = ScriptedModel([[call("bank_quote", payee=who) for who in ("Ana", "Bo")], "Done."])
    agent = Agent(model, bank.tools, strategy="react", memory=False)
    run = agent.run("Quote for Ana and Bo")
    assert all(request.args["payee"] in request.why for request in run.pending)
    given = {r.id: "savings" if r.args["payee"] == "Bo" else "current" for r in run.pending}
    results = [each.result.data for each in agent.resume(run.thread_id, given).calls]
    assert results == [{"result": "Ana: current"}, {"result": "Bo: savings"}]


def test_a_declined_write_raises_no_doubt_and_is_not_made_again_unasked(bank):
    host = bank.agent(PAY, PAY)
    run = answer(host, host.send(TASK), "reject")
    assert (run.calls[0].result.error.kind, bank.did) == ("rejected", [])
    assert [request.kind for request in run.pending] == ["approval"]


def test_a_stop_cancels_the_question(banks):
    host = banks["old"].agent(call("bank_reserve_and_pay", payee="Ana"))
    host.send(TASK)
    host.controls.stop(THREAD)
    wait_until(lambda: banks["old"].did == ["reserved", "cancel"])
    assert not host.controls.pending()


def test_a_waiting_write_takes_an_answer_that_is_only_stored_and_is_not_sent_again(bank):
    host = bank.agent(PAY)
    (request,), database = host.send(TASK).pending, host.controls.setup.database
    assert count_waiting(database, None) == 1  # No doubt stands beside it.
    database.write(requests.decide, {request.id: request.read(SAVINGS)}, "wang")
    wait_until(lambda: bank.did)
    assert (host.resume().status, bank.did) == ("done", ["paid Ana from savings"])


def test_a_write_whose_server_has_ended_is_put_to_a_person_and_not_started_again(banks):
    bank = banks["old"]
    host = bank.agent(call("bank_reserve_and_pay", payee="Ana"))
    in_a_process_that_ends(lambda: host.send(TASK))
    run = answer(host, host.controls.get(THREAD), SAVINGS)
    assert (run.pending[0].kind, bank.did) == ("doubt", ["reserved"])
    run = answer(host, run, "not_happened")
    assert (run.status, bank.did) == ("done", ["reserved", "reserved", "accept"])


def test_a_server_that_outlives_the_process_that_asked_gets_its_answer():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def is_up():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, BANK, str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(is_up)
            bank = Bank(Path.cwd(), url=f"http://127.0.0.1:{port}/mcp")
            host = bank.agent(PAY)
            in_a_process_that_ends(lambda: host.send(TASK))
            run = answer(host, host.controls.get(THREAD), SAVINGS)
        finally:
            server.kill()
    assert (run.status, bank.did) == ("done", ["paid Ana from savings"])


def test_every_kind_of_content_reaches_the_model(banks):
    model = ScriptedModel([call("bank_statement"), "Done."])
    Agent(model, banks["new"].tools, strategy="react", memory=False).run("Get the statement")
    result, shown = model.prompts[-1].messages[-2:]
    for words in ("overdue", "audio/wav, 900 bytes", "Last month's", "bank://note", "Fees rose."):
        assert words in result.text
    assert (result.text.count("count"), shown.content[1]["mime_type"]) == (1, "image/png")


FORM = {
    "properties": {
        "seats": {"type": "integer", "minimum": 1},
        "meals": {"type": "array", "items": {"anyOf": [{"const": "v", "title": "Vegan"}]}},
        "zip": {"type": "string"},
    },
    "required": ["seats"],
}


@pytest.mark.parametrize(
    ("form", "typed", "values"),
    [
        ({}, "Yes", {}),
        ({}, "no", None),
        (FORM, "2", {"seats": 2}),
        (
            FORM,
            {"seats": 2, "meals": "vegan", "zip": "01"},
            {"seats": 2, "meals": ["v"], "zip": "01"},
        ),
    ],
)
def test_typed_text_is_read_by_the_form(form, typed, values):
    assert filled_in(form, typed) == values


@pytest.mark.parametrize(("form", "typed"), [({}, "maybe"), (FORM, "1,000"), (FORM, {"seat": 1})])
def test_an_answer_that_does_not_fit_is_refused(form, typed):
    with pytest.raises(ValueError, match=r"yes or no|seat"):
        filled_in(form, typed)
