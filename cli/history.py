"""The list of threads, and one thread's timeline."""

from rich.cells import cell_len
from rich.text import Text

from surestep.cli import locating
from surestep.cli.lines import STATUS_STYLES, in_short, mark
from surestep.cli.terminal import console, line, print_json, say, tell
from surestep.explain.masking import masked_thread, read_family
from surestep.explain.narrator import Narrator
from surestep.explain.prompts import prompts
from surestep.state.run import run_of
from surestep.storage import journal, threads
from surestep.storage.database import Database


def show_threads(database: Database, limit: int, as_json: bool) -> None:
    out = console()
    found = locating.rows(database, threads.latest, limit)
    found = [masked_thread(thread, database) for thread in found]
    if as_json:
        print_json(found)
        return
    if not found:
        tell(f"There are no runs{locating.where(database)}.")
        return
    rows = [[Text(title, "dim") for title in ("THREAD", "STATUS", "UPDATED", "USER", "GOAL")]]
    for thread in found:
        status = Text(thread.status, STATUS_STYLES.get(thread.status, "yellow"))
        when = Text(f"{thread.updated.astimezone():%Y-%m-%d %H:%M}")
        rows.append([line(thread.id), status, when, line(thread.owner or "-"), line(thread.task)])
    widths = [max(cell_len(row[column].plain) for row in rows) for column in range(4)]
    for *cells, task in rows:
        for cell, width in zip(cells, widths, strict=True):
            cell.align("left", width)
        task.truncate(max(out.width - sum(widths) - 8, 20), overflow="ellipsis")
        out.print(Text("  ").join([*cells, task]), soft_wrap=True)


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
