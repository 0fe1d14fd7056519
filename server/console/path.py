"""The way that a run took through its graph."""

from collections import Counter
from functools import lru_cache
from itertools import pairwise
from typing import Any

from surestep.runtime.runner import Runner
from surestep.state import events as e
from surestep.state.flow import Stepped
from surestep.storage.journal import Entry

_ENDS = ("__start__", "__end__", "")


def path_of(runner: Runner | None, entries: list[Entry]) -> dict[str, Any]:
    """The graph with the times that each edge was taken. Without the agent, only those taken."""
    moves = [(event.node, event.next) for *_, event in entries if isinstance(event, e.Moved)]
    if any(isinstance(event, e.Started) and event.guarded for *_, event in entries):
        moves = _guards_moves(entries)
    now = next((to for _, to in reversed(moves) if to not in ("finish", *_ENDS)), "plan")
    if not (moves and moves[0][0] == "intake"):
        moves.insert(0, ("intake", moves[0][0] if moves else now))
    taken = Counter(moves)
    drawn, edges = _drawn(runner) if runner and not runner.is_a_guard else ((), ())
    edges = tuple(dict.fromkeys([*edges, *taken]))
    nodes = dict.fromkeys([*drawn, *(node for edge in edges for node in edge)])
    visits = Counter(node for node, _ in moves)
    visits |= Counter(event.step for *_, event in entries if isinstance(event, Stepped))
    return {
        "nodes": [{"name": name, "visits": visits[name]} for name in nodes if name not in _ENDS],
        "edges": [[*edge, taken[edge]] for edge in edges if set(edge).isdisjoint(_ENDS)],
        "now": now,
    }


def _guards_moves(entries: list[Entry]) -> list[tuple[str, str]]:
    """A guard records a move only after the model and at a pause. These have those between."""
    stops = ["intake"]
    for *_, event in entries:
        if isinstance(event, e.Moved):
            stops += event.node, event.next
        elif isinstance(event, e.ModelCalled) and event.role == "decide":
            stops.append("decide")
        elif isinstance(event, e.Answered):
            stops.append("execute")
    return [(node, to) for node, to in pairwise([*stops, ""]) if node != to]


@lru_cache(64)
def _drawn(runner: Runner) -> tuple[tuple[str, ...], tuple[tuple[str, str], ...]]:
    graph = runner.graph.get_graph()
    return tuple(graph.nodes), tuple((edge.source, edge.target) for edge in graph.edges)
