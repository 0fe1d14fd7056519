"""The options that several commands share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from surestep.models.names import DEFAULT
from surestep.state.errors import UsageError

if TYPE_CHECKING:
    from surestep.runtime.runner import Runner
    from surestep.storage.database import Database

_AGENT = "file.py:name, a name in langgraph.json, or assistant."

Thread = Annotated[str, Argument(metavar="THREAD", help="A thread's id.")]
AnyThread = Annotated[str | None, Argument(metavar="[THREAD]", help="A thread's id.")]
AgentArgument = Annotated[str | None, Argument(metavar="[AGENT]", help=_AGENT)]
Agent = Annotated[str | None, Option("--agent", "-a", metavar="AGENT", help=_AGENT)]
Home = Annotated[
    Path | None,
    Option("--home", metavar="FOLDER", help="The data folder. By default ./.surestep."),
]
Json = Annotated[bool, Option("--json", help="Print JSON, and ask nothing.")]
Model = Annotated[
    str | None,
    Option("--model", "-m", metavar="MODEL", help=f"In place of the agent's, as {DEFAULT}."),
]
By = Annotated[
    str | None, Option("--by", metavar="NAME", help="Who decides. By default the OS user.")
]
ApproverRoles = Annotated[
    list[str] | None, Option("--role", metavar="ROLE", help="A role of who decides. Repeatable.")
]
Tenant = Annotated[
    str | None, Option("--tenant", metavar="NAME", help="The tenant, which has users of its own.")
]
RunNumber = Annotated[
    int | None, Option("--run", metavar="N", help="Which of its runs. By default the last.")
]


@dataclass(frozen=True)
class Common:
    agent: Agent = None
    home: Home = None
    as_json: Json = False

    def database(self, thread_id: str | None = None) -> "Database":
        """Opens the database, and refuses one that lacks the thread, if one is given."""
        from surestep.cli import locating

        database = locating.open_database(self.home, self.agent)
        if thread_id is not None:
            locating.find_thread(database, thread_id)
        return database


@dataclass(frozen=True)
class Running(Common):
    """The further options of the commands that set an agent to work."""

    model: Model = None
    by: By = None

    def agent_of(self, thread_id: str) -> "Runner":
        from surestep.cli import locating

        return locating.agent_of(thread_id, self.agent, self.home, self.model)


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer a command's first parameter, if it is `Common` or `Running`, as its options."""
    first, *own = signature(command).parameters.values()
    group = first.annotation
    if group not in (Common, Running):
        return command
    shared = signature(group).parameters

    @wraps(command)
    def gathered(**given: Any) -> None:
        command(group(**{name: given.pop(name) for name in shared}), **given)

    vars(gathered)["__signature__"] = Signature([*own, *shared.values()])
    return gathered


def readable(typed: str) -> str:
    """Typed text, stripped. Refuses another encoding, which a model would get as `?`."""
    if any("\udc80" <= character <= "\udcff" for character in typed):
        raise UsageError("That text is not in the terminal's encoding. Give it as UTF-8.")
    return typed.removeprefix("\ufeff").strip()
