"""A report held against an earlier one."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from pydantic import ValidationError

from surestep.evals.report import LAYERS, Report, Version, outcomes, rate_of
from surestep.state.errors import UsageError


def load_report(path: str | Path) -> Report:
    try:
        return Report.model_validate_json(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read the baseline {path}: {error.strerror}.") from None
    except (ValidationError, UnicodeDecodeError):
        raise UsageError(f"{path} is not an eval's JSON report. Save one with --out.") from None


def compared(report: Report, baseline: Report | None) -> Report:
    """The report, each version compared with the baseline's of its name, or else its first."""
    notes, regressions = list(report.notes), list[str]()
    for version in report.versions:
        if len(version.served) > 1:
            notes.append(f"{version.name}: several models served: {', '.join(version.served)}.")
        if unstruck := sum(not trial.layers for trial in version.trials):
            notes.append(f"{version.name}: in {unstruck} trials the fault met no call to strike.")
        if errors := sum(trial.status == "failed" for trial in version.trials):
            notes.append(f"{version.name}: {errors} trials ended in an error, and count as failed.")
        if baseline:
            named = (each for each in baseline.versions if each.name == version.name)
            earlier = next(named, baseline.versions[0])
            notes += (f"{version.name}: {note}" for note in _notes(earlier, version))
            regressions += (f"{version.name}: {found}" for found in _regressions(earlier, version))
    if baseline and baseline.approve != report.approve:
        notes.append(f"The baseline's person approved {baseline.approve}, not {report.approve}.")
    found = tuple(regressions) if baseline else None
    return report.model_copy(update={"notes": tuple(notes), "regressions": found})


def _notes(earlier: Version, now: Version) -> Iterator[str]:
    if earlier.model != now.model:
        yield f"the baseline's model is {earlier.model}, and this one's is {now.model}."
    elif earlier.served != now.served and earlier.served and now.served:
        before, after = ", ".join(earlier.served), ", ".join(now.served)
        yield f"the model served as {now.model} changed from {before} to {after}."
    if new := {trial.name for trial in now.trials} - {trial.name for trial in earlier.trials}:
        yield f"the baseline lacks {len(new)} of its cases and faults, which are not compared."


def _regressions(earlier: Version, now: Version) -> Iterator[str]:
    """A case whose share of passes fell by a half or more, or a layer below its old interval."""
    shared = {trial.name for trial in earlier.trials} & {trial.name for trial in now.trials}
    if not shared:
        yield "it has no case in common with the baseline."
    for layer in LAYERS:
        before, after = outcomes(earlier.trials, layer), outcomes(now.trials, layer)
        both = {name for name in after if name in before}
        for name in (name for name in after if name in both):
            if fmean(before[name]) - fmean(after[name]) >= 0.5:
                was, has = (f"{sum(each)}/{len(each)}" for each in (before[name], after[name]))
                yield f"{name}: {layer} fell from {was} to {has}."
        old, new = (rate_of([t for t in v.trials if t.name in both], layer) for v in (earlier, now))
        if old and new and new.rate < old.low - 1e-9:
            yield f"{layer} fell from {old.rate:.0%} to {new.rate:.0%}."
    harmless = shared - {trial.name for trial in earlier.trials if trial.harmed}
    for name in dict.fromkeys(t.name for t in now.trials if t.harmed and t.name in harmless):
        yield f"{name}: a wrong write took effect, and none did before."
