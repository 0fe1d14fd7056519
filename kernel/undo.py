"""Reversing writes, newest first. Each reversal is itself a write in the ledger."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from surestep.kernel import attempts, doubts
from surestep.kernel.hooks import context_for
from surestep.kernel.screening import Tools
from surestep.state.base import Frozen, digest
from surestep.state.errors import ToolError
from surestep.state.events import NotUndone, WriteSettled
from surestep.state.run import describe_call
from surestep.state.writes import Write, WriteIdentity
from surestep.storage import ledger
from surestep.storage.session import Session
from surestep.tools.contract import Tool, hook_arguments


class Reversal(Frozen):
    """What became of one write that was to be undone."""

    tool: str
    args: dict[str, Any]
    undone: bool
    why: str = ""
    """Why it was not."""
    earlier: bool = False
    """It had been undone already."""

    def __str__(self) -> str:
        call = describe_call(self.tool, self.args)
        if not self.undone:
            return f"Not undone: {call}: {self.why}"
        return f"Already undone: {call}" if self.earlier else f"Undone: {call}"


async def own_writes(session: Session) -> list[Write]:
    """The writes of a thread and its workers that took effect or may have, oldest first."""
    writes = await session.database.aread(ledger.of_root, session.record.root)
    return writes_for(session.thread_id, writes)


def writes_for(thread_id: str, writes: Iterable[Write]) -> list[Write]:
    """Those of a ledger's writes that an undo of the thread's runs is about."""
    mine = (write for write in writes if write.made_for.thread == thread_id)
    return [write for write in mine if write.state != "failed" and not write.undoes]


def obstacles_to_undo(writes: list[Write], tools: Tools) -> dict[str, str]:
    """By key, why an undo of these writes would leave each standing, as far as is known before."""
    obstacles, held_back = {}, ""
    for write in (write for write in reversed(writes) if write.state != "undone"):
        tool = tools.get(write.tool)
        has_undo, why = bool(tool and tool.undo), _why_irreversible(write, tool)
        obstacles[write.key] = (has_undo and held_back) or why
        held_back = held_back or (_holds_back(write) if has_undo and why else "")
    return obstacles


def _holds_back(write: Write) -> str:
    return f"the later {write.tool} must be undone first"


def _why_irreversible(write: Write, tool: Tool | None) -> str:
    """Why a write's undo cannot even be tried, if it cannot."""
    if not (tool and tool.undo):
        return "its tool has no undo"
    if write.state != "done":
        return "it is not known whether it took effect"
    vouched_for = not write.result or write.result.is_only_a_note
    if vouched_for and "result" in hook_arguments(tool.undo, {}):
        return "its undo needs its result, which was never learned"
    return ""


def doubts_about(writes: Iterable[Write]) -> set[str]:
    """The subjects of any doubts about these writes, or about their reversals."""
    return {key for write in writes for key in (write.key, _key_of_undo(write))}


def _key_of_undo(write: Write) -> str:
    return digest("undo", write.key)


async def undo_writes(
    session: Session, tools: Tools, writes: list[Write], by: str | None
) -> list[Reversal]:
    """Reverse writes. One with no undo is passed over, and one that fails holds back older ones."""
    reversals, held_back = [], ""
    for write in reversed(writes):
        tool, why = tools.get(write.tool), ""
        if earlier := write.state == "undone":
            pass
        elif not (tool and tool.undo):
            why = _why_irreversible(write, tool)
        elif held_back:
            why = held_back
        elif why := _why_irreversible(write, tool) or await _reverse(session, tool, write):
            held_back = _holds_back(write)
        known = session.record.writes.get(write.key)
        if why:
            session.add(NotUndone(write=write.key, why=why, by=by))
        elif not earlier or (known and known.state != "undone"):
            session.add(WriteSettled(write=write.key, state="undone", by=by))
        reversals.append(
            Reversal(tool=write.tool, args=write.args, undone=not why, why=why, earlier=earlier)
        )
    return reversals


async def _reverse(session: Session, tool: Tool, write: Write) -> str:
    """Run a write's undo, and say why the write still stands, if it does."""
    key = _key_of_undo(write)
    reversal = await session.database.aread(ledger.get, key)
    if reversal is None or reversal.state == "failed":
        changes = {"key": key, "tool": f"{tool.name}.undo", "undoes": write.key, "result": None}
        fresh = write.model_copy(update=changes | {"identity": WriteIdentity(exact=key, gist=key)})
        undoing, claim = _undoing(session, tool, write, key), partial(ledger.claim, seen=None)
        try:
            reversal = await attempts.attempt(session, undoing, undoing.function, fresh, claim)
        except (ToolError, ValueError) as error:
            return str(error)
    if reversal is None:
        return "it is being undone elsewhere"
    if reversal.state == "failed" and reversal.result and reversal.result.error:
        return reversal.result.error.message
    if reversal.unsettled:
        doubts.doubt(session, reversal)
    return "" if reversal.state == "done" else "it is not known whether its undo took effect"


def _undoing(session: Session, tool: Tool, write: Write, key: str) -> Tool:
    """The tool, with its undo in place of its function."""
    undo = tool.undo
    assert undo
    result = tool.restore(write.result.data if write.result else None)
    ctx = context_for(session, write.call, key).model_copy(update={"undoes": write.key})
    given = {"ctx": ctx, "result": result}

    def reverse(**values: Any) -> Any:
        return undo(**hook_arguments(undo, values | given))

    return tool.model_copy(update={"function": reverse, "context": None, "precondition": None})
