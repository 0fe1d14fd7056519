"""The request that puts a write's unknown outcome to a person."""

import secrets
from datetime import UTC, datetime

from surestep.state.base import digest
from surestep.state.record import Record
from surestep.state.requests import Request
from surestep.state.writes import Write


def doubt_about(record: Record, write: Write, remark: str = "") -> Request:
    """A thread's first doubt about an attempt has the same id, whoever raises it."""
    error = write.result and write.result.error
    cause = error.message if error else "its process was cut short"
    state = record.calls.get(write.call) if write.thread_id == record.thread_id else None
    first = f"r-{digest(record.thread_id, write.key, write.attempt)[:12]}"
    parent = record.run.started.parent
    return Request(
        id=f"r-{secrets.token_hex(6)}" if first in record.requests else first,
        thread_id=parent.thread if parent else record.thread_id,
        child=record.thread_id if parent else None,
        kind="doubt",
        why=f"It is not known whether {write.tool} took effect ({cause}). {remark}".strip(),
        tool=write.tool,
        args=write.args,
        origins=state.origins if state else (),
        call=write.call if state else None,
        subject=write.key,
        attempt=write.attempt,
        at=datetime.now(UTC),
    )
