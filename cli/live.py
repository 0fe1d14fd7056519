"""Showing a run from its start to its end or its pause, asking a person along the way."""

import signal
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, redirect_stdout
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from surestep.cli import asking, locating, terminal
from surestep.cli.lines import STATUS_STYLES, in_short, mark
from surestep.cli.terminal import (
    complain,
    console,
    is_attended,
    line,
    print_json,
    prose,
    say,
    visible,
)
from surestep.explain.narrator import Narrator
from surestep.kernel import read_decision
from surestep.runtime import control, drafts, draining
from surestep.runtime.runner import Runner, Task
from surestep.runtime.threads import Decisions
from surestep.state import events as e
from surestep.state.approvers import Approver
from surestep.state.base import shorten
from surestep.state.batches import Batch
from surestep.state.calls import ToolProgress
from surestep.state.errors import DecisionError, Interrupted
from surestep.state.events import Halted
from surestep.state.requests import Request
from surestep.state.run import Run, describe_call
from surestep.storage import journal
from surestep.storage.database import Database

_STAYING = ("plan", "decision", "result", "step", "node", "task", "message", "review")
_DOING = {"plan": "Planning", "reflect": "Reviewing the result", "judge": "Checking the draft"}
_STEP_MARKS = {"open": ("○", ""), "done": ("●", "dim"), "dropped": ("○", "dim strike")}
_DRAFT_CHARS = 4000
EXIT_CODES = {"done": 0, "stopped": 1, "failed": 1, "running": 1, "paused": 3}


