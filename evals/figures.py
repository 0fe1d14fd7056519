"""A report's figures in words, for the terminal and the page."""

from collections.abc import Iterator

from surestep.evals.report import Report, Version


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
