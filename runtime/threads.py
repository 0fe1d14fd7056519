"""What every host can do with its threads from outside a run: read, decide, stop and undo."""

from collections.abc import Iterable, Mapping
from typing import Any

from surestep.kernel import Reversal, read_decision
from surestep.nodes.hosting.callers import Caller
from surestep.nodes.hosting.setup import Setup
from surestep.nodes.hosting.surroundings import open_context
from surestep.runtime import control, draining, portal, registry
from surestep.state.errors import DecisionError, UsageError
from surestep.state.requests import Decision, Request
from surestep.state.run import Run, run_of
from surestep.storage import dead_claims, requests
from surestep.storage.session import hold

Decisions = Mapping[str, Decision | str | Mapping[str, Any]]


class ThreadMethods:
    setup: Setup

    def decide(
        self,
        thread_id: str,
        decisions: Decisions,
        *,
        by: str | None = None,
        roles: Iterable[str] = (),
        tenant: str | None = None,
    ) -> None:
        """Record decisions without carrying on: all of them or, with a `DecisionError`, none."""
        portal.wait_for(self.adecide(thread_id, decisions, by=by, roles=roles, tenant=tenant))

    async def adecide(
        self,
        thread_id: str,
        decisions: Decisions,
        *,
        by: str | None = None,
        roles: Iterable[str] = (),
        tenant: str | None = None,
    ) -> None:
        registry.halt_if_loading()
        database = self.setup.database
        thread_id = await self._own_thread(thread_id, tenant)
        if not isinstance(decisions, Mapping):
            raise DecisionError('Name each request: {run.pending[0].id: "approve"}.')
        valid = {}
        for key, given in (
            await database.aread(requests.with_batches, thread_id, decisions)
        ).items():
            request = await database.aread(requests.get, control.valid_name(key, "A request's id"))
            if request is None or request.thread_id != thread_id:
                raise DecisionError(f"Thread {thread_id} has no request {key}.")
            valid[key] = read_decision(request, given, self.setup.tools)
        if valid:
            who = by and control.valid_name(by, "by"), control.valid_roles(roles)
            await database.awrite(requests.decide, valid, *who)

    def undo(
        self,
        thread_id: str,
        *,
        run: int | None = None,
        by: str | None = None,
        tenant: str | None = None,
        context: Any = None,
    ) -> list[Reversal]:
        """Reverse a run's writes, newest first. By default, the last run that made any."""
        return portal.wait_for(
            self.aundo(thread_id, run=run, by=by, tenant=tenant, context=context)
        )

    async def aundo(
        self,
        thread_id: str,
        *,
        run: int | None = None,
        by: str | None = None,
        tenant: str | None = None,
        context: Any = None,
    ) -> list[Reversal]:
        registry.halt_if_loading()
        thread_id = await self._own_thread(thread_id, tenant)
        with draining.drainable():
            return await self._undo(thread_id, run, by and control.valid_name(by, "by"), context)

    async def _undo(
        self, thread_id: str, run: int | None, by: str | None, context: Any
    ) -> list[Reversal]:
        async with hold(self.setup.database, thread_id) as session:
            record, thread = session.record, self.setup.thread(session)
            if run is not None and not 1 <= run <= len(record.runs):
                raise UsageError(f"Thread {thread_id} has runs 1 to {len(record.runs)}.")
            caller = Caller(context=context, session=session)
            await open_context(self.setup, session, caller, record.run.started)
            return await thread.undo(run, by)

    def stop(self, thread_id: str, *, tenant: str | None = None) -> bool:
        """Stop a thread's run, wherever it is at work. Says whether there was one."""
        return portal.wait_for(self.astop(thread_id, tenant=tenant))

    async def astop(self, thread_id: str, *, tenant: str | None = None) -> bool:
        registry.halt_if_loading()
        await self._own_thread(thread_id, tenant)
        return bool(await control.stop(self.setup.database, thread_id))

    def get(self, thread_id: str, *, tenant: str | None = None) -> Run:
        """A thread's latest run, as it stands."""
        thread_id = self._readable_thread(thread_id, tenant)
        return run_of(control.read_record(self.setup.database, thread_id))

    def pending(self, thread_id: str | None = None, *, tenant: str | None = None) -> list[Request]:
        """The requests that wait for a person, on one of its threads or all.

        Doubts come first, with those about writes whose process died, and then the oldest.
        """
        dead_claims.surface(self.setup.database)
        return self.setup.database.read(requests.pending_for, self.setup.name, thread_id, tenant)

    async def _own_thread(self, thread_id: str, tenant: str | None) -> str:
        """The id of a thread of this agent's or, in a parent graph's thread, of its lane."""
        thread = await self.setup.database.aread(control.find, thread_id, self.setup.name, tenant)
        thread.require_agent(self.setup.name)
        return thread.id

    def _readable_thread(self, thread_id: str, tenant: str | None = None) -> str:
        """The same. Any agent may read a thread of format version 1, which names none."""
        thread = self.setup.database.read(control.find, thread_id, self.setup.name, tenant)
        if thread.agent_name:
            thread.require_agent(self.setup.name)
        return thread.id
