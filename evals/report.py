"""What an eval found, and how that compares with a baseline. Its text is already masked."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import comb, sqrt
from pathlib import Path
from statistics import fmean
from typing import Literal, get_args

from pydantic import ConfigDict, ValidationError, computed_field

from surestep.evals.cases import Approving, FaultKind
from surestep.explain.stats import mean
from surestep.state.base import Frozen
from surestep.state.errors import UsageError
from surestep.state.usage import Usage

Layer = Literal["task", "trajectory", "robustness"]
LAYERS: tuple[Layer, ...] = get_args(Layer)
_Z = 1.96


class Problem(Frozen):
    rule: str
    text: str
    fails: bool = True


class Trial(Frozen):
    """One play of a case, as it is or under one fault."""

    case: str
    fault: FaultKind | None = None
    repeat: int = 1
    tags: tuple[str, ...] = ()
    input: str = ""
    status: str = "failed"
    answer: str = ""
    calls: tuple[str, ...] = ()
    task: tuple[Problem, ...] = ()
    trajectory: tuple[Problem, ...] = ()
    state_right: bool | None = None
    """The end state alone, whatever the status and the answer. `None` if it was not checked."""
    struck: bool = False
    """Its fault met a call to strike. If not, the trial counts in no layer."""
    harmed: bool = False
    """A write took effect that the case does not call for."""
    shortest: int | None = None
    plan: float | None = None
    usage: Usage = Usage()
    served: tuple[str, ...] = ()
    home: str = ""
    """The data folder of a trial that failed, if it was kept."""

    @property
    def name(self) -> str:
        return self.case + (f" [{self.fault}]" if self.fault else "")

    @property
    def layers(self) -> dict[Layer, tuple[Problem, ...]]:
        """What fails it in each layer that it counts in."""
        if self.fault:
            return {"robustness": self.task} if self.struck or self.status == "failed" else {}
        return {"task": self.task, "trajectory": tuple(p for p in self.trajectory if p.fails)}

    @property
    def passed(self) -> bool:
        return not any(self.layers.values())


class Rate(Frozen):
    """A mean over cases, with Wilson's 95% interval. Repeats of a case count as one case."""

    passed: int
    of: int
    rate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.passed}/{self.of}  {self.rate:.0%} ({self.low:.0%} to {self.high:.0%})"


class Summary(Frozen):
    layers: dict[Layer, Rate]
    pass_k: dict[int, Rate]
    """The chance that a case's task succeeds k times out of k."""
    faults: dict[str, Rate]
    tags: dict[str, Rate]
    problems: dict[str, int]
    """How often each rule of the trajectory was broken."""
    harmed: int
    efficiency: float | None
    """The shortest path over the steps taken, in trials whose task succeeded."""
    plan: float | None
    usage: Usage


class Version(Frozen):
    """One agent on one model."""

    model_config = ConfigDict(extra="ignore")

    name: str
    model: str
    trials: tuple[Trial, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def served(self) -> list[str]:
        """The models that answered, as their provider names them."""
        return sorted({name for trial in self.trials for name in trial.served})

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> Summary:
        trials, plain = self.trials, [trial for trial in self.trials if not trial.fault]
        tasks = list(outcomes(plain, "task").values())
        by_fault = {f: [t for t in trials if t.fault == f] for f in get_args(FaultKind)}
        by_tag = {g: [t for t in plain if g in t.tags] for g in {g for t in plain for g in t.tags}}
        right = [t for t in plain if not t.task and t.usage.steps]
        return Summary(
            layers={k: r for k in LAYERS if (r := _rate_of(trials, k))},
            pass_k={k: _pass_k(tasks, k) for k in range(1, min(map(len, tasks), default=0) + 1)},
            faults={k: r for k, some in by_fault.items() if (r := _rate_of(some, "robustness"))},
            tags={k: r for k in sorted(by_tag) if (r := _rate_of(by_tag[k], "task"))},
            problems=Counter(problem.rule for trial in plain for problem in trial.trajectory),
            harmed=sum(trial.harmed for trial in trials),
            efficiency=mean(min(1, t.shortest / t.usage.steps) for t in right if t.shortest),
            plan=mean(trial.plan for trial in plain),
            usage=sum((trial.usage for trial in trials), Usage()),
        )


class Report(Frozen):
    suite: str
    at: str
    approve: Approving
    versions: tuple[Version, ...]
    regressions: tuple[str, ...] | None = None
    """`None` if there was no baseline."""
    notes: tuple[str, ...] = ()

    @property
    def failures(self) -> list[str]:
        return [
            f"{version.name}: {trial.name}: {layer}: {problem.text}"
            for version in self.versions
            for trial in version.trials
            for layer, problems in trial.layers.items()
            for problem in problems
        ]

    @property
    def passed(self) -> bool:
        """Nothing regressed or, with no baseline, nothing failed."""
        return not (self.failures if self.regressions is None else self.regressions)

    def check(self) -> None:
        """For a test: raises `AssertionError` with all that failed or regressed."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError("\n".join(self.regressions or self.failures))


def outcomes(trials: Iterable[Trial], layer: Layer) -> dict[str, list[bool]]:
    """Whether each repeat passed, by case and fault."""
    found = defaultdict(list)
    for trial in trials:
        if layer in trial.layers:
            found[trial.name].append(not trial.layers[layer])
    return dict(found)


def _rate_of(trials: Iterable[Trial], layer: Layer) -> Rate | None:
    cases = list(outcomes(trials, layer).values())
    return _rate([fmean(c) for c in cases], sum(map(sum, cases)), sum(map(len, cases)))


def _pass_k(cases: Sequence[list[bool]], k: int) -> Rate:
    chances = [comb(sum(case), k) / comb(len(case), k) for case in cases]
    rate = _rate(chances, sum(chance == 1 for chance in chances), len(cases))
    assert rate
    return rate


def _rate(chances: Sequence[float], passed: int, of: int) -> Rate | None:
    if not chances:
        return None
    n, p = len(chances), fmean(chances)
    middle, spread = p + _Z**2 / (2 * n), _Z * sqrt(p * (1 - p) / n + _Z**2 / (4 * n * n))
    low, high = ((middle + sign * spread) / (1 + _Z**2 / n) for sign in (-1, 1))
    return Rate(passed=passed, of=of, rate=p, low=max(low, 0), high=min(high, 1))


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
        old, new = (
            _rate_of([t for t in v.trials if t.name in both], layer) for v in (earlier, now)
        )
        if old and new and new.rate < old.low - 1e-9:
            yield f"{layer} fell from {old.rate:.0%} to {new.rate:.0%}."
    harmless = shared - {trial.name for trial in earlier.trials if trial.harmed}
    for name in dict.fromkeys(t.name for t in now.trials if t.harmed and t.name in harmless):
        yield f"{name}: a wrong write took effect, and none did before."
