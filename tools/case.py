"""A valid call with all that the gate needs to know of it."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from surestep.state.base import digest
from surestep.state.record import CallState, Record
from surestep.state.writes import Identity, Write
from surestep.tools.contract import Tool, ToolContext
from surestep.tools.origins import without_prose
from surestep.tools.schema import Arguments


@dataclass
class Case:
    state: CallState
    tool: Tool
    arguments: Arguments
    record: Record
    ledger: tuple[Write, ...] = ()
    """The ledger's writes that bear on this one."""

    @property
    def root(self) -> str:
        return self.record.root

    @cached_property
    def identity(self) -> Identity:
        return identify(self.tool, self.arguments)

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
    def once_holder(self) -> Write | None:
        once = self.identity.once
        live = (write for write in reversed(self.ledger) if write.state not in ("failed", "undone"))
        return next((write for write in live if once and write.identity.once == once), None)

    @property
    def subject(self) -> str:
        """What an approval is bound to: these arguments, given the like writes so far."""
        earlier = [*self.alike, *filter(None, [self.once_holder])]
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
            identity=self.identity,
            repeat=repeat,
        )


def identify(tool: Tool, arguments: Arguments) -> Identity:
    args = arguments.canonical
    once = [_loosely(args.get(name)) for name in tool.once_per]
    return Identity(
        exact=digest(tool.name, args),
        gist=digest(tool.name, _loosely(without_prose(args))),
        once=digest(tool.name, once) if once else None,
    )


def context_for(record: Record, key: str = "") -> ToolContext:
    started = record.run.started
    return ToolContext(
        thread_id=record.thread_id, user=started.user, roles=started.roles, idempotency_key=key
    )


def same_value(one: Any, other: Any) -> bool:
    return bool(_loosely(one) == _loosely(other))


def _loosely(value: Any) -> Any:
    """` a-1042` names the same thing as `A-1042`, and `7` the same as `"7"`."""
    match value:
        case dict():
            return {key: _loosely(item) for key, item in value.items()}
        case list():
            return [_loosely(item) for item in value]
        case str() | int():
            return unicodedata.normalize("NFKC", str(value)).strip().casefold()
    return value
