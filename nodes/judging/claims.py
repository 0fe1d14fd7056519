"""Finds the answers that a model must judge: those that may claim a write, or leave one out.

Words only pick what the judge is asked about, so that most answers cost no model call.
"""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from surestep.kernel import Tools, is_usable
from surestep.models.words import keywords, spaced, terms
from surestep.nodes.judging import wording
from surestep.nodes.judging.shortfall import failed_writes, took_effect, unfinished_batches
from surestep.state.plan import open_steps
from surestep.state.progress import progress_of
from surestep.state.record import Record
from surestep.tools.contract import Tool

_COMPARED = 40
"""Of more tools than this, only those on offer are compared with an answer."""


class Suspicion(NamedTuple):
    claimed: list[str]
    """Tools whose write the answer may report, though it did not take place."""
    undone: list[str]
    """Tools whose write the user may have asked for, and which could still take place."""


class Claims:
    """A run's writes as they stand, against which any draft can be held."""

    def __init__(self, record: Record, tools: Tools) -> None:
        run, progress = record.run, progress_of(record)
        plan, routed = progress.plan, progress.routed
        writes = [s.call.tool for s in run.calls if s.write and took_effect(s)]
        made = {state.call.tool for state in run.calls if took_effect(state)}
        failed = failed_writes(run, tools)
        near = tools if len(tools) <= _COMPARED else routed.tools if routed else ()
        usable = [tools[name] for name in near if name in tools and is_usable(tools[name], run)]
        words = _telling_words(usable, [tools[name] for name in writes if name in tools])
        self._absent = {t: words[t.name] for t in usable if t.writes and t.name not in made}
        self._writes = len(writes)
        self._made_earlier = {s.call.tool for s in record.writes.values() if s.state == "done"}
        self._partly_failed = [s.call.tool for s, _ in failed if s.call.tool in made]
        self._unfinished = unfinished_batches(run, tools)

        steps = [s for s in plan if s.writes and not s.only_if and s.tool not in made]
        tried = [s.call.tool for s, _ in failed if s.call.tool not in made]
        request = keywords(_request(record))
        mentioned = [tool.name for tool, own in self._absent.items() if own & request]
        self._expected = [*(step.tool for step in steps), *tried]
        self._mentioned = mentioned
        # Step by step, nothing is planned after the plan's last write.
        is_open = not plan or (run.started.strategy == "plan" and writes)
        met = {*tried, *(step.tool for step in plan)}
        self._unplanned = [name for name in mentioned if is_open and name not in met]
        wanted = [step.tool for step in open_steps(tuple(steps))]
        self._wanted = [name for name in wanted if name not in tried]
        self._wanted += [s.call.tool for s, error in failed if error.kind == "arguments"]

    def in_answer(self, answer: str, *, has_criteria: bool = False) -> Suspicion:
        """Criteria say for themselves when the work is done, and a question leaves it open."""
        is_final = not (has_criteria or wording.asks_the_user(answer))
        undone = [*self._wanted, *self._unfinished] if is_final else []
        claimed = []
        if not wording.claims_nothing(answer):
            undone += self._unplanned if is_final else []
            claimed = [*self._expected, *undone, *self._reported(wording.deeds(answer))]
            claimed += [] if wording.denies_something(answer) else self._partly_failed
        return Suspicion(list(dict.fromkeys(claimed)), list(dict.fromkeys(undone)))

    def _reported(self, deeds: list[str]) -> list[str]:
        """The absent writes that these deeds could be. Across languages, words cannot tell."""
        said, unexplained = " ".join(deeds), len(deeds) > self._writes
        words = keywords(said)
        return [
            tool.name
            for tool, own in self._absent.items()
            if (tool.name in self._mentioned and unexplained)
            or (tool.name not in self._made_earlier and own & words)
            or (unexplained and _differ_in_language(said, tool))
        ]


def _differ_in_language(text: str, tool: Tool) -> bool:
    return wording.is_chinese(text) != wording.is_chinese(tool.summary)


def _request(record: Record) -> str:
    """What the user's message asks to have done, with the question that it may be a yes to."""
    earlier = [run.finished.answer for run in record.runs[-2:-1] if run.finished]
    task = record.run.goal.task
    asked = wording.last_question(earlier[0]) if earlier and len(task) < 40 else ""
    return " ".join([*wording.demands(task), asked])


def _telling_words(tools: list[Tool], used: list[Tool]) -> dict[str, set[str]]:
    """Each tool's verbs, and the words that no other has, less all those of the tools `used`."""
    found = {tool.name: _words(tool.name, tool.summary) for tool in tools}
    count = Counter(word for _, words in found.values() for word in words)
    spent = {word for tool in set(used) for word in _words(tool.name, tool.summary)[1]}
    spent |= keywords(" ".join(spaced(name) for t in set(used) for name in t.parameters.names))
    return {
        name: {word for word in words if word in verbs or count[word] == 1} - spent
        for name, (verbs, words) in found.items()
    }


@lru_cache(maxsize=4096)
def _words(name: str, summary: str) -> tuple[set[str], set[str]]:
    """The words with which a tool's name and summary start, and all of their words."""
    texts = spaced(name), summary
    verbs = {next((term for term in terms(text) if len(term) > 1), "") for text in texts}
    return verbs, keywords(" ".join(texts))
