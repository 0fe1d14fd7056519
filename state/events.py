"""The journal's events. All that is known of a thread is a fold of these; see `record.py`."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, model_validator

from surestep.state.approvers import Approver
from surestep.state.base import Frozen
from surestep.state.base import Status as Status
from surestep.state.calls import Call, Mark, Origin, Reply, Result, Role
from surestep.state.delegation import Delegated as Delegated
from surestep.state.delegation import EvidenceShared as EvidenceShared
from surestep.state.delegation import Returned as Returned
from surestep.state.errors import ModelFault
from surestep.state.flow import Advanced, Branched, Stepped
from surestep.state.goal import Goal
from surestep.state.memories import Memory
from surestep.state.messages import Sent
from surestep.state.plan import Step, Strategy
from surestep.state.plan import StepEnded as StepEnded
from surestep.state.requests import Outcome, Request
from surestep.state.usage import Budget
from surestep.state.writes import Parent, WriteState

Action = Literal["run", "send_back", "ask", "refuse", "repeat", "settle", "needs_intent"]


class TriggerInput(Frozen):
    """The tick or the event that starts a run in place of a person."""

    today: str = ""
    """A tick's date, in its schedule's time zone."""
    event: str = ""
    """An event, as JSON. It is free text, and never the user's words."""
    is_input: bool = False
    """The goal was made from the event, as a workflow's input is."""

    @property
    def text(self) -> str:
        """The event without JSON's escapes, which would run into the words beside them."""
        return re.sub(r'\\([\\"nrt])', lambda m: m[1] if m[1] in '\\"' else " ", self.event)


class Started(Frozen):
    """A user's message starts a run."""

    kind: Literal["started"] = "started"
    trace_id: str
    heard: tuple[str, ...] = ()
    """Hashes of the client's input, so that input delivered again starts nothing."""
    root: str | None = None
    """The thread whose ledger this one shares, if it is a copy or a worker."""
    parent: Parent | None = None
    """Set on a worker's thread, whose goal is a task and not the user's words."""
    goal: Goal
    attachments: tuple[dict[str, Any], ...] = ()
    """The images and files that came with it."""
    explicit: bool = False
    """It came as a `Goal`, not as plain text."""
    output_schema: dict[str, Any] | None = None
    tenant: str | None = None
    user: str | None = None
    roles: tuple[str, ...] = ()
    guarded: bool = False
    """It runs in a graph of the user's, whose own checkpoints say how it goes on."""
    has_context: bool = False
    """Its tools were given a context, so it cannot go on without one."""
    instructions: str = ""
    trusted_hosts: tuple[str, ...] = ()
    """Hosts, with their subdomains, to which a link may lead wherever it was found."""
    today: str
    strategy: Strategy = "auto"
    budget: Budget = Budget()
    confirm_plan: bool = False
    occasion: TriggerInput = TriggerInput()

    @property
    def words(self) -> str:
        """As much of the goal as the user wrote."""
        if self.parent or self.occasion.is_input:
            return ""
        return "\n".join([self.goal.task, self.goal.scope, *self.goal.criteria]).strip()


class Resumed(Frozen):
    """A run carries on after a failure, or with a larger budget."""

    kind: Literal["resumed"] = "resumed"
    budget: Budget | None = None


class InputTaken(Frozen):
    """Messages of a chat client that were taken as something other than a new goal."""

    kind: Literal["heard"] = "heard"
    heard: tuple[str, ...]
    answer: str = ""
    """A hash of their words, if those answered a question, by which a retry is known."""


class Seen(Frozen):
    """Text that reached the model from the graph's state, such as an imported message."""

    kind: Literal["seen"] = "seen"
    key: str
    text: str
    detail: str = ""
    message: dict[str, Any] | None = None
    """The message that held it, so that the state can be rebuilt."""
    earlier: bool = False
    """That message stood before the run's goal."""


