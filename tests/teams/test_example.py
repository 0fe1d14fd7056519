"""The market report, by the command, with real files and tools and a scripted endpoint."""

import json
from pathlib import Path

from command import surestep
from endpoint import Endpoint

from surestep import call

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "market_report"
RESULTS, FAIR = "annual_results.md", "trade_fair_notes.txt"
FIGURES = [
    ("Brindlewick Cycles", 86.4, RESULTS, 412),
    ("Orrowmere Pedalworks", 37.2, FAIR, 268),
    ("Quillon Cargo", 141.9, RESULTS, 655),
    ("青岚车业", 203.5, RESULTS, 1830),
    ("Velmora Trikes", 12.8, FAIR, "unknown"),
]
TASKS = [
    {"worker": "gatherer", "instruction": "Gather revenue"},
    {"worker": "gatherer", "instruction": "Gather employees", "needs": []},
    {"worker": "analyst", "instruction": "Compare", "needs": [1, 2]},
    {"worker": "writer", "instruction": "Write it up", "needs": [3]},
]
CALLS = {
    "Gather revenue": [call("read_file", path=RESULTS), call("read_file", path=FAIR)],
    "Gather employees": [call("query_tables", sql="SELECT * FROM 'register.csv'")],
    "Compare": [call("calculate", expression="203.5 - 141.9")],
    "Write it up": [call("write_file", path="market_report.md", content="| Company |")],
}


def report(guess):
    rows = [*FIGURES, ("Tarnhollow Bikes", guess, RESULTS, 94)]
    companies = [
        {
            "name": name,
            "revenue": {"value": revenue, "source": source},
            "employees": {"value": employees, "source": "register.csv"},
        }
        for name, revenue, source, employees in rows
    ]
    return {"companies": companies, "summary": "Six makers."}


def model(request):
    system, task = (message["content"] for message in request["messages"][:2])
    results = [m["content"] for m in request["messages"] if m["role"] == "tool"]
    if "You lead these workers" in system:
        return {"tasks": [] if "Reports so far" in task else TASKS}
    if "Merge your workers" in system:
        return report("unknown" if "does not give 20" in task else 20)
    if "Which of these tools" in system:
        return {"tools": ["write_file"]}
    if "List the fewest steps" in system:
        return {"steps": []}
    return " ".join(results) or CALLS[task.partition("\n")[0]]


def test_the_report_is_written_and_a_figure_with_no_source_is_sent_back():
    source = json.loads((ROOT / "langgraph.json").read_text())["graphs"]["market_report"]
    with Endpoint(model) as endpoint:
        settings = {"SURESTEP_MODEL": "openai:m", "SURESTEP_EMBEDDING_MODEL": "none"}
        words = (str(ROOT / source), str(EXAMPLE / "goal.yaml"), "--json")
        ended = surestep("run", *words, **endpoint.env, **settings)
    assert ended.code == 0, ended
    assert ended.json["output"]["companies"][-1]["revenue"]["value"] == "unknown"
    assert Path("market_report.md").read_text() == "| Company |"
    merged = endpoint.requests[-1]["messages"][1]["content"]
    assert all(text in merged for text in ("37.2", "1830", "61.6"))
