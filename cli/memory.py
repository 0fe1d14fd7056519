"""`surestep memory`: see, add to, review and erase what is kept across threads."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from surestep.cli import options as o
from surestep.state.errors import UsageError

app = typer.Typer(no_args_is_help=True, help="See, add to, review and erase long-term memory.")

User = Annotated[str | None, Option("--user", "-u", metavar="NAME", help="Whose memory.")]
Shared = Annotated[bool, Option("--shared", help="The memory that a tenant's users share.")]
Id = Annotated[str | None, Argument(metavar="[ID]", help="A memory's id.")]
OneId = Annotated[str, Argument(metavar="ID", help="A memory's id.")]
OfKind = Annotated[
    Literal["preference", "fact", "lesson", "recipe", "knowledge"] | None,
    Option(help="Only this kind."),
]


def list_(
    common: o.Common,
    tenant: o.Tenant = None,
    user: User = None,
    shared: Shared = False,
    kind: OfKind = None,
    status: Literal["active", "review", "replaced", "forgotten", "retired"] = "active",
) -> None:
    """List memories, oldest first. By default everyone's."""
    from surestep.cli import memories

    memory = memories.open_memory(common)
    found = memories.owned(memory, tenant, user, shared, kind, status)
    memories.show(memory, found, common.as_json)


def search(
    common: o.Common,
    query: Annotated[str, Argument(metavar="QUERY", help="A task or a question.")],
    tenant: o.Tenant = None,
    user: User = None,
    kind: OfKind = None,
    limit: Annotated[int, Option(min=1, max=10**9, metavar="N", help="The best N.")] = 5,
) -> None:
    """Search one user's memories and the shared ones."""
    from surestep.cli import locating, memories

    memory = memories.open_memory(common)
    exists = locating.exists(memory.database)
    found = memory.search(query, tenant=tenant, user=user, kind=kind, k=limit) if exists else []
    where = "" if user else " among the shared ones. Pass --user for a user's"
    memories.show(memory, found, common.as_json, f"No memory bears on that{where}.")


def add(
    common: o.Common,
    text: Annotated[str | None, Argument(metavar="[TEXT]", help="What to remember.")] = None,
    tenant: o.Tenant = None,
    user: User = None,
    shared: Shared = False,
    kind: Annotated[
        Literal["preference", "fact", "lesson"] | None, Option(help="By default a fact.")
    ] = None,
    key: Annotated[str | None, Option(metavar="NAME", help="Its key in the profile.")] = None,
    days: Annotated[
        int | None, Option(min=1, max=10**5, metavar="N", help="It expires after N days.")
    ] = None,
    file: Annotated[
        Path | None, Option(metavar="PATH", help="A text or Markdown document, in place of TEXT.")
    ] = None,
    trusted: Annotated[bool, Option("--trusted", help="Writes may use the file's values.")] = False,
) -> None:
    """Add a memory, or a document. Adding a file again replaces it."""
    from surestep.cli import memories

    if (text is None) == (file is None):
        raise UsageError("Give the text to remember, or else --file.")
    if (user is not None and shared) or (user is None and not shared and not file):
        raise UsageError("Pass either --user NAME or --shared.")
    given: dict[str, Any] = {"kind": kind, "key": key, "ttl": days and timedelta(days=days)}
    given = {name: value for name, value in given.items() if value is not None}
    if given if file else trusted:
        raise UsageError("--kind, --key and --days go with text, and --trusted with --file.")
    memory = memories.open_memory(common)
    if file:
        name = memories.document_name(file)
        count = memory.add_document(
            name, memories.read(file), tenant=tenant, user=user, trusted=trusted
        )
        result = {"document": name, "passages": count}
        memories.tell(memory, f"Passages stored from {name}: {count}.", result, common.as_json)
    else:
        added = memory.add(text or "", tenant=tenant, user=user, shared=shared, **given)
        memories.tell(memory, f"Added {added.id}.", added, common.as_json)