class Forked(Frozen):
    """A client went back to an earlier checkpoint. Writes, requests and spend stay as they are."""

    kind: Literal["forked"] = "forked"
    position: int
    """How many of the journal's events that checkpoint had taken in."""
    node: str
    reopens: bool = True
    """The latest run goes on from there. If not, a new message starts another."""


class Marked(Frozen):
    """What the agent's tools mark as private. It holds for the whole thread."""

    kind: Literal["marked"] = "marked"
    marks: tuple[Mark, ...]


class Recalled(Frozen):
    """Memories that the run is shown. Never the user's words, even if they once were."""

    kind: Literal["recalled"] = "recalled"
    memories: tuple[Memory, ...]
    gone: tuple[str, ...] = ()
    """The ids of those recalled earlier that have since been replaced or forgotten."""


class Remembered(Frozen):
    kind: Literal["remembered"] = "remembered"
    memories: tuple[Memory, ...]


class Warned(Frozen):
    """The run goes on with less than it should have."""

    kind: Literal["warned"] = "warned"
    text: str


class ModelCalled(Frozen):
    """One model call. Its prompt is the first `kept` messages of the role's last, then `added`."""

    kind: Literal["model_called"] = "model_called"
    role: Role
    purpose: str = ""
    """What it was asked for, where a role has several jobs."""
    model: str = ""
    """The role's model, as the user named it. The reply names the one that served."""
    kept: int = 0
    added: tuple[dict[str, Any], ...] = ()
    tools: tuple[str, ...] = ()
    tool_tokens: int = 0
    """About how much of the prompt their descriptions take."""
    reply: Reply | None = None
    error: str = ""
    fault: ModelFault | None = None
    seconds: float = 0.0


class Planned(Frozen):
    kind: Literal["planned"] = "planned"
    steps: tuple[Step, ...]
    corrections: tuple[str, ...] = ()
    """What code changed in the model's plan, or why there is none."""
    recipe: str = ""
    """The memory that it came from, in place of a model."""
    edited: bool = False
    """It was found in the graph's state. No model made it."""


class Grouped(Frozen):
    """The group of tools that a model chose, if any, when retrieval was unsure."""

    kind: Literal["grouped"] = "grouped"
    group: str


class Routed(Frozen):
    kind: Literal["routed"] = "routed"
    tools: tuple[str, ...]
    narrow: bool = False
    """The model sees only the steps that are ready."""


class Proposed(Frozen):
    """The deciding model's turn: calls, or else an answer."""

    kind: Literal["proposed"] = "proposed"
    reply: Reply
    joins: bool = False
    """Its calls belong to the last turn, whose host has changed one or tries it again."""
    replaces: str = ""
    """The call whose place they take."""


class IntentJudged(Frozen):
    """The writes that the user's own words call for, judged with no tool result in sight."""

    kind: Literal["intent_judged"] = "intent_judged"
    called_for: tuple[str, ...]
    among: tuple[str, ...]


class Traced(Frozen):
    """Where a call's arguments came from, by what had been read when it was proposed."""

    kind: Literal["traced"] = "traced"
    call: str
    origins: tuple[Origin, ...] = ()
    exposed: bool = False
    """Free text had been read."""
    distrusted: str = ""
    """Why the host that proposed it cannot vouch for it."""


class Gated(Frozen):
    """The gate's verdict on a call."""

    kind: Literal["gated"] = "gated"
    call: str
    action: Action
    rule: str
    why: str = ""
    by_policy: bool = False
    wants: Call | None = None
    """The call whose result a rule lacks."""


class Shadowed(Frozen):
    """What would have become of a call, or of the whole run, had it not been in shadow mode."""

    kind: Literal["shadowed"] = "shadowed"
    call: str = ""
    action: Action
    rule: str
    why: str = ""


class Requested(Frozen):
    kind: Literal["requested"] = "requested"
    request: Request


class StateBound(Frozen):
    """A hash of what a call's tool would read of the graph's state, when a person was asked."""

    kind: Literal["state_bound"] = "state_bound"
    call: str
    digest: str


