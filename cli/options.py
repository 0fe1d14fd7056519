"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from surestep.state.errors import UsageError

_AGENT = "file.py:name, a name in langgraph.json, or assistant."

Thread = Annotated[str, Argument(metavar="THREAD", help="A thread's id.")]
AgentArgument = Annotated[str | None, Argument(metavar="[AGENT]", help=_AGENT)]
Agent = Annotated[str | None, Option("--agent", "-a", metavar="AGENT", help=_AGENT)]
Home = Annotated[
    Path | None,
    Option("--home", metavar="FOLDER", help="The data folder. By default ./.surestep."),
]
Json = Annotated[bool, Option("--json", help="Print JSON, and ask nothing.")]
Model = Annotated[
    str | None,
    Option("--model", "-m", metavar="MODEL", help="In place of the agent's, as openai:gpt-5."),
]
By = Annotated[
    str | None, Option("--by", metavar="NAME", help="Who decides. By default the OS user.")
]
OnThread = Annotated[
    str | None, Option("--thread", "-t", metavar="ID", help="The thread to start or continue.")
]
RunNumber = Annotated[
    int | None, Option("--run", metavar="N", help="Which of its runs. By default the last.")
]
User = Annotated[str | None, Option("--user", "-u", metavar="NAME", help="Whom the run is for.")]
Roles = Annotated[
    list[str] | None, Option("--role", metavar="ROLE", help="A role of the user. Repeatable.")
]


def readable(typed: str) -> str:
    """Bytes in another encoding would reach the model as question marks."""
    if any("\udc80" <= character <= "\udcff" for character in typed):
        raise UsageError("That text is not in the terminal's encoding. Give it as UTF-8.")
    return typed.removeprefix("\ufeff").strip()
