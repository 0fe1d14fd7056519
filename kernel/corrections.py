"""An edit that is refused goes back to a person to be corrected, and not to the model."""

from datetime import UTC, datetime

from surestep.state.events import Requested
from surestep.state.record import CallState
from surestep.state.requests import RefusedEdit, new_request_id
from surestep.storage.session import Session


def return_edit(session: Session, state: CallState, rule: str, why: str) -> bool:
    """Take a refused edit back and ask again about the call as it was. Says whether it did.

    It may have been approved since, as with a preview. If the same edit was refused just before,
    the person insists, and the refusal stands.
    """
    if not state.edits:
        return False
    asked, now = state.edits[-1], datetime.now(UTC)
    outcome = session.record.outcomes[asked.id]
    wanted = asked.args_after(outcome.decision)
    changes = {k: v for k, v in wanted.items() if k not in asked.args or v != asked.args[k]}
    changes |= dict.fromkeys(outcome.decision.unset)
    if asked.refused_edit and asked.refused_edit.args == changes:
        return False
    refused = RefusedEdit(request=asked.id, args=changes, by=outcome.by, rule=rule, why=why)
    again = {
        "id": new_request_id(),
        "why": f"{refused} {asked.reasons}",
        "at": now,
        "expires": asked.expires and now + (asked.expires - asked.at),
        "approved_by": (),
        "refused_edit": refused,
    }
    session.add(Requested(request=asked.model_copy(update=again)))
    return True
