"""What a worker can ask of its team. Each is offered as a tool, and answered here."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from surestep.nodes.delegation import Control, delegate
from surestep.nodes.hosting.context import Context
from surestep.nodes.team.crew import RESULTS, SUMMARY_CHARS, Crew, reply_to, send, sent
from surestep.state.base import digest, shorten, to_json
from surestep.state.calls import Result
from surestep.state.delegation import SharedText
from surestep.state.errors import UsageError
from surestep.state.events import EvidenceShared, Halted
from surestep.state.goal import Goal
from surestep.state.messages import ORCHESTRATOR, Message, WorkspaceEntry
from surestep.state.record import CallState, Record
from surestep.storage import journal, workspaces
from surestep.tools.contract import tool

PASSED = "passed"
Short = Annotated[str, Field(min_length=1, max_length=SUMMARY_CHARS)]


@tool(effect="read", group="team", sends=False)
def read_workspace(key: str = "") -> None:
    """Read a value that the team shares, with its version. With no key, list the keys."""


@tool(effect="read", group="team", sends=False)
def write_workspace(key: str, value: Any, version: Annotated[int, Field(ge=0)] = 0) -> None:
    """Share a value with the team. To change one, give the version that you read."""


@tool(effect="read", group="team", sends=False)
def ask_peer(worker: Short, question: Short) -> None:
    """Ask another worker a question that it can look up and you cannot."""


@tool(effect="read", group="team", sends=False)
def pass_task(worker: Short, reason: Short) -> None:
    """Give your task up to another worker that fits it better, or to the orchestrator."""


CONTROLS = (read_workspace, write_workspace, ask_peer, pass_task)


@dataclass(frozen=True)
class TeamControls:
    """Serves the worker that has one task or question.

    What it hands over is a model's words, which vouch for no value. So it first hands over what
    their author had read, and each value keeps the trust that it had there.
    """

    team: Context
    crew: Crew
    message: Message

    @property
    def controls(self) -> dict[str, Control]:
        return dict.fromkeys((control.name for control in CONTROLS), self._serve)

    async def _serve(self, ctx: Context, state: CallState) -> None:
        name = state.call.tool
        args = ctx.setup.tools[name].parameters.validate(state.call.args).values
        call_id = f"{self.message.id}.{digest(ctx.record.thread_id, state.call.id)[:8]}"
        try:
            if name == read_workspace.name:
                result = await self._read(ctx, **args)
            elif name == write_workspace.name:
                result = await self._write(ctx, **args)
            elif self.message.type == "question":
                raise UsageError("You were asked a question. Answer it with what you have.")
            elif name == ask_peer.name:
                if (answered := await self._ask(ctx, call_id, **args)) is None:
                    return
                result = answered
            else:
                result = await self._pass(**args)
        except UsageError as error:
            result = Result.failed("business", str(error))
        ctx.thread.answer(state, result)
        if name == pass_task.name and not result.error:
            reason = f"It was passed to {args['worker']}: {args['reason']}"
            await ctx.thread.halt(Halted(rule=PASSED, reason=reason))

    async def _read(self, ctx: Context, key: str = "") -> Result:
        database, thread_id = ctx.setup.database, self.team.record.thread_id
        entry = await database.aread(workspaces.get, thread_id, key) if key else None
        if entry is None:
            versions = await database.aread(workspaces.versions, thread_id)
            await self._inform(ctx, *self.team.session.children)  # A key is its author's words too.
            return Result(data=versions, note=f"There is no {key}. These are the keys." * bool(key))
        await self._inform(ctx, entry.child)
        if not entry.child:
            about = {"id": f"{key}@{entry.version}", "text": to_json(entry.value), "detail": key}
            ctx.add(EvidenceShared(known=(SharedText(source="free_text", **about),)))
        return Result(data=entry.model_dump(include={"value", "version", "author"}))

    async def _write(self, ctx: Context, key: str, value: Any, version: int = 0) -> Result:
        if key.startswith(RESULTS):
            raise UsageError(f"Keys that start with {RESULTS} hold results. Choose another.")
        about = {"key": key, "author": self.message.receiver, "child": ctx.record.thread_id}
        entry = WorkspaceEntry(value=value, version=version + 1, **about)
        await ctx.session.commit_with(
            lambda c: workspaces.put(c, self.team.record.thread_id, entry)
        )
        return Result(data={"key": key, "version": entry.version})

    async def _ask(self, ctx: Context, id: str, worker: str, question: str) -> Result | None:
        """`None` while the peer waits for a person. A peer that answers may only read."""
        team, task, most = self.team, self.message, self.crew.questions
        self._require_peer(worker)
        if sum(m.id != id for m in sent(team, "question", task=task.task)) >= most:
            raise UsageError(f"A task may ask {most} questions. Go on with what you have.")
        changes = {"id": id, "receiver": worker, "deadline": task.deadline}
        asked = send(team, reply_to(task, "question", question, **changes))
        peer = self.crew.workers[worker]
        goal = Goal(
            task=f"{question}\n\nYour peer {asked.sender} asks that. Answer briefly.",
            forbidden_tools=tuple(name for name, made in peer.setup.tools.items() if made.writes),
        )
        controls = TeamControls(team, self.crew, asked).controls
        await ctx.session.commit()
        ctx.thread.report_to(team.thread)
        child = await delegate(team, peer, id, goal, seconds=asked.deadline, controls=controls)
        if child.open:
            return None
        await self._inform(ctx)
        if child.status != "done":
            why = f"{worker} could not answer. {shorten(child.reason, SUMMARY_CHARS)}"
            raise UsageError(send(team, reply_to(asked, "status", why)).instruction)
        said = send(team, reply_to(asked, "answer", shorten(child.answer, SUMMARY_CHARS)))
        return Result(data=said.instruction)

    async def _pass(self, worker: str, reason: str) -> Result:
        if worker != ORCHESTRATOR:
            self._require_peer(worker)
        send(self.team, reply_to(self.message, "handoff", reason, receiver=worker))
        await self.team.session.commit()
        return Result(data="passed")

    def _require_peer(self, worker: str) -> None:
        if worker not in (peers := [n for n in self.crew.workers if n != self.message.receiver]):
            raise UsageError(f"You have no peer {worker}. Peers: {', '.join(peers) or 'none'}.")

    async def _inform(self, ctx: Context, *authors: str) -> None:
        """A worker that has ended has told the team all that it read. One at work has not."""
        team = self.team
        ctx.thread.learn_from(team.record, team.setup.tools)
        for child in team.run.open_children:
            if child.thread in authors and child.thread != ctx.record.thread_id:
                record = await team.setup.database.aread(journal.catch_up, Record(child.thread))
                worker = self.crew.workers.get(child.worker)
                if record.runs:
                    ctx.thread.learn_from(record, worker.setup.tools if worker else {})
