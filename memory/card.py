"""The fact card: what code keeps in sight of the turns that have left the window."""

from typing import Any

from surestep.memory.constraints import Constraints
from surestep.memory.results import sample
from surestep.memory.turns import reference_to
from surestep.state import events as e
from surestep.state.base import shorten, to_json
from surestep.state.record import CallState, Record
from surestep.state.run import describe_call
from surestep.state.tokens import count_tokens

_FACT_CHARS = 300
_SHORT_CUT = "({:,} more: use read_result on $card)"


class Card:
    """A view of a record."""

    def __init__(self) -> None:
        self._pinned: dict[str, None] = {}
        self._read, self._asked = Constraints(), Constraints()
        self._said: list[str] = []

    def apply(self, event: e.Event, record: Record) -> None:
        match event:
            case e.Started():
                if self._said:
                    self._asked.add(self._said[-1], "the user")
                self._said.append(event.goal.task)
            case e.Decided(outcome=outcome) if outcome.decision.message:
                self._pin(outcome.decision.message, f"a person's {outcome.decision.type}")
            case e.Pinned():
                self._pin(event.fact, event.by)
            case e.Answered(ran=True):
                tool = record.calls[event.call].call.tool
                for fact in event.result.facts:
                    self._pin(fact, tool)
                self._read.add(event.result.data, tool)

    def sections(self, record: Record) -> dict[str, list[str]]:
        """All that the card holds, the most important first."""
        reads = (s for s in record.calls.values() if s.ran and s.ok and not s.write)
        writes = (state for state in record.writes.values() if state.state != "failed")
        return {
            "Open questions": [f"{r.why} ({r.tool})" for r in record.pending.values()],
            "Pinned": [*self._asked.lines(), *self._pinned],
            "Writes so far, in order": [f"{n}. {_call(s)}" for n, s in enumerate(writes, 1)],
            "What results stated that may be a constraint": self._read.lines(),
            "The user's earlier messages": [
                to_json(shorten(text, _FACT_CHARS)) for text in self._said[:-1]
            ],
            "Looked up": [f"{_call(state)} {reference_to(state)}" for state in reads],
        }

    def text(self, record: Record, tokens: int) -> str:
        """A section too long for its share keeps its first and last lines. Lookups go first."""
        sections = {name: lines for name, lines in self.sections(record).items() if lines}
        lookups, fitted = sections.pop("Looked up", []), dict[str, list[str]]()
        for name in sorted(sections, key=lambda name: sum(map(len, sections[name]))):
            fitted[name] = _fit(sections[name], tokens // (len(sections) - len(fitted)))
            tokens -= count_tokens("\n".join([name, *fitted[name]]))
        fitted = {name: fitted[name] for name in sections}
        fitted |= {"Looked up": _fit(lookups, min(tokens, 600))} if lookups else {}
        return "\n".join(f"{name}:\n" + "\n".join(lines) for name, lines in fitted.items())

    def _pin(self, fact: str, by: str) -> None:
        self._pinned[f"{to_json(shorten(fact, _FACT_CHARS))} ({by})"] = None


def _call(state: CallState) -> str:
    remark = "" if state.state in (None, "done") else f" [{state.state}]"
    data = state.result.data if state.result else None
    gave = "" if data is None else f" -> {to_json(_key_values(data))}"
    return describe_call(state.call.tool, state.call.args) + remark + gave


def _key_values(data: Any) -> Any:
    if isinstance(data, dict):
        data = {name: value for name, value in data.items() if len(str(value)) <= 40}
    return sample(data, 40)


def _fit(lines: list[str], tokens: int) -> list[str]:
    first, last = 0, len(lines)
    while first < last:
        from_start = first < len(lines) - last
        tokens -= count_tokens(lines[first if from_start else last - 1]) + 1
        if tokens < 0:
            return [*lines[:first], _SHORT_CUT.format(last - first), *lines[last:]]
        first, last = first + from_start, last - (not from_start)
    return lines
