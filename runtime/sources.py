"""Loads an agent from its source: the place where it was defined.

A source is `file.py:variable`, `package.module:variable`, a name in `langgraph.json`,
`assistant`, or `file.py#name`, which an agent records for itself on each thread that it runs.
"""

import importlib.util
import io
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import replace
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from surestep.runtime.registry import StopLoading, loading, runners
from surestep.state.documents import load_document
from surestep.state.errors import SurestepError, UsageError

if TYPE_CHECKING:
    from surestep.runtime.runner import Runner

CONFIG = Path("langgraph.json")
EXAMPLE = '{"dependencies": ["."], "graphs": {"desk": "./agent.py:graph"}}'
ASSISTANT = "assistant"
_IN_FOLDER = f"{ASSISTANT} in "
_WITH_MODEL = " --model "


def configured() -> dict[str, str]:
    """The sources in this folder's `langgraph.json`, by name."""
    if not CONFIG.exists():
        return {}
    try:
        graphs = load_document(CONFIG)["graphs"]
        return {name: str(g["path"] if isinstance(g, dict) else g) for name, g in graphs.items()}
    except (KeyError, TypeError, AttributeError):
        raise UsageError(f"{CONFIG} must name its agents: {EXAMPLE}.") from None


def load(source: str, model: str | None = None) -> "Runner":
    """The agent at a source. Its threads remember that source, and the model if one is given."""
    source, _, earlier_model = source.partition(_WITH_MODEL)
    model = model or earlier_model or None
    is_assistant = source == ASSISTANT and source not in configured()
    if is_assistant or source.startswith(_IN_FOLDER):
        runner, source = _assistant(source, model), f"{_IN_FOLDER}{Path.cwd()}"
    else:
        runner, source = _defined(source)
    if model:
        runner, source = runner.with_setup(runner.setup.using(model)), source + _WITH_MODEL + model
    runner.setup = replace(runner.setup, source=source)
    return runner


def file_of(source: str) -> str:
    """The file that a thread's agent is in, if it is in one."""
    file, mark, _ = source.partition(_WITH_MODEL)[0].rpartition(".py")
    return file + mark if Path(file).is_absolute() else ""


def load_module(place: str) -> ModuleType:
    """A user's file or module, for something other than an agent."""
    with _as_a_definition(place):
        return _import(place)


def _assistant(source: str, model: str | None) -> "Runner":
    """The built-in assistant, in its thread's folder only: elsewhere, paths mean other files."""
    from surestep.runtime.assistant import assistant

    folder = Path(source.removeprefix(_IN_FOLDER))
    if source != ASSISTANT and folder != Path.cwd():
        raise UsageError(
            f"That thread works on the files in {folder}. Run the command there or, if the folder "
            f"has moved here, add --agent {ASSISTANT}."
        )
    try:
        return assistant(Path.cwd(), model)
    except UsageError as error:
        yours = "To use an agent of your own, name its file."
        raise UsageError(f"The built-in {ASSISTANT} cannot start: {error} {yours}") from None


def _defined(source: str) -> tuple["Runner", str]:
    place, mark, name = _split(source)
    with _as_a_definition(place) as made:
        module = _import(place)
    if mark == ":":
        runner = _by_variable(module, place, name)
    else:
        runner = _by_name(module, place, name, made or list(runners))
    runner.look_among(list(vars(module).values()))
    place = str(Path(place).absolute()) if place.endswith(".py") else place
    return runner, f"{place}{mark}{name}"


def _split(source: str) -> tuple[str, str, str]:
    if source.startswith("#"):
        raise UsageError("That agent was not defined in a file. Name one with --agent.")
    if not source.endswith(".py") and not {":", "#"} & set(source):
        if source not in (known := configured()):
            names = f"one of: {', '.join(known)}" if known else f"a name from {CONFIG}"
            raise UsageError(f"There is no agent {source}. Write file.py:name, or {names}.")
        source = known[source]
    if source.endswith(".py"):
        return source, "#", ""
    file, mark, name = source.rpartition(".py#")
    return (f"{file}.py", "#", name) if mark else source.rpartition(":")


@contextmanager
def _as_a_definition(place: str) -> Iterator[list["Runner"]]:
    """Runs a user's code with none of the command's arguments or input, and lets no run start."""
    made: list[Runner] = []
    token, argv, stdin = loading.set(made), sys.argv, sys.stdin
    sys.argv, sys.stdin = [place], io.StringIO()
    _add_to_path(Path.cwd())
    try:
        with redirect_stdout(sys.stderr), _no_graph_runs():
            yield made
    except StopLoading:
        raise UsageError(f"Importing {place} starts a run. Name the agent's own file.") from None
    except (Exception, SystemExit) as error:
        raise UsageError(f"Cannot load {place}{_fault(error, place)}") from error
    finally:
        sys.argv, sys.stdin = argv, stdin
        loading.reset(token)


@contextmanager
def _no_graph_runs() -> Iterator[None]:
    """A user's graph saves its input before its guard is called, which would drop a pause."""
    from unittest.mock import patch

    from langgraph.pregel import Pregel

    def halting(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def unless_loading(*arguments: Any, **options: Any) -> Any:
            if any(runner.is_a_guard for runner in loading.get() or ()):
                raise StopLoading
            return method(*arguments, **options)

        return unless_loading

    with patch.multiple(Pregel, stream=halting(Pregel.stream), astream=halting(Pregel.astream)):
        yield


def _import(place: str) -> ModuleType:
    """Imports a module, or a file under the name that its neighbours know it by."""
    if not place.endswith(".py"):
        return importlib.import_module(place)
    if not (path := Path(place).absolute()).is_file():
        raise UsageError("there is no such file.")
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    name = ".".join(path.relative_to(root).with_suffix("").parts)
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    _add_to_path(path.parent, last=root != path.parent)
    _add_to_path(root)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        with suppress(StopLoading, EOFError):
            spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _add_to_path(folder: Path, last: bool = False) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(len(sys.path) if last else 0, str(folder))


def _fault(error: BaseException, place: str) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(Path(place).absolute())]
    kind = "" if isinstance(error, SurestepError) else f"{type(error).__name__}: "
    return (f", line {lines[-1]}" if lines else "") + f": {kind}{error}"


def _by_variable(module: ModuleType, place: str, variable: str) -> "Runner":
    found: object = module
    for part in variable.split("."):
        found = getattr(found, part, None)
    made: list[Runner] = list(runners)
    for runner in made:
        if runner.claims(found):
            return runner
    has = [key for key, value in vars(module).items() if any(value is r for r in runners)]
    advice = f"It has: {', '.join(has)}." if has else "Make one at its top level."
    raise UsageError(f"{place} has no Surestep agent called {variable}. {advice}")


def _by_name(module: ModuleType, place: str, name: str, among: list["Runner"]) -> "Runner":
    """The file's agent of that name or, with none, its only one that is not another's worker."""
    here = [r for r in among if r.setup.source.startswith(str(module.__file__))]
    here = here or [r for r in runners if any(value is r for value in vars(module).values())]
    found = [runner for runner in here if name in ("", runner.name)]
    workers = [worker for runner in found for worker in runner.workers]
    found = [runner for runner in found if runner not in workers]
    if len(found) == 1 or (found and name and all(runner.is_a_guard for runner in found)):
        return found[0]
    count, named = len(found) or "no", f" named {name}" if name else ""
    raise UsageError(
        f"{place} makes {count} agents{named} at its top level. Name one: --agent file.py:variable."
    )
