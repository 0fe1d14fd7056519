"""Tells a further message to the same place from an earlier write in other words."""

from typing import Any

from surestep.state.record import Record
from surestep.state.writes import Write
from surestep.tools.contract import Tool
from surestep.tools.values import names, text
from surestep.tools.values.arguments import Kind, Leaf, declared, kind_of, leaves, without_prose


def is_a_further_message(tool: Tool, write: Write, earlier: Write, record: Record) -> bool:
    """Whether a write that differs from an earlier one only in prose is a write of its own.

    It is if the user dictated its words, or if it is nothing but words and a new message led to it.
    """
    new, old = _prose(tool, write.args), _prose(tool, earlier.args)
    ours, theirs = (
        max(a.keys() - b.keys(), key=len, default="") for a, b in ((new, old), (old, new))
    )
    if earlier.state != "done" or ours in theirs or theirs in ours:
        return False
    said = record.run.started.words or "\n".join(record.run.said[-1:])
    is_ours, then, now = earlier.thread_id == record.thread_id, earlier.made_for, write.made_for
    is_a_retry = is_ours and record.runs[earlier.run - 1].started.words == said
    is_later = then.thread == now.thread and then.run != now.run and not is_a_retry
    rest = {_role(leaf) for leaf in leaves(without_prose(write.args, tool))}
    if not rest and is_ours and is_later:
        return True
    is_unnamed = new[ours].meaning is None and "identifier" not in rest
    is_a_message = names.is_a_message(new[ours].name) or new[ours].declared or is_unnamed
    is_dictated = ours in _plain(said) and (is_later or theirs in _plain(said))
    return bool(is_a_message and is_dictated and rest.isdisjoint(("amount", "count")))


def _role(leaf: Leaf) -> Kind:
    return "identifier" if names.is_thing(leaf.name) else kind_of(leaf)


def _prose(tool: Tool, args: dict[str, Any]) -> dict[str, Leaf]:
    kept = {leaf.path for leaf in leaves(without_prose(args, tool))}
    return {_plain(str(leaf.value)): leaf for leaf in declared(tool, args) if leaf.path not in kept}


def _plain(words: str) -> str:
    return " ".join(text.fold(words).split()).rstrip(".!。")
