"""The `approve` and `reject` commands."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from surestep.cli import options as o
from surestep.cli.run import carry_out
from surestep.state.errors import DecisionError, UsageError

if TYPE_CHECKING:
    from surestep.state.requests import Request
    from surestep.storage.database import Database

_OUTCOMES = "happened, not-happened or give-up"
RequestId = Annotated[str, typer.Argument(metavar="REQUEST", help="A request's id, or a batch's.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="For the record and for the model.")]
RecordOnly = Annotated[
    bool, typer.Option("--no-resume", help="Record the decision without loading the agent.")
]


def approve(
    common: o.Running,
    request_id: RequestId,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change an argument first. Repeatable."),
    ] = None,
    answer: Annotated[str | None, typer.Option(metavar="TEXT", help="Answer a question.")] = None,
    outcome: Annotated[
        str | None, typer.Option(metavar="WORD", help=f"Settle a doubt: {_OUTCOMES}.")
    ] = None,
    more: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Grant N more like it, in this run.")
    ] = None,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="An argument that those may change.")
    ] = None,
    at_most: Annotated[
        list[str] | None, typer.Option(metavar="NAME=NUMBER", help="A bound for each of those.")
    ] = None,
    roles: o.ApproverRoles = None,
    reason: Reason = "",
    record_only: RecordOnly = False,
) -> None:
    """Approve, edit or answer a request, and carry on."""
    from surestep.cli.asking import edited

    database, request = _find(common, request_id)
    given = {"--set": changes, "--answer": answer, "--outcome": outcome}
    needed = {"question": "--answer", "doubt": "--outcome"}.get(request.kind)
    if needed and given[needed] is None:
        choices = "TEXT" if request.kind == "question" else _OUTCOMES
        raise DecisionError(f"Request {request.id} is a {request.kind}: add {needed} {choices}.")
    fits = needed or ("--set" if "edit" in request.choices else None)
    if wrong := [name for name, value in given.items() if value is not None and name != fits]:
        raise DecisionError(f"{wrong[0]} does not apply to request {request.id} ({request.kind}).")
    decision: dict[str, Any] = {"type": "approve", "message": reason}
    if changes:
        decision |= {"type": "edit", "args": edited(request, _pairs(changes))}
    elif answer is not None:
        decision = {"type": "answer", "message": answer}
    elif outcome is not None:
        decision["type"] = request.read(outcome).type
    if more or vary or at_most:
        decision["grant"] = {"calls": more, "vary": vary or (), "at_most": _pairs(at_most or [])}
        if not more:
            raise UsageError("--vary and --at-most bound a grant. Say how many calls: --more N.")
    _decide(common, database, request, {request_id: decision}, record_only, roles or [])


def reject(
    common: o.Running, request_id: RequestId, reason: Reason = "", record_only: RecordOnly = False
) -> None:
    """Reject a request, and carry on."""
    database, request = _find(common, request_id)
    if request.kind == "doubt":
        raise DecisionError(
            f"Request {request.id} is a doubt: approve it with --outcome {_OUTCOMES}."
        )
    _decide(
        common,
        database,
        request,
        {request_id: {"type": "reject", "message": reason}},
        record_only,
        [],
    )


def _pairs(changes: list[str]) -> dict[str, str]:
    pairs = dict(change.split("=", 1) for change in changes if "=" in change)
    if len(pairs) < len(changes):
        raise UsageError("Write NAME=VALUE, once for each name.")
    return pairs


def _find(common: o.Common, request_id: str) -> tuple["Database", "Request"]:
    """Looks a request up by its id. A thread's will not do: its request may have changed."""
    from surestep.cli import locating
    from surestep.state.base import clean
    from surestep.state.batches import PREFIX, batches_of
    from surestep.storage import requests

    database = common.database()
    if locating.exists(database) and (request := database.read(requests.get, clean(request_id))):
        return database, request
    if request_id.startswith(PREFIX):
        for batch in batches_of(locating.rows(database, requests.pending)):
            if batch.id == request_id:
                return database, batch.requests[0]
    if locating.get_thread(database, request_id):
        waiting = ", ".join(r.id for r in database.read(requests.pending, request_id)) or "none"
        raise UsageError(f"{request_id} is a thread. Name a request; it has waiting: {waiting}.")
    raise UsageError(
        f"There is no request {request_id}{locating.where(database)}. "
        "`surestep pending` lists them."
    )


def _decide(
    common: o.Running,
    database: "Database",
    request: "Request",
    given: dict[str, Any],
    record_only: bool,
    roles: list[str],
) -> None:
    from surestep.cli import asking, locating, terminal
    from surestep.storage import journal, requests

    thread_id, by = request.thread_id, asking.decider(common.by)
    spread = database.read(requests.with_batches, thread_id, given)
    decisions = {key: request.read(decision) for key, decision in spread.items()}
    is_edit = any(decision.type == "edit" for decision in decisions.values())
    started, runner = database.read(journal.last_opening, thread_id), None
    if not record_only:
        from surestep.nodes.hosting.surroundings import require_none_needed
        from surestep.runtime import portal

        try:
            runner = common.agent_of(thread_id)
            if not runner.setup.context and started.guarded:
                require_none_needed(runner.setup, started, thread_id)
            portal.wait_for(runner.require_resumable(thread_id))
        except UsageError:
            if not started.guarded or (runner is None and is_edit):
                raise
        else:
            carry_out(common, runner, thread_id=thread_id, decisions=decisions, roles=roles)
    if runner:
        runner.decide(thread_id, decisions, by=by, roles=roles)
    elif is_edit:
        raise UsageError("An edit is checked by the agent's tool, so --no-resume cannot take one.")
    else:
        database.write(requests.decide, decisions, by, roles)
    if common.as_json:
        terminal.print_json(database.read(requests.outcomes, decisions))
    elif waiting := [r for r in database.read(requests.pending, thread_id) if r.id in decisions]:
        print("Recorded.", terminal.visible(waiting[0].waits_for))
    elif started.guarded and not record_only:
        print("Recorded. The run goes on when its application calls invoke(None, config).")
    else:
        resume = locating.command(database, common.agent or "", "resume", thread_id)
        print("Recorded. Carry on with:", resume)
