"""The server's settings, and the people whom its tokens name."""

import hashlib
import re
from functools import cached_property
from typing import Any

from pydantic import Field, SecretStr

from surestep.nodes.hosting.callers import APPROVER
from surestep.state.base import Frozen
from surestep.state.errors import UsageError
from surestep.state.keys import note_key
from surestep.state.owners import Owner
from surestep.state.settings import Settings

_TOKEN = re.compile(r"[!-~]{20,}")
_HOW = (
    "Write SURESTEP_TOKENS=li:TOKEN,wang:TOKEN:approve with a token of 20 characters or more for "
    "each person, such as `openssl rand -hex 16` prints. A tenant comes last: li:TOKEN::acme."
)


class Person(Frozen):
    name: str
    roles: tuple[str, ...] = ()
    tenant: str | None = None

    @property
    def owner(self) -> Owner:
        return Owner(self.tenant, self.name)

    @property
    def sees(self) -> Owner:
        """Whose threads they see: their own or, as an approver, their tenant's."""
        return self.owner.shared if self.may_approve else self.owner

    @property
    def as_user(self) -> dict[str, Any]:
        """The person as Aegra's user. It keeps things apart by identity, so that has the tenant."""
        names = {"identity": self.owner.key, "surestep_user": self.name, "tenant": self.tenant}
        return names | {"permissions": list(self.roles)}

    @property
    def may_approve(self) -> bool:
        return APPROVER in self.roles


class ServerSettings(Settings):
    tokens: SecretStr = SecretStr("")
    """`name:token`, `name:token:role+role` or `name:token:roles:tenant`, with commas between."""
    webhook_secret: SecretStr | None = None
    """Signs the events that are posted to `/events`. Without it, none is taken."""
    cors_origins: str = ""
    """The pages that may call the server from a browser, with commas between."""
    rate_limit: float = Field(50, gt=0, allow_inf_nan=False)
    """Requests a second, for one person on one instance."""
    runs_at_once: int = Field(50, ge=1)
    """On one instance. Others wait in the queue."""

    @cached_property
    def people(self) -> dict[bytes, Person]:
        """The people by their token's hash, so that the time of a look-up tells nothing."""
        found: dict[bytes, Person] = {}
        entries = filter(str.strip, re.split("[,\n]", self.tokens.get_secret_value()))
        for number, entry in enumerate(entries, 1):
            name, token, roles, tenant = (part.strip() for part in f"{entry}:::".split(":")[:4])
            if not (name and _TOKEN.fullmatch(token)) or entry.count(":") > (3 if tenant else 2):
                raise UsageError(f"Entry {number} of the tokens cannot be used. {_HOW}")
            if name == "system":
                raise UsageError("SURESTEP_TOKENS names system, a name that the server keeps.")
            if _hashed(token) in found:
                raise UsageError(f"Entry {number} of SURESTEP_TOKENS repeats an earlier token.")
            note_key("token", token)
            held = tuple(sorted(roles.replace("+", " ").split()))
            person = Person(name=name, roles=held, tenant=Owner.named(tenant or None, name).tenant)
            if any(other.owner == person.owner and other != person for other in found.values()):
                raise UsageError(f"SURESTEP_TOKENS gives {name} two different sets of roles.")
            found[_hashed(token)] = person
        return found

    @property
    def redis(self) -> str:
        url = self.redis_url.get_secret_value() if self.redis_url else ""
        if not url.startswith(("redis://", "rediss://", "unix://")):
            raise UsageError("Set SURESTEP_REDIS_URL to a URL such as redis://localhost:6379.")
        return url

    @property
    def origins(self) -> list[str]:
        listed = [origin.rstrip("/") for origin in self.cors_origins.replace(",", " ").split()]
        if bad := [origin for origin in listed if not re.fullmatch(r"https?://[^/*]+", origin)]:
            raise UsageError(f"SURESTEP_CORS_ORIGINS takes https://host, and not {bad[0]}.")
        return listed

    def holder_of(self, token: str) -> Person | None:
        return self.people.get(_hashed(token))

    def named(self, owner: Owner) -> Person | None:
        return next((person for person in self.people.values() if person.owner == owner), None)

    def require_tokens(self) -> None:
        if not self.people:
            raise UsageError(f"The server needs tokens. {_HOW}")


def _hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
