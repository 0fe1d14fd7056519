"""The `why` and `replay` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surestep.cli import options as o
from surestep.state import limits

if TYPE_CHECKING:
    from surestep.evals.replay import Replay


def why(common: o.Common, thread: o.Thread, run: o.RunNumber = None) -> None:
    """Tell in plain words why a run did what it did."""
    from rich.text import Text

    from surestep.cli import locating
    from surestep.cli.lines import STATUS_STYLES, ending, mark
    from surestep.cli.terminal import console, line, print_json, say
    from surestep.explain.why import explain
    from surestep.state.base import shorten
    from surestep.storage import threads

    database, out = common.database(), console()
    about, told = locating.find_thread(database, thread), explain(database, thread, run)
    if common.as_json:
        print_json(told)
        return
    say(out, line(f"Thread {thread} · run {told.run} · trace {told.trace_id}", "dim"))
    asker = f"{told.user} asked: " if told.user else "Goal: "
    say(out, line(asker + shorten(told.goal, 2_000), "bold"))
    for point in told.points:
        out.print()
        worker = line(f"{point.worker}:", "cyan") + " " if point.worker else ""
        say(out, Text.assemble(worker, line(point.title, "bold")), mark(point.tone))
        for label, text in point.facts:
            say(out, line(text), Text(f"  {label:<9} ", "dim"))
    for lane in database.read(threads.matching, threads.in_lanes(thread)):
        if lane.id != thread:
            more = locating.command(database, "", "why", lane.id)
            say(out, line(f"{lane.agent_name} worked on this thread too: {more}", "dim"))
    out.print()
    status, said = told.status.capitalize(), ending(told.answer, told.reason)
    if told.status == "running" and about.status == "interrupted":
        resume = locating.command(database, common.agent or "", "resume", thread)
        status, said = "Interrupted", Text(f"its process went away. Carry on with: {resume}")
    style = STATUS_STYLES.get(status.lower(), "yellow")
    unsaid = "no answer is on record." if told.status == "done" else "it has not ended."
    say(out, said or Text(unsaid), Text(f"{status}: ", style))


def replay(
    common: o.Common,
    thread: o.Thread,
    run: o.RunNumber = None,
    model: o.Model = None,
    instructions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="In place of the agent's. Calls the model.")
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Call the agent's model, with its prompt as it is now.")
    ] = False,
) -> None:
    """Replay a run with no side effect, and show where it differs."""
    from surestep.cli import locating, terminal
    from surestep.evals import replay as replaying
    from surestep.state.documents import read_text

    text = read_text(instructions, limits.MESSAGE_CHARS) if instructions else None
    runner = locating.agent_of(thread, common.agent, common.home)
    found = replaying.replay(runner, thread, run=run, model=model, instructions=text, live=live)
    if common.as_json:
        terminal.print_json(found)
    else:
        _show(found)
    raise typer.Exit(0 if found.differs_at is None else 1)


def _show(found: "Replay") -> None:
    from rich.text import Text

    from surestep.cli.terminal import console, line, say

    out, at = console(), found.differs_at
    how = f"{found.usage.tokens:,} tokens" if found.live else "offline"
    say(out, line(f"Thread {found.thread_id} · run {found.run} · no tool was run · {how}", "dim"))
    for move in found.recorded[:at]:
        say(out, line(str(move)), Text("= ", "green"))
    if at is None:
        out.print(Text("The replay is the same as the recording.", "green"))
        return
    out.print(Text(f"\nThe first difference is at move {at + 1}.", "bold"))
    sides = ("Recorded", found.recorded, "-", "red"), ("Replayed", found.replayed, "+", "cyan")
    for title, moves, mark, style in sides:
        out.print(Text(f"{title}:", "dim"))
        for move in moves[at:]:
            say(out, line(str(move)), Text(f"{mark} ", style))
        if not moves or moves[-1].kind != "end":
            out.print(Text("  The recording has no result or decision for more.", "dim"))
