"""A suite's trials side by side, each saved as it ends, so that an eval that is cut off resumes."""

import asyncio
import json
import shutil
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ValidationError

from surestep.evals.cases import Approving, FaultKind, Suite
from surestep.evals.faults import can_strike
from surestep.evals.reading import load_suite
from surestep.evals.report import Report, Trial, Version, compared, load_report
from surestep.evals.trials import TrialJob, run_trial
from surestep.evals.world import world_maker
from surestep.runtime import portal
from surestep.runtime.runner import Runner
from surestep.runtime.workflow import Workflow
from surestep.state.base import digest, problems, to_json
from surestep.state.errors import UsageError
from surestep.tools.controls import QUESTIONS

Progress = Callable[[Trial | None, int], None]
"""Told of each trial that has ended, and of how many there are. First, of `None`."""


def evaluate(
    agent: Runner | Mapping[str, Runner],
    suite: Suite | str | Path,
    *,
    tags: Sequence[str] = (),
    ids: Sequence[str] = (),
    repeats: int | None = None,
    faults: Sequence[FaultKind] | None = None,
    approve: Approving | None = None,
    baseline: Report | str | Path | None = None,
    jobs: int = 4,
    fresh: bool = False,
    keep: bool = False,
    progress: Progress = lambda trial, total: None,
) -> Report:
    """Play a suite's cases to an agent, workflow or team, or to several by name, and score them.

    Args:
        tags: Only the cases that have all of these.
        ids: Only these cases.
        repeats: In place of the suite's, as are `faults` and `approve`.
        baseline: An earlier report, or its JSON file, to find regressions from.
        jobs: Trials at once.
        fresh: Start over, even if the same eval was cut off.
        keep: Keep the data folders of trials that fail. They hold real values.
    """
    suite = (suite if isinstance(suite, Suite) else load_suite(suite)).only(tags, ids)
    suite = _with(suite, repeats=repeats, faults=faults, approve=approve)
    earlier = load_report(baseline) if isinstance(baseline, str | Path) else baseline
    agents = agent if isinstance(agent, Mapping) else {getattr(agent, "name", ""): agent}
    if jobs < 1 or not agents:
        raise UsageError("An eval needs an agent, and jobs of at least 1.")
    _check_names(suite, list(agents.values()))
    trials, resumed = _run(agents, suite, jobs, fresh, keep, progress)
    mask = next(iter(agents.values())).setup.database.mask
    versions = [
        Version(name=mask(name), model=mask(each.setup.models.name("decide")), trials=trials[name])
        for name, each in agents.items()
    ]
    notes = [f"Resumed: {resumed} trials are from before it was cut off."] * bool(resumed)
    at = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    about = {"suite": mask(str(suite.path)), "at": at, "approve": suite.approve, "notes": notes}
    return compared(Report(versions=tuple(versions), **about), earlier)


def _run(
    agents: Mapping[str, Runner],
    suite: Suite,
    at_once: int,
    fresh: bool,
    keep: bool,
    progress: Progress,
) -> tuple[dict[str, tuple[Trial, ...]], int]:
    """Each version's trials, and how many were from before the eval was cut off."""
    maker, jobs = world_maker(suite), {name: _jobs(suite, each) for name, each in agents.items()}
    total = sum(map(len, jobs.values()))
    progress(None, total)
    code = _own_code({})

    async def work(name: str, waiting: Iterator[TrialJob]) -> None:
        for job in waiting:
            home = folders[name] / job.key
            trial = await run_trial(agents[name], suite, maker, job, home, keep)
            done[name][job.key] = trial
            if trial.status != "failed":  # An outage is tried again.
                (folders[name] / "code").write_text(json.dumps(_own_code(code)))
                with (folders[name] / "progress").open("a", encoding="utf-8") as file:
                    file.write(f"\n{job.key} {trial.model_dump_json()}")
            progress(trial, total)

    async def side_by_side(name: str) -> None:
        waiting = (job for job in jobs[name] if job.key not in done[name])
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(at_once, total)):
                    group.create_task(work(name, waiting))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    with ExitStack() as stack:
        folders = {n: stack.enter_context(_folder(n, a, suite)) for n, a in agents.items()}
        done = {name: _saved(folder, fresh) for name, folder in folders.items()}
        resumed = [trial for trials in done.values() for trial in trials.values()]
        for trial in resumed:
            progress(trial, total)
        for name in agents:
            portal.wait_for(side_by_side(name))
        for folder in folders.values():
            (folder / "progress").unlink(missing_ok=True)
            if not keep:
                shutil.rmtree(folder, ignore_errors=True)
    return {n: tuple(done[n][job.key] for job in jobs[n]) for n in agents}, len(resumed)


