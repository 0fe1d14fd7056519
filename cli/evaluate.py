"""The `eval` and `case` commands."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer
from typer import Argument, Option

from surestep.cli import options as o

if TYPE_CHECKING:
    from surestep.evals.report import Report, Trial
    from surestep.evals.running import Progress

_FAILURES_SHOWN = 40
Many = list[str] | None


def _many(*names: str, metavar: str, help: str) -> Any:
    return Option(*names, metavar=metavar, help=f"{help} Repeatable.")


def eval(
    file: Annotated[Path, Argument(metavar="SUITE", help="A YAML or JSON Lines file of cases.")],
    agents: Annotated[
        Many, _many("--agent", "-a", metavar="AGENT", help="In place of the suite's.")
    ] = None,
    models: Annotated[
        Many, _many("--model", "-m", metavar="MODEL", help="In place of the agent's.")
    ] = None,
    tags: Annotated[Many, _many("--tag", metavar="TAG", help="Only cases with this tag.")] = None,
    ids: Annotated[Many, _many("--case", metavar="ID", help="Only this case.")] = None,
    faults: Annotated[
        Many, _many("--fault", metavar="FAULT", help="A fault to inject, all or none.")
    ] = None,
    repeats: Annotated[int | None, Option(metavar="K", help="Plays of each case.")] = None,
    approve: Annotated[
        Literal["all", "expected", "none"] | None,
        Option(help="The calls that the person approves."),
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="A JSON report. Only a regression then fails.")
    ] = None,
    outs: Annotated[
        Many, _many("--out", "-o", metavar="FILE", help="A report: .json, .xml (JUnit) or .html.")
    ] = None,
    langsmith: Annotated[bool, Option("--langsmith", help="Upload to LangSmith.")] = False,
    jobs: Annotated[int, Option("--jobs", "-j", metavar="N", help="Trials at once.")] = 4,
    fresh: Annotated[bool, Option("--fresh", help="Do not resume one that was cut off.")] = False,
    keep: Annotated[bool, Option("--keep", help="Keep failed trials' data folders.")] = False,
    home: o.Home = None,
    as_json: o.Json = False,
) -> None:
    """Score an agent on a suite of cases."""
    from surestep.cli import terminal
    from surestep.evals import exports, running
    from surestep.evals.cases import FaultKind
    from surestep.evals.reading import load_suite

    suite, paths = load_suite(file), [exports.writable(Path(out)) for out in outs or ()]
    named = {"all": get_args(FaultKind), "none": ()}
    kinds: Any = faults and [kind for word in faults for kind in named.get(word, (word,))]
    versions = _versions(agents or [suite.agent and suite.source(suite.agent)], models, home)
    if langsmith:
        from surestep.evals.exports import connect, upload

        client = connect()
    with _progress() as progress, redirect_stdout(sys.stderr):
        report = running.evaluate(
            versions,
            suite,
            tags=tags or (),
            ids=ids or (),
            repeats=repeats,
            faults=kinds,
            approve=approve,
            baseline=baseline,
            jobs=jobs,
            fresh=fresh,
            keep=keep,
            progress=progress,
        )
    if as_json:
        terminal.print_json(report)
    else:
        _show(report)
    for path in paths:
        exports.save(report, path)
    if langsmith:
        terminal.console(stderr=True).print(f"Uploaded: {', '.join(upload(report, client))}.")
    raise typer.Exit(0 if report.passed else 1)


def case(
    thread: o.Thread,
    to: Annotated[
        Path | None, Option(metavar="SUITE", help="Add it to this file. By default it is printed.")
    ] = None,
    id: Annotated[str | None, Option("--id", metavar="ID", help="By default the thread's.")] = None,
    agent: o.Agent = None,
    home: o.Home = None,
) -> None:
    """Turn a recorded thread into an eval case."""
    from surestep.cli import locating, terminal
    from surestep.evals import recording
    from surestep.explain.masking import family_mask, read_family
    from surestep.runtime.control import valid_name

    database = locating.open_database(home, agent)
    source = locating.find_thread(database, thread).agent
    name = id and valid_name(id.strip(), "--id")
    family = read_family(database, thread, unmasked=True)
    made = recording.case_from(family, family_mask(database, family), name)
    if to is None:
        print(recording.as_yaml(made), end="")
        return
    recording.append(made, to, source)
    terminal.tell(f"Added {made['id']} to {to}. It expects what happened: correct what was wrong.")


def _versions(sources: Any, models: Many, home: Path | None) -> dict[str, Any]:
    """Each agent on each model, named by what tells them apart."""
    from surestep.cli import locating

    versions = {}
    for source in sources:
        loaded = locating.load_agent(source, home)
        for model in models or [""]:
            agent = loaded.with_setup(loaded.setup.using(model) if model else loaded.setup)
            parts = [source] * (len(sources) > 1) + [model] * (len(models or ()) > 1)
            versions[" on ".join(parts) or loaded.name] = agent
    return versions


@contextmanager
def _progress() -> Iterator["Progress"]:
    """Shows progress: a bar at a terminal, and elsewhere a line for each trial."""
    from rich import progress as bars

    from surestep.cli import terminal

    out, passed = terminal.console(stderr=True), list[bool]()
    columns = bars.BarColumn(), bars.MofNCompleteColumn(), "{task.description}"
    bar = bars.Progress(
        *columns,
        bars.TimeRemainingColumn(),
        console=out,
        transient=True,
        disable=not out.is_terminal,
    )
    task = bar.add_task("", total=None)

    def told(trial: "Trial | None", total: int) -> None:
        passed.extend([trial.passed] if trial else [])
        failed = f"{passed.count(False)} failed"
        bar.update(task, total=total, completed=len(passed), description=failed)
        if trial and not out.is_terminal:
            verdict = ("passed" if trial.passed else "failed") if trial.layers else "was not struck"
            out.print(terminal.line(f"{len(passed)}/{total} {trial.name} {verdict}"))

    try:
        with bar:
            yield told
    except KeyboardInterrupt:
        out.print("Cut off. The same command carries on from here.")
        raise


def _show(report: "Report") -> None:
    from surestep.cli import locating, terminal
    from surestep.evals.exports import table
    from surestep.evals.trials import THREAD

    out, failures = terminal.console(), report.failures
    if len(report.versions) == 1:
        failures = [text.removeprefix(f"{report.versions[0].name}: ") for text in failures]
    failures = list(dict.fromkeys(failures))
    for text in failures[:_FAILURES_SHOWN]:
        terminal.say(out, terminal.line(text), "✗ ")
    if more := len(failures[_FAILURES_SHOWN:]):
        out.print(f"And {more} more. --out report.html shows them all.")
    print(end="\n" * bool(failures))
    figures = [[label, *cells] for label, cells in table(report).items() if any(cells)]
    terminal.table(["", *(version.name for version in report.versions)], figures)
    for trial in (trial for each in report.versions for trial in each.trials if trial.home):
        home = terminal.shell_word(locating.short(Path(trial.home)))
        why = f"surestep why {THREAD} --home {home}"
        out.print(terminal.line(f"Kept {trial.name}: {why}"), soft_wrap=True)
    for note in report.notes:
        terminal.say(out, terminal.line(note, "yellow"), "Note: ")
    for text in report.regressions or ():
        terminal.say(out, terminal.line(text, "red"), "Regression: ")
    if report.regressions == ():
        out.print("No regression from the baseline.")
