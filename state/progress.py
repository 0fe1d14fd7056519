"""What the journal says of an agent's own work on each run: plans, reflections and verdicts.

The graph's state steers a run. This is its account, by which budgets are kept and runs explained.
"""

from pydantic import BaseModel

from surestep.state import events as e
from surestep.state.plan import Step, with_ended
from surestep.state.record import Record, RunState


class RunProgress(BaseModel):
    next: str = "plan"
    """The node with which the run would go on."""
    is_halted: bool = False
    plan: tuple[Step, ...] = ()
    recipe: str = ""
    plans: int = 0
    planned_after: int = 0
    """How many calls had been proposed when the last plan was made."""
    calls: int = 0
    idle: int = 0
    """Nodes that have run since the model's last turn."""
    misses: int = 0
    """Reflections since the last plan that found a step off course."""
    group: str | None = None
    routed: e.Routed | None = None
    cut_off: bool = False
    """The model's last reply ran out of tokens."""
    stumbled: bool = False
    """A call has failed or been turned away, a turn has moved up, or an answer has been judged."""
    cached_from: str = ""
    """The thread that the last turn repeated, if it came from the cache."""
    reflections: list[e.Reflected] = []
    judgements: list[e.Judged] = []

    def apply(self, event: e.Event) -> None:
        match event:
            case e.Moved():
                self.next = self.next if self.is_halted else event.next
                self.idle += 1
            case e.Halted() | e.Resumed():
                self.is_halted = isinstance(event, e.Halted)
            case e.Forked(reopens=True):
                self.next, self.is_halted = event.node, False
            case e.Planned(edited=True):
                self.plan = event.steps
            case e.Planned():
                self.recipe = self.recipe or event.recipe
                self.plan, self.plans, self.misses = event.steps, self.plans + 1, 0
                self.planned_after = self.calls
            case e.StepEnded():
                self.plan = with_ended(self.plan, event)
            case e.Grouped():
                self.group = event.group
            case e.Routed():
                self.routed = event
            case e.Proposed(reply=reply):
                self.calls += len(reply.calls)
                self.cut_off, self.idle = reply.cut_off, 0
                self.stumbled |= bool(reply.moved_up)
                self.cached_from = reply.cached_from
            case e.Answered():
                self.stumbled |= event.result.status != "ok"
            case e.Reflected():
                self.reflections.append(event)
                self.misses += not event.expected
            case e.Judged():
                self.judgements.append(event)
                self.stumbled = True


class _ByRun:
    def __init__(self) -> None:
        self.runs: list[RunProgress] = []

    def apply(self, event: e.Event, record: Record) -> None:
        if isinstance(event, e.Started):
            self.runs.append(RunProgress())
        self.runs[-1].apply(event)


def progress_of(record: Record, run: RunState | None = None) -> RunProgress:
    """That of a thread's latest run, or of the given one."""
    return record.view(_ByRun).runs[(run or record.run).number - 1]
