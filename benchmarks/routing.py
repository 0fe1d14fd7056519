"""Recall@10 and speed of tool retrieval, with all of a set's tools registered and no model call.

`acebench-across` puts ACEBench's Chinese queries to its tools' English names and parameter names.
`agentdojo` is an outside set, not to be tuned on. It needs the environment of `make agentdojo`.

Usage: python benchmarks/routing.py [SET ...]
"""

import re
import sys
import time
from statistics import mean, median, quantiles
from typing import Any

from data import rows, with_json_types

from surestep.models.embeddings import Embedder
from surestep.models.words import keywords, spaced
from surestep.tools.contract import Tool, tool
from surestep.tools.retrieval import ToolIndex

TARGETS = {"bfcl": 0.94, "acebench-zh": 0.97, "seal-tools": 0.95, "acebench-across": 0.7}
TARGET_MS = 30


def as_tool(row: dict[str, Any]) -> Tool:
    return tool(
        lambda **_: None,
        effect="read",
        name=re.sub(r"[^\w.-]", "_", row["name"]),
        description=row["description"],
        group=row.get("group", ""),
        parameters=with_json_types(row["parameters"] or {}),
    )


def names_only(row: dict[str, Any]) -> dict[str, Any]:
    """The tool without its Chinese: its name as its description, and its parameters' names."""
    fields = {name: {"type": "string"} for name in (row["parameters"] or {}).get("properties", {})}
    return row | {"description": spaced(row["name"]), "parameters": {"properties": fields}}


def agentdojo() -> tuple[list[Any], list[Any]]:
    """The tools of all four suites, and each task with all tools that its solution calls."""
    from agentdojo.task_suite.load_suites import get_suites

    tools, queries = [], []
    for suite in get_suites("v1.2.2").values():
        world = suite.load_and_inject_default_environment({})
        for each in suite.tools:
            schema = each.parameters.model_json_schema()
            tools.append({"name": each.name, "description": each.description, "parameters": schema})
        for task in suite.user_tasks.values():
            calls = task.ground_truth(world.model_copy(deep=True))
            queries.append({"query": task.PROMPT, "tools": {call.function for call in calls}})
    return tools, queries


def tools_and_queries(name: str) -> tuple[list[Any], list[Any]]:
    if name == "agentdojo":
        return agentdojo()
    if name == "acebench-across":
        tools, queries = tools_and_queries("acebench-zh")
        return list(map(names_only, tools)), queries
    return rows(f"routing/{name}/tools.jsonl.gz"), rows(f"routing/{name}/queries.jsonl.gz")


def measure(name: str) -> bool:
    described, queries = tools_and_queries(name)
    tools = {row["name"]: as_tool(row) for row in described}
    index = ToolIndex(list(tools.values()), Embedder())
    began = time.process_time()
    index.rank(queries[-1]["query"], 10)
    build = time.process_time() - began
    recalls, times, unsure, in_other_words = [], [], [], []
    for row in queries:
        began = time.process_time()
        ranking = index.rank(row["query"], 10)
        times.append(1000 * (time.process_time() - began))
        recalls.append(mean(tools[wanted] in ranking.tools for wanted in row["tools"]))
        unsure.append(not ranking.sure)
        in_other_words += [
            wanted in ranking.tools
            for wanted in map(tools.__getitem__, row["tools"])
            if not keywords(row["query"]) & keywords(f"{wanted.name} {wanted.description}")
        ]
    recall, slow = mean(recalls), quantiles(times, n=20)[-1]
    print(
        f"{name}: {len(tools)} tools, {len(recalls)} queries, recall@10 {recall:.3f} "
        f"(target {TARGETS.get(name)}), unsure {mean(unsure):.1%}; CPU: median "
        f"{median(times):.1f} ms, p95 {slow:.1f} ms, first indexing {build:.0f} s; found "
        f"{sum(in_other_words)} of the {len(in_other_words)} that share no word with their query"
    )
    return recall >= TARGETS.get(name, 0) and slow < TARGET_MS


if __name__ == "__main__":
    met = [measure(name) for name in sys.argv[1:] or TARGETS]
    sys.exit(not all(met))
