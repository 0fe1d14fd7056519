"""Who is calling. Here a token just says so, as `staff@lumen` does. Put your own sign-in here."""

from dataclasses import asdict, dataclass
from typing import Any

from langgraph_sdk import Auth

PERMISSIONS = {"customer": [], "staff": ["approve"]}
TENANTS = ("spokes", "lumen")


@dataclass(frozen=True)
class Person:
    identity: str
    tenant: str
    permissions: list[str]


def signed_in(authorization: str | None) -> Person:
    name, _, tenant = (authorization or "").removeprefix("Bearer ").partition("@")
    if name not in PERMISSIONS or tenant not in TENANTS:
        raise Auth.exceptions.HTTPException(401, "Sign in, such as with `Bearer customer@lumen`.")
    return Person(name, tenant, PERMISSIONS[name])


# The same for `langgraph dev`.
auth = Auth()


@auth.authenticate
async def authenticate(authorization: str | None) -> Any:
    return asdict(signed_in(authorization))


@auth.on.threads
async def own_tenant_only(ctx: Any, value: Any) -> Any:
    own = {"tenant": ctx.user.tenant}
    value.setdefault("metadata", {}).update(own)
    return own
