"""An edit that is refused goes back to a person to be corrected, and not to the model."""

from datetime import UTC, datetime

from surestep.state.events import Requested
from surestep.state.record import CallState
from surestep.state.requests import RefusedEdit, new_request_id
from surestep.storage.session import Session


def return_edit(session: Session, state: CallState, rule: str, why: str) -> bool:
    """Take a refused edit back and ask again about the call as it was. Says whether it did.

    If the same edit was refused just before, the person insists, and the refusal stands.
    """
    if not (state.is_freshly_edited and state.asked) or state.wanted is None:
        return False
    asked, now = state.asked, datetime.now(UTC)
    changes = {k: v for k, v in state.wanted.items() if k not in asked.args or v != asked.args[k]}
    changes |= dict.fromkeys(name for name in asked.args if name not in state.wanted)
    if asked.refused_edit and asked.refused_edit.args == changes:
        return False
    by = session.record.outcomes[asked.id].by
    refused = RefusedEdit(request=asked.id, args=changes, by=by, rule=rule, why=why)
    again = {
        "id": new_request_id(),
        "why": f"{refused} {asked.reasons}",
        "at": now,
        "expires": asked.expires and now + (asked.expires - asked.at),
        "refused_edit": refused,
    }
    session.add(Requested(request=asked.model_copy(update=again)))
    return True
