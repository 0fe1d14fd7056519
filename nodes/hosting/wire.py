"""Requests and decisions as a server's clients send them, in LangChain's approval shape too."""

import re
from typing import Any

from surestep.state.base import portable, shorten
from surestep.state.errors import DecisionError
from surestep.state.requests import Request

_THEIR_WORD = {"answer": "respond", "happened": "respond"}
_THEIRS = ("approve", "edit", "reject", "respond")


def ask(pending: list[Request], error: str) -> dict[str, Any]:
    """The value of the interrupt."""
    actions = [
        {"name": r.tool or r.kind, "args": r.args, "description": _description(r, error)}
        for r in pending
    ]
    configs = [
        {"action_name": action["name"], "allowed_decisions": _allowed(request)}
        for action, request in zip(actions, pending, strict=True)
    ]
    shown = [r.model_dump(mode="json") | {"choices": r.choices} for r in pending]
    said = " ".join(request.why for request in pending)  # Where AG-UI's clients look.
    value = {
        "message": said,
        "requests": shown,
        "action_requests": actions,
        "review_configs": configs,
    }
    return dict(portable(value | {"error": error} if error else value))


def answers(given: Any, pending: list[Request], is_for_these: bool) -> dict[str, Any]:
    """A resume value as decisions by request id."""
    names_any = isinstance(given, dict) and any(_is_ours(str(key)) for key in given)
    if len(pending) == 1 and pending[0].is_from_a_tool and not names_any:
        return {pending[0].id: given}  # As for any `interrupt()`, the value is the answer.
    if isinstance(given, dict) and given and not given.keys() & {"decisions", "type"}:
        return {shorten(str(key), 100): value for key, value in given.items()}
    listed = given.get("decisions", [given]) if isinstance(given, dict) else given
    listed = listed if isinstance(listed, list) else [listed]
    example = f'{{"{pending[0].id}": "{pending[0].choices[0]}"}}'
    if not is_for_these:
        raise DecisionError(
            f"This decision names no request, so it may be meant for an earlier one. Resume with "
            f"{example}, or decide from the inbox (`surestep pending`)."
        )
    if len(listed) != len(pending):
        raise DecisionError(f"Give {len(pending)} decisions in order, or name each: {example}.")
    return {
        request.id: _ours(value, request) for request, value in zip(pending, listed, strict=True)
    }


def _is_ours(key: str) -> bool:
    return key == "decisions" or bool(re.fullmatch("r-[0-9a-f]{12}", key))


def _ours(value: Any, request: Request) -> Any:
    if not isinstance(value, dict):
        return value
    if value.get("type") == "respond":
        said = value.get("message")
        return said if request.kind == "doubt" else {"type": "answer", "message": said}
    if isinstance(edited := value.get("edited_action"), dict):
        if edited.get("name", request.tool) != request.tool:
            raise DecisionError(f"An edit of request {request.id} cannot change its tool.")
        return {"type": value.get("type"), "args": edited.get("args")}
    return {name: part for name, part in value.items() if part is not None}


def _allowed(request: Request) -> list[str]:
    words = (_THEIR_WORD.get(choice, choice) for choice in request.choices)
    return [word for word in words if word in _THEIRS]


def _description(request: Request, error: str) -> str:
    how = f"Respond with one of: {', '.join(request.choices)}." if request.kind == "doubt" else ""
    origins = [f"{o.argument}: {o.place}" for o in request.origins]
    return "\n".join(filter(None, [error, request.why, *origins, how]))
