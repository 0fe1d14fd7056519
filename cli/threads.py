"""The `runs`, `stop` and `undo` commands."""

from typing import Annotated

import typer

from surestep.cli import options as o
from surestep.cli import searching as s
from surestep.state.errors import UsageError


def runs(
    common: o.Common,
    thread: o.AnyThread = None,
    words: s.Words = "",
    since: s.Since = "",
    until: s.Until = "",
    status: Annotated[
        list[str] | None, typer.Option(metavar="WORD", help="Such as failed. Repeatable.")
    ] = None,
    user: s.User = "",
    tenant: s.Tenant = "",
    name: Annotated[str, typer.Option(metavar="AGENT", help="Only this agent's.")] = "",
    unmasked: s.Unmasked = False,
    limit: Annotated[int, typer.Option(min=1, max=10**9, metavar="N", help="N to a page.")] = 20,
    page: s.PageNumber = 1,
) -> None:
    """List or search the latest threads, or show one's timeline."""
    from surestep.cli import history, locating

    filters = {"words": words, "status": " ".join(status or ()), "user": user, "tenant": tenant}
    search = s.read_search(
        since, until, **filters, agent=name, unmasked=unmasked, size=limit, page=page
    )
    database = common.database()
    if thread is None:
        history.show_threads(database, search, common.as_json)
    elif search.is_narrowed or unmasked:
        raise UsageError("A search is over all threads, so name none.")
    else:
        history.show_timeline(database, locating.find_thread(database, thread), common.as_json)


def stop(
    common: o.Common,
    thread: o.AnyThread = None,
    everything: Annotated[bool, typer.Option("--all", help="Every unfinished run.")] = False,
) -> None:
    """Stop one run or all, wherever they are at work."""
    import asyncio

    from surestep.cli import locating, terminal
    from surestep.storage import threads

    if (thread is None) != everything:
        raise UsageError("Name one thread, or pass --all.")
    database, flagged = common.database(thread), []
    if locating.exists(database):
        # Flagged before the slow import, so that a run cannot write on in the meantime.
        flagged = database.write(threads.ask_to_stop, thread)
    if flagged:
        from surestep.runtime import control

        asyncio.run(control.stop(database, thread))
    found = [locating.find_thread(database, thread_id) for thread_id in flagged]
    if common.as_json:
        terminal.print_json(found)
        return
    for each in found:
        at_work = each.status in threads.UNFINISHED
        said = "will stop once its call in flight has ended" if at_work else f"is {each.status}"
        terminal.tell(f"Thread {each.id} {said}.")
    if not found:
        print("There is no run to stop.")


def undo(
    common: o.Common,
    thread: o.Thread,
    run: Annotated[
        int | None, typer.Option(metavar="N", help="Which run. By default the last that wrote.")
    ] = None,
    by: o.By = None,
) -> None:
    """Reverse a run's writes, newest first."""
    import sys
    from contextlib import redirect_stdout

    from surestep.cli import asking, locating, terminal

    runner, out = locating.agent_of(thread, common.agent, common.home), terminal.console()
    with redirect_stdout(sys.stderr):
        reversals = runner.undo(thread, run=run, by=asking.decider(by))
    if common.as_json:
        terminal.print_json(reversals)
    else:
        for reversal in reversals:
            terminal.tell(str(reversal), "" if reversal.undone else "yellow")
        if not reversals:
            out.print("There is no write to undo.")
        for request in runner.pending(thread):
            asking.show_request(out, request)
            asking.show_commands(
                out, request, runner.setup.database, runner.setup.source, request.id
            )
    raise typer.Exit(0 if all(reversal.undone for reversal in reversals) else 1)
