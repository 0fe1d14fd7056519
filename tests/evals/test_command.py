"""`surestep eval` and `surestep case`, and the reports that leave the machine."""

import json
from pathlib import Path
from xml.etree import ElementTree

import desk
import planted
import pytest
from command import Terminal, surestep, wait_until
from endpoint import Endpoint

from surestep import Decision, call
from surestep.evals import evaluate, load_suite

SUITE = f"""\
agent: agent.py:agent
cases:
  - id: pay
    input: {desk.TASK}
    calls: [get_order, refund]
"""
REPORTS = ["--out", "r.json", "--out", "r.xml", "--out", "out/r.html"]


@pytest.fixture(autouse=True)
def files(own_folder):
    desk.write_agent("strategy='react', memory=False", configured=False)
    Path("suite.yaml").write_text(SUITE)


def test_with_a_baseline_only_a_regression_fails():
    assert surestep("eval", "suite.yaml", "--out", "good.json").code == 0
    desk.write_agent("LOOK_UP, 'No.', strategy='react', memory=False", configured=False)
    ended = surestep("eval", "suite.yaml", "--baseline", "good.json", *REPORTS)
    assert ended.code == 1
    assert "Regression: agent: pay: task fell from 1/1 to 0/1." in ended.out
    junit = ElementTree.parse("r.xml").getroot()
    failures = {each.get("name"): each.get("failures") for each in junit}
    assert failures == {"agent.task": "1", "agent.trajectory": "1", "baseline": "1"}
    assert surestep("eval", "suite.yaml", "--baseline", "r.json").code == 0


def test_models_are_compared_side_by_side():
    def script(request):
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        return (desk.LOOK_UP, desk.REFUND, "Paid.")[turn] if request["model"] == "big" else "No."

    with Endpoint(script) as endpoint:
        models = "-m", "openai:big", "-m", "openai:small"
        ended = surestep("eval", "suite.yaml", *models, "--json", **endpoint.env)
    versions = ended.json["versions"]
    found = {v["name"]: (v["served"], v["summary"]["layers"]["task"]["rate"]) for v in versions}
    assert found == {"openai:big": (["big"], 1), "openai:small": (["small"], 0)}


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--out", "r.pdf"], "ends in .json, .xml or .html"),
        (["--baseline", "suite.yaml"], "not an eval's JSON report"),
        (["--fault", "fire"], "'timeout'"),
        (["--tag", "smok"], "has the tags smok"),
        (["--langsmith"], "set LANGSMITH_API_KEY"),
    ],
)
def test_a_bad_option_is_refused_before_any_trial(words, said):
    ended = surestep("eval", "suite.yaml", *words)
    assert (ended.code, ended.err.count("\n")) == (2, 1)
    assert said in ended.err


def test_a_terminal_shows_a_bar_and_a_killed_eval_carries_on():
    hold = "\nfrom desk import Path, effects\n"
    hold += "@tool(effect='read')\ndef wait() -> str:\n    'Wait.'\n"
    hold += "    while len(effects()) == 2 and not Path('go').exists(): time.sleep(0.02)\n"
    hold += "model = ScriptedModel(in_turn(LOOK_UP, call('wait'), REFUND, 'Paid.'))\n"
    hold += "agent = Agent(model, [get_order, wait, refund], strategy='react', memory=False)\n"
    desk.write_agent(after=hold, configured=False)
    Path("suite.yaml").write_text("real_writes: refund\nrepeats: 3\n" + SUITE)
    with Terminal("eval", "suite.yaml", "--jobs", "1") as terminal:
        terminal.sees("2/3")
        assert "━" in terminal.text
    wait_until(lambda: not terminal.process.is_alive())
    Path("go").touch()
    ended = surestep("eval", "suite.yaml")
    assert (ended.code, len(desk.effects())) == (0, 3)
    assert "Resumed: 2 trials" in ended.out


