"""Requests and decisions as a server's clients send them, in LangChain's approval shapes too.

LangChain has two: `action_requests`, answered by `decisions`, and Agent Inbox's `action_request`,
answered by a list of one. The Agent Chat UI of `create-agent-chat-app` knows only the second.
"""

import json
import re
from contextlib import suppress
from typing import Any

from surestep.nodes.hosting import forms
from surestep.state.base import portable, shorten, to_json
from surestep.state.batches import batches_of
from surestep.state.errors import DecisionError
from surestep.state.requests import Request

_THEIR_WORD = {"answer": "respond", "happened": "respond"}
_INBOX_WORD = {"approve": "accept", "edit": "edit", "respond": "respond", "reject": "ignore"}
_UNNAMED = "This decision names no request, so it may be meant for an earlier one."
_CONFIRM = f"{_UNNAMED} If it is for the one shown here, submit this form."
_SENT = " You sent: "


def ask(pending: list[Request], error: str) -> dict[str, Any]:
    """The value of the interrupt. `error` says why the last decision was not taken."""
    unconfirmed = _unconfirmed(error)
    note = error if unconfirmed is None else _CONFIRM
    actions: list[dict[str, Any]] = []
    configs: list[dict[str, Any]] = []
    for request in pending:
        name, allowed, decision = request.tool or request.kind, _allowed(request), None
        if unconfirmed is not None:  # With any other button, the fields would not come back.
            allowed, decision = ["edit"], unconfirmed.get(request.id, "")
        elif "respond" in allowed:  # Not every client has a box for that.
            allowed, decision = [*allowed, "edit"], ""
        args = forms.fields(request, note, decision)
        description = f"{note}\n{forms.what_is_asked(request)}".strip()
        actions.append({"name": name, "args": args, "description": description})
        configs.append({"action_name": name, "allowed_decisions": allowed})
    value = {
        "message": " ".join(request.why for request in pending),  # Where AG-UI's clients look.
        "requests": [r.model_dump(mode="json") | {"choices": r.choices} for r in pending],
        "action_requests": actions,
        "review_configs": configs,
        "batches": [batch.model_dump(exclude={"requests"}) for batch in batches_of(pending)],
    }
    if pending:
        value |= _for_the_inbox(pending[0], actions[0], configs[0]["allowed_decisions"])
    return dict(portable(value | {"error": error} if error else value))


def asked(value: Any) -> list[Request]:
    """The requests in the value of an interrupt. One of another origin has none."""
    if not (isinstance(value, dict) and value.keys() >= {"requests", "action_requests"}):
        return []
    fields = Request.model_fields
    return [Request(**{k: r[k] for k in r.keys() & fields}) for r in value["requests"]]


def answers(given: Any, pending: list[Request], is_for_these: bool) -> dict[str, Any]:
    """A resume value as decisions by request id.

    One that names no request is refused, unless the way that it came shows it `is_for_these`.
    """
    names_any = isinstance(given, dict) and any(_is_ours(str(key)) for key in given)
    if from_the_inbox := _from_the_inbox(given, pending[0]):
        given, pending = {"decisions": [from_the_inbox]}, pending[:1]
    elif len(pending) == 1 and pending[0].is_from_a_tool and not names_any:
        return {pending[0].id: given}  # As for any `interrupt()`, the value is the answer.
    if isinstance(given, dict) and given and not given.keys() & {"decisions", "type"}:
        return {shorten(str(key), 100): value for key, value in given.items()}
    listed = given.get("decisions", [given]) if isinstance(given, dict) else given
    listed = listed if isinstance(listed, list) else [listed]
    example = f'{{"{pending[0].id}": "{pending[0].choices[0]}"}}'
    pairs = list(zip(pending, listed, strict=False))
    named = [_names(value, request) for request, value in pairs]
    if len(listed) != len(pending):
        raise DecisionError(f"Give {len(pending)} decisions in order, or name each: {example}.")
    decisions = {request.id: _ours(value, request) for request, value in pairs}
    if is_for_these or all(named):
        return decisions
    why = f"{_UNNAMED} Resume with {example}, or decide from the inbox (`surestep pending`)."
    if isinstance(given, dict) and "decisions" in given:
        why += _SENT + to_json({r.id: forms.spell(decisions[r.id], r) for r in pending})
    raise DecisionError(why)


