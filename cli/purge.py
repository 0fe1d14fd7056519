"""The `purge` command."""

import re
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from surestep.cli import options as o
from surestep.state.errors import UsageError

if TYPE_CHECKING:
    from surestep.runtime.purging import Purged

_UNITS = {"s": "seconds", "h": "hours", "d": "days", "w": "weeks"}


def purge(
    common: o.Common,
    thread: o.AnyThread = None,
    user: Annotated[
        str | None, typer.Option("--user", "-u", metavar="NAME", help="All of one user's data.")
    ] = None,
    tenant: o.Tenant = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Finished threads idle for 12h, 30d or 8w.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Delete a thread, a user's or a tenant's data, or old threads, for good."""
    from surestep.cli import locating, terminal
    from surestep.runtime import purging
    from surestep.storage.purge import exists, has_namesake
    from surestep.storage.served import is_served

    named = [each for each in (thread, user, older_than) if each is not None]
    if len(named) > 1 or not all(named or [tenant]):
        raise UsageError("Name one thread, or pass --user or --older-than, or --tenant alone.")
    what: dict[str, Any] = {"thread_id": thread, "user": user, "older_than": _age(older_than)}
    what["tenant"] = tenant
    database, out = common.database(), terminal.console()
    if thread and not (locating.exists(database) and database.read(exists, thread)):
        locating.find_thread(database, thread)
    if not locating.exists(database):
        raise UsageError(f"There is no database{locating.where(database)}. Name one with --home.")
    if not yes and not dry_run:
        found = purging.purge(database, **what, dry_run=True)
        if found.model_dump(exclude={"kept"}, exclude_defaults=True):
            if common.as_json or not terminal.is_attended():
                raise UsageError(f"This would delete {_counted(found)} for good. Pass --yes.")
            typer.confirm(f"Delete {_counted(found)} for good?", abort=True, err=True)
    found = purging.purge(database, **what, dry_run=dry_run)
    if common.as_json:
        terminal.print_json(found)
    else:
        out.print(f"{'Would delete' if dry_run else 'Deleted'} {_counted(found)}.")
        for id in found.threads if dry_run else ():
            terminal.say(out, terminal.line(id), "  ")
        for id, why in found.kept.items():
            terminal.tell(f"Thread {id} is kept: {why}.", "yellow")
    if user and not tenant and database.read(has_namesake, user):
        terminal.tell(f"A tenant has a {user} too, who is kept. Name it with --tenant.", "yellow")
    if found.threads and not database.redis_url and database.read(is_served):
        terminal.tell("Events in Redis are not reached: SURESTEP_REDIS_URL is not set.", "yellow")
    raise typer.Exit(1 if found.kept and older_than is None else 0)


def _age(text: str | None) -> timedelta | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([0-9]{1,6}) ?([a-z]+)", text.strip().lower())) or not any(
        match[2] in (short, unit, unit[:-1]) for short, unit in _UNITS.items()
    ):
        raise UsageError(f"--older-than takes a number and a unit, as 12h, 30d or 8w, not {text}.")
    return timedelta(**{_UNITS[match[2][0]]: int(match[1])})


def _counted(found: "Purged") -> str:
    from surestep.cli.terminal import counted

    others = [
        (found.memories, "memory", "memories"),
        (found.schedules, "schedule", "schedules"),
        (found.store_items, "store item", "store items"),
        (found.assistants, "assistant", "assistants"),
        (found.trials, "kept eval trial", "kept eval trials"),
    ]
    *parts, last = [counted(len(found.threads), "thread"), *(counted(*o) for o in others if o[0])]
    return f"{', '.join(parts)} and {last}" if parts else last
