"""Whom a thread or a memory belongs to: a user of a tenant."""

from typing import NamedTuple, Self

from surestep.state import limits
from surestep.state.base import clean
from surestep.state.errors import UsageError

_MARK = "\x1f"


class Owner(NamedTuple):
    """With no user it is the tenant as a whole. Having no tenant is like having one's own."""

    tenant: str | None = None
    user: str | None = None

    @classmethod
    def named(cls, tenant: object, user: object) -> Self:
        """Raises `UsageError` for a name that cannot be stored."""
        return cls(
            None if tenant is None else valid_name(tenant, "tenant"),
            None if user is None else valid_name(user, "user"),
        )

    @property
    def key(self) -> str:
        """One text for both names, which no other pair has. With no tenant it is the user's name.

        A tenant's own key begins the keys of all its users, and of nobody else.
        """
        if self.tenant is None and not (self.user or "").startswith(_MARK):
            return self.user or ""
        return f"{_MARK}{(self.tenant or '').encode().hex()}:{self.user or ''}"

    @classmethod
    def of_key(cls, key: str) -> Self:
        if not key.startswith(_MARK):
            return cls(None, key or None)
        tenant, _, user = key[1:].partition(":")
        return cls(bytes.fromhex(tenant).decode() or None, user or None)

    @property
    def shared(self) -> "Owner":
        """The tenant as a whole, which holds what all of its users may be shown."""
        return Owner(self.tenant)

    def covers(self, other: "Owner") -> bool:
        """Whether the other is this user or, if this is a whole tenant, anyone in it."""
        return self.tenant == other.tenant and self.user in (None, other.user)


def valid_name(value: object, what: str) -> str:
    """Check a thread's id, a tenant, a user or a role. Raises `UsageError` if it is unusable."""
    if not isinstance(value, str):
        raise UsageError(f"{what} must be text, not {type(value).__name__}.")
    if (
        not value.strip()
        or len(value) > limits.NAME_CHARS
        or "\0" in value
        or clean(value) != value
    ):
        raise UsageError(f"{what} must be text of 1 to {limits.NAME_CHARS} characters.")
    return value
