"""A thread while its lease is held: all that a host can ask of the kernel."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, TypeVar

from surestep.kernel import decisions, ending, executor, limits, screening, shadow, undo, workers
from surestep.kernel.executor import Perform, directly
from surestep.kernel.gate import is_usable
from surestep.kernel.hooks import context_for
from surestep.kernel.origins import Evidence
from surestep.kernel.policy import Policy
from surestep.kernel.rulings import Policies, by_rules
from surestep.kernel.screening import Tools
from surestep.kernel.undo import Reversal
from surestep.kernel.verdicts import Verdict
from surestep.state import events as e
from surestep.state.calls import Call, Reply, Result
from surestep.state.delegation import Child
from surestep.state.record import CallState, Record
from surestep.state.requests import Decision, Kind
from surestep.state.writes import Write
from surestep.storage import requests
from surestep.storage import session as sessions
from surestep.storage.database import Database
from surestep.storage.session import Session
from surestep.tools.contract import Tool, ToolContext
from surestep.tools.invoke import Ended

T = TypeVar("T")
_LARGE_CHARS = 50_000
_SUPERSEDED = e.Halted(rule="superseded", reason="A new message came first.")
_TO_BE_UNDONE = e.Halted(rule="undo", reason="It was stopped to be undone.")


@dataclass
class Thread:
    """A held thread. No method interrupts: a call that needs a person stays open."""

    session: Session
    tools: Tools
    approvals_expire: timedelta | None = None
    policies: Policies = ()
    began: float = field(default_factory=time.monotonic)
    """Since when its working time is not on the record."""

    def __post_init__(self) -> None:
        self.session.tools = self.tools

    @property
    def record(self) -> Record:
        return self.session.record

    @property
    def evidence(self) -> Evidence:
        return self.record.view(Evidence, self.tools)

    @property
    def usable_tools(self) -> list[Tool]:
        """The tools that the goal's scope and the user's roles admit."""
        return [tool for tool in self.tools.values() if is_usable(tool, self.record.run)]

    def context_of(self, call: CallState) -> ToolContext:
        """The context that a read is given, for a host that reports progress in its name."""
        return context_for(self.session, call.call.id)

    async def read_ahead(self) -> None:
        """Index large results on another thread, or the gate would hold up the event loop."""
        if self.tools and (size := self.record.size) - self.record.indexed > _LARGE_CHARS:
            await asyncio.to_thread(lambda: self.evidence)
            self.record.indexed = size

    # What comes in.

    async def begin(self, started: e.Started) -> None:
        """Start a run, ending any that is unfinished. The only way in for the user's words."""
        if self.record.runs and not self.record.run.finished:
            await self.halt(_SUPERSEDED)
            await self.session.commit()
        await self.collect()
        self.session.add(started)

    def saw(self, key: str, text: str, detail: str, **about: Any) -> None:
        """Take in, once for each `key`, other text that reaches the model. It is free text."""
        if key not in self.record.seen:
            self.session.add(e.Seen(key=key, text=text, detail=detail, **about))

    # Calls.

    def propose(self, reply: Reply) -> list[CallState]:
        """Put a whole reply on the record. Its calls get ids of their own where they lack them."""
        reply = screening.with_usable_calls(reply, self.record)
        self.session.add(e.Proposed(reply=reply))
        return self.record.run.latest[-len(reply.calls) :] if reply.calls else []

    async def amend(self, call: Call, old: CallState | None) -> CallState:
        """Add a call to the last reply, in place of one that was changed or is tried again."""
        if old and old.result is None:
            await self.close_calls("It was changed.", old)
        reply = screening.with_usable_calls(Reply(calls=(call,)), self.record)
        self.session.add(e.Proposed(reply=reply, joins=True, replaces=old.call.id if old else ""))
        return self.record.run.calls[-1]

    async def screen(
        self, calls: Sequence[CallState], judge_intent: Callable[[Tool], Awaitable[None]]
    ) -> None:
        """Trace a reply's calls and put them to the gate, before any of their results is read."""
        await self.read_ahead()
        await screening.screen_all(
            self.session, self.tools, calls, judge_intent, self.approvals_expire, self.policies
        )

    def trace(self, call: CallState) -> None:
        """Record where the arguments of a call that code proposed came from."""
        if case := screening.open_case(self.session, self.tools, call):
            origins = self.evidence.trace(case.tool, case.arguments.canonical)
            self.session.add(e.Traced(call=call.call.id, origins=origins))

    def distrust(self, call: CallState, why: str) -> None:
        """Have a call put to a person if it reaches out, whatever its arguments are."""
        self.session.add(e.Traced(call=call.call.id, origins=call.origins, distrusted=why))

    async def run(self, call: CallState, perform: Perform = directly) -> None:
        """Take a call as far as it can go without a person. One left open is to be run again."""
        await executor.execute(
            self.session, self.tools, call, self.approvals_expire, self.policies, perform
        )

    async def run_next(self, perform: Perform = directly) -> None:
        """Run the first open call if it is a write, or else the reads before one, side by side."""
        if reads := executor.leading_reads(self.session, self.tools):
            await self.bounded(asyncio.gather(*(self.run(read, perform) for read in reads)))
        elif (calls := self.record.run.open_calls) and not self.record.waiting:
            await self.run(calls[0], perform)

    def answer(self, call: CallState, result: Result) -> None:
        """Give the result of a call that the host serves itself. It vouches for no value."""
        screening.answer(self.session, call, result)

    async def close_calls(self, reason: str, only: CallState | None = None) -> None:
        """Withdraw the run's requests and give each open call a true result. Runs no tool."""
        await decisions.close_calls(self.session, self.tools, reason, only)

    # Shadow mode.

    async def foresee(self, call: CallState) -> Write | None:
        """Record what the gate would do with a call that runs anyway. A write is claimed."""
        return await shadow.foresee(self.session, self.tools, call, self.policies)

    async def witness(self, call: CallState, write: Write | None, ended: Ended) -> None:
        """Record how such a call ended."""
        await shadow.witness(self.session, self.tools, call, write, ended)

    async def backtest(
        self, call: CallState, policy: Policy
    ) -> tuple[list[Verdict], Write | None] | None:
        """What a policy's rules make of a recorded call, if it is valid, and its write for caps."""
        if isinstance(case := screening.validated(self.session, self.tools, call), Verdict):
            return None
        return await by_rules(self.session, case, policy), case.write if case.tool.writes else None

    # People.

    def ask(self, kind: Kind, why: str, shown: dict[str, Any], **about: Any) -> None:
        """Put something other than a call to a person."""
        ttl = None if kind == "question" else self.approvals_expire
        screening.ask(self.session, kind, why, ttl, args=shown, **about)

    async def decide(
        self, given: Mapping[str, Decision], by: str | None, roles: Sequence[str] = ()
    ) -> None:
        """Store decisions by request id: all of them or, with a `DecisionError`, none."""
        await self.session.commit_with(
            lambda connection: requests.decide(connection, given, by, roles)
        )

    async def collect(self) -> None:
        """Act on what has been decided, has expired, or has become known of a doubted write."""
        await decisions.collect(self.session, self.tools)

    # Limits.

    def limit(self) -> e.Halted | None:
        """Why nothing more may be spent, if that is so."""
        seconds = min(time.monotonic() - self.began, self.session.seconds_in_node)
        return limits.reached(self.session, seconds)

    def out_of_steps(self) -> e.Halted | None:
        return limits.out_of_steps(self.session)

    def on_repetition(self) -> e.Halted | e.Noted | None:
        """A warning for the model, or a halt, if its latest turn repeats what got nowhere."""
        return limits.on_repetition(self.record)

    async def bounded(self, work: Awaitable[T]) -> T:
        """Wait for work that is safe to abandon. Raises `Halt` at a stop or the end of the time."""
        task = asyncio.ensure_future(work)
        try:
            while not task.done():
                if halted := self.limit():
                    raise limits.Halt(halted)
                await asyncio.wait([task], timeout=0.05)
            return task.result()
        finally:
            task.cancel()

    # Ends.

    async def halt(self, halted: e.Halted, answer: str = "") -> None:
        """End the run short of its goal. With no `answer`, code writes a report."""
        await ending.halt(self.session, self.tools, halted, answer)

    async def close_work(self, halted: e.Halted) -> None:
        """End the run's workers and close its calls, leaving the run itself open."""
        await ending.close_work(self.session, self.tools, halted)

    async def undo(self, run: int | None, by: str | None) -> list[Reversal]:
        """Undo a run for a person: by default, the last that wrote.

        If that run is unfinished it ends first. A later run goes on as it was.
        """
        writes, latest = await undo.own_writes(self.session), self.record.run
        if not (run := run or (writes[-1].made_for.run if writes else None)):
            return []
        if not latest.finished and (run == latest.number or self.session.stop_asked):
            await self.halt(_TO_BE_UNDONE if run == latest.number else limits.STOPPED)
        doubted = undo.doubts_about(write for write in writes if write.made_for.run == run)
        await decisions.collect(self.session, self.tools, None if latest.finished else doubted)
        await self.session.commit()
        return await self.reverse_writes(run, by)

    async def reverse_writes(self, run: int, by: str | None = None) -> list[Reversal]:
        """Reverse a run's writes, newest first."""
        writes = [w for w in await undo.own_writes(self.session) if w.made_for.run == run]
        return await undo.undo_writes(self.session, self.tools, writes, by)

    # Workers.

    @asynccontextmanager
    async def child(self, thread_id: str, **lease: Any) -> AsyncIterator[Session]:
        """Hold the thread of a worker, which shares this run's ledger, budget and stop."""
        async with workers.held_child(self.session, thread_id, **lease) as session:
            yield session

    def report_to(self, parent: "Thread") -> None:
        """Put on the parent's record how far this worker has got, what it spent and read."""
        workers.report(parent.session, self.session, self.tools)

    def learn_from(self, teller: Record, tools: Tools) -> None:
        """Take in what a parent or a peer has read since, before any word of theirs."""
        workers.share(self.session, teller, tools)

    async def halt_child(self, child: Child, halted: e.Halted) -> None:
        await ending.halt_child(self.session, child, self.tools, halted)


@asynccontextmanager
async def hold(
    database: Database, thread_id: str, tools: Tools, **lease: Any
) -> AsyncIterator[Thread]:
    """Take a thread's lease. Raises `ThreadBusy` if it is running elsewhere."""
    async with sessions.hold(database, thread_id, **lease) as session:
        yield Thread(session, tools)
