"""A valid call with all that the gate needs to know of it."""

from dataclasses import dataclass
from functools import cached_property

from surestep.kernel.identity import identify
from surestep.state.base import digest
from surestep.state.edits import is_as_edited
from surestep.state.record import CallState, Record
from surestep.state.writes import Identity, Write
from surestep.storage.session import Session
from surestep.tools.arguments import Arguments
from surestep.tools.contract import Tool, ToolContext


@dataclass
class GateCase:
    state: CallState
    tool: Tool
    arguments: Arguments
    record: Record
    ledger: tuple[Write, ...] = ()
    """The ledger's writes that bear on this one."""
    overtaken: bool = False
    """Another write has come since this very one last ran, so its effect may be gone."""
    approval: str | None = None
    """Why the tool's `approval` rule wants a person, if it does."""

    @property
    def root(self) -> str:
        return self.record.root

    @cached_property
    def identity(self) -> Identity:
        return identify(self.tool, self.arguments, self.root)

    @property
    def alike(self) -> list[Write]:
        """Writes on this thread that took place, or may have, and differ at most in wording."""
        mine = self.identity
        return [
            write
            for write in self.ledger
            if write.state != "failed"
            and write.root == self.root
            and (write.identity.gist == mine.gist or write.identity.exact == mine.exact)
        ]

    @property
    def same(self) -> list[Write]:
        return [write for write in self.alike if write.identity.exact == self.identity.exact]

    @property
    def repeated(self) -> Write | None:
        """The same write, if it was last done for this very message."""
        last = self.same[-1] if self.same else None
        is_done = last and last.state == "done" and last.made_for == self.write.made_for
        return last if is_done else None

    @property
    def once_holder(self) -> Write | None:
        once = self.identity.once
        live = (write for write in reversed(self.ledger) if write.state not in ("failed", "undone"))
        return next((write for write in live if once and write.identity.once == once), None)

    @property
    def once_lookalikes(self) -> list[Write]:
        """Writes whose `once_per` values may be this call's, respelt or before a deploy."""
        live = (write for write in self.ledger if write.state not in ("failed", "undone"))
        return [write for write in live if write.identity.once_aliases]

    @property
    def is_as_seen(self) -> bool:
        """Whether the validated arguments are still those that a person last saw or typed."""
        shown, wanted, now = self.state.shown, self.state.wanted, self.arguments.complete
        if wanted is None:
            return shown is None or digest(shown) == digest(now)
        return is_as_edited(now, shown, wanted)

    @property
    def subject(self) -> str:
        """What an approval is bound to: these arguments, given the like writes so far."""
        earlier = [*self.alike, *filter(None, [self.once_holder]), *self.once_lookalikes]
        return digest(self.identity.exact, sorted({write.key for write in earlier}))

    @property
    def write(self) -> Write:
        """The ledger entry that running this call would claim."""
        repeat = len(self.same)
        return Write(
            key=digest(self.root, self.identity.exact, repeat),
            root=self.root,
            thread_id=self.record.thread_id,
            run=self.record.run.number,
            parent=self.record.run.started.parent,
            call=self.state.call.id,
            tool=self.tool.name,
            args=self.state.call.args,
            complete=self.arguments.complete,
            identity=self.identity,
            repeat=repeat,
        )


def context_for(session: Session, key: str = "") -> ToolContext:
    started = session.record.run.started
    return ToolContext(
        thread_id=session.thread_id,
        tenant=started.tenant,
        user=started.user,
        roles=started.roles,
        context=session.context,
        idempotency_key=key,
    )
