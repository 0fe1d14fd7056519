"""Like requests of one thread, summed up so that a person can decide them at once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from statistics import quantiles
from typing import Any

from surestep.state.base import Frozen, as_number, digest, shorten, to_json
from surestep.state.requests import Request

PREFIX = "b-"
FEWEST = 3
_USUAL = 0.8
_FENCE = 3
_LISTED = 4


class Batch(Frozen):
    """Its id stands for exactly these requests. Once one of them is decided, it is another."""

    id: str
    thread_id: str
    tool: str
    requests: tuple[Request, ...]
    summary: dict[str, str]
    """For each argument, the values that it takes."""
    outliers: dict[str, str]
    """By request id, what sets it apart from the others."""

    @property
    def span(self) -> str:
        """Its first and last request, by which its members are found once they are decided."""
        return f"{self.requests[0].id}:{self.requests[-1].id}"


def batches_of(pending: Iterable[Request]) -> list[Batch]:
    """Approvals of one tool on one thread, which the same people may give."""
    groups: dict[Any, list[Request]] = defaultdict(list)
    for request in pending:
        if key := batch_key(request):
            groups[key].append(request)
    return [_batch(tool, like) for (_, tool, _), like in groups.items() if len(like) >= FEWEST]


def batch_key(request: Request) -> tuple[str, str, object] | None:
    """What the requests of one batch share. One whose edit was refused needs a look of its own."""
    if request.kind != "approval" or not request.tool or request.refused_edit:
        return None
    return request.thread_id, request.tool, request.quorums


def _batch(tool: str, like: Sequence[Request]) -> Batch:
    names = dict.fromkeys(name for request in like for name in request.args)
    columns = {name: [request.args.get(name) for request in like] for name in names}
    odd: dict[int, list[str]] = defaultdict(list)
    for name, values in columns.items():
        for place, why in _odd_values(values):
            odd[place].append(f"{name} is {_shown(values[place])}, {why}.")
    usual = Counter(request.rules for request in like).most_common(1)[0][0]
    for place, request in enumerate(like):
        if set(request.rules) - set(usual) or any(origin.concern for origin in request.origins):
            odd[place].append(request.why)
    return Batch(
        id=PREFIX + digest(sorted(request.id for request in like))[:12],
        thread_id=like[0].thread_id,
        tool=tool,
        requests=tuple(like),
        summary={name: _summary(values) for name, values in columns.items()},
        outliers={like[place].id: " ".join(odd[place]) for place in sorted(odd)},
    )


def _summary(values: list[Any]) -> str:
    counted, numbers = Counter(map(to_json, values)), _numbers(values)
    if numbers:
        least, most = min(numbers), max(numbers)
        each = f"{least:,f} each" if least == most else f"{least:,f} to {most:,f}"
        return f"{each}; {sum(numbers):,f} in all"
    if len(counted) == 1:
        return f"{_shown(values[0])} in each"
    if len(counted) <= _LISTED < len(values):
        return ", ".join(f"{shorten(text, 80)} in {n}" for text, n in counted.most_common())
    return f"{len(counted)} different, such as {_shown(values[0])}"


def _odd_values(values: list[Any]) -> Iterator[tuple[int, str]]:
    """Those that differ from what nearly all share, are twins among singles, or are far out."""
    texts = list(map(to_json, values))
    counted, numbers = Counter(texts), _numbers(values)
    usual, times = counted.most_common(1)[0]
    if times >= min(len(values) * _USUAL, len(values) - 1):
        why = f"where most have {shorten(usual, 80)}"
        yield from ((place, why) for place, text in enumerate(texts) if text != usual)
    elif numbers:
        low, middle, high = quantiles(numbers, method="inclusive")
        reach = _FENCE * min(high - low, abs(middle) or high - low)
        far = (place for place, n in enumerate(numbers) if not low - reach <= n <= high + reach)
        yield from ((place, f"where half have {low:,f} to {high:,f}") for place in far)
    elif len(counted) >= len(values) * _USUAL:
        yield from ((place, "as in another") for place, t in enumerate(texts) if counted[t] > 1)


def _numbers(values: list[Any]) -> list[Decimal]:
    numbers = [number for value in values if (number := as_number(value)) is not None]
    return numbers if len(numbers) == len(values) else []


def _shown(value: Any) -> str:
    return shorten(to_json(value), 80)
