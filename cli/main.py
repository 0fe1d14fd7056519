"""The `surestep` command. To add one, write a function in one of these files and list it here.

A command's file imports what it needs inside the function, so that `--help` stays quick.
"""

import gc
import io
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from surestep.cli import (
    backtest,
    decide,
    evaluate,
    explain,
    memory,
    new,
    options,
    pending,
    purge,
    run,
    schedule,
    servers,
    skill,
    stats,
    threads,
    tools,
)
from surestep.state.errors import SurestepError, UsageError

COMMANDS: list[Callable[..., None]] = [new.new, run.run, run.chat, run.resume]
COMMANDS += [pending.pending, decide.approve, decide.reject, threads.stop, threads.undo]
COMMANDS += [threads.runs, explain.why, explain.replay, stats.stats, stats.rate]
COMMANDS += [evaluate.eval, evaluate.case, backtest.backtest, tools.tools, skill.skill, purge.purge]
COMMANDS += [servers.console, servers.dev, servers.serve]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 done, 1 failed or stopped, 2 usage, 3 paused.",
)
for command in COMMANDS:
    app.command()(options.spread(command))
app.add_typer(memory.app, name="memory")
app.add_typer(schedule.app, name="schedule")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"surestep {version('surestep')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Agents that act on real systems: never twice, never unasked, never endless."""


def main() -> None:
    gc.set_threshold(50_000)  # Or it would go through the libraries many times as they load.
    if sys.getfilesystemencoding() == "ascii":  # It would spoil Chinese goals and file names.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ:
        for stream in (sys.stdin, sys.stdout, sys.stderr):  # A pipe would be in the old code page.
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="surrogateescape")
    try:
        for word in sys.argv[1:]:
            options.readable(word)
        app(prog_name="surestep")
    except SurestepError as error:
        from surestep.cli.terminal import complain

        complain(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
