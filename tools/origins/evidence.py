"""What a thread has been told and has read, kept up from its journal."""

import re
from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from surestep.state import events as e
from surestep.state.calls import Call, Origin, Result, Source
from surestep.state.record import Record
from surestep.tools.contract import Tool
from surestep.tools.origins import names, results, text, tracing
from surestep.tools.origins.arguments import NUMERAL, leaves, parsed
from surestep.tools.origins.arithmetic import Arithmetic
from surestep.tools.origins.index import NOWHERE, RESULT, Index, Place, least
from surestep.tools.origins.numbers import DATE, numbers, spell, spelled_numbers

_CONSTANTS = frozenset(map(Decimal, (*range(13), 100)))
_ERROR_CHARS = 200


class Evidence:
    """A view of a record: `record.view(Evidence, tools)`."""

    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self.exposed = False
        """Free text has been read on this thread."""
        self._tools = tools
        self._index = Index()
        self._sums = Arithmetic()
        self._calls: dict[str, Call] = {}
        self._instructions = ""
        self._mentioned: set[text.Key] = set()

    def apply(self, event: e.Event, record: Record) -> None:
        match event:
            case e.Started(goal=goal):
                if event.instructions != self._instructions:
                    self._instructions = event.instructions
                    self.add(event.instructions, "instructions")
                self.add(event.today, "instructions", "today")
                self.add(event.user or "", "user", "the user's name")
                self.add("\n".join([goal.task, goal.scope, *goal.criteria]), "user")
            case e.Proposed(reply=reply):
                self._calls.update({call.id: call for call in reply.calls})
            case e.Decided(outcome=outcome) if outcome.decision.type == "answer":
                self.add(outcome.decision.message, "user", "an answer")
            case e.Decided(outcome=outcome) if outcome.decision.type == "edit":
                self._edited(record.requests[event.request], outcome.decision.args or {})
            case e.Answered() if (call := self._calls.pop(event.call, None)) and event.ran:
                if tool := self._tools.get(call.tool):
                    self._answered(tool, call.args, event.result)
                else:
                    self.add(str(event.result.data), "free_text", call.tool)

    def add(self, words: str, source: Source, detail: str = "") -> None:
        """Take in text from outside the journal's calls, such as a memory or a worker's report."""
        folded, place = text.fold(words), Place(source, detail)
        self.exposed |= source == "free_text"
        self._index.add(text.keys(folded), place)
        self._figures(folded, place)
        if source == "user":
            for number in spelled_numbers(folded):
                self._index.add([("number", spell(number))], place)
                self._sums.count(number, place)

    def trace(self, tool: Tool, args: dict[str, Any]) -> tuple[Origin, ...]:
        """Where each leaf of a call's validated arguments came from."""
        fixed = set(tracing.fixed_values(tool.parameters.schema))
        return tuple(
            Origin(argument=leaf.path, value=leaf.value, source="instructions", detail="the schema")
            if (leaf.name, str(leaf.value)) in fixed
            else tracing.trace(leaf, self._index, self._sums, self.exposed)
            for leaf in leaves(args)
        )

    def unfounded(self, answer: str) -> list[str]:
        """The identifiers, mail addresses and links in an answer that were found nowhere."""
        folded = text.fold(answer)
        found = [*text.EMAIL.findall(folded), *filter(text.is_plain_link, text.links(folded))]
        found += text.identifiers(folded)
        unknown = [value for value in dict.fromkeys(found) if not self._seen(value)]
        return [_as_written(value, answer) for value in unknown[:20]]

    def _seen(self, value: str) -> bool:
        key = text.whole(value)
        spellings = [key, text.host(key)] if key[0] == "link" else [key, ("number", key[1])]
        return any(self._index[k].trust or k in self._mentioned for k in spellings)

    def _edited(self, request: Any, changes: dict[str, Any]) -> None:
        """Only what the person changed is theirs; a client may send the rest back as it was."""
        before = {(leaf.name, str(leaf.value)) for leaf in leaves(request.args)}
        for leaf in leaves(changes):
            if leaf.path.split(".")[0] in changes and (leaf.name, str(leaf.value)) not in before:
                self.add(str(leaf.value), "user", "an edit")
        if call := self._calls.get(request.call):
            self._calls[call.id] = call.model_copy(update={"args": request.args | changes})

    def _answered(self, tool: Tool, args: dict[str, Any], result: Result) -> None:
        given = {key for leaf in leaves(args) for key in _keys_of(leaf.value)}
        if tool.writes and not (result.error and result.error.kind in _NOTHING_HAPPENED):
            self._index.wrote(given)
        if result.error:
            message = text.fold(f"{result.error.message} {result.error.hint}")
            self._mentioned |= text.keys(message) | given
            self.exposed |= tool.returns != "records" and _quotes(tool, message)
            return
        self._mentioned |= given
        ceiling = self._ceiling(tool, args)
        prices: dict[str, list[Decimal]] = defaultdict(list)
        known: dict[str, set[text.Key]] = {}
        for field in results.fields(tool, args, result.data):
            self.exposed |= field.free
            source = least([Place("free_text") if field.free else RESULT, ceiling]).source
            place, meaning = Place(source, field.path), names.meaning(field.name)
            if field.value not in known:
                known[field.value] = text.keys(field.value) - given
            keys = known[field.value]
            if meaning in ("id", "address") and not field.free:
                keys = {key for key in keys if key[0] != "number"}
            self._index.add(keys, place)
            if source == "nowhere":
                self._mentioned |= keys
            if not NUMERAL.fullmatch(field.value):
                self._figures(field.value, place)
            elif meaning == "money" or (not field.name and field.path == tool.name):
                number = Decimal(field.value)
                self._sums.amount(number, self._index["number", spell(number)])
                prices[field.path].append(number)
            elif names.counts(field.name):
                self._sums.count(Decimal(field.value), place)
        for path, listed in prices.items():
            weakest = least(self._index["number", spell(number)] for number in listed)
            self._sums.prices(tuple(listed), Place(least([weakest, RESULT]).source, path))

    def _ceiling(self, tool: Tool, args: dict[str, Any]) -> Place:
        """The most that a result can be trusted: if it is computed, as its weakest input."""
        inputs = results.inputs(tool, args)
        if inputs is None:
            return RESULT
        places = [self._index[key] for value in inputs for key in text.literals(value)]
        figures = [number for value in inputs for number, _ in numbers(DATE.sub(" ", value))]
        for number in figures[:100]:
            seen = self._index["number", spell(number)]
            if number not in _CONSTANTS or seen.trust >= RESULT.trust:
                places.append(seen if seen.trust else self._sums.explain(number))
        if not places and not any(re.search("[a-z]", value) for value in inputs):
            return NOWHERE
        return least([*places, RESULT])

    def _figures(self, folded: str, place: Place) -> None:
        if not re.search("[0-9]", folded):
            return
        for number, unit in numbers(DATE.sub(" ", folded)):
            seen = least([place, self._index["number", spell(number)]])
            if unit == "%":
                self._sums.percent(number, seen)
            elif unit == "$" or number % 1:
                self._sums.amount(number, seen)
            elif place.source == "user" and number < 100_000:
                (self._sums.count if number <= 12 else self._sums.amount)(number, seen)


_NOTHING_HAPPENED = ("arguments", "permission", "transient", "business")


def _keys_of(value: Any) -> set[text.Key]:
    parts = [value, *(leaf.value for leaf in leaves(parsed(value)))]
    return {key for part in set(map(str, parts)) for key in text.keys(text.fold(part))}


def _quotes(tool: Tool, message: str) -> bool:
    """An error that may carry someone else's words, as an error page does."""
    long = len(message) > _ERROR_CHARS
    return long or tool.returns == "free_text" or any(text.addresses(message))


def _as_written(folded: str, answer: str) -> str:
    found = re.search(re.escape(folded), answer, re.IGNORECASE)
    return found[0] if found else folded