def _unconfirmed(error: str) -> dict[str, Any] | None:
    """A chat client's decisions that named no request. Between two pauses, only the error lasts."""
    with suppress(ValueError, RecursionError):
        if error.startswith(_UNNAMED):
            sent = json.loads(error.partition(_SENT)[2])
            return sent if isinstance(sent, dict) else None
    return None


def _for_the_inbox(request: Request, action: dict[str, Any], allowed: list[str]) -> dict[str, Any]:
    """The first request in Agent Inbox's shape. An acceptance sends the action back, id and all."""
    if "respond" in allowed:
        allowed = [word for word in allowed if word != "edit"]
    elif "reject" in allowed:
        allowed = [*allowed, "respond"]  # The only way to give a reason.
    return {
        "action_request": {"action": action["name"], "args": action["args"], "id": request.id},
        "config": {f"allow_{theirs}": word in allowed for word, theirs in _INBOX_WORD.items()},
        "description": action["description"],
    }


def _from_the_inbox(given: Any, request: Request) -> dict[str, Any] | None:
    """A response in Agent Inbox's shape, as a decision in the other."""
    if request.is_from_a_tool and "action_request" in to_json(request.value):
        return None  # The tool itself asked in that shape.
    match given:
        case [{"type": "accept", "args": dict(action)}]:
            return {"type": "approve", "id": action.get("id")}
        case [{"type": "accept"}]:
            return {"type": "approve"}
        case [{"type": "edit", "args": {"action": name, "args": dict(args)}}]:
            return {"type": "edit", "edited_action": {"name": name, "args": args}}
        case [{"type": "response", "args": said}]:
            return {
                "type": "reject" if "approve" in request.choices else "respond",
                "message": said,
            }
        case [{"type": "ignore"}]:
            return {"type": "reject"}
    return None


def _is_ours(key: str) -> bool:
    return key == "decisions" or bool(re.fullmatch("r-[0-9a-f]{12}", key))


def _names(value: Any, request: Request) -> bool:
    """Whether a decision has this request's id. Raises `DecisionError` if it has another's."""
    if not isinstance(value, dict):
        return False
    named = value.get("id") or forms.request_named(_edited(value) or {}, request)
    if named and named != request.id:
        raise DecisionError(f"This decision is for {shorten(str(named), 100)}, not {request.id}.")
    return bool(named)


def _edited(decision: dict[str, Any]) -> dict[str, Any] | None:
    action = decision.get("edited_action", decision)
    args = action.get("args") if isinstance(action, dict) else None
    return args if decision.get("type") == "edit" and isinstance(args, dict) else None


def _ours(value: Any, request: Request) -> Any:
    if not isinstance(value, dict):
        return value
    if value.get("type") == "respond":
        said = value.get("message")
        return said if request.kind == "doubt" else {"type": "answer", "message": said}
    name = request.tool or request.kind
    if isinstance(action := value.get("edited_action"), dict) and action.get("name", name) != name:
        raise DecisionError(f"An edit of request {request.id} cannot change its tool.")
    rest = {key: part for key, part in value.items() if part is not None and key != "id"}
    if (args := _edited(value)) is None:
        return rest
    rest.pop("edited_action", None)
    rest.pop("args", None)
    return rest | forms.read(args, request)


def _allowed(request: Request) -> list[str]:
    words = (_THEIR_WORD.get(choice, choice) for choice in request.choices)
    return [word for word in words if word in _INBOX_WORD]
