"""A team that gathers, analyses and writes. From the repository's folder, with a model set:

surestep run market_report examples/market_report/goal.yaml
"""

from market import SOURCES

from surestep import Agent, Team
from surestep.state.settings import load_settings
from surestep.tools.builtin import calculation_tools, file_tools, table_tools

model = load_settings().model or "local"
reading = [each for each in file_tools(SOURCES) + table_tools(SOURCES) if not each.writes]
writing = [each for each in file_tools(".") if each.name == "write_file"]

gatherer = Agent(
    model,
    reading,
    "Call list_files first. Report each figure as it is written, with the name of its file.",
    name="gatherer",
)
analyst = Agent(
    model,
    calculation_tools(),
    "Calculate with tools. Keep each figure's source. A missing figure stays unknown.",
    name="analyst",
)
writer = Agent(model, writing, "Write plain Markdown. Add no figure of your own.", name="writer")

team = Team(
    model,
    {
        gatherer: "Finds companies and figures in the source files.",
        analyst: "Ranks and compares figures that were gathered.",
        writer: "Writes a finished analysis to a file.",
    },
    name="market_report",
)
graph = team.graph
