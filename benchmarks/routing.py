"""Recall@10 and speed of tool retrieval, with all of a set's tools registered and no model call.

Usage: python benchmarks/routing.py [SET ...]
"""

import re
import sys
import time
from statistics import mean, median, quantiles
from typing import Any

from data import rows

from surestep.models.embeddings import Embedder
from surestep.tools.contract import Tool, tool
from surestep.tools.retrieval import ToolIndex

TARGETS = {"bfcl": 0.94, "acebench-zh": 0.97, "seal-tools": 0.95}
TARGET_MS = 30


def as_tool(row: dict[str, Any]) -> Tool:
    return tool(
        lambda **_: None,
        effect="read",
        name=re.sub(r"[^\w.-]", "_", row["name"]),
        description=row["description"],
        group=row.get("group", ""),
        parameters=row["parameters"] or {},
    )


def measure(name: str) -> bool:
    tools = {row["name"]: as_tool(row) for row in rows(f"routing/{name}/tools.jsonl.gz")}
    index = ToolIndex(list(tools.values()), Embedder())
    began = time.process_time()
    index.rank("warm up", 10)
    build = time.process_time() - began
    recalls, times, unsure = [], [], []
    for row in rows(f"routing/{name}/queries.jsonl.gz"):
        began = time.process_time()
        ranking = index.rank(row["query"], 10)
        times.append(1000 * (time.process_time() - began))
        recalls.append(mean(tools[wanted] in ranking.tools for wanted in row["tools"]))
        unsure.append(not ranking.sure)
    recall, slow = mean(recalls), quantiles(times, n=20)[-1]
    print(
        f"{name}: {len(tools)} tools, {len(recalls)} queries, recall@10 {recall:.3f} "
        f"(target {TARGETS.get(name)}), unsure {mean(unsure):.1%}; CPU: median "
        f"{median(times):.1f} ms, p95 {slow:.1f} ms, first indexing {build:.0f} s"
    )
    return recall >= TARGETS.get(name, 0) and slow < TARGET_MS


if __name__ == "__main__":
    met = [measure(name) for name in sys.argv[1:] or TARGETS]
    sys.exit(not all(met))
