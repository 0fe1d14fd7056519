"""`why`."""

from surestep.cli import options as o

_MARKS = {"plain": ("•", "cyan"), "good": ("✓", "green"), "bad": ("✗", "red")}


def why(
    thread: o.Thread,
    run: o.RunNumber = None,
    agent: o.Agent = None,
    home: o.Home = None,
    as_json: o.Json = False,
) -> None:
    """Tell in plain words why a run did what it did."""
    from rich.text import Text

    from surestep.cli import places
    from surestep.cli.story import STATUS_STYLES
    from surestep.cli.terminal import console, line, print_json, prose, say
    from surestep.runtime.why import explain
    from surestep.state.base import shorten

    database, out = places.open_database(home, agent), console()
    told = explain(database, places.find_thread(database, thread).id, run)
    if as_json:
        print_json(told)
        return
    say(out, line(f"Thread {thread} · run {told.run} · trace {told.trace_id}", "dim"))
    asker = f"{told.user} asked: " if told.user else "Goal: "
    say(out, line(asker + shorten(told.goal, 2_000), "bold"))
    for point in told.points:
        mark, style = _MARKS.get(point.tone, ("?", "yellow"))
        out.print()
        worker = line(f"{point.worker}:", "cyan") + " " if point.worker else ""
        say(out, Text.assemble(worker, line(point.title, "bold")), Text(f"{mark} ", style))
        for label, text in point.facts:
            say(out, line(text), Text(f"  {label:<9} ", "dim"))
    out.print()
    said = told.answer if told.reason in told.answer else f"{told.answer}\n{told.reason}".strip()
    status = Text(f"{told.status.capitalize()}: ", STATUS_STYLES.get(told.status, "yellow"))
    say(out, prose(said or "it has not ended."), status)