class LiveDisplay:
    """Shows a run as it goes. Streamed text is a draft until it is judged, so it never stays."""

    def __init__(self, out: Console, narrator: Narrator) -> None:
        self.narrator = narrator
        self.node = "intake"
        self.notice = ""
        self._out = out
        self._draft = ""
        self._progress: ToolProgress | None = None
        self._spinner = Spinner("dots", style="cyan")

    @contextmanager
    def showing(self) -> Iterator[None]:
        self.node, self._draft, self._progress = "intake", "", None
        live = Live(get_renderable=self._render, console=self._out, transient=True)
        with live if self._out.is_terminal else nullcontext():
            yield

    def write(self, text: str, restart: bool) -> None:
        self._draft = "" if restart else (self._draft + text)[-_DRAFT_CHARS:]

    def note(self, event: e.Event | ToolProgress) -> None:
        match event:
            case ToolProgress():
                self._progress = event
                return
            case e.Answered() if self._progress and self._progress.call == event.call:
                self._progress = None
            case e.Returned():
                self._progress = None
            case e.Started():
                self.node = "plan"
            case e.Claiming():
                self.node = "execute"
            case e.Moved():
                self.node = event.next
                self._draft = self._draft if event.next == "judge" else ""
        for told in self.narrator.tell(event):
            if told.kind in _STAYING and not told.minor:
                say(self._out, in_short(told), mark(told.tone, told.kind))

    def _render(self) -> RenderableType:
        out, room = self._out, max(self._out.height // 2 - 1, 1)
        steps = list(self.narrator.plan.values())
        steps = steps if len(steps) <= room else [s for s in steps if s.status == "open"][:room]
        rows = []
        for step in steps:
            sign, style = _STEP_MARKS[step.status]
            rows.append(Text.assemble(f"  {sign} ", line(step.tool, style), "  "))
            rows[-1].append(line(step.purpose, "dim"))
        rows.append(Text.assemble(self._spinner.render(out.get_time()), " ", self._activity()))  # type: ignore[arg-type]
        if draft := self._draft.strip():
            wrapped = prose(draft, "dim italic").wrap(out, max(out.width - 2, 10))
            rows += [Text.assemble(("┆ ", "dim"), row) for row in wrapped[-room:]]
        for row in rows:
            row.truncate(out.width, overflow="ellipsis")
        return Group(*rows)

    def _activity(self) -> Text:
        calls = list(self.narrator.open_calls.values())
        if self.notice:
            return Text(self.notice, "yellow")
        if said := self._progress:
            return Text.assemble(line(said.tool), "  ", line(shorten(said.text, 300), "dim"))
        if self.node == "execute" and calls:
            return line(visible(describe_call(calls[0].tool, calls[0].args)))
        return Text(_DOING.get(self.node, "Drafting" if self._draft else "Thinking"), "dim")


class Past:
    """What has happened on one thread. A chat keeps it, so each message reads only what is new."""

    def __init__(self) -> None:
        self._narrator, self._told = Narrator(), 0

    def narrator(self, database: Database, thread_id: str) -> Narrator:
        """One that knows all of it, and can be told more."""
        for entry in locating.rows(database, journal.entries, thread_id, self._told):
            self._narrator.tell(entry.event)
            self._told += 1
        return self._narrator.copy()


def watch(
    runner: Runner,
    goal: Task | None = None,
    *,
    thread_id: str | None = None,
    by: str | None = None,
    as_json: bool = False,
    past: Past | None = None,
    **options: Any,
) -> Run:
    """Show a run, with the arguments of `Runner.stream`, and return it as it ended or paused.

    At a terminal each request is put to the person; elsewhere it is printed with its commands.
    Ctrl-C and SIGTERM say how to resume, and exit with 128 plus the signal's number.
    """
    thread_id = uuid.uuid4().hex[:12] if thread_id is None else thread_id
    database, out = runner.setup.database, console(stderr=True)
    out.quiet = as_json
    display = LiveDisplay(out, (past or Past()).narrator(database, thread_id))
    same = {"thread_id": thread_id, "by": asking.decider(by)}
    run, shown = _follow(runner, display, goal, same | options), None
    singly: set[str] = set()
    while run.status == "paused" and is_attended() and not as_json:
        first, roles = run.pending[0], control.valid_roles(options.get("roles", ()))
        approver = Approver(name=asking.decider(by), roles=() if goal else roles)
        if not first.may_be_approved_by(approver):
            break
        batch = next((batch for batch in run.batches if first in batch.requests), None)
        try:
            if not batch or first.id in singly or not _put_all(runner, batch, approver):
                singly |= {request.id for request in batch.requests} if batch else set()
                _put_to_the_person(runner, shown := first, approver)
        except asking.Later:
            break
        run = _follow(runner, display, None, same)
    if as_json:
        print_json(run.model_dump() | {"writes": run.writes})
    else:
        _show_ending(runner, run, shown, display.narrator.halted)
    return run


def _follow(
    runner: Runner, display: LiveDisplay, goal: Task | None, options: dict[str, Any]
) -> Run:
    signals: list[int] = []
    try:
        with (
            _gentle_signals(display, signals),
            redirect_stdout(sys.stderr),
            display.showing(),
            closing(runner.stream(goal, **options)) as updates,  # type: ignore[type-var]
        ):
            for update in updates:
                if isinstance(update, Run):
                    run = update
                elif isinstance(update, drafts.Text):
                    display.write(update.text, update.restart)
                else:
                    display.note(update)
        if not signals or run.status != "paused":
            return run
    except (KeyboardInterrupt, Interrupted):
        pass
    thread_id, how = options["thread_id"], "Nothing was started."
    if locating.get_thread(runner.setup.database, thread_id):
        how = f"Carry on with: {_resume_command(runner, thread_id)}"
    console(stderr=True).print(Text.assemble(("Interrupted. ", "yellow"), how), soft_wrap=True)
    sys.exit(128 + (signals[0] if signals else signal.SIGINT))


@contextmanager
def _gentle_signals(display: LiveDisplay, signals: list[int]) -> Iterator[None]:
    """Lets a call in flight end before a signal does the run: a write cut short is in doubt."""

    def on_signal(number: int, frame: object) -> None:
        signals.append(number)
        if len(signals) > 1 or display.node != "execute":
            raise KeyboardInterrupt
        display.notice = "Letting the call end. Ctrl-C again leaves now."
        draining.drain()

    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    before = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _put_to_the_person(runner: Runner, request: Request, approver: Approver) -> None:
    out = console(stderr=True)
    asking.show_request(out, request)
    while True:
        try:
            decision = read_decision(request, asking.ask(out, request), runner.setup.tools)
            break
        except DecisionError as error:
            complain(str(error))
    _record(runner, request.thread_id, {request.id: decision}, approver)


def _put_all(runner: Runner, batch: Batch, approver: Approver) -> bool:
    """Says whether the person took them as one."""
    out = console(stderr=True)
    asking.show_batch(out, batch)
    if decision := asking.ask_about_all(out, batch):
        _record(runner, batch.thread_id, {batch.id: decision}, approver)
    return bool(decision)


def _record(runner: Runner, thread_id: str, decisions: Decisions, approver: Approver) -> None:
    console(stderr=True).print()
    try:
        runner.decide(thread_id, decisions, by=approver.name, roles=approver.roles)
    except DecisionError as error:
        complain(str(error), "Too late")


def _show_ending(runner: Runner, run: Run, shown: Request | None, halted: Halted | None) -> None:
    out, aside = console(), console(stderr=True)
    for warning in run.warnings:
        say(aside, line(f"Warning: {warning}", "yellow"))
    if run.status == "failed":
        again = f" To try again: {_resume_command(runner, run.thread_id)}"
        is_undone = any(write.state == "undone" for write in run.writes)
        complain(run.reason + ("" if is_undone else again), "Failed")
        if run.writes:
            say(aside, line(f"Writes so far: {'; '.join(map(str, run.writes))}"))
        return
    if run.answer:
        if out.is_terminal:
            out.print()
        say(out, prose(run.answer))
    asking.show_all(out, run.pending, runner.setup.database, runner.setup.source, shown)
    aside.print()
    if run.status != "paused" and run.reason not in run.answer:
        say(aside, line(run.reason, "yellow"))
    if run.status == "stopped" and halted and halted.rule == "budget":
        how = (
            f"{_resume_command(runner, run.thread_id)} with --steps, --tokens, --cost or --seconds"
        )
        say(aside, line(f"To give it more: {how}", "dim"))
    say(aside, _summary(run))


def _summary(run: Run) -> Text:
    usage = run.usage
    facts = [
        terminal.counted(usage.steps, "step"),
        terminal.counted(len(run.writes), "write"),
        terminal.counted(usage.tokens, "token"),
        f"${usage.cost:.4f}" if usage.cost else "",
        f"{usage.seconds:.1f} s",
        f"thread {run.thread_id}",
    ]
    status = (run.status.capitalize(), STATUS_STYLES.get(run.status, "yellow"))
    return Text.assemble(status, " ", line("· " + " · ".join(filter(None, facts)), "dim"))


def _resume_command(runner: Runner, thread_id: str) -> str:
    return locating.command(runner.setup.database, runner.setup.source, "resume", thread_id)
