"""Streams what the model writes, holding back what the judge may yet send back."""

from collections.abc import Callable
from typing import Literal

from surestep.kernel import Evidence
from surestep.nodes.hosting.setup import Setup
from surestep.nodes.judging import wording
from surestep.nodes.judging.claims import Claims
from surestep.state import events as e
from surestep.state.base import Frozen
from surestep.state.record import Record

_BREAK = "\n\n"


class Text(Frozen):
    """A piece of what the deciding model is writing."""

    kind: Literal["text"] = "text"
    text: str
    restart: bool = False
    """What the model has written since its last call is void. The text is only a blank line."""


class Drafts:
    """Lets each sentence through as it ends. From a doubtful one on, the draft awaits the judge."""

    _doubted: bool

    def __init__(self, setup: Setup, record: Record, emit: Callable[[Text], None]) -> None:
        self._setup, self._record, self._emit = setup, record, emit
        self._needs_a_break = False
        self._begin()

    def write(self, piece: str) -> None:
        before = self._held[-1][-1:] if self._held else ""
        self._held.append(piece)
        if self._doubted:
            return
        if not (self._setup.tools or self._is_judged_whole()):
            self._release()
        elif end := wording.end_of_sentences(before + piece):
            self._held[-1], rest = piece[: end - len(before)], piece[end - len(before) :]
            self._doubted = self._is_doubtful("".join(self._held))
            if not self._doubted:
                self._release()
            self._held.append(rest)

    def retract(self) -> None:
        if self._shown:
            self._emit(Text(text=_BREAK, restart=True))
        self._begin()

    def follow(self, event: e.Event) -> None:
        """Releases the draft or drops it, as the run's events decide."""
        if isinstance(event, e.Proposed):
            self._draft = event.reply.text
        match event:
            case e.Proposed() if event.reply.calls:
                self._keep()
            case e.Judged() if not event.missing:
                self._keep()
            case e.Finished() if event.answer == self._draft:
                self._keep()
            case e.Finished() | e.Noted():
                self.retract()

    def _begin(self) -> None:
        self._held: list[str] = []
        self._draft = ""
        self._shown = self._doubted = False
        self._claims: Claims | None = None

    def _keep(self) -> None:
        self._release()
        self._needs_a_break |= self._shown
        self._begin()

    def _release(self) -> None:
        for piece in filter(None, self._held):
            self._emit(Text(text=_BREAK * self._needs_a_break + piece))
            self._shown, self._needs_a_break = True, False
        self._held.clear()

    def _is_judged_whole(self) -> bool:
        run = self._record.run
        goal, unmet = run.goal, not all(map(run.succeeded, run.goal.must_run))
        return bool(
            goal.output or goal.checks or goal.criteria or unmet or self._setup.always_judge
        )

    def _is_doubtful(self, sentences: str) -> bool:
        record, tools = self._record, self._setup.tools
        if self._is_judged_whole() or record.view(Evidence, tools).unfounded(sentences):
            return True
        self._claims = self._claims or Claims(record, tools)
        return any(self._claims.in_answer(sentences))
