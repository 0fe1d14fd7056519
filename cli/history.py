"""The list of threads, and one thread's timeline."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.text import Text

from surestep.cli import locating, searching
from surestep.cli.lines import STATUS_STYLES, in_short, mark
from surestep.cli.terminal import console, line, print_json, say, tell
from surestep.explain.masking import masked_thread, read_family
from surestep.explain.narrator import Narrator
from surestep.explain.prompts import prompts
from surestep.explain.search import FoundThread, find_threads
from surestep.state.run import run_of
from surestep.state.search import Page, Search
from surestep.storage import journal, threads
from surestep.storage.database import Database


def show_threads(database: Database, search: Search, as_json: bool) -> None:
    found = Page[FoundThread]([], 0, 1, 1)
    if locating.exists(database):
        searching.warn_of_indexing(database, search)
        found = find_threads(database, None, search, patience=None)
    if search.page > found.pages:  # A program that turns pages stops at an empty one.
        found = Page([], found.total, search.page, found.pages)
    if as_json:
        print_json([each.thread.model_dump() | {"excerpt": each.excerpt} for each in found.items])
    elif found.items:
        _show_table(found.items)
    elif found.total:
        tell(f"The last page is {found.pages:,}.")
    elif search.is_narrowed:
        is_masked = (search.terms or search.user) and not search.unmasked
        tell("No run fits." + " Masked values are searched only with --unmasked." * bool(is_masked))
    else:
        tell(f"There are no runs{locating.where(database)}.")
    if found.items and not as_json:
        searching.tell_of_more(found, "threads")


def _show_table(found: Sequence[FoundThread]) -> None:
    out = console()
    rows = [[Text(title, "dim") for title in ("THREAD", "STATUS", "UPDATED", "USER", "GOAL")]]
    for thread in (each.thread for each in found):
        status = Text(thread.standing, STATUS_STYLES.get(thread.standing, "yellow"))
        when = Text(f"{thread.updated.astimezone():%Y-%m-%d %H:%M}")
        rows.append([line(thread.id), status, when, line(thread.owner or "-"), line(thread.task)])
    widths = [max(cell_len(row[column].plain) for row in rows) for column in range(4)]
    for (*cells, task), excerpt in zip(rows, ["", *(each.excerpt for each in found)], strict=True):
        for cell, width in zip(cells, widths, strict=True):
            cell.align("left", width)
        task.truncate(max(out.width - sum(widths) - 8, 20), overflow="ellipsis")
        out.print(Text("  ").join([*cells, task]), soft_wrap=True)
        if excerpt:
            say(out, line(excerpt, "dim"), "  ")


def show_timeline(database: Database, thread: threads.ThreadRow, as_json: bool) -> None:
    (record, entries), *_ = read_family(database, thread.id)
    narrator, asked = Narrator(), prompts(database.read(journal.entries, thread.id))
    rows = [
        (
            entry,
            told,
            line(str(asked[entry.seq]), "dim") if told.kind == "model" else in_short(told),
        )
        for entry in entries
        for told in narrator.tell(entry.event)
        if not told.minor
    ]
    if as_json:
        timeline = [
            {"at": entry.at, "run": entry.run, "kind": entry.event.kind, "text": text.plain}
            for entry, _, text in rows
        ]
        runs = [run_of(record, run) for run in record.runs]
        about = masked_thread(thread, database).model_dump()
        print_json(about | {"runs": runs, "timeline": timeline, "prompts": list(asked.values())})
        return
    tell(f"Thread {thread.id} · {thread.status}", "bold")
    out, heading = console(), None
    for entry, told, text in rows:
        at = entry.at.astimezone()
        if heading != (heading := f"Run {entry.run} · {at:%Y-%m-%d}"):
            out.print(Text(f"\n{heading}", "dim"))
        say(out, text, Text.assemble((f"{at:%H:%M:%S} ", "dim"), mark(told.tone, told.kind)))
