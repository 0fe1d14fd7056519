"""A request as the fields that a chat client shows, and the decision that they come back as.

Such a client hides descriptions, and all that it is sure to send back is an edit's arguments. So
what the person must see, and what must return with their decision, stand among those.
"""

from contextlib import suppress
from decimal import Decimal
from typing import Any

from surestep.state.base import portable, shorten, to_json
from surestep.state.edits import read_exact_json
from surestep.state.errors import DecisionError
from surestep.state.requests import Request

_OWN = _ERROR, _ASKED, _DECISION, _ID = "not taken", "what is asked", "your decision", "request id"


def fields(request: Request, error: str, decision: str | None) -> dict[str, Any]:
    """The arguments, with any error and with a field that holds `decision`, unless it is `None`."""
    has_more = request.preview is not None or request.waits_for or request.refused_edit
    is_plain = "approve" in request.choices and not has_more
    asked = None if is_plain else what_is_asked(request)
    above = {_ERROR: error or None, _ASKED: asked, _DECISION: decision}
    added = {_label(name, request): text for name, text in above.items() if text is not None}
    below = {_label(_ID, request): request.id} if added else {}
    return {**added, **_shown(request.args), **below}


def what_is_asked(request: Request) -> str:
    how = f"Respond with one of: {', '.join(request.choices)}." if request.kind == "doubt" else ""
    origins = [f"{o.argument}: {o.place}" for o in request.origins]
    preview = "" if request.preview is None else f"Preview: {to_json(request.preview)}"
    return "\n".join(filter(None, [request.why, request.waits_for, preview, *origins, how]))


def request_named(sent: dict[str, Any], request: Request) -> Any:
    return sent.get(_label(_ID, request))


def read(sent: dict[str, Any], request: Request) -> dict[str, Any]:
    """The decision that edited fields stand for."""
    own = {_label(name, request) for name in _OWN}
    args = {
        name: _typed(value, request.args.get(name))
        for name, value in sent.items()
        if name not in own
    }
    if (text := sent.get(_label(_DECISION, request))) is None:
        return {"type": "edit", "args": args}
    word, _, rest = (part.strip() for part in str(text).partition(":"))
    word, changes = "_".join(word.lower().replace("-", " ").split()), _changes(args, request)
    if word == "edit":
        if not isinstance(written := _typed(rest or "{}", {}), dict):
            raise DecisionError(f"Write an edit as JSON, not as {shorten(rest, 80)}.")
        return {"type": "edit", "args": changes | written}
    if changes and word == "approve":
        return {"type": "edit", "args": changes}
    if changes and word != "reject":
        raise DecisionError(f'Request {request.id} cannot be edited. Fill in "{_DECISION}".')
    if request.kind == "question" and word != "reject":
        return {"type": "answer", "message": rest if word == "answer" else str(text)}
    return {"type": word, "message": rest}


def spell(decision: Any, request: Request) -> str:
    """A decision as the text of its field. An edit is never shown as the request's arguments."""
    if not isinstance(decision, dict):
        return decision if isinstance(decision, str) else ""
    args = decision.get("args")
    rest = to_json(_changes(args, request)) if isinstance(args, dict) else decision.get("message")
    return ": ".join(str(part) for part in (decision.get("type"), rest) if part)


def _label(name: str, request: Request) -> str:
    """A field's name, which hides no argument."""
    return _label(f"{name}_", request) if name in request.args else name


def _changes(args: dict[str, Any], request: Request) -> dict[str, Any]:
    was = request.args
    return {name: new for name, new in args.items() if name not in was or new != was[name]}


def _shown(value: Any) -> Any:
    """A number that JavaScript would round is shown as text, or it would come back as an edit."""
    if isinstance(value, dict):
        return {key: _shown(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_shown(item) for item in value]
    return str(Decimal(value)) if isinstance(value, int) and abs(value) >= 2**53 else value


def _typed(sent: Any, was: Any) -> Any:
    """A field that was typed in comes back as text, even if it showed a list or an object."""
    if isinstance(sent, str) and isinstance(was, dict | list | tuple):
        with suppress(ValueError):
            sent = read_exact_json(sent)
    return was if sent == portable(_shown(was)) else sent
