"""A run's model calls, tool calls and waits for a person, and on request the whole of each."""

import json
from collections.abc import Iterator
from typing import Any

from starlette.exceptions import HTTPException

from surestep.explain.language import t
from surestep.explain.masking import Family, family_mask, masked, read_family
from surestep.explain.narrator import Narrator
from surestep.explain.prompts import prompts
from surestep.server.console.backend import Backend, Identity
from surestep.state import events as e
from surestep.state.calls import Call
from surestep.state.record import Record, RunState
from surestep.storage import journal
from surestep.storage.database import Database
from surestep.storage.journal import Entry

_KINDS = {"model": "model", "result": "tool", "decision": "person"}
_SPEAKERS = {"system": "Instructions", "human": "User", "ai": "Model", "tool": "Result"}
Part = tuple[str, Any]


def timeline(database: Database, family: Family, run: RunState) -> list[dict[str, Any]]:
    """The spans of a run and of its workers, each at its end."""
    workers = {child.thread: child.worker for child in run.children.values()}
    spans = list(_spans(database, *family[0], run.number, ""))
    for record, entries in family[1:]:
        if record.thread_id in workers:
            spans += _spans(database, record, entries, 1, workers[record.thread_id])
    return sorted(spans, key=lambda span: span["at"])


def _spans(
    database: Database, record: Record, entries: list[Entry], run: int, worker: str
) -> Iterator[dict[str, Any]]:
    narrator = Narrator()
    asked = any(isinstance(event, e.ModelCalled) for event in record.events)
    # The entries at hand may be masked, and those have no prompt.
    sizes = prompts(database.read(journal.entries, record.thread_id) if asked else [])
    for entry in entries:
        for told in narrator.tell(entry.event):
            if told.took and entry.run == run:
                span = {"at": entry.at, "of": record.thread_id, "seq": entry.seq, "worker": worker}
                span |= {"kind": _KINDS[told.kind], "failed": told.tone == "bad"}
                span |= sizes[entry.seq].model_dump() if entry.seq in sizes else {}
                yield span | {"name": told.took[0], "seconds": told.took[1]}


def span(
    backend: Backend, who: Identity, /, thread: str, of: str, seq: int, unmasked: bool = False
) -> dict[str, Any]:
    """The whole of a model's prompt and reply, or of a tool's arguments and result.

    `of` is the thread or one of its workers'. A prompt holds the agent's instructions, so only
    an approver is shown it.
    """
    backend.thread(who, thread)
    family = read_family(backend.database, thread, unmasked=True)
    record = next((record for record, _ in family if record.thread_id == of), Record(of))
    prompt: list[Part] = []
    match record.events[seq] if 0 <= seq < len(record.events) else None:
        case e.ModelCalled() as event:
            prompt = _prompt(record.events[: seq + 1], event.role) if who.may_approve else []
            parts = _reply(event, record.events[seq + 1 :])
        case e.Answered(call=call, result=result):
            parts = [("Arguments", record.calls[call].call.args), ("Result", result.data)]
            parts += [("What the model read", result.shown), ("Note", result.note)]
            parts += [("Error", result.error and result.error.message)]
        case _:
            raise HTTPException(404, "There is no such call.")
    values = tuple(value for _, value in (*prompt, *parts))
    if not unmasked:  # With the events, since a label in one of them may give a value away.
        events = tuple(x for r, _ in family for x in r.events if not isinstance(x, e.ModelCalled))
        values = masked((values, events), family_mask(backend.database, family))[0]
    told = [
        {"label": t(label), "text": _text(value), "in_prompt": place < len(prompt)}
        for place, ((label, _), value) in enumerate(zip([*prompt, *parts], values, strict=True))
        if value is not None and value != ""
    ]
    return {"parts": told}


def _prompt(events: list[e.Event], role: str) -> list[Part]:
    messages: list[dict[str, Any]] = []
    for event in events:
        if isinstance(event, e.ModelCalled) and event.role == role:
            messages = [*messages[: event.kept], *event.added]
    return [
        (_SPEAKERS.get(message["role"], message["role"]), part or None)
        for message in messages
        for part in (message["content"], _without_ids(message.get("tool_calls", ())))
    ]


def _without_ids(calls: Any) -> list[dict[str, Any]]:
    return [{"tool": call.get("name"), "args": call.get("args")} for call in calls]


def _reply(event: e.ModelCalled, later: list[e.Event]) -> list[Part]:
    if not (reply := event.reply):
        return [("Error", event.error)]
    calls: tuple[Call, ...] = reply.calls
    if not calls and event.role == "decide":  # A guard records them apart from the reply.
        turn = next((x for x in later if isinstance(x, e.Proposed | e.ModelCalled)), None)
        calls = turn.reply.calls if isinstance(turn, e.Proposed) else ()
    proposed = [{"tool": call.tool, "args": call.args} for call in calls] or None
    said = reply.text or reply.data
    return [("Reasoning", reply.reasoning), ("Reply", said), ("Calls", proposed)]


def _text(value: Any) -> str:
    """As text, since a browser rounds long numbers."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, indent=2, default=str)