def _with(suite: Suite, **options: Any) -> Suite:
    given = {name: value for name, value in options.items() if value is not None}
    try:
        return Suite.model_validate(dict(suite) | given)
    except ValidationError as error:
        raise UsageError(problems(error)) from None


def _check_names(suite: Suite, agents: Sequence[Runner]) -> None:
    """Refuse a tool or argument that no version has: a misspelt forbidden call would pass."""
    if stray := [type(each).__name__ for each in agents if not isinstance(each, Runner)]:
        raise UsageError(f"An eval takes an Agent, a Workflow or a Team, not a {stray[0]}.")
    if any(agent.is_a_guard for agent in agents):
        raise UsageError("An eval cannot take a guarded graph: its tools would run for real.")
    tools: dict[str, set[str]] = {}
    for tool in (t for agent in agents for t in (QUESTIONS | agent.setup.tools).values()):
        tools.setdefault(tool.name, set()).update(tool.parameters.names)
    if unknown := set(suite.real_writes) - tools.keys():
        raise UsageError(f"{suite.path}: real_writes names {min(unknown)}, which is no tool.")
    for case in suite.cases:
        for flow in (each for each in agents if isinstance(each, Workflow)):
            try:
                flow.check(case.opening)
            except UsageError as error:
                raise UsageError(f"{case.place}: {error}") from None
        for call in (*(case.calls or ()), *case.forbidden):
            if call.tool not in tools:
                raise UsageError(f"{case.place}: the agent has no tool {call.tool}.")
            if unknown := call.args.keys() - tools[call.tool]:
                raise UsageError(f"{case.place}: {call.tool} has no argument {min(unknown)}.")


def _jobs(suite: Suite, agent: Runner) -> list[TrialJob]:
    return [
        TrialJob(case, fault, repeat)
        for case in suite.cases
        for fault in (None, *dict.fromkeys(suite.faults))
        if not fault or can_strike(fault, case, agent)
        for repeat in range(1, suite.repeats + 1)
    ]


@contextmanager
def _folder(name: str, agent: Runner, suite: Suite) -> Iterator[Path]:
    """Lock the folder of an eval, whose name changes with the cases and the agent's set-up."""
    setup = agent.setup
    setup.database.open()
    said = setup.instructions if isinstance(setup.instructions, str) else None
    tools = [tool.spec for tool in setup.tools.values()]
    choices = name, setup.models.name("decide"), said, setup.strategy, setup.budget
    key = digest(to_json([suite.model_dump(), choices, tools]), setup.source)[:12]
    folder = setup.database.home / "evals" / key
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        lock = FileLock(folder.with_suffix(".lock")).acquire(timeout=0)
    except Timeout:
        raise UsageError("The same eval is running in another process.") from None
    with lock:
        yield folder
        with suppress(OSError):
            folder.with_suffix(".lock").unlink()


def _saved(folder: Path, fresh: bool) -> dict[str, Trial]:
    """The trials of an eval that was cut off, unless code that they ran on has changed since."""
    path, saved, is_current = folder / "progress", {}, False
    with suppress(OSError, ValueError):
        then = json.loads((folder / "code").read_text())
        is_current = all(_fingerprint(file) == then[file] for file in then)
    if fresh or not (is_current and path.exists()):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700)
        return {}
    for line in path.read_bytes().split(b"\n"):
        key, _, data = line.partition(b" ")
        with suppress(ValueError):  # A line that was cut short.
            saved[key.decode()] = Trial.model_validate_json(data)
    return saved


def _own_code(known: dict[str, str]) -> dict[str, str]:
    """Add the fingerprint of each loaded module that is not Python's or an installed package's."""
    installed = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and file not in known and not file.startswith(installed):
            known[file] = _fingerprint(file)
    return known


def _fingerprint(file: str) -> str:
    return digest(Path(file).read_bytes().hex()) if Path(file).is_file() else ""
