"""The list of threads, and one thread's timeline."""

from rich.cells import cell_len
from rich.text import Text

from surestep.cli import locating
from surestep.cli.story import STATUS_STYLES, Beat, Story, call_text, ending
from surestep.cli.terminal import console, line, print_json, say, tell
from surestep.explain.masking import masked_thread, read_family
from surestep.explain.prompts import PromptSize, prompts
from surestep.state import events as e
from surestep.state.base import shorten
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
    story, out, asked = Story(), console(), prompts(database.read(journal.entries, thread.id))
    beats = []
    for entry in entries:
        beat = story.tell(entry.event) or _milestone(entry.event)
        if beat := _prompt(asked[entry.seq]) if entry.seq in asked else beat:
            beats.append((entry, beat))
    if as_json:
        timeline = [
            {"at": entry.at, "run": entry.run, "kind": entry.event.kind, "text": beat.text.plain}
            for entry, beat in beats
        ]
        runs = [run_of(record, run) for run in record.runs]
        about = masked_thread(thread, database).model_dump()
        print_json(about | {"runs": runs, "timeline": timeline, "prompts": list(asked.values())})
        return
    tell(f"Thread {thread.id} · {thread.status}", "bold")
    heading = None
    for entry, beat in beats:
        at = entry.at.astimezone()
        if heading != (heading := f"Run {entry.run} · {at:%Y-%m-%d}"):
            out.print(Text(f"\n{heading}", "dim"))
        say(out, beat.text, Text.assemble((f"{at:%H:%M:%S} ", "dim"), beat.lead))


def _prompt(prompt: PromptSize) -> Beat:
    whole, usage = sum(prompt.parts.values()) or 1, prompt.usage
    largest = sorted(prompt.parts.items(), key=lambda part: -part[1])
    fill = ", ".join(f"{name} {tokens / whole:.0%}" for name, tokens in largest)
    cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
    spent = f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out"
    facts = [prompt.purpose, "no reply" if prompt.failed else spent, f"{prompt.seconds:.1f} s"]
    return Beat("~", "dim", line(" · ".join([*facts, fill]), "dim"))


def _milestone(event: e.Event) -> Beat | None:
    match event:
        case e.Started():
            who = f"{event.user}: " if event.user else ""
            return Beat(">", "bold", line(who + shorten(event.goal.task, 500), "bold"))
        case e.Requested(request=request):
            about = call_text(request.tool, request.args) if request.tool else line(request.why)
            return Beat("?", "yellow", Text.assemble(f"{request.kind} {request.id}: ", about))
        case e.Delegated():
            return Beat("→", "cyan", line(f"{event.worker} works on thread {event.thread}"))
        case e.Resumed():
            return Beat("↻", "cyan", Text("resumed"))
        case e.Finished():
            style = STATUS_STYLES.get(event.status, "yellow")
            return Beat(
                "■",
                style,
                Text.assemble((event.status, style), ": ", ending(event.answer, event.reason)),
            )
    return None
