"""A report in LangSmith: a data set for the suite, and an experiment for each version."""

from datetime import UTC, datetime, timedelta
from uuid import NAMESPACE_URL, uuid4, uuid5

from langsmith import Client
from langsmith.utils import LangSmithError, get_env_var, raise_for_status_with_text

from surestep.evals.report import Report, Trial
from surestep.state.base import shorten
from surestep.state.errors import SurestepError, UsageError
from surestep.state.keys import without_keys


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