class Endorsed(Frozen):
    """A person has approved a request that needs more people than that."""

    kind: Literal["endorsed"] = "endorsed"
    request: str
    by: Approver


class Decided(Frozen):
    kind: Literal["decided"] = "decided"
    request: str
    outcome: Outcome


class Claiming(Frozen):
    """Saved with a write's claim, so that after a crash its call finds it again."""

    kind: Literal["claiming"] = "claiming"
    call: str
    write: str


class Answered(Frozen):
    """A call's one result."""

    kind: Literal["answered"] = "answered"
    call: str
    result: Result
    ran: bool = False
    """The tool was really called for it."""
    write: str | None = None
    """The ledger's key, if it was called as a write."""
    state: WriteState | None = None
    seconds: float = 0.0


class WriteSettled(Frozen):
    """A write was reversed, or its outcome was learned after its call had been answered."""

    kind: Literal["write_settled"] = "write_settled"
    write: str
    state: WriteState
    by: str | None = None


class NotUndone(Frozen):
    """A write was to be undone, and still stands."""

    kind: Literal["not_undone"] = "not_undone"
    write: str
    why: str
    by: str | None = None


class Reflected(Frozen):
    kind: Literal["reflected"] = "reflected"
    expected: bool
    why: str = ""
    next: Literal["continue", "retry", "drop", "replan"] = "continue"
    by_model: bool = False


class Judged(Frozen):
    kind: Literal["judged"] = "judged"
    missing: dict[str, str] = {}
    """What sends the run back, by the name of the rule that found it."""
    unverified: tuple[str, ...] = ()
    output: Any = None


class Noted(Frozen):
    """Something that the framework tells the model. Never the user's words."""

    kind: Literal["noted"] = "noted"
    text: str


class Pinned(Frozen):
    """A model put a fact on the card. Never the user's words."""

    kind: Literal["pinned"] = "pinned"
    fact: str
    by: str


class Folded(Frozen):
    """The window from here on: the turns from `start`, after a summary and the fact card."""

    kind: Literal["folded"] = "folded"
    start: int = 0
    first: str = ""
    """The key of that turn, by which it is found among messages that have been edited."""
    summary: str = ""
    summarized: int = 0
    """How many turns the summary covers."""
    card: str = ""
    limit: int | None = None
    """Tokens for a prompt, once a provider has refused a longer one."""


class Moved(Frozen):
    """A node ended."""

    kind: Literal["moved"] = "moved"
    node: str
    next: str
    seconds: float = 0.0
    waits: bool = False
    """The run can go no further without a person."""
    by: tuple[str, ...] = ()
    """The checkpoint and the server's run that it ran in. Under the runner, nothing."""

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, fields: Any) -> Any:
        return {"waits": fields.get("next") == "approve"} | fields


class Halted(Frozen):
    """The run is to end short of its goal."""

    kind: Literal["halted"] = "halted"
    status: Literal["stopped", "failed"] = "stopped"
    rule: str
    reason: str


class Finished(Frozen):
    kind: Literal["finished"] = "finished"
    status: Literal["done", "stopped", "failed"]
    answer: str
    reason: str = ""


Event = (
    Started
    | Resumed
    | InputTaken
    | Seen
    | Forked
    | Marked
    | Recalled
    | Remembered
    | Warned
    | ModelCalled
    | Planned
    | StepEnded
    | Grouped
    | Routed
    | Proposed
    | IntentJudged
    | Traced
    | Gated
    | Shadowed
    | Requested
    | StateBound
    | Endorsed
    | Decided
    | Claiming
    | Answered
    | WriteSettled
    | NotUndone
    | Reflected
    | Judged
    | Stepped
    | Branched
    | Advanced
    | Noted
    | Pinned
    | Folded
    | Delegated
    | EvidenceShared
    | Returned
    | Sent
    | Moved
    | Halted
    | Finished
)
EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="kind")])
