"""The `run`, `chat` and `resume` commands."""

import os
import re
import sys
from collections import defaultdict
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer import Option

from surestep.cli import options as o
from surestep.state import limits
from surestep.state.errors import UsageError

if TYPE_CHECKING:
    from surestep.runtime.runner import Runner

_GOAL = "Text, a .yaml or .json file, or - for standard input. An agent may come before it."
_LIMIT = "A new limit on the whole run's %s."
OnThread = Annotated[
    str | None, Option("--thread", "-t", metavar="ID", help="The thread to start or continue.")
]
User = Annotated[str | None, Option("--user", "-u", metavar="NAME", help="Whom the run is for.")]
Roles = Annotated[
    list[str] | None, Option("--role", metavar="ROLE", help="A role of the user. Repeatable.")
]


def run(
    common: o.Running,
    words: Annotated[list[str], typer.Argument(metavar="[AGENT] GOAL", help=_GOAL)],
    thread: OnThread = None,
    tenant: o.Tenant = None,
    user: User = None,
    roles: Roles = None,
) -> None:
    """Work on a goal until it ends or needs a person."""
    *named, last = words
    if len(named) + bool(common.agent) > 1:
        raise UsageError('Put the goal in quotes: surestep run agent.py "What to do"')
    if _is_a_file(last):
        from surestep.runtime.workflow import Workflow
        from surestep.state.documents import load_document
        from surestep.state.goal import Goal

        goal, runner = load_document(last) or "", _runner(common, thread, *named)
        goal = goal if isinstance(runner, Workflow) else Goal.parse(goal, last)
    else:
        goal, runner = _text(last), _runner(common, thread, *named)
    carry_out(common, runner, goal, thread_id=thread, tenant=tenant, user=user, roles=roles or ())


def chat(
    common: o.Running,
    named: o.AgentArgument = None,
    thread: OnThread = None,
    tenant: o.Tenant = None,
    user: User = None,
    roles: Roles = None,
) -> None:
    """Talk with an agent on one thread."""
    from surestep.cli import asking, live, terminal

    runner = _runner(common, thread, named)
    same: dict[str, Any] = {"tenant": tenant, "user": user, "roles": roles or (), "by": common.by}
    pasts = defaultdict[str | None, live.Past](live.Past)
    out, attended, code = terminal.console(stderr=True), terminal.is_attended(), 0
    if attended:
        terminal.say(out, terminal.line(f"Talking with {runner.name}. Ctrl-D leaves.", "dim"))
    while True:
        try:
            out.print(end="\n" * attended)
            message = asking.read_line(out, terminal.line("")) if attended else o.readable(input())
        except (EOFError, KeyboardInterrupt):
            out.print(end="\n" * attended)
            break
        if message.lower() in ("/exit", "/quit", "exit", "quit"):
            break
        if message:
            same["past"] = pasts[thread]
            ran = live.watch(runner, message, thread_id=thread, as_json=common.as_json, **same)
            thread, code = ran.thread_id, live.EXIT_CODES[ran.status]
    raise typer.Exit(code)


def resume(
    common: o.Running,
    thread: o.Thread,
    steps: Annotated[int | None, Option(metavar="N", min=1, help=_LIMIT % "steps")] = None,
    tokens: Annotated[int | None, Option(metavar="N", min=1, help=_LIMIT % "tokens")] = None,
    cost: Annotated[float | None, Option(metavar="USD", help=_LIMIT % "cost")] = None,
    seconds: Annotated[float | None, Option(metavar="S", help=_LIMIT % "seconds")] = None,
) -> None:
    """Carry on after a pause, a crash, a failure or a spent budget."""
    from pydantic import ValidationError

    from surestep.state.base import problems
    from surestep.state.usage import Budget

    given = {"steps": steps, "tokens": tokens, "cost": cost, "seconds": seconds}
    given = {name: limit for name, limit in given.items() if limit is not None}
    try:
        budget = Budget.model_validate(given) if given else None
    except ValidationError as error:
        raise UsageError(f"Bad budget: {problems(error)}") from None
    carry_out(common, common.agent_of(thread), thread_id=thread, budget=budget)


def carry_out(common: o.Running, runner: "Runner", goal: Any = None, **options: Any) -> NoReturn:
    from surestep.cli.live import EXIT_CODES, watch

    ran = watch(runner, goal, by=common.by, as_json=common.as_json, **options)
    raise typer.Exit(EXIT_CODES[ran.status])


def _is_a_file(word: str) -> bool:
    is_a_path = re.fullmatch(r"[!-~]+", word) or os.path.isfile(word)  # noqa: PTH113
    return bool(is_a_path) and word.lower().endswith((".yaml", ".yml", ".json"))


def _text(word: str) -> str:
    from surestep.runtime.sources import configured

    if word == "-":
        return o.readable(sys.stdin.read(limits.MESSAGE_CHARS + 1))
    if re.fullmatch(r"[!-~]+\.py(:[\w.]+)?", word) or word in configured():
        raise UsageError(f'Give a goal after the agent: surestep run {word} "What to do"')
    return word


def _runner(common: o.Running, thread: str | None, named: str | None = None) -> "Runner":
    """The agent to run: the named one, or else a known thread's own, or else the default."""
    from surestep.cli import locating

    agent = named or common.agent
    if thread and not agent and locating.get_thread(common.database(), thread):
        return common.agent_of(thread)
    return locating.load_agent(agent, common.home, common.model)
