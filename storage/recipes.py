"""How often recipes have worked, counted from the journal, so that a run pays nothing for it."""

from collections import Counter
from collections.abc import Sequence

from sqlalchemy import Connection, select

from surestep.state.events import Finished, Planned
from surestep.state.memories import Memory
from surestep.storage.tables import journal


def successes(connection: Connection, recipes: Sequence[Memory]) -> Counter[str]:
    """By id: the run that taught each, and those since that reused it and were done."""
    since = {recipe.id: recipe.at.timestamp() for recipe in recipes}
    plan, end = journal.c, journal.alias().c
    query = select(plan.at, plan.event, end.event).where(
        plan.kind == "planned",
        plan.at >= min(since.values(), default=0),
        end.kind == "finished",
        end.thread_id == plan.thread_id,
        end.run == plan.run,
    )
    counts = Counter(since.keys())
    for at, planned, finished in connection.execute(query):
        if (id := Planned.model_validate_json(planned).recipe) in since and at >= since[id]:
            counts[id] += Finished.model_validate_json(finished).status == "done"
    return counts
