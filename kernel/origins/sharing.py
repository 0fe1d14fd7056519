"""What one thread knows, in a form that another can take in at the same level of trust."""

from collections.abc import Iterator, Mapping

from surestep.kernel.origins.evidence import Evidence
from surestep.kernel.origins.shown import Shown
from surestep.state import events as e
from surestep.state.base import to_json
from surestep.state.calls import HOSTED
from surestep.state.delegation import SharedEvidence, SharedResult, SharedText
from surestep.state.record import Record
from surestep.tools.contract import Tool

_DECLARED = {"effect", "returns", "sends", "kinds"}
RUNS = 3
"""Of older runs only this is passed on: whether free text was read. Their values count as
invented, and a long thread does not copy itself into each of its children."""


def news(teller: Record, hearer: Record, tools: Mapping[str, Tool]) -> tuple[SharedEvidence, ...]:
    """All that one thread has been told or has read, and the other has not. Oldest first.

    A task, a report or a message is a model's words, so it is never among them: it can point to
    a value, and cannot vouch for one.
    """
    starts = [n for n, event in enumerate(teller.events) if isinstance(event, e.Started)]
    recent = starts[-RUNS] if len(starts) > RUNS else 0
    known = list(_known(teller, tools, recent))
    if recent and teller.view(Evidence, tools).exposed:
        known.append(SharedText(id=f"{teller.thread_id}:exposed", text="", source="free_text"))
    heard = {item.id for item in _known(hearer, {}, 0)}
    return tuple({item.id: item for item in known if item.id not in heard}.values())


def _known(record: Record, tools: Mapping[str, Tool], start: int) -> Iterator[SharedEvidence]:
    for number, event in enumerate(record.events[start:], start):
        id = f"{record.thread_id}:{number}"
        match event:
            case e.Started(parent=None):
                yield SharedText(id=f"{id}:rules", text=event.instructions, source="instructions")
                yield SharedText(id=id, text=event.words, source="user")
                if text := event.occasion.text:
                    yield SharedText(
                        id=f"{id}:event", text=text, source="free_text", detail="the event"
                    )
            case e.Started():
                yield SharedText(id=id, text=event.instructions, source="instructions")
            case e.Seen():
                yield SharedText(id=id, text=event.text, source="free_text", detail=event.detail)
            case e.Recalled():
                for memory in (m for m in event.memories if m.kind != "lesson"):
                    yield SharedText(
                        id=memory.id,
                        text=memory.text,
                        source="free_text" if memory.free_text else "result",
                        detail="memory",
                    )
            case e.Decided() if (decision := event.outcome.decision).type == "answer":
                if not record.is_childs(record.requests[event.request]):
                    yield SharedText(
                        id=id, text=decision.message, source="user", detail="an answer"
                    )
            case e.Proposed(reply=reply) if reply.found is not None:
                yield SharedText(id=id, text=reply.found, source="free_text", detail=HOSTED)
            case e.Answered():
                call = record.calls[event.call].call
                tool, excerpt = tools.get(call.tool), record.view(Shown).excerpts.get(call.id)
                yield SharedResult(
                    id=id,
                    call=call,
                    result=event.result,
                    excerpt=excerpt if isinstance(excerpt, str | None) else to_json(excerpt),
                    **event.model_dump(include={"ran", "write", "state"}),
                    tool=tool.model_dump(include=_DECLARED) if tool else {},
                )
            case e.EvidenceShared() | e.Returned():
                yield from event.known