def test_no_planted_personal_data_reaches_any_report_or_langsmith():
    said = f"Call {planted.LANDLINE}, {planted.CARD}, 李伟{planted.NATIONAL_ID}"
    long = "长" * 1_994 + planted.PHONE
    turns = f"(*planted.TURNS[:2], {said!r} if said else {long!r})"
    for name, short in (("agent.py", True), ("long.py", False)):
        make = f"import planted\nsaid = {short}\nmodel = ScriptedModel(in_turn(*{turns}))\n"
        make += "tools = planted.get_order, planted.get_points, planted.refund\n"
        make += "agent = Agent(model, tools, strategy='react', memory=False)\n"
        desk.write_agent(after=make, name=name, configured=False)
    wrong = {"tool": "refund", "args": {"notify": planted.EMAIL}}
    case = {"id": "退款", "input": planted.TASK, "calls": [wrong], "answer": planted.TOKEN}
    Path("suite.jsonl").write_text(json.dumps(case))
    with planted.Sink() as sink:
        words = "-a", "agent.py:agent", "-a", "long.py:agent", "--langsmith", *REPORTS
        keys = {"LANGSMITH_ENDPOINT": sink.url, "LANGSMITH_API_KEY": "test-key"}
        ended = surestep("eval", "suite.jsonl", *words, **keys)
    uploads = [json.loads(body) for body in sink.bodies]
    texts = [Path(name).read_text() for name in REPORTS[1::2]]
    for text in (*texts, ended.out + ended.err, json.dumps(uploads)):
        assert planted.leaks(text, (*planted.PLANTED, planted.PHONE[:5])) == []
        assert "phone:" in text
        assert planted.ORDER in text
    assert planted.leaks(planted.stored()) == []
    assert [upload["dataset_name"] for upload in uploads] == ["suite.jsonl"] * 2
    scores = uploads[0]["results"][0]["evaluation_scores"]
    assert {score["key"]: score["score"] for score in scores} == {"task": 0, "trajectory": 0}


def test_markup_in_an_answer_stays_text_in_every_report():
    answer = "<script>alert(1)</script>\x1b[31m]]>"
    desk.write_agent(f"{answer!r}, strategy='react', memory=False", configured=False)
    Path("suite.yaml").write_text(SUITE + f"    answer: {json.dumps(answer + '!')}\n")
    ended = surestep("eval", "suite.yaml", *REPORTS)
    page = Path("out/r.html").read_text()
    assert "&lt;script&gt;" in page
    assert not [part for part in ("<script", "://", "src=", "href=") if part in page]
    assert "<script>" in ElementTree.parse("r.xml").find(".//failure").text
    assert "\x1b" not in ended.out


@pytest.mark.parametrize("name", ["new.yaml", "new.jsonl"])
def test_a_recorded_thread_becomes_a_masked_case_that_needs_no_real_system(name):
    live = planted.make()
    live.run(planted.TASK, thread_id="t")
    planted.approve(live, "t")
    assert surestep("case", "t", "--to", name).code == 0
    assert planted.leaks(Path(name).read_text() + surestep("case", "t").out) == []
    (case,) = load_suite(name).cases
    assert [call.tool for call in case.required] == ["get_order", "refund"]
    assert case.calls[-1].args["notify"] in case.input


def test_a_recorded_case_joins_a_suite_and_passes_on_its_recorded_results():
    Path("suite.yaml").write_text("# Ours\nreal_writes: refund\n" + SUITE)
    refund = call("refund", order_id="A-1042", amount=59, note="So sorry about the trouble caused")
    turns = call("ask_user", question="Which?"), desk.LOOK_UP, refund, "Paid 50."
    live = desk.make(*turns, strategy="react", memory=False)
    run = live.run("Please refund my order", thread_id="t")
    run = live.resume("t", {run.pending[0].id: "It is A-1042"})
    live.resume("t", {run.pending[0].id: Decision(type="edit", args={"amount": 50})})
    assert surestep("case", "t", "--to", "suite.yaml").code == 0
    assert "already" in surestep("case", "t", "--to", "suite.yaml").err
    assert Path("suite.yaml").read_text().startswith("# Ours")
    case = load_suite("suite.yaml").cases[-1]
    assert (case.replies, list(case.calls[1].args)) == (("It is A-1042",), ["order_id", "amount"])
    evaluate(live, "suite.yaml", ids="t").check()
    assert desk.effects() == ["refund A-1042 50"]


@pytest.mark.parametrize("name", ["evals/new.yaml", "new.jsonl"])
def test_a_suite_made_from_a_thread_names_its_agent(name):
    surestep("run", "agent.py", desk.TASK, "--thread", "t")
    assert surestep("case", "t", "--to", name).code == 0
    assert surestep("eval", name).code == 0


def test_a_kept_trial_is_named_with_the_command_that_explains_it():
    ended = surestep("eval", "suite.yaml", "--approve", "none", "--keep")
    why = ended.out.partition("Kept pay: surestep ")[2].splitlines()[0]
    assert "Rejected by eval" in surestep(*why.split()).out
