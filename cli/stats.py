"""The `stats` and `rate` commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from surestep.cli import options as o
from surestep.state.errors import UsageError

if TYPE_CHECKING:
    from surestep.explain.stats import Stats, Tasks
    from surestep.storage.database import Database

_WORDS = ("good", "bad", "reviewed")
_WOULD = {
    "ask": "ask a person",
    "repeat": "not repeat it",
    "send_back": "send it back",
    "refuse": "refuse it",
    "needs_intent": "ask a model",
}
_TASKS = "TYPE RUNS DONE EFFICIENCY ACCURACY PERSON STEPS TOKENS COST TIME BUDGET"


def stats(
    common: o.Common,
    days: Annotated[int, typer.Option(min=1, max=36_500, metavar="N", help="How far back.")] = 30,
    user: Annotated[str | None, typer.Option("--user", "-u", help="Only this user's.")] = None,
    tenant: o.Tenant = None,
) -> None:
    """Show how well runs go, and what they cost."""
    from surestep.cli import locating, searching, terminal
    from surestep.explain import stats as measuring
    from surestep.state.owners import Owner
    from surestep.storage.measures import MEASURES

    database = common.database()
    owner = None if tenant is None and user is None else Owner.named(tenant, user)
    found = None
    if locating.exists(database):
        searching.warn_if_behind(database, MEASURES, owner)
        found = measuring.stats(database, days, owner)
    if common.as_json:
        terminal.print_json(found)
    elif found and found.all.runs:
        _show(found)
    else:
        terminal.tell(f"There are no runs of the last {days} days{locating.where(database)}.")


def rate(
    common: o.Common,
    thread: o.AnyThread = None,
    word: Annotated[
        str | None, typer.Argument(metavar="[RATING]", help="good, bad, or reviewed.")
    ] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="What was good or bad.")] = None,
    run: o.RunNumber = None,
    by: o.By = None,
) -> None:
    """Rate a run, or list the bad ones that wait for review."""
    from surestep.cli import asking, terminal
    from surestep.explain.masking import masked, thread_mask
    from surestep.state.owners import valid_name
    from surestep.storage import ratings

    database = common.database(thread)
    if thread is None:
        _show_queue(database, common.as_json)
        return
    if (word := (word or "").lower()) not in _WORDS:
        raise UsageError("After the thread, say good or bad, or reviewed to clear a bad rating.")
    who = valid_name(asking.decider(by), "--by")
    if word == "reviewed":
        database.write(ratings.review, thread, run, who)
    else:
        run = database.write(ratings.rate, thread, run, who, word == "good", note).run
    if common.as_json:
        rated = tuple(database.read(ratings.of_thread, thread))
        terminal.print_json(masked(rated, thread_mask(database, thread)))
    else:
        said = {"good": "is rated good", "bad": "waits for review: `surestep rate` lists the queue"}
        print(f"Run {run} {said[word]}." if word in said else "It is off the review queue.")


def _show_queue(database: "Database", as_json: bool) -> None:
    from surestep.cli import locating, terminal
    from surestep.explain.masking import masked, thread_mask
    from surestep.storage import ratings

    queue = locating.rows(database, ratings.queue)
    masks = {id: thread_mask(database, id) for id in {rating.thread_id for rating in queue}}
    waiting = [masked(rating, masks[rating.thread_id]) for rating in queue]
    if as_json:
        terminal.print_json(waiting)
    elif waiting:
        rows = [[r.thread_id, str(r.run), f"{r.at:%Y-%m-%d}", r.rater, r.note] for r in waiting]
        terminal.table(["THREAD", "RUN", "RATED", "BY", "NOTE"], rows)
    else:
        print("No run waits for review.")


def _show(found: "Stats") -> None:
    from surestep.cli.terminal import table

    total = found.all
    statuses = ", ".join(f"{count:,} {status}" for status, count in sorted(total.statuses.items()))
    print(f"Runs of the last {found.days} days: {statuses}.")
    types = found.by_type if list(found.by_type) != ["other"] else {}
    kinds = [[name, *_cells(tasks)] for name, tasks in [*types.items(), ("all", total)]]
    tools = [
        [name, f"{c.calls:,}", _as(c.accuracy), f"{c.errors:,}", f"{c.asked:,}", _time(c.seconds)]
        for name, c in found.by_tool.items()
    ]
    steps = [
        [str(n), f"{t.runs:,}", _as(t.efficiency), _as(t.tokens, "{:,.0f}"), _time(t.seconds)]
        for n, t in found.by_step.items()
    ]
    for titles, rows in (
        (_TASKS, kinds),
        ("TOOL CALLS ACCURACY ERRORS ASKED TIME", tools),
        ("STEP RUNS EFFICIENCY TOKENS TIME", steps),
    ):
        if rows:
            print()
            table(titles.split(), rows, numbers=True)
    if found.shadow:
        print("\nIn shadow mode, these ran unhindered. `surestep why THREAD` shows each.")
        caught = [
            [
                c.rule,
                c.tool,
                _WOULD[c.action] if c.tool else "end the run",
                f"{c.times:,}",
                c.latest,
            ]
            for c in found.shadow
        ]
        table(["RULE", "TOOL", "WOULD", "TIMES", "LAST THREAD"], caught)
    if total.suggested_budget:
        budget = f"Budget(steps={total.suggested_budget})"
        print(f"\nSuggested: {budget}, the 90th percentile of the runs that were done, plus one.")
    if found.rated_good or found.rated_bad or found.to_review:
        rated = f"{found.rated_good:,} good, {found.rated_bad:,} bad"
        print(f"Ratings: {rated}; {found.to_review:,} to review (`surestep rate`).")


def _cells(tasks: "Tasks") -> list[str]:
    shares = tasks.completion, tasks.step_efficiency, tasks.call_accuracy, tasks.stepped_in
    return [
        f"{tasks.runs:,}",
        *map(_as, shares),
        _as(tasks.steps, "{:.1f}"),
        _as(tasks.tokens, "{:,.0f}"),
        _as(tasks.cost, "${:.4f}"),
        _time(tasks.seconds),
        _as(tasks.suggested_budget, "{}"),
    ]


def _as(value: float | None, form: str = "{:.0%}") -> str:
    return "-" if value is None else form.format(value)


def _time(seconds: float | None) -> str:
    return _as(seconds, "{:.2f} s")
