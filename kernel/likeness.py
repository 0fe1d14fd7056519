"""What a person's decision on one call says of others: a grant, or a rejection."""

import re
from typing import Any

from surestep.state.approvers import Grant
from surestep.state.base import as_number, digest
from surestep.state.record import CallState, Record
from surestep.tools.values.arguments import leaves, without_prose


def is_within(grant: Grant, approved: dict[str, Any], args: dict[str, Any]) -> bool:
    """Whether arguments differ from the approved ones only as a grant allows."""
    for name in {*approved, *args} - set(grant.vary) | grant.at_most.keys():
        if name in grant.at_most:
            number = as_number(args.get(name))
            if number is None or not 0 <= number <= grant.at_most[name]:
                return False
        elif digest(args.get(name)) != digest(approved.get(name)):
            return False
    return True


def may_work_around(record: Record, state: CallState, rejected: CallState) -> bool:
    """Whether a write may be another way to what a person has rejected or edited.

    Any may, unless that was one call among like ones. Then the person meant its item, and only a
    write that names a value which sets it apart may.
    """
    original = record.calls.get(rejected.call.id)
    refused = {each.call.id for each in record.run.rejected}
    same_tool = (s for s in record.run.calls if s.call.tool == rejected.call.tool)
    like = [s for s in same_tool if s.call.id not in refused]
    beside = {s.call.id for s in like if original and s.turn == original.turn}
    if not (any(s.approved for s in like) or state.call.id in beside):
        return True
    others = [s for s in like if (s.approved or s.call.id in beside) and s is not state]
    usual = {str(value) for each in others for value in _values(each)}
    own = [value for value in _values(rejected) if str(value) not in usual]
    names = [v for v in own if as_number(v) is None] or own
    return not own or any(_names(state, value) for value in names)


def _names(state: CallState, value: Any) -> bool:
    """Whether a call has a value among its arguments, or as a word in their text."""
    word = rf"(?<![0-9a-z]){re.escape(str(value))}(?![0-9a-z])"
    return any(re.search(word, str(leaf.value), re.IGNORECASE) for leaf in leaves(state.call.args))


def _values(state: CallState) -> list[Any]:
    found = leaves(without_prose(state.call.args))
    return [leaf.value for leaf in found if not isinstance(leaf.value, bool | None)]
