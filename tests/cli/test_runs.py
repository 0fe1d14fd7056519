"""The command with no terminal, as a script or a scheduler uses it."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from command import Terminal, surestep, wait_until
from desk import TASK, effects, write_agent
from planted import Sink


def pause(*words):
    ended = surestep("run", TASK, "--thread", "t", "--json", *words)
    assert (ended.code, ended.json["status"], ended.err) == (3, "paused", "a tool's own output\n")
    return ended.json["pending"][0]["id"]


def printed(ended, name):
    """The arguments of the first such command in the output."""
    return next(shlex.split(row)[1:] for row in ended.out.splitlines() if f"surestep {name}" in row)


def test_the_answer_alone_goes_to_stdout():
    write_agent("LOOK_UP, 'It costs 59.', plan={'steps': [{'tool': 'get_order'}]}")
    ended = surestep("run", "What does order A-1042 cost?")
    assert (ended.code, ended.out) == (0, "It costs 59.\n")
    for progress in ("Plan: get_order", '✓ get_order(order_id="A-1042")', "Done · 2 steps"):
        assert progress in ended.err


def test_a_pause_prints_the_exact_call_and_a_command_that_approves_it_once():
    write_agent()
    paused = surestep("run", TASK, "--home", "my data", stdin="y\n")
    assert (paused.code, effects()) == (3, [])
    assert 'order_id = "A-1042"' in paused.out and "amount = 59" in paused.out
    done = surestep(*printed(paused, "approve"), "--by", "wang")
    assert (done.code, done.out) == (0, "Refunded.\n")
    again = surestep(*printed(paused, "approve"))
    assert (again.code, effects()) == (2, ["refund A-1042 59"])
    assert "already decided (approve) by wang" in again.err


def test_pending_lists_a_request_until_it_is_rejected():
    write_agent("REFUND, 'Not refunded.'")
    assert surestep("run", f"{TASK}: 59").code == 3
    (request,) = surestep("pending", "--json").json
    assert (request["tool"], request["choices"]) == ("refund", ["approve", "edit", "reject"])
    ended = surestep(*printed(surestep("pending"), "reject"), "--reason", "Too late", "--json")
    assert "Too late" in ended.json["calls"][0]["result"]["error"]["message"]
    assert (ended.json["writes"], effects(), surestep("pending", "--json").json) == ([], [], [])


def test_a_bad_edit_is_refused_and_a_good_one_runs():
    write_agent()
    request = pause()
    for change in ("amount=lots", "amount", "colour=red"):
        assert surestep("approve", request, "--set", change).code == 2
    assert surestep("approve", request, "--set", "amount=30").code == 0
    assert effects() == ["refund A-1042 30"]


def test_a_decision_can_be_recorded_now_and_carried_out_later():
    write_agent()
    assert surestep("approve", pause(), "--no-resume").code == 0
    assert effects() == []
    assert [surestep("resume", "t").out for _ in range(2)] == ["Refunded.\n"] * 2
    assert effects() == ["refund A-1042 59"]


def test_a_threads_id_approves_nothing():
    write_agent()
    request = pause()
    ended = surestep("approve", "t")
    assert (ended.code, request in ended.err, effects()) == (2, True, [])


def test_a_question_needs_an_answer():
    write_agent("call('ask_user', question='哪个订单？'), 'Thanks.'")
    (request,) = surestep("run", "退款", "--json").json["pending"]
    assert "--answer" in surestep("approve", request["id"]).err
    ended = surestep("approve", request["id"], "--answer", "第一个", "--json")
    assert (ended.code, ended.json["calls"][0]["result"]["data"]) == (0, "第一个")


def test_a_doubt_is_settled_by_its_outcome_and_never_by_a_plain_approval():
    write_agent()
    Path("crash").touch()
    doubted = surestep("approve", pause())
    assert (doubted.code, "Did this happen?" in doubted.out) == (3, True)
    settle = printed(doubted, "approve")
    assert surestep(*settle[:2]).code == 2
    assert (surestep(*settle).code, effects()) == (0, ["refund A-1042 59"])


def test_stop_withdraws_a_paused_runs_request():
    write_agent()
    request = pause()
    assert surestep("stop").code == 2
    assert surestep("stop", "--all").out == "Thread t is stopped.\n"
    assert "withdrawn" in surestep("approve", request).err
    assert (surestep("resume", "t").code, effects()) == (1, [])


def test_undo_reverses_a_write_once():
    write_agent()
    surestep("approve", pause())
    assert [entry["undone"] for entry in surestep("undo", "t", "--json").json] == [True]
    assert surestep("undo", "t").out.startswith("Already undone")
    assert effects() == ["refund A-1042 59", "undo A-1042"]


def test_runs_lists_threads_and_tells_ones_story():
    write_agent()
    surestep("approve", pause("--user", "李明"), "--by", "wang")
    assert surestep("runs").out.splitlines()[1].split()[:2] == ["t", "done"]
    assert [(t["id"], t["owner"]) for t in surestep("runs", "--json").json] == [("t", "李明")]
    story = surestep("runs", "t").out
    beats = [
        f"李明: {TASK}",
        "✓ get_order",
        "refund approved by wang",
        "✓ refund",
        "done: Refunded",
    ]
    assert sorted(beats, key=story.index) == beats
    assert surestep("runs", "t", "--json").json["runs"][0]["answer"] == "Refunded."


def test_a_run_that_meets_a_limit_exits_with_1_and_can_be_given_more():
    # The script counts replies, and the report of the stop is one.
    write_agent("LOOK_UP, 'unused', REFUND, budget=__import__('surestep').Budget(steps=1)")
    ended = surestep("run", TASK, "--thread", "t")
    assert (ended.code, "budget of 1 step" in ended.out) == (1, True)
    assert "--steps" in ended.err
    assert surestep("resume", "t", "--steps", "5", "--json").json["status"] == "paused"


def test_a_goal_comes_from_a_file_or_from_stdin():
    write_agent("'Done.'")
    Path("goal.yaml").write_text("task: 查订单\nmust_run: [get_order]\n", encoding="utf-8")
    unmet = surestep("run", "goal.yaml", "--json")
    assert (unmet.code, "get_order" in unmet.json["reason"]) == (1, True)
    assert surestep("run", "-", stdin="你好\n").code == 0
    assert [thread["task"] for thread in surestep("runs", "--json").json] == ["你好", "查订单"]


@pytest.mark.parametrize("name", ["input.json", "input.yaml"])
def test_a_file_is_a_workflows_input(name):
    write_agent(after="import flows\n\nflow = flows.Bank().reviewed()\n")
    Path(name).write_text('{"order_id": "订单-7"}', encoding="utf-8-sig")
    (request,) = surestep("run", "agent.py:flow", name, "--json").json["pending"]
    assert request["args"]["order_id"] == "订单-7"


def test_beside_an_agent_file_a_goal_does_not_go_to_the_assistant_unasked():
    write_agent(configured=False)
    ended = surestep("run", TASK)
    assert (ended.code, "--agent: agent.py, assistant" in ended.err) == (2, True)


def test_pending_and_why_tell_of_a_run_that_was_killed_in_a_write():
    write_agent()
    Path("hold").touch()
    with Terminal("approve", pause()) as terminal:
        wait_until(effects)
        terminal.process.kill()
        terminal.ends()
    waiting = surestep("pending").out
    assert "Did this happen?" in waiting and "surestep resume t" in waiting
    told = surestep("why", "t").out
    assert "outcome is not known yet" in told and "Interrupted" in told
    doubt = surestep("resume", "t", "--json").json["pending"][0]["id"]
    assert doubt in waiting and "--outcome" in surestep("reject", doubt).err
    surestep("approve", doubt, "--outcome", "happened")
    assert surestep("why", "t").out.count("It took effect") == 1


def test_piped_chat_keeps_one_thread():
    write_agent("'One.', 'Two.'")
    ended = surestep("chat", stdin="Hello\n\nAgain\nexit\nUnread\n")
    assert (ended.code, ended.out, len(surestep("runs", "--json").json)) == (0, "One.\nTwo.\n", 1)


def test_a_later_message_of_a_chat_tells_of_the_request_that_it_withdraws():
    write_agent("'Hello.', LOOK_UP, REFUND, 'Left as it is.'")
    ended = surestep("chat", "--thread", "t", stdin=f"Hi\n{TASK}\nNever mind\n")
    assert (ended.code, ended.out.splitlines()[-1], effects()) == (0, "Left as it is.", [])
    assert "refund withdrawn" in ended.err


@pytest.mark.parametrize("name", ["desks/a.py", "desks/a.py:agent", "desks/a.py:graph", "desk"])
def test_an_agent_is_named_once_and_its_thread_remembers_it(name):
    write_agent(name="desks/a.py", after="agent.run('A script that works when it is run')\n")
    request = pause("--agent", name)
    Path("langgraph.json").unlink()
    assert surestep("approve", request).code == 0
    assert (effects(), len(surestep("runs", "--json").json)) == (["refund A-1042 59"], 1)


def test_looking_creates_no_data_folder():
    assert [surestep(name).code for name in ("runs", "pending")] == [0, 0]
    assert list(Path().iterdir()) == []


def output_and_imports(*words):
    command = [sys.executable, "-X", "importtime", "-m", "surestep.cli", *words]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    return ended.stdout, {row.rpartition("|")[2].strip() for row in ended.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    out, imported = output_and_imports("--help")
    assert "Exit codes" in out and "typer" in imported
    assert not imported & {"pydantic", "sqlalchemy", "langgraph", "langchain_core", "rich.console"}


def test_explaining_a_run_and_recording_a_decision_do_not_import_langchain():
    write_agent()
    for words, said in (["approve", pause(), "--no-resume"], "Recorded"), (["why", "t"], "refund"):
        out, imported = output_and_imports(*words)
        assert said in out and not imported & {"langgraph", "langchain_core"}
        assert "sqlalchemy.dialects.postgresql.base" not in imported


def test_langsmith_is_sent_nothing_until_dotenv_turns_it_on():
    write_agent("LOOK_UP, 'It costs 59.'")
    command = [sys.executable, "-m", "surestep.cli", "run", "What does order A-1042 cost?"]
    with Sink() as smith:
        keys = f"LANGSMITH_ENDPOINT={smith.url}\nLANGSMITH_API_KEY=mock\n"
        Path(".env").write_text(keys)
        assert (surestep(*command[3:]).code, smith.bodies) == (0, [])
        Path(".env").write_text(f"{keys}LANGSMITH_TRACING=true\nSURESTEP_EMBEDDING_MODEL=none\n")
        subprocess.run(command, capture_output=True, check=True)
    sent = b"".join(smith.bodies)
    for part in (b'"intake"', b'"decide"', b'"execute"', b'"finish"', b'"llm"', b"It costs 59."):
        assert part in sent
