"""The calls that were proposed on a thread and on its workers', in order."""

from typing import NamedTuple

from surestep.explain.masking import Family
from surestep.nodes.team.controls import CONTROLS
from surestep.state.calls import Call
from surestep.state.events import Proposed
from surestep.state.record import CallState, Record
from surestep.tools import controls
from surestep.tools.contract import Tool

_CONTROLS = {each.name for each in (*vars(controls).values(), *CONTROLS) if isinstance(each, Tool)}


class Proposal(NamedTuple):
    call: Call
    """As it was proposed, whatever the gate or a person then made of it."""
    state: CallState
    record: Record

    @property
    def names_a_control(self) -> bool:
        """Whether it calls a tool that the graph offers, and not one of the agent's own."""
        return self.call.tool in _CONTROLS


def proposals(family: Family) -> list[Proposal]:
    found = [
        (at, Proposal(call, record.calls[call.id], record))
        for record, entries in family
        for _, _, at, event in entries
        if isinstance(event, Proposed)
        for call in event.reply.calls
    ]
    return [proposal for _, proposal in sorted(found, key=lambda timed: timed[0])]