def review(
    common: o.Common,
    id: Id = None,
    accept: Annotated[
        bool | None, Option("--accept/--reject", help="Make it active, or delete it.")
    ] = None,
    tenant: o.Tenant = None,
) -> None:
    """List the memories that wait for review, or decide one."""
    from surestep.cli import memories

    if (id is None) != (accept is None):
        raise UsageError("To decide a memory, give its id and --accept or --reject.")
    memory = memories.open_memory(common)
    if id is None:
        waiting = memories.owned(memory, tenant, None, False, None, "review")
        memories.show(memory, waiting, common.as_json, "No memory waits for review.")
        return
    decided = memories.existing(memory).review(id, accept=bool(accept), tenant=tenant)
    late = ", but a newer memory has replaced it" if decided.status == "replaced" else ""
    memories.tell(
        memory, f"{'Accepted' if accept else 'Rejected'} {id}{late}.", decided, common.as_json
    )


def history(common: o.Common, id: OneId, tenant: o.Tenant = None) -> None:
    """List all versions of a memory, oldest first."""
    from surestep.cli import memories

    memory = memories.existing(memories.open_memory(common))
    memories.show(memory, memory.history(id, tenant=tenant), common.as_json)


def restore(common: o.Common, id: OneId, tenant: o.Tenant = None) -> None:
    """Make a replaced, forgotten or retired memory active again."""
    from surestep.cli import memories

    memory = memories.existing(memories.open_memory(common))
    memories.tell(memory, f"Restored {id}.", memory.restore(id, tenant=tenant), common.as_json)


def learn(
    common: o.Common,
    tenant: o.Tenant = None,
    days: Annotated[int, Option(min=1, max=90, metavar="N", help="Look back N days.")] = 30,
) -> None:
    """Draw lessons from an agent's like failures and bad ratings. They wait for review."""
    from surestep.cli import locating, memories
    from surestep.runtime.agent import Agent

    if not isinstance(agent := locating.load_agent(common.agent, common.home), Agent):
        raise UsageError(f"Only an Agent learns lessons, and this is a {type(agent).__name__}.")
    memory = memories.existing(memories.of_agent(agent.setup))
    none = "No new lesson: it takes like failures in three threads, or a run rated bad."
    memories.show(memory, agent.learn(tenant=tenant, days=days), common.as_json, none)


def forget(
    common: o.Common,
    id: Id = None,
    user: Annotated[
        str | None, Option("--user", "-u", metavar="NAME", help="All of this user's memories.")
    ] = None,
    file: Annotated[
        str | None, Option(metavar="NAME", help="A document: the --user's, or a shared one.")
    ] = None,
    tenant: o.Tenant = None,
) -> None:
    """Erase a memory, a document or a user's memories for good."""
    from surestep.cli import memories

    if (id is None) == (user is None and file is None):
        raise UsageError("Give a memory's id, or else --user or --file.")
    memory, count, rest = memories.existing(memories.open_memory(common)), 1, ""
    if id is not None:
        memory.forget(id, tenant=tenant)
    elif file is not None:
        count = memory.forget_document(file, tenant=tenant, user=user)
    else:
        count = memory.forget_user(user or "", tenant=tenant)
        rest = " `surestep purge` deletes threads too."
    memories.tell(memory, f"Memories erased: {count}.{rest}", {"erased": count}, common.as_json)


def export(
    common: o.Common, tenant: o.Tenant = None, user: User = None, shared: Shared = False
) -> None:
    """Print memories of every status as JSON. By default everyone's."""
    from surestep.cli import memories

    memory = memories.open_memory(common)
    memories.show(memory, memories.owned(memory, tenant, user, shared, None, None), as_json=True)


def reindex(common: o.Common) -> None:
    """Build the index again from the database."""
    from surestep.cli import memories

    memory = memories.existing(memories.open_memory(common))
    count = memory.reindex()
    memories.tell(memory, f"Memories indexed: {count}.", {"indexed": count}, common.as_json)


for command in (list_, search, add, review, history, restore, learn, forget, export, reindex):
    app.command(command.__name__.rstrip("_"))(o.spread(command))
