"""`run`, `chat` and `resume`."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from surestep.cli import options as o
from surestep.state import limits
from surestep.state.errors import UsageError

if TYPE_CHECKING:
    from surestep.runtime.runner import Runner
    from surestep.state.goal import Goal

_GOAL = "Text, a .yaml or .json file, or - for standard input. An agent may come before it."


def run(
    words: Annotated[list[str], typer.Argument(metavar="[AGENT] GOAL", help=_GOAL)],
    agent: o.Agent = None,
    thread: o.OnThread = None,
    user: o.User = None,
    role: o.Roles = None,
    model: o.Model = None,
    by: o.By = None,
    home: o.Home = None,
    as_json: o.Json = False,
) -> None:
    """Work on a goal until it ends or needs a person."""
    *named, last = words
    if len(named) + bool(agent) > 1:
        raise UsageError('Put the goal in quotes: surestep run agent.py "Refund order A-1042"')
    goal = _goal(last)
    runner, caller = _prepare(named[0] if named else agent, thread, user, role, model, home)
    carry_out(runner, goal, thread_id=thread, by=by, as_json=as_json, **caller)


def chat(
    named: o.AgentArgument = None,
    agent: o.Agent = None,
    thread: o.OnThread = None,
    user: o.User = None,
    role: o.Roles = None,
    model: o.Model = None,
    by: o.By = None,
    home: o.Home = None,
) -> None:
    """Talk with an agent on one thread."""
    from surestep.cli import asking, live, terminal

    runner, caller = _prepare(named or agent, thread, user, role, model, home)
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
            ran = live.watch(runner, message, thread_id=thread, by=by, **caller)
            thread, code = ran.thread_id, live.EXIT_CODES[ran.status]
    raise typer.Exit(code)


def resume(
    thread: o.Thread,
    agent: o.Agent = None,
    model: o.Model = None,
    by: o.By = None,
    home: o.Home = None,
    as_json: o.Json = False,
) -> None:
    """Carry on after a pause, a crash or a failure."""
    from surestep.cli.places import agent_of

    carry_out(agent_of(thread, agent, home, model), thread_id=thread, by=by, as_json=as_json)


def carry_out(runner: "Runner", goal: "Goal | str | None" = None, **options: Any) -> None:
    from surestep.cli.live import EXIT_CODES, watch

    raise typer.Exit(EXIT_CODES[watch(runner, goal, **options).status])


def _goal(word: str) -> "Goal | str":
    from surestep.runtime.sources import configured
    from surestep.state.goal import Goal

    if word == "-":
        return o.readable(sys.stdin.read(limits.MESSAGE_CHARS + 1))
    is_a_path = re.fullmatch(r"[!-~]+", word) or os.path.isfile(word)  # noqa: PTH113
    if is_a_path and word.lower().endswith((".yaml", ".yml", ".json")):
        return Goal.load(word)
    if re.fullmatch(r"[!-~]+\.py(:[\w.]+)?", word) or word in configured():
        raise UsageError(f'Give a goal after the agent: surestep run {word} "What to do"')
    return word


def _prepare(
    agent: str | None,
    thread: str | None,
    user: str | None,
    roles: list[str] | None,
    model: str | None,
    home: Path | None,
) -> tuple["Runner", dict[str, Any]]:
    """A known thread goes on with its own agent."""
    from surestep.cli import places

    if thread and not agent and places.get_thread(places.open_database(home), thread):
        runner = places.agent_of(thread, None, home, model)
    else:
        runner = places.load_agent(agent, home, model)
    return runner, {"user": user, "roles": roles or ()}
