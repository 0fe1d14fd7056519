"""The plan: steps, each with a tool and the steps that it depends on."""

from typing import Literal

from surestep.state.base import Frozen

Strategy = Literal["auto", "plan", "react"]


class WorkerRole(Frozen):
    """A worker that a team's orchestrator defines for a task. A model's words, and no rights."""

    instructions: str
    tools: tuple[str, ...]


class Step(Frozen):
    number: int
    tool: str
    purpose: str = ""
    needs: tuple[int, ...] = ()
    """The numbers of the steps that must end first."""
    writes: bool = False
    only_if: str = ""
    """What the results must show for the step to be wanted, if it may not be."""
    extra: bool = False
    """A small model added it, and nothing that was said mentions it. A person is asked."""
    role: WorkerRole | None = None
    """In a team's plan: its worker, if that was made for it."""
    status: Literal["open", "done", "dropped"] = "open"
    reason: str = ""
    """Why it was dropped."""
    call: str = ""
    """The call that did it."""

    def __str__(self) -> str:
        about = ", ".join(filter(None, [self.purpose, self.only_if and f"only if {self.only_if}"]))
        return f"{self.tool} ({about})" if about else self.tool


class StepEnded(Frozen):
    kind: Literal["step_ended"] = "step_ended"
    number: int
    status: Literal["done", "dropped"]
    reason: str = ""
    call: str = ""


def with_ended(plan: tuple[Step, ...], ended: StepEnded) -> tuple[Step, ...]:
    changes = ended.model_dump(include={"status", "reason", "call"})
    return tuple(s.model_copy(update=changes) if s.number == ended.number else s for s in plan)


def open_steps(plan: tuple[Step, ...]) -> list[Step]:
    return [step for step in plan if step.status == "open"]


def ready_steps(plan: tuple[Step, ...]) -> list[Step]:
    """What to do next: every read whose inputs are there, or else the first write."""
    left = open_steps(plan)
    waiting = {step.number for step in left}
    ready = [step for step in left if waiting.isdisjoint(step.needs)]
    return [step for step in ready if not step.writes] or ready[:1]
