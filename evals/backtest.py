"""A policy over stored threads: what would it have refused or asked? No model or tool is called."""

import time
from collections import defaultdict, deque
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from surestep.explain.masking import masked, thread_mask
from surestep.kernel import Policy, Verdict, by_cap
from surestep.nodes.hosting.setup import Setup
from surestep.nodes.hosting.surroundings import context_of
from surestep.runtime import portal
from surestep.runtime.threads import ThreadMethods
from surestep.state import events as e
from surestep.state.base import Frozen
from surestep.state.errors import UsageError
from surestep.state.record import Record
from surestep.state.writes import Write
from surestep.storage import journal, threads
from surestep.storage.session import Session


class Finding(Frozen):
    """A call that took place, and one thing that the policy has against it."""

    thread_id: str
    run: int
    at: datetime
    call: str
    """Its id on that thread."""
    tool: str
    args: dict[str, Any]
    action: e.Action
    rule: str
    why: str


class Backtest(Frozen):
    threads: int
    calls: int
    skipped: int
    """Those of the calls that no rule saw, since today's tools would not take them."""
    findings: tuple[Finding, ...]
    """Oldest first, and masked."""


class _Tried(NamedTuple):
    about: dict[str, Any]
    verdicts: list[Verdict]
    write: Write | None
    is_skipped: bool


def backtest(agent: ThreadMethods, policy: Policy | None = None, days: float = 30) -> Backtest:
    """Hold each call that an agent made in the last `days` against a policy, by default its own.

    A rule sees what had been read by then. Each run is taken as it went, though a refusal would
    have changed it. A cap counts the writes that it would have let through.
    """
    if not (policies := [policy] if policy else agent.setup.policies):
        raise UsageError("The agent has no policy. Give it one, or name one to try.")
    if not isinstance(policies[0], Policy):
        raise UsageError(f"That is a {type(policy).__name__}, not a Policy.")
    policies[0].check(agent.setup.tools)
    return portal.wait_for(_backtest(agent.setup, policies[0], time.time() - days * 86_400))


async def _backtest(setup: Setup, policy: Policy, since: float) -> Backtest:
    database = setup.database
    start = min((cap.since(since) for cap in policy.caps), default=since)
    rows = await database.aread(threads.latest)
    own = [row for row in rows if row.belongs_to(setup.name) and row.updated.timestamp() >= start]
    tried = [each for row in own for each in await _calls_of(setup, row.id, policy)]
    tried.sort(key=lambda each: each.about["at"])
    _apply_caps(policy, tried)
    recent = [each for each in tried if each.about["at"].timestamp() >= since]
    noted = {each.about["thread_id"] for each in recent if each.verdicts}
    masks = {thread_id: thread_mask(database, thread_id) for thread_id in noted}
    found = (
        Finding(**each.about, action=verdict.action, rule=verdict.rule, why=verdict.why)
        for each in recent
        for verdict in each.verdicts
    )
    return Backtest(
        threads=len({each.about["thread_id"] for each in recent}),
        calls=len(recent),
        skipped=sum(each.is_skipped for each in recent),
        findings=tuple(masked(finding, masks[finding.thread_id]) for finding in found),
    )


async def _calls_of(setup: Setup, thread_id: str, policy: Policy) -> list[_Tried]:
    """Folds a journal again, and stops just before each call that ran."""
    entries = await setup.database.aread(journal.entries, thread_id)
    session, tried = Session(setup.database, Record(thread_id)), []
    thread, record = replace(setup, policies=()).thread(session), session.record
    async with AsyncExitStack() as closing:
        for entry in entries:
            if isinstance(event := entry.event, e.Answered) and event.ran:
                call = record.calls[event.call]
                judged = await thread.backtest(call, policy)
                verdicts, write = judged or ([], None)
                about = {"thread_id": thread_id, "run": entry.run, "at": entry.at}
                about |= {"call": event.call, "tool": call.call.tool, "args": call.call.args}
                counted = None if event.state == "failed" else write
                tried.append(_Tried(about, verdicts, counted, judged is None))
            record.add(event)
            if isinstance(event, e.Started) and setup.context and session.context is None:
                with suppress(UsageError):  # A rule that needs it then fails, and says so.
                    opened = context_of(setup, thread_id, event, None)
                    session.context = await closing.enter_async_context(opened)
    return tried


def _apply_caps(policy: Policy, tried: list[_Tried]) -> None:
    counted: dict[str, deque[tuple[float, Decimal]]] = defaultdict(deque)
    used: dict[str, Decimal] = defaultdict(Decimal)
    for about, verdicts, write, _ in tried:
        if write is None:
            continue
        at = about["at"].timestamp()
        buckets = {cap.bucket(write): cap for cap in policy.caps if write.tool in cap.tools}
        for cap in (cap for cap in policy.caps if write.tool in cap.tools):
            while (earlier := counted[bucket := cap.bucket(write)]) and earlier[0][0] < cap.since(
                at
            ):
                used[bucket] -= earlier.popleft()[1]
            verdicts += filter(None, [by_cap(cap, write, used[bucket])])
        if all(verdict.action == "ask" for verdict in verdicts):
            for bucket, cap in buckets.items():
                counted[bucket].append((at, amount := cap.amount(write) or Decimal()))
                used[bucket] += amount
