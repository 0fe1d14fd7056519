"""The `why` command."""

from surestep.cli import options as o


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
    say(out, said or Text("it has not ended."), Text(f"{status}: ", style))
