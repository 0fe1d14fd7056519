"""`surestep tools`: what a model has to choose an agent's tools by."""

from typing import Annotated

import typer

from surestep.cli import options as o


def tools(
    agent: o.AgentArgument = None,
    query: Annotated[
        str | None,
        typer.Option("--search", metavar="TASK", help="Show the tools that a task ranks first."),
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Check the descriptions of an agent's tools. Exits 1 if any can be improved."""
    from surestep.cli import locating, terminal
    from surestep.nodes.route import SHOWN_AT_ONCE
    from surestep.tools import check

    setup, out = locating.load_agent(agent, None).setup, terminal.console()
    findings = check(list(setup.tools.values())) if query is None else []
    ranked = [] if query is None else setup.index.rank(query, SHOWN_AT_ONCE).tools
    if setup.embedder.problem:
        terminal.complain(setup.embedder.problem, "Warning")
    if as_json:
        terminal.print_json(findings or [tool.name for tool in ranked])
    else:
        lines = [*map(str, findings), *(f"{tool.name}: {tool.summary}" for tool in ranked)]
        for text in lines or [f"Nothing to improve. Tools checked: {len(setup.tools)}."]:
            terminal.say(out, terminal.line(text), then="  ")
    raise typer.Exit(1 if findings else 0)
