"""Events, and the Redis stream that carries them."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, JsonValue, model_validator

from surestep.state import limits
from surestep.state.base import as_usage_error, clean, depth, to_json
from surestep.state.errors import UsageError
from surestep.storage.served import STREAM as STREAM
from surestep.tools.contract import ToolContext
from surestep.tools.extras import require

DATA_CHARS = 100_000
KEPT = 100_000
Name = Annotated[str, Field(min_length=1, max_length=limits.NAME_CHARS, pattern=r"^[^\x00]+$")]


class Event(BaseModel, frozen=True):
    id: Name
    """However often an id is delivered, each trigger starts one run for it."""
    type: Name
    data: JsonValue = None
    thread: str = ""
    """The thread whose run published it."""
    tenant: Name | None = None
    """Only this tenant's triggers take it."""

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if depth(self.data, limits.NESTING) > limits.NESTING:
            raise ValueError(f"data nests deeper than {limits.NESTING} levels")
        if len(text := to_json(self.data)) > DATA_CHARS:
            raise ValueError(f"data has more than {DATA_CHARS:,} characters")
        if clean(text) != text:
            raise ValueError("data holds half of a surrogate pair")
        return self

    @classmethod
    def parse(cls, fields: Any) -> Self:
        with as_usage_error("Bad event"):
            return cls.model_validate(fields)

    @property
    def fields(self) -> dict[Any, Any]:
        """As an entry of the stream."""
        return self.model_dump(exclude_none=True) | {"data": to_json(self.data)}


def publish(type: str, data: Any, ctx: ToolContext) -> str:
    """Publish an event from a write tool, and give its id, which is the same for every attempt."""
    require("server", "redis")
    import redis
    from pydantic_core import to_jsonable_python

    from surestep.server.settings import ServerSettings

    if not ctx.idempotency_key:
        raise UsageError('Publishing is a write. Declare the tool with effect="write".')
    given = {"type": type, "data": to_jsonable_python(data), "thread": ctx.thread_id}
    event = Event.parse(given | {"id": ctx.idempotency_key, "tenant": ctx.tenant})
    with redis.Redis.from_url(ServerSettings.load().redis, socket_timeout=10) as client:
        client.xadd(STREAM, event.fields, maxlen=KEPT)
    return event.id
