"""A report as a file: JSON, JUnit XML or one HTML page that needs nothing else."""

import os
import re
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from jinja2 import Environment, StrictUndefined

from surestep.evals.figures import table
from surestep.evals.report import LAYERS, Report
from surestep.state.errors import StorageError, UsageError

_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def as_json(report: Report) -> str:
    return report.model_dump_json(indent=1)


def as_junit(report: Report) -> str:
    """A test suite for each version and layer. With a baseline, its regressions are one more."""
    root = Element("testsuites", name=report.suite)
    for version in report.versions:
        for layer in LAYERS:
            trials = [trial for trial in version.trials if layer in trial.layers]
            repeated = any(trial.repeat > 1 for trial in trials)
            tests = [
                (
                    trial.name + f" #{trial.repeat}" * repeated,
                    trial.usage.seconds,
                    [problem.text for problem in trial.layers[layer]],
                )
                for trial in trials
            ]
            if tests:
                root.append(_tests(f"{version.name}.{layer}", tests))
    if report.regressions is not None:
        root.append(_tests("baseline", [("no regression", 0, list(report.regressions))]))
    indent(root)
    return _UNPRINTABLE.sub("\ufffd", tostring(root, "unicode"))


def _tests(name: str, tests: list[tuple[str, float, list[str]]]) -> Element:
    failures = sum(bool(problems) for _, _, problems in tests)
    suite = Element("testsuite", name=name, tests=str(len(tests)), failures=str(failures))
    for title, seconds, problems in tests:
        test = SubElement(suite, "testcase", classname=name, name=title, time=f"{seconds:.3f}")
        if problems:
            SubElement(test, "failure", message=problems[0]).text = "\n".join(problems)
    return suite


def as_html(report: Report) -> str:
    page = files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    pages = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.filters["percent"] = "{:.0%}".format
    summaries = [version.summary for version in report.versions]
    text = pages.from_string(page).render(report=report, table=table(report), summaries=summaries)
    return _UNPRINTABLE.sub("\ufffd", text)


_FORMATS: dict[str, Callable[[Report], str]] = {
    ".json": as_json,
    ".xml": as_junit,
    ".html": as_html,
}


def writable(path: Path) -> Path:
    """Check a report's path before the eval starts, so that no work is lost to a typo."""
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"A report's name ends in .json, .xml or .html. {path} does not.")
    folder = next(each for each in path.absolute().parents if each.exists())
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UsageError(f"Cannot write {path}.")
    return path


def save(report: Report, path: str | Path) -> None:
    """Write a report in the format that the file's name ends in."""
    path = writable(Path(path))
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(_FORMATS[path.suffix.lower()](report) + "\n", encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from None
