"""Who is calling a node, and what they may decide, by the runner's word or the server's."""

import sys
from typing import Any

from langgraph.config import get_config
from langgraph.runtime import Runtime
from langgraph_sdk.auth.types import StudioUser

from surestep.nodes.context import Caller, Setup
from surestep.state.events import TriggerInput

APPROVER = "approve"
"""The permission that a server's user needs to decide requests."""
RESUME_MAP = "__pregel_resume_map"
_CALLER = "__surestep_caller"
SENT = "__surestep_sent"
"""In the config: the resume values that this run's caller sent."""


def calling(setup: Setup, caller: Caller) -> dict[str, Any]:
    """The part of a config by which Python names the caller. No client can send these objects."""
    return {_CALLER: (setup, caller)}


def caller_of(setup: Setup, runtime: Runtime[Any]) -> Caller:
    settings, has_auth = get_config()["configurable"], _langgraph_server_has_auth()
    match settings.get(_CALLER):
        case (meant, Caller() as caller) if meant is setup:  # A graph inside a tool inherits it.
            return caller
    user = runtime.server_info.user if runtime.server_info else None
    # Anyone can send Studio's header, so it names nobody.
    if user is None or not user.identity or isinstance(getattr(user, "_user", user), StudioUser):
        # A server's clients choose what LangGraph calls the context.
        context = None if runtime.server_info or setup.context else runtime.context
        return Caller(may_approve=not has_auth, context=context, sent=settings.get(SENT))
    # That server keeps clients from setting this key. Others do not.
    granted = settings.get("langgraph_auth_permissions") if has_auth else None
    roles = tuple(granted or getattr(user, "permissions", None) or ())
    # `surestep serve` adds the two attributes of its own.
    return Caller(
        user=str(getattr(user, "surestep_approver", None) or user.identity),
        roles=roles,
        may_approve=APPROVER in roles and getattr(user, "is_authenticated", True) is not False,
        occasion=TriggerInput.model_validate(getattr(user, "surestep_occasion", None) or {}),
        sent=settings.get(SENT),
    )


def _langgraph_server_has_auth() -> bool:
    """Whether this process is LangGraph's own server, with `auth` in its `langgraph.json`."""
    return bool(getattr(sys.modules.get("langgraph_api.config"), "LANGGRAPH_AUTH", None))
