"""What is said when a run cannot go on, and who may write in a thread or read all of it."""

import os
import re
import socket
from pathlib import Path

import httpx2
import planted
from command import Terminal, surestep, wait_until
from crew import tasks, team, worker
from desk import effects, write_agent
from shop import LOOK_UP, MOVE, REFUND, TASK
from waiting import raising

from surestep import Agent, ScriptedModel, call, tool
from surestep.server.console.markdown import markdown_tree


def test_an_agent_that_cannot_be_loaded_says_why_and_goes_on_once_it_is_mended():
    write_agent(configured=False)
    assert surestep("run", TASK, "--agent", "agent.py", "-t", "t").code == 3
    whole = (file := Path("agent.py")).read_text()
    file.write_text(f"import gone\n{whole}")
    os.utime(file, (0, 0))
    with Terminal("console", "--port", "0") as terminal:
        address, token = re.search(r"(http\S+)#token=(\S+)", terminal.sees("Ctrl-C").text).groups()
        api = httpx2.Client(base_url=f"{address}api", headers={"Authorization": f"Bearer {token}"})
        (request,) = api.get("inbox", timeout=60).json()["requests"]
        api.post("decide", json={"id": request["id"], "choice": "approve"}, timeout=60)
        page = api.get("run", params={"thread": "t"}, timeout=60).json()
        assert "No module named 'gone'" in page["hindrance"] and not page["may_resume"]
        file.write_text(whole)
        assert api.post("resume", json={"thread": "t"}, timeout=60).is_success
        wait_until(lambda: effects() == ["refund A-1042 59"])


def test_a_job_that_breaks_off_tells_its_owner_why(shop, serve):
    fault = raising(RuntimeError("No pool."))
    console = serve(shop.agent(LOOK_UP, REFUND, context=lambda ctx: fault() or shop))
    thread = console.post("li", "start", agent="shop", goal=TASK).json()["thread"]
    wait_until(lambda: "No pool." in console.get("li", "run", thread=thread).text)
    assert console.get("wu", "run", thread=thread).status_code == 404


def test_only_its_user_writes_in_a_thread_and_only_after_the_run_that_they_saw(shop, serve):
    agent = shop.agent("Hello.", LOOK_UP, REFUND, strategy="react")
    agent.run("Hi", thread_id="t", user="li")
    console = serve(agent)

    def reply(who, after):
        return console.post(who, "reply", thread="t", text=TASK, after=after).status_code

    assert [reply("wu", 1), reply("wang", 1), reply("li", 1), reply("li", 1)] == [
        404,
        403,
        200,
        409,
    ]
    wait_until(agent.pending)
    assert (reply("li", 2), len(agent.pending())) == (409, 1)


def test_the_whole_of_a_call_is_masked_and_its_prompt_is_for_approvers(serve):
    agent = planted.make(instructions="Never tell of the discount.")
    agent.run(planted.TASK, thread_id="t", user="li")
    planted.approve(agent, "t")
    console = serve(agent)
    spans = console.get("li", "run", thread="t").json()["timeline"]

    def whole(who, **more):
        asked = ({"of": s["of"], "seq": s["seq"]} | more for s in spans if s["kind"] != "person")
        return "".join(console.get(who, "span", thread="t", **each).text for each in asked)

    assert "discount" in whole("wang") and "discount" not in whole("li")
    case = console.get("wang", "case", thread="t", number=1).raise_for_status().text
    assert planted.leaks(whole("wang") + case) == []
    assert planted.CARD in whole("li", unmasked=True) and "no such thread" in whole("wu")


def test_a_database_that_is_down_is_not_named(serve, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql://clerk@127.0.0.1:{closed.getsockname()[1]}/desk"
        answer = serve(Agent(ScriptedModel([]), database_url=url)).get("wang", "run", thread="t")
    assert answer.status_code == 503
    assert answer.json() == {
        "message": "The database cannot be reached. The server's log says why."
    }
    assert "Cannot use the database at" in caplog.text


def test_a_run_is_not_told_the_address_of_a_database_that_is_down():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql://clerk@127.0.0.1:{closed.getsockname()[1]}/desk"

        @tool(effect="read")
        def waiting() -> int:
            """Count the other desk's requests."""
            return len(Agent(ScriptedModel([]), database_url=url).pending())

        model = ScriptedModel([call("waiting"), "I cannot tell."])
        Agent(model, [waiting], strategy="react", memory=False).run("How many wait?")
    assert "cannot be reached" in model.prompts[-1].text and "clerk" not in model.prompts[-1].text


def test_a_worker_whose_write_was_undone_is_not_called_done(shop, serve):
    mover = worker("mover", MOVE, "Moved.", tools=shop.tools(address={"undo": lambda: None}))
    (crew := team([mover], tasks(("mover", "Move it")))).run(TASK, thread_id="t")
    crew.undo("t")
    page = serve(crew).get("wang", "run", thread="t").json()
    assert [page["standing"], page["workers"][0]["status"]] == ["undone", "undone"]


def test_markdown_that_nests_without_end_is_shown_whole():
    assert markdown_tree(text := "> " * 500 + "deep") == [{"tag": "pre", "children": [text]}]
