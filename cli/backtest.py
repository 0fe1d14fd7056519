"""The `backtest` command."""

from collections import Counter
from typing import Annotated

import typer

from surestep.cli import options as o
from surestep.state.errors import UsageError

_WOULD = {"refuse": "refuse", "ask": "ask", "send_back": "send back"}


def backtest(
    common: o.Common,
    named: o.AgentArgument = None,
    source: Annotated[
        str | None,
        typer.Option("--policy", metavar="FILE.py:NAME", help="In place of the agent's own."),
    ] = None,
    days: Annotated[int, typer.Option(min=1, max=36_500, metavar="N", help="How far back.")] = 30,
) -> None:
    """List what a policy would have refused or asked in stored threads."""
    from surestep.cli import locating, terminal
    from surestep.evals.backtest import backtest as run
    from surestep.runtime import sources
    from surestep.state.run import describe_call

    runner, policy = locating.load_agent(named or common.agent, common.home), None
    if source:
        place, _, name = source.rpartition(":")
        place, name = (place, name) if place and name.isidentifier() else (source, "policy")
        if (policy := getattr(sources.load_module(place), name, None)) is None:
            raise UsageError(f"{place} has no {name}. Name a Policy, as in --policy FILE.py:NAME.")
    if not locating.exists(database := runner.setup.database):
        raise UsageError(f"There are no threads{locating.where(database)}.")
    found = run(runner, policy, days)
    if common.as_json:
        terminal.print_json(found)
        return
    rows = [
        [f.thread_id, describe_call(f.tool, f.args), _WOULD[f.action], f.rule, f.why]
        for f in found.findings
    ]
    if rows:
        terminal.table(["THREAD", "CALL", "WOULD", "RULE", "WHY"], rows)
        print()
    counts = Counter(f"{finding.rule} would {_WOULD[finding.action]}" for finding in found.findings)
    said = ", ".join(f"{what} {times:,}" for what, times in counts.most_common())
    among = (
        f"{terminal.counted(found.calls, 'call')} in {terminal.counted(found.threads, 'thread')}"
    )
    print(f"Of {among}, {said or 'the policy has nothing against any'}.")
    if found.skipped:
        print(f"No rule saw {found.skipped:,} of them, which today's tools would not take.")
