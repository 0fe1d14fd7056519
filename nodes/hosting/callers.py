"""Who is calling a node, and what they may decide, by the runner's word or the server's."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from langchain_core.messages import BaseMessage
from langgraph.config import get_config
from langgraph.runtime import Runtime
from langgraph_sdk.auth.types import StudioUser

from surestep.nodes.hosting.setup import Setup
from surestep.state.errors import UsageError
from surestep.state.events import Started, TriggerInput
from surestep.state.goal import Goal
from surestep.state.owners import valid_name
from surestep.state.usage import Budget
from surestep.storage.session import Session

APPROVER = "approve"
"""The permission that a server's user needs to decide requests."""
_CALLER = "__surestep_caller"
SENT = "__surestep_sent"
"""In the config: the resume values that this run's caller sent."""


@dataclass(frozen=True)
class Caller:
    """Who is calling, by Python's word or the server's token. A client cannot make one."""

    tenant: str | None = None
    user: str | None = None
    roles: tuple[str, ...] = ()
    context: Any = None
    """The run's context, if the application itself is calling and has given one."""
    may_approve: bool = True
    goal: Goal | str | tuple[BaseMessage, ...] | None = None
    session: Session | None = None
    """Set by the runner, which holds the thread for the whole run."""
    budget: Budget | None = None
    """Larger limits for the run that is resumed."""
    on_text: Callable[[str], None] | None = None
    on_retract: Callable[[], None] | None = None
    controls: frozenset[str] = frozenset()
    """For a worker: the tools that its parent answers."""
    occasion: TriggerInput = field(default_factory=TriggerInput)
    sent: tuple[Any, ...] | None = None
    """The resume values that this caller sent, where that is known."""


def calling(setup: Setup, caller: Caller) -> dict[str, Any]:
    """The part of a config by which Python names the caller. No client can send these objects."""
    return {_CALLER: (setup, caller)}


def caller_of(setup: Setup, runtime: Runtime[Any]) -> Caller:
    settings = get_config()["configurable"]
    match settings.get(_CALLER):
        case (meant, Caller() as caller) if meant is setup:  # A graph inside a tool inherits it.
            return caller
    user = runtime.server_info.user if runtime.server_info else None
    return caller_as(user, settings, _given_context(setup, runtime))


def caller_as(user: Any, settings: dict[str, Any], context: Any = None) -> Caller:
    """The caller that a server's authenticated user is. With no user, it is anyone."""
    has_auth = _langgraph_server_has_auth()
    anyone = Caller(
        tenant=tenant_of(user),
        context=context,
        may_approve=not has_auth,
        sent=settings.get(SENT),
    )
    # Anyone can send Studio's header, so it names nobody.
    if user is None or not user.identity or _is_studio(user):
        return anyone
    # That server keeps clients from setting this key. Others do not.
    granted = settings.get("langgraph_auth_permissions") if has_auth else None
    roles = tuple(granted or getattr(user, "permissions", None) or ())
    # `surestep serve` adds the attributes of its own.
    return replace(
        anyone,
        user=str(getattr(user, "surestep_user", None) or user.identity),
        roles=roles,
        may_approve=APPROVER in roles and getattr(user, "is_authenticated", True) is not False,
        occasion=TriggerInput.model_validate(getattr(user, "surestep_occasion", None) or {}),
    )


def tenant_of(user: Any) -> str | None:
    """The `tenant` of LangGraph's authenticated user. Raises `UsageError` if it is unusable."""
    if isinstance(user, dict) and "tenant" in user:  # LangGraph would pass over it in silence.
        raise UsageError("langgraph_auth_user must be an object with attributes, not a dict.")
    tenant = getattr(user, "tenant", None)
    tenant = str(tenant) if type(tenant) in (int, UUID) else tenant
    return None if tenant is None else valid_name(tenant, "The user's tenant")


def require_tenant(thread_id: str, first: Started, tenant: str | None) -> None:
    """Raises `UsageError` unless the thread that began with `first` is this tenant's."""
    if first.tenant != tenant:
        raise UsageError(f"Thread {thread_id} belongs to another tenant.")


def _is_studio(user: Any) -> bool:
    """Whether it is Studio's user, which LangGraph's server hands on inside a proxy."""
    kind = user.get("kind") if hasattr(user, "get") else None
    return isinstance(user, StudioUser) or kind == "StudioUser"


def is_served(runtime: Runtime[Any]) -> bool:
    """Whether a server runs the graph, so that LangGraph's context is what a client chose."""
    if (served := runtime.server_info) and (served.assistant_id or served.graph_id):
        return True
    return any(server in sys.modules for server in ("langgraph_api.server", "aegra_api.main"))


def _given_context(setup: Setup, runtime: Runtime[Any]) -> Any:
    """LangGraph's context, if it is the application's own."""
    if setup.context or is_served(runtime):
        return None
    # Adapters such as AG-UI's fill it with the config, which no run should come to depend on.
    is_wanted = any(tool.takes_context for tool in setup.tools.values())
    return runtime.context if is_wanted or not isinstance(runtime.context, dict) else None


def _langgraph_server_has_auth() -> bool:
    """Whether this process is LangGraph's own server, with `auth` in its `langgraph.json`."""
    return bool(getattr(sys.modules.get("langgraph_api.config"), "LANGGRAPH_AUTH", None))
