"""The inbox. An approver sees real values, sent as text since a browser rounds long numbers."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from starlette.exceptions import HTTPException

from surestep.runtime.control import valid_name
from surestep.runtime.runner import Runner
from surestep.server.console.backend import Backend, Identity
from surestep.state import limits
from surestep.state.approvers import Approver, Grant
from surestep.state.base import depth, to_json
from surestep.state.batches import Batch, batches_of
from surestep.state.errors import DecisionError, UsageError
from surestep.state.requests import Choice, Request
from surestep.storage import browsing, requests
from surestep.storage.threads import ThreadRow


def inbox(backend: Backend, who: Identity, /, known: str = "") -> dict[str, Any]:
    """The requests that wait. One never changes, so those that are `known` are not sent again."""
    found, total = backend.database.read(browsing.waiting, who.only)
    ids, have = [request.id for request, _ in found], set(known.split())
    new = [
        shown(backend, who, request, thread) for request, thread in found if request.id not in have
    ]
    threads = {thread.id: thread for _, thread in found}
    crowded = {batch.thread_id for batch in batches_of(request for request, _ in found)}
    whole = (backend.database.read(requests.pending, thread_id) for thread_id in sorted(crowded))
    batches = [
        batch for pending in whole for batch in batches_of(pending) if batch.thread_id in threads
    ]
    summed_up = [_batch(who, batch, threads[batch.thread_id]) for batch in batches]
    return {"total": total, "ids": ids, "requests": new, "batches": summed_up}


def _batch(who: Identity, batch: Batch, thread: ThreadRow) -> dict[str, Any]:
    allowed = [set(_choices(who, request, thread)) for request in batch.requests]
    return batch.model_dump(exclude={"requests"}) | {
        "task": thread.task,
        "requests": [request.id for request in batch.requests],
        "choices": [c for c in ("approve", "reject") if all(c in each for each in allowed)],
    }


def _choices(who: Identity, request: Request, thread: ThreadRow) -> list[Choice]:
    if not _may_decide(who, request, thread):
        return []
    may_approve = request.may_be_approved_by(Approver(name=who.user, roles=who.roles))
    return [choice for choice in request.choices if may_approve or choice == "reject"]


def shown(backend: Backend, who: Identity, request: Request, thread: ThreadRow) -> dict[str, Any]:
    runner = _runner(backend, thread)
    tool = runner and runner.setup.tools.get(request.tool or "")
    choices = _choices(who, request, thread)
    return request.model_dump(include={"id", "thread_id", "kind", "why", "tool", "at"}) | {
        "expires": request.expires,
        "waits_for": request.waits_for,
        "preview": None if request.preview is None else _text(request.preview),
        "grants": "approve" in choices and not request.against(Grant(calls=1)),
        "tenant": thread.tenant,
        "user": thread.owner,
        "task": thread.task,
        "summary": tool.summary if tool else "",
        "choices": [choice for choice in choices if tool or choice != "edit"],
        "arguments": [_argument(request, name) for name in request.args],
        "form": _form(tool.parameters.schema, request.args) if tool and "edit" in choices else [],
    }


async def decide(
    backend: Backend,
    who: Identity,
    /,
    id: str,
    choice: Choice,
    message: str = "",
    typed: dict[str, str] | None = None,
    grant: Grant | None = None,
    thread: str = "",
) -> dict[str, Any]:
    """Record a decision and carry on.

    `typed` is the text of the fields that were changed. The id of a batch comes with its `thread`.
    """
    database, ids = backend.database, [valid_name(id, "A request's id")]
    decision: dict[str, Any] = {"type": choice, "message": message, "grant": grant}
    if thread:
        await asyncio.to_thread(backend.thread, who, thread)
        ids = list(await database.aread(requests.with_batches, thread, {id: decision}))
    if (request := await database.aread(requests.get, ids[0])) is None:
        raise HTTPException(404, "There is no such thread.")
    row = await asyncio.to_thread(backend.thread, who, request.thread_id)
    if not _may_decide(who, request, row):
        raise HTTPException(403, f"{who.user} may not decide this request.")
    runner = await asyncio.to_thread(_runner, backend, row)
    if runner is None and choice == "edit":
        raise DecisionError("An edit is checked by the agent, which is not to be had here.")
    if runner is None:
        read = dict.fromkeys(ids, request.read(decision))
        await database.awrite(requests.decide, read, who.user, who.roles)
    else:
        if choice == "edit":
            tool = runner.setup.tools.get(request.tool or "")
            decision["args"] = _edited(tool.parameters.schema if tool else {}, request, typed or {})
        await runner.adecide(row.id, dict.fromkeys(ids, decision), by=who.user, roles=who.roles)
    if waiting := [r for r in await database.aread(requests.pending, row.id) if r.id in ids]:
        return {"note": waiting[0].waits_for}
    if runner is None:
        return {"note": "Recorded. Its agent is not here, so the run goes on when it is resumed."}
    try:
        await backend.carry_on(row)
    except UsageError as error:
        return {"note": f"Recorded, but the run cannot go on here. {error}"}
    return {"note": ""}


def _may_decide(who: Identity, request: Request, thread: ThreadRow) -> bool:
    own_question = request.is_for_the_user and thread.owner == who.user
    return who.may_approve or own_question


def _runner(backend: Backend, thread: ThreadRow) -> Runner | None:
    with suppress(UsageError):
        return backend.runner(thread)
    return None


def _argument(request: Request, name: str) -> dict[str, Any]:
    value = request.args[name]
    origins = [
        {"part": o.argument.removeprefix(name).lstrip("."), "place": o.place, "concern": o.concern}
        for o in request.origins
        if o.argument == name or o.argument.startswith(f"{name}.")
    ]
    listed = not request.tool and isinstance(value, list)
    text = "\n".join(f"{n}. {_text(v)}" for n, v in enumerate(value, 1)) if listed else _text(value)
    return {"name": name, "text": text, "quoted": isinstance(value, str), "origins": origins}


def _form(schema: dict[str, Any], args: dict[str, Any]) -> list[dict[str, Any]]:
    fields = []
    for name, given in schema.get("properties", {}).items():
        field = _resolved(given, schema)
        value = args.get(name, field.get("default"))
        choices = [True, False] if field.get("type") == "boolean" else field.get("enum", [])
        fields.append(
            {
                "name": name,
                "type": field.get("type", "json") if not choices else "choice",
                "description": field.get("description", ""),
                "choices": list(map(_text, choices)),
                "text": "" if value is None else _text(value),
            }
        )
    return fields


def _edited(schema: dict[str, Any], request: Request, typed: dict[str, str]) -> dict[str, Any]:
    """Text stays text where the tool takes text. All else is JSON, and an empty field is null."""
    if not typed:
        raise DecisionError("Nothing was changed.")
    changes: dict[str, Any] = dict(typed)
    for name, text in typed.items():
        field = _resolved(schema.get("properties", {}).get(name), schema)
        was_text = "type" not in field and isinstance(request.args.get(name), str)
        if not text and field.get("nullable"):
            changes[name] = None
        elif not (field.get("type") == "string" or was_text or text in field.get("enum", ())):
            try:
                changes[name] = json.loads(text, parse_constant=str)
            except (ValueError, RecursionError):
                kind = "a number" if field.get("type") in ("number", "integer") else "JSON"
                raise DecisionError(f"{name} must be {kind}.") from None
    if depth(changes, limits.NESTING) > limits.NESTING:
        raise DecisionError(f"Arguments may nest {limits.NESTING} levels at most.")
    return changes


def _resolved(field: Any, schema: dict[str, Any]) -> dict[str, Any]:
    """A field with its reference followed, and `X | None` as a nullable `X`."""
    field = field if isinstance(field, dict) else {}
    kinds = [{"type": t} for t in field["type"]] if isinstance(field.get("type"), list) else []
    options = field.get("anyOf") or kinds
    real = [option for option in options if option != {"type": "null"}]
    if options:
        field = {key: value for key, value in field.items() if key != "type"}
        field |= {"nullable": len(real) < len(options)} | (real[0] if len(real) == 1 else {})
    target = schema.get("$defs", {}).get(field.get("$ref", "").rpartition("/")[2], {})
    return {**target, **field}


def _text(value: Any) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, indent=2)
    return value if isinstance(value, str) else to_json(value)
