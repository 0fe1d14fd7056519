"""A run at work: lines that stay, and under them the plan, the activity and the draft."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from surestep.cli.lines import in_short, mark
from surestep.cli.terminal import line, prose, say, visible
from surestep.explain.narrator import Narrator
from surestep.state import events as e
from surestep.state.base import shorten
from surestep.state.calls import ToolProgress
from surestep.state.run import describe_call

_STAYING = ("plan", "decision", "result", "step", "node", "task", "message", "review")
_DOING = {"plan": "Planning", "reflect": "Reviewing the result", "judge": "Checking the draft"}
_STEP_MARKS = {"open": ("○", ""), "done": ("●", "dim"), "dropped": ("○", "dim strike")}
_DRAFT_CHARS = 4000


class LiveDisplay:
    """Shows a run as it goes. Streamed text is a draft until it is judged, so it never stays."""

    def __init__(self, out: Console) -> None:
        self.narrator = Narrator()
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
