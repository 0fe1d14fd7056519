"""`pending`, `approve` and `reject`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from surestep.cli import options as o
from surestep.cli.run import carry_out
from surestep.state.errors import DecisionError, UsageError

if TYPE_CHECKING:
    from surestep.state.requests import Request
    from surestep.storage.database import Database

RequestId = Annotated[str, typer.Argument(metavar="REQUEST", help="A request's id.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="For the record and for the model.")]
RecordOnly = Annotated[
    bool, typer.Option("--no-resume", help="Record the decision without loading the agent.")
]


def pending(
    thread: Annotated[str | None, typer.Argument(metavar="[THREAD]", help="Only its own.")] = None,
    agent: o.Agent = None,
    home: o.Home = None,
    as_json: o.Json = False,
) -> None:
    """List the requests that wait for a person."""
    from surestep.cli import asking, places, terminal
    from surestep.storage import requests

    database, out = places.open_database(home, agent), terminal.console()
    if thread is not None:
        places.find_thread(database, thread)
    waiting = database.read(requests.pending, thread) if places.exists(database) else []
    if as_json:
        terminal.print_json([r.model_dump() | {"choices": r.choices} for r in waiting])
        return
    for request in waiting:
        asking.show_request(out, request)
        asking.show_commands(out, request, database, agent or "")
    if not waiting:
        out.print(terminal.line(f"Nothing is waiting{places.where(database)}."))


def approve(
    request_id: RequestId,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change an argument first. Repeatable."),
    ] = None,
    answer: Annotated[str | None, typer.Option(metavar="TEXT", help="Answer a question.")] = None,
    outcome: Annotated[
        str | None,
        typer.Option(metavar="WORD", help="Settle a doubt: happened, not-happened or give-up."),
    ] = None,
    reason: Reason = "",
    by: o.By = None,
    record_only: RecordOnly = False,
    agent: o.Agent = None,
    model: o.Model = None,
    home: o.Home = None,
    as_json: o.Json = False,
) -> None:
    """Approve, edit or answer a request, and carry on."""
    from surestep.cli.asking import edited

    database, request = _find(request_id, agent, home)
    given = {"--set": changes, "--answer": answer, "--outcome": outcome}
    needed = {"question": "--answer", "doubt": "--outcome"}.get(request.kind)
    if needed and given[needed] is None:
        choices = "TEXT" if request.kind == "question" else "happened, not-happened or give-up"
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
    _decide(database, request, decision, by, record_only, agent, model, home, as_json)


def reject(
    request_id: RequestId,
    reason: Reason = "",
    by: o.By = None,
    record_only: RecordOnly = False,
    agent: o.Agent = None,
    model: o.Model = None,
    home: o.Home = None,
    as_json: o.Json = False,
) -> None:
    """Reject a request, and carry on."""
    database, request = _find(request_id, agent, home)
    decision = {"type": "reject", "message": reason}
    _decide(database, request, decision, by, record_only, agent, model, home, as_json)


def _pairs(changes: list[str]) -> dict[str, str]:
    pairs = dict(change.split("=", 1) for change in changes if "=" in change)
    if len(pairs) < len(changes):
        raise UsageError("Write --set NAME=VALUE, once for each name.")
    return pairs


def _find(request_id: str, agent: str | None, home: Path | None) -> tuple["Database", "Request"]:
    """A thread's id will not do: its request may be another than the one that was read."""
    from surestep.cli import places
    from surestep.state.base import clean
    from surestep.storage import requests

    database = places.open_database(home, agent)
    if places.exists(database) and (request := database.read(requests.get, clean(request_id))):
        return database, request
    if places.get_thread(database, request_id):
        waiting = ", ".join(r.id for r in database.read(requests.pending, request_id)) or "none"
        raise UsageError(f"{request_id} is a thread. Name a request; it has waiting: {waiting}.")
    raise UsageError(
        f"There is no request {request_id}{places.where(database)}. `surestep pending` lists them."
    )


def _decide(
    database: "Database",
    request: "Request",
    decision: dict[str, Any],
    by: str | None,
    record_only: bool,
    agent: str | None,
    model: str | None,
    home: Path | None,
    as_json: bool,
) -> None:
    from surestep.cli import asking, places, terminal
    from surestep.storage import requests

    thread_id, decisions = request.thread_id, {request.id: request.read(decision)}
    if not record_only:
        runner = places.agent_of(thread_id, agent, home, model)
        carry_out(runner, thread_id=thread_id, decisions=decisions, by=by, as_json=as_json)
    elif decision["type"] == "edit":
        raise UsageError("An edit is checked by the agent's tool, so --no-resume cannot take one.")
    database.write(requests.decide, decisions, asking.decider(by))
    if as_json:
        terminal.print_json(database.read(requests.outcomes, [request.id]))
    else:
        print(
            "Recorded. Carry on with:", places.command(database, agent or "", "resume", thread_id)
        )
