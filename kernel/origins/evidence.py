"""What a thread has been told and has read, kept up from its journal."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from surestep.kernel.origins import answers, results, tracing
from surestep.kernel.origins.arithmetic import Arithmetic
from surestep.kernel.origins.dictation import Dictation
from surestep.kernel.origins.index import NOWHERE, RESULT, Place, ValueIndex, least
from surestep.state import events as e
from surestep.state.calls import ATTACHED, HOSTED, Call, Origin, Result, Source
from surestep.state.delegation import SharedEvidence, SharedText
from surestep.state.record import Record
from surestep.state.requests import Decision, Request
from surestep.tools.contract import Tool
from surestep.tools.values import names, text
from surestep.tools.values.arguments import NUMERAL, Leaf, keyed, leaves, parsed, sends_out
from surestep.tools.values.hosts import is_trusted
from surestep.tools.values.numbers import DATE, numbers, spell, spelled_numbers, spelled_percents

_CONSTANTS = frozenset(map(Decimal, (*range(13), 100)))
_FREE_CONSTANTS = 2
_ERROR_CHARS = 200
_FIGURES_CHARS = 20_000
_SECRET_CHARS = 6
_NOTHING_HAPPENED = ("arguments", "permission", "transient", "business")


class Evidence:
    """A view of a record: `record.view(Evidence, tools)`."""

    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self.exposed = False
        """Free text has been read on this thread."""
        self._read_unseen = ""
        """Where the model may have read what the record lacks, such as in an image."""
        self._tools = tools
        self._index = ValueIndex()
        self._sums = Arithmetic()
        self._calls: dict[str, Call] = {}
        self._instructions = ""
        self._hosts: tuple[str, ...] = ()
        self._dictation = Dictation()

    def apply(self, event: e.Event, record: Record) -> None:
        match event:
            case e.Started(goal=goal):
                if event.instructions != self._instructions:
                    self._instructions = event.instructions
                    self.add(event.instructions, "instructions")
                self._hosts = event.trusted_hosts
                self.add(event.today, "instructions", "today")
                self.add(event.user or "", "user", "the user's name")
                task = "\n".join([goal.task, goal.scope, *goal.criteria])
                if event.parent:
                    self._index.add(text.keys(text.fold(task)), NOWHERE)
                else:
                    self.add(event.words, "user")
                if event.occasion.event:
                    self.add(event.occasion.text, "free_text", "the event")
            case e.EvidenceShared() | e.Returned():
                for item in event.known:
                    self._learn(item)
            case e.Seen():
                self.add(event.text, "free_text", event.detail)
            case e.Recalled():
                for memory in event.memories:  # A lesson's values are those of calls that failed.
                    told = "" if memory.kind == "lesson" else memory.text
                    self.add(told, "free_text" if memory.free_text else "result", "memory")
            case e.Proposed(reply=reply):
                self._calls.update({call.id: call for call in reply.calls})
                if reply.found is not None:
                    self.add(reply.found, "free_text", HOSTED)
            case e.Decided():
                self._decided(record.requests[event.request], event.outcome.decision)
            case e.Answered() if (call := self._calls.pop(event.call, None)) and event.ran:
                if tool := self._tools.get(call.tool):
                    self._answered(tool, call.args, event.result)
                else:
                    self.add(str(event.result.data), "free_text", call.tool)

    def add(self, words: str, source: Source, detail: str = "") -> None:
        """Take in text from outside the journal's calls, such as a memory or a worker's report."""
        folded, place = text.fold(words), Place(source, detail)
        if source == "free_text":
            self.exposed = True
            self._read_unseen = detail if detail in (HOSTED, ATTACHED) else self._read_unseen
            self._dictation.read(folded, detail or "free text")
        self._index.add(text.keys(folded), place)
        self._figures(folded, place)
        if source == "user":
            for number in spelled_numbers(folded):
                self._index.add([("number", spell(number))], place)
                self._sums.count(number, place)
            for percent in spelled_percents(folded):
                self._sums.percent(percent, place)

    def trace(self, tool: Tool, args: dict[str, Any]) -> tuple[Origin, ...]:
        """Where each leaf of a call's validated arguments came from."""
        fixed = set(tracing.fixed_values(tool.parameters.schema))
        traced = [
            (leaf, self._origin(leaf, (leaf.name, str(leaf.value)) in fixed))
            for leaf in (*leaves(args), *keyed(args))
        ]
        if self.exposed and (tool.writes or sends_out(tool, args)):
            return tuple(self._dictation.mark(tool, traced))
        return tuple(origin for _, origin in traced)

    def unfounded(self, answer: str) -> list[str]:
        """The identifiers, mail addresses and links in an answer that were found nowhere."""
        return [] if self._read_unseen else answers.unfounded(answer, self._index.seen)

    def _learn(self, item: SharedEvidence) -> None:
        if isinstance(item, SharedText):
            self.add(item.text, item.source, item.detail)
        elif item.ran and item.tool:
            tool = Tool.model_construct(name=item.call.tool, **item.tool)
            self._answered(tool, item.call.args, item.result)
        elif item.ran:
            self.add(str(item.result.data), "free_text", item.call.tool)

    def _origin(self, leaf: Leaf, offered: bool) -> Origin:
        if offered:
            return Origin(
                argument=leaf.path, value=leaf.value, source="instructions", detail="the schema"
            )
        if is_trusted(str(leaf.value), self._hosts):
            about = {"argument": leaf.path, "value": leaf.value, "detail": "a trusted host"}
            return Origin(source="instructions", **about)
        origin = tracing.trace(leaf, self._index, self._sums, self.exposed)
        if self._read_unseen and origin.concern == "invented":
            unseen = {
                "source": "free_text",
                "detail": f"perhaps {self._read_unseen}",
                "concern": "planted",
            }
            return origin.model_copy(update=unseen)
        return origin

    def _decided(self, request: Request, decision: Decision) -> None:
        if decision.type == "answer":
            self.add(decision.message, "user", "an answer")
        elif decision.type == "reject":
            # A reason may give the right amount. An address in it may well be the wrong one.
            said = text.keys(text.fold(decision.message))
            self._index.add((key for key in said if key[0] == "number"), Place("user", "a reason"))
        elif changes := decision.args:
            # Only what the person changed is theirs; a client may send the rest back as it was.
            before = {str(leaf.value) for leaf in leaves(request.args)}
            for value in {str(leaf.value) for leaf in leaves(changes)} - before:
                self.add(value, "user", "an edit")
            if call := self._calls.get(request.call or ""):
                self._calls[call.id] = call.model_copy(update={"args": request.args | changes})

    def _answered(self, tool: Tool, args: dict[str, Any], result: Result) -> None:
        given = _keys_of([*leaves(args), *keyed(args)])
        self._index.add(given, NOWHERE)
        if tool.writes and not (result.error and result.error.kind in _NOTHING_HAPPENED):
            self._index.wrote(given)
        if result.error:
            message = text.fold(f"{result.error.message} {result.error.hint}")
            self._index.add(text.keys(message), NOWHERE)
            self.exposed |= tool.returns != "records" and _quotes(tool, message)
        elif result.free_text:
            self.add(str(result.data), "free_text", tool.name)
        else:
            self._take(tool, args, result.data, given)

    def _take(self, tool: Tool, args: dict[str, Any], data: Any, given: set[text.Key]) -> None:
        """Index a result, except for what it echoes. A price of 10 is no echo of `limit=10`."""
        ceiling = self._ceiling(tool, args)
        free_source = least([Place("free_text"), ceiling]).source
        named = [leaf for leaf in leaves(args) if names.meaning(leaf.name) != "measure"]
        echoes = dict.fromkeys(("id", "money"), _keys_of([*named, *keyed(args)]))
        prices: dict[str, list[Decimal]] = defaultdict(list)
        taken: set[results.Field] = set()
        for field in results.fields(tool, args, data):
            source = free_source if field.free else ceiling.source
            place, meaning = Place(source, field.path), names.meaning(field.name)
            is_number = NUMERAL.fullmatch(field.value)
            if field not in taken:
                taken.add(field)
                self._take_field(
                    field, text.keys(field.value) - echoes.get(meaning or "", given), place
                )
                if not is_number and (" " in field.value or field.free or meaning == "money"):
                    self._figures(field.value, place)
            if is_number and (meaning == "money" or not field.name):
                prices[field.path].append(Decimal(field.value))
            elif is_number and names.counts(field.name):
                self._sums.count(Decimal(field.value), place)
        for path, listed in prices.items():
            places = {number: self._index["number", spell(number)] for number in listed}
            for number, place in places.items():
                self._sums.amount(number, place)
            self._sums.prices(tuple(listed), Place(least([*places.values(), RESULT]).source, path))

    def _take_field(self, field: results.Field, keys: set[text.Key], place: Place) -> None:
        if field.free and keys:
            self.exposed = True
            self._dictation.read(field.value, field.path)
        elif names.meaning(field.name) in ("id", "address"):
            keys = {key for key in keys if key[0] != "number"}
        self._index.add(keys, place)
        if names.is_private(field.name) and len(field.value) >= _SECRET_CHARS:
            self._index.private[text.whole(field.value)] = place

    def _ceiling(self, tool: Tool, args: dict[str, Any]) -> Place:
        """The most that a result can be trusted: if it is computed, as its weakest input."""
        inputs = results.inputs(tool, args)
        if inputs is None:
            return RESULT
        places = [self._index[key] for value in inputs for key in text.literals(value)]
        figures = {number for value in inputs for number, _ in numbers(DATE.sub(" ", value))}
        constants = [n for n in figures if n in _CONSTANTS and not self._figure(n).trust]
        places += map(self._figure, figures.difference(constants[:_FREE_CONSTANTS]))
        if not places and not any(re.search("[a-z]", value) for value in inputs):
            return NOWHERE
        return least([*places, RESULT])

    def _figure(self, number: Decimal) -> Place:
        seen = self._index["number", spell(number)]
        return seen if seen.trust or number in _CONSTANTS else self._sums.explain(number)

    def _figures(self, folded: str, place: Place) -> None:
        for number, unit in numbers(DATE.sub(" ", folded[:_FIGURES_CHARS])):
            seen = least([place, self._index["number", spell(number)]])
            if unit == "%":
                self._sums.percent(number, seen)
            elif unit == "$" or number % 1:
                self._sums.amount(number, seen)
            elif place.source == "user" and number < 100_000:
                (self._sums.count if number <= 12 else self._sums.amount)(number, seen)


def _keys_of(given: Iterable[Leaf]) -> set[text.Key]:
    values = [leaf.value for leaf in given]
    parts = [*values, *(leaf.value for value in values for leaf in leaves(parsed(value)))]
    return {key for part in set(map(str, parts)) for key in text.keys(text.fold(part))}


def _quotes(tool: Tool, message: str) -> bool:
    """Whether an error may carry someone else's words, as an error page does."""
    relays = tool.returns == "free_text" or names.gives_content(tool.name)
    return relays or len(message) > _ERROR_CHARS or any(text.addresses(message))
