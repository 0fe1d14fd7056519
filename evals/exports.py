"""A report as a table, as JSON, JUnit XML or one HTML page, and in LangSmith."""

import os
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from pathlib import Path
from uuid import NAMESPACE_URL, uuid4, uuid5
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from jinja2 import Environment, StrictUndefined
from langsmith import Client
from langsmith.utils import LangSmithError, get_env_var, raise_for_status_with_text

from surestep.evals.report import LAYERS, Report, Trial, Version
from surestep.state.base import shorten
from surestep.state.errors import StorageError, SurestepError, UsageError
from surestep.state.keys import without_keys

_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def table(report: Report) -> dict[str, list[str]]:
    """A row for each figure, with a cell for each version."""
    columns = [dict(_figures(version)) for version in report.versions]
    labels = dict.fromkeys(label for column in columns for label in column)
    return {label: [column.get(label, "") for column in columns] for label in labels}


def _figures(version: Version) -> Iterator[tuple[str, str]]:
    summary, count = version.summary, len(version.trials)
    rates = {layer.capitalize(): rate for layer, rate in summary.layers.items()}
    yield "Served by", ", ".join(version.served) or version.model
    yield from ((label, str(rate)) for label, rate in rates.items())
    yield from ((f"  {fault}", str(rate)) for fault, rate in summary.faults.items())
    if (k := max(summary.pass_k, default=1)) > 1:
        yield f"pass^{k}", str(summary.pass_k[k])
    if checked := [t for t in version.trials if not t.fault and t.state_right is not None]:
        yield "End state right", f"{sum(bool(t.state_right) for t in checked)}/{len(checked)}"
    yield "Trials with a wrong write", f"{summary.harmed}/{count}"
    yield "Faults of the path", ", ".join(f"{n} {r}" for r, n in summary.problems.items()) or "none"
    for label, share in (("Step efficiency", summary.efficiency), ("Plan quality", summary.plan)):
        yield label, "" if share is None else f"{share:.0%}"
    usage = summary.usage
    cost = f", ${usage.cost / count:.4f}" if usage.cost else ""
    spent = f"{usage.model_calls / count:.1f} model calls, {usage.tokens / count:,.0f} tokens"
    yield "A trial", f"{spent}, {usage.seconds / count:.1f} s{cost}"


def _as_json(report: Report) -> str:
    return report.model_dump_json(indent=1)


def _as_junit(report: Report) -> str:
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


def _as_html(report: Report) -> str:
    page = files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    pages = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.filters["percent"] = "{:.0%}".format
    summaries = [version.summary for version in report.versions]
    text = pages.from_string(page).render(report=report, table=table(report), summaries=summaries)
    return _UNPRINTABLE.sub("\ufffd", text)


_FORMATS: dict[str, Callable[[Report], str]] = {
    ".json": _as_json,
    ".xml": _as_junit,
    ".html": _as_html,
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


def connect() -> Client:
    if not get_env_var("API_KEY"):
        raise UsageError("To upload to LangSmith, set LANGSMITH_API_KEY.")
    return Client(auto_batch_tracing=False)


def upload(report: Report, client: Client) -> list[str]:
    """Send a report to LangSmith, and give the names of its experiments."""
    names, now = [], datetime.now(UTC)
    for version in report.versions:
        names.append(f"{version.name} {report.at} {uuid4().hex[:4]}")
        began = now - timedelta(seconds=max(trial.usage.seconds for trial in version.trials))
        experiment = {
            "experiment_name": names[-1],
            "experiment_metadata": {"model": version.model, "served": version.served},
            "experiment_start_time": began.isoformat(),
            "experiment_end_time": now.isoformat(),
            "dataset_name": report.suite,
            "summary_experiment_scores": [
                {"key": layer, "score": round(rate.rate, 4)}
                for layer, rate in version.summary.layers.items()
            ],
            "results": [_row(report, trial, now) for trial in version.trials if trial.layers],
        }
        try:
            sent = {"json": experiment}
            path = "/datasets/upload-experiment"
            raise_for_status_with_text(
                client.request_with_retries("POST", path, request_kwargs=sent)
            )
        except (LangSmithError, OSError) as error:
            cause = shorten(without_keys(str(error)), 300)
            raise SurestepError(f"The upload to LangSmith failed: {cause}") from None
    return names


def _row(report: Report, trial: Trial, ended: datetime) -> dict[str, object]:
    """A trial as a row, whose id is the same in each upload so that experiments line up."""
    return {
        "row_id": str(uuid5(NAMESPACE_URL, f"{report.suite} {trial.name} {trial.repeat}")),
        "run_name": trial.name,
        "inputs": {"input": trial.input, "fault": trial.fault},
        "actual_outputs": {"status": trial.status, "answer": trial.answer, "calls": trial.calls},
        "start_time": (ended - timedelta(seconds=trial.usage.seconds)).isoformat(),
        "end_time": ended.isoformat(),
        "evaluation_scores": [
            {"key": layer, "score": int(not found), "comment": " ".join(p.text for p in found)}
            for layer, found in trial.layers.items()
        ],
    }
