"""A run as its caller sees it."""

from copy import deepcopy
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, Field

from surestep.state import references
from surestep.state.base import Frozen, shorten, to_json
from surestep.state.batches import Batch, batches_of
from surestep.state.calls import Result
from surestep.state.events import Status
from surestep.state.flow import Flow
from surestep.state.plan import Step
from surestep.state.progress import progress_of
from surestep.state.record import Record, RunState
from surestep.state.requests import Request
from surestep.state.usage import Spent, Usage
from surestep.state.writes import WriteState


class CallReport(Frozen):
    """One call that the model proposed, with the arguments that it ended up with."""

    tool: str
    args: dict[str, Any]
    result: Result | None = None
    ran: bool = False
    state: WriteState | None = None
    """What the ledger says of it, if it was claimed as a write."""

    def __str__(self) -> str:
        remark = "" if self.state in (None, "done") else f" [{self.state}]"
        return describe_call(self.tool, self.args) + remark


class Run(Frozen):
    """The work on one user message, so far."""

    thread_id: str
    number: int
    """Which of the thread's messages it answers, from 1."""
    trace_id: str
    status: Status
    answer: str = ""
    output: Any = None
    """The answer as the goal's output model, if it has one. For a workflow, its state."""
    reason: str = ""
    """Why the run is not done or, if it is, which writes were not made."""
    warnings: tuple[str, ...] = ()
    """What it had to do without, such as embeddings that could not be loaded."""
    cached_from: str = ""
    """If the answer was served from the cache, the thread on which a model gave it."""
    usage: Usage = Usage()
    spent: tuple[Spent, ...] = Field(default=(), repr=False)
    """The usage of each model call, with its role and step."""
    pending: tuple[Request, ...] = ()
    plan: tuple[Step, ...] = ()
    calls: tuple[CallReport, ...] = ()

    def __str__(self) -> str:
        waiting = (f"{request.id}: {request.why}" for request in self.pending)
        said = self.reason if not self.pending and self.reason not in self.answer else ""
        lines = [f"Thread {self.thread_id} is {self.status}.", self.answer, said, *waiting]
        return "\n".join(filter(None, lines))

    @cached_property
    def state(self) -> Any:
        """The graph's state, as an instance of the agent's `state_schema`."""
        if state := vars(self).get("_state"):  # The thread's next run may use the same messages.
            return state.model_copy(update={"messages": deepcopy(state.messages)})
        return None

    @property
    def batches(self) -> list[Batch]:
        """The requests that are so alike that one decision, under a batch's id, can settle them."""
        return batches_of(self.pending)

    @property
    def writes(self) -> list[CallReport]:
        """The writes that ran or may have, by the ledger and not by the model's word."""
        return [call for call in self.calls if call.state not in (None, "failed")]

    def usage_by(self, part: Literal["role", "step"]) -> dict[str | int, Usage]:
        totals: dict[str | int, Usage] = {}
        for spent in self.spent:
            key = getattr(spent, part)
            totals[key] = totals.get(key, Usage()) + spent.usage
        return totals

    @property
    def report(self) -> str:
        """What was done and what is left, written by code."""
        reads = [c for c in self.calls if c.ran and not c.state and c.result and not c.result.error]
        left = [
            f"{step.tool} ({step.reason or step.purpose or 'not reached'})"
            for step in self.plan
            if step.status != "done"
        ]
        lines = [
            self.reason,
            f"Served from the cache (thread {self.cached_from})." if self.cached_from else "",
            f"Looked up: {_listed([str(read) for read in reads], 10)}." if reads else "",
            f"Writes: {'; '.join(map(str, self.writes)) or 'none'}.",
            f"Left: {_listed(left, 30)}." if left else "",
        ]
        return "\n".join(filter(None, lines))


def run_of(record: Record, run: RunState | None = None) -> Run:
    """A thread's latest run, or the given one."""
    run = run or record.run
    latest, finished = run is record.run, run.finished
    pending = tuple(record.pending.values()) if latest else ()
    status = finished.status if finished else record.status
    waiting = " ".join(request.why for request in pending) if status == "paused" else ""
    return Run(
        thread_id=record.thread_id,
        number=run.number,
        trace_id=run.started.trace_id,
        status=status,
        answer=finished.answer if finished else "",
        output=typed_output(run, output_of(record, run)),
        reason=finished.reason if finished else waiting,
        warnings=run.warnings,
        cached_from=progress_of(record, run).cached_from if status == "done" else "",
        usage=run.usage,
        spent=tuple(run.spent),
        pending=pending,
        plan=progress_of(record, run).plan,
        calls=tuple(
            CallReport(
                tool=s.call.tool, args=s.call.args, result=s.result, ran=s.ran, state=s.state
            )
            for s in run.calls
        ),
    )


def output_of(record: Record, run: RunState) -> Any:
    """A workflow's state, or the data of the answer that was last judged, as JSON."""
    if run.by_code:
        return record.view(Flow).outputs[run.number]
    judgements = progress_of(record, run).judgements
    return judgements[-1].output if judgements else None


def output_model(run: RunState) -> type[BaseModel] | None:
    """The goal's output class, if it has one that this process can reach."""
    found = references.find(run.goal.output) if isinstance(run.goal.output, str) else None
    return found if isinstance(found, type) and issubclass(found, BaseModel) else None


def typed_output(run: RunState, data: Any) -> Any:
    model = output_model(run)
    try:
        if model and data is not None:
            return model.model_validate_json(to_json(data), by_name=True)
        return data
    except ValueError:  # The class has changed since.
        return data


def describe_call(tool: str, args: dict[str, Any]) -> str:
    listed = ", ".join(f"{name}={shorten(to_json(value), 80)}" for name, value in args.items())
    return f"{tool}({shorten(listed, 300)})"


def _listed(items: list[str], most: int) -> str:
    items = list(dict.fromkeys(items))
    return "; ".join(items[:most]) + (f"; and {len(items) - most} more" if items[most:] else "")
