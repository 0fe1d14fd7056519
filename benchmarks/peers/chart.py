"""Draws docs/benchmarks.svg from the tables of the last whole runs."""

import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from peers.job import SURESTEP

CHART = Path(__file__).parents[2] / "docs" / "benchmarks.svg"
PANELS = (
    ("smoke", "right, careful", "Right of 20, careful person"),
    ("smoke", "wrong writes, approves all", "Wrong writes, all approved"),
    ("cost", "billed, warm", "Billed tokens, warm cache"),
    ("many_tools", "prompt tokens", "Prompt tokens, 200 tools"),
    ("cpu", "ms a turn at 10", "CPU ms a turn, 10 turns"),
    ("cpu", "ms a turn at 200", "CPU ms a turn, 200 turns"),
)


def draw(results: Path) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure = Figure(figsize=(10, 6), layout="constrained")
    for axes, (work, column, title) in zip(figure.subplots(3, 2).flat, PANELS, strict=True):
        table = json.loads((results / f"{work}.json").read_text())
        values = [row[column] for row in table.values()]
        colors = ["#1f6feb" if SURESTEP.name in name else "#afb8c1" for name in table]
        labels = [f"{value:,.0f}" if value > 99 else f"{value:.3g}" for value in values]
        axes.bar_label(axes.barh(list(table), values, color=colors), labels, padding=3)
        axes.set_title(title, loc="left", fontweight="bold")
        axes.set(xticks=[], xlim=(0, 1.2 * max(values)), frame_on=False)
        axes.tick_params(length=0)
        axes.invert_yaxis()
    figure.savefig(CHART, metadata={"Date": None, "Creator": None})
