"""Takes in what a thread is told and reads: each value, with how far its place can be trusted."""

import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cache
from typing import Any

from surestep.kernel.origins import results
from surestep.kernel.origins.amounts import Amounts, Figure, Position
from surestep.kernel.origins.dictation import Dictation
from surestep.kernel.origins.index import NOWHERE, RESULT, Place, ValueIndex, least, made_of, most
from surestep.kernel.origins.working import workings
from surestep.state.calls import Call, Result, Source
from surestep.tools.contract import Tool
from surestep.tools.values import names, text
from surestep.tools.values.arguments import (
    Leaf,
    declared,
    keyed,
    kind_of,
    leaves,
    parsed,
    sends_out,
)
from surestep.tools.values.numbers import DATE, numbers, spell, spelled_numbers, spelled_percents

_CONSTANTS = frozenset(map(Decimal, (*range(13), 24, 60, 100, 365, 1000, 1024)))
_FREE_CONSTANTS = 2
_COUNT = 12
_ERROR_CHARS = 200
_FIGURES_CHARS = 20_000
_SECRET_CHARS, _CARD_CHARS = 6, 15
_NOTHING_HAPPENED = ("arguments", "permission", "transient", "business")


class Sightings:
    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self.exposed = False
        """Free text has been read."""
        self.index = ValueIndex()
        self.amounts = Amounts()
        self.dictation = Dictation()
        self.worked: dict[Decimal, Place] = {}
        """The results of the sums that the model has written out."""
        self.row_numbers: set[tuple[str, Decimal]] = set()
        """Each whole number in a record, with its field's name, or `id` for any kind of id."""
        self.trusted_hosts: tuple[str, ...] = ()
        self._tools = tools

    def number(self, number: Decimal) -> Place:
        """Where a number was seen, among however many others."""
        return self.index["number", spell(number)]

    def hear(self, words: str, place: Place) -> None:
        folded = text.fold(words)
        self.index.add(text.keys(folded), place)
        if place.source == "free_text":
            self._expose(folded, place.detail or "free text")
        elif place.source == "result":
            self.amounts.read([(("",), figure) for figure in self._figures(folded, place)])
        elif place.trust:
            self._told(folded, place)

    def check_workings(self, reply: str) -> None:
        """Free text could dictate a constant, so after it each input needs an origin."""
        for working in workings(text.fold(reply)) if "=" in reply else ():
            free = 0 if self.exposed else _FREE_CONSTANTS
            place = made_of(self._inputs(working.inputs, free), working.written)
            for number in working.results:
                self._work_out(number, place)

    def read(self, tool: Tool, call: Call, result: Result) -> None:
        given = _keys_of([*leaves(call.args), *keyed(call.args)])
        self.index.add(given, NOWHERE)
        if tool.writes and not (result.error or self.exposed):
            self._name(tool, call.args)
        if tool.writes and not (result.error and result.error.kind in _NOTHING_HAPPENED):
            self.index.wrote(given)
        if result.error:
            message = text.fold(f"{result.error.message} {result.error.hint}")
            self.index.add(text.keys(message), NOWHERE)
            self.exposed |= tool.returns != "records" and _quotes(tool, message)
        elif result.free_text:
            self.hear(str(result.data), Place("free_text", tool.name))
        elif tool.returns != "records" and self._is_from_a_trusted_host(tool, call.args):
            self._take_a_trusted_page(tool, call, result.data, given)
        else:
            self._take(tool, call, result.data, given)

    def _is_from_a_trusted_host(self, tool: Tool, args: dict[str, Any]) -> bool:
        hosts = self.trusted_hosts
        return bool(hosts) and sends_out(tool, args) and not sends_out(tool, args, hosts)

    def _take_a_trusted_page(self, tool: Tool, call: Call, data: Any, given: set[text.Key]) -> None:
        """It may give orders, codes and amounts, but no payee: a redirect may have led away."""
        self.exposed, place = True, Place("free_text", tool.name, call.id, cell=True)
        for field in results.fields(tool, call.args, data):
            self.index.add(text.keys(field.value) - given, place)
            self.amounts.read(
                [((call.id,), figure) for figure in self._figures(field.value, place)]
            )

    def _name(self, tool: Tool, args: dict[str, Any]) -> None:
        """A new name that a write has given to something is that thing's from now on."""
        for leaf in declared(tool, args):
            if leaf.declared == "new_name" and kind_of(leaf) == "other":
                self.index.add([text.whole(text.fold(str(leaf.value)))], Place("result", tool.name))

    def _expose(self, folded: str, where: str) -> None:
        self.exposed = True
        self.dictation.read(folded, where)

    def _told(self, folded: str, place: Place) -> None:
        is_users = place.source == "user"
        found = list(numbers(DATE.sub(" ", folded[:_FIGURES_CHARS])))
        if is_users:
            spelled = list(spelled_numbers(folded))
            self.index.add((("number", spell(number)) for number in spelled), place)
            found += [(number, "") for number in spelled]
            found += [(percent, "%") for percent in spelled_percents(folded)]
        for number, unit in found:
            is_priced = unit == "$" or number != number.to_integral()
            if unit == "%":
                self.amounts.percent(Figure(number, place))
            else:
                figure = Figure(number, place, counts=not is_priced and number <= _COUNT)
                self.amounts.told(figure, is_operand=is_priced or (is_users and number < 100_000))

    def _take(self, tool: Tool, call: Call, data: Any, given: set[text.Key]) -> None:
        """Index a result, except for what it echoes. A price of 10 is no echo of `limit=10`."""
        inputs = results.inputs(tool, call.args, data)
        ceiling = RESULT if inputs is None else self._ceiling(inputs)
        named = [leaf for leaf in leaves(call.args) if names.meaning(leaf.name) != "measure"]
        echoes = dict.fromkeys(("id", "money"), _keys_of([*named, *keyed(call.args)]))
        for leaf in named:
            self.amounts.mention(text.whole(text.fold(str(leaf.value))), (call.id,))
        figures: list[tuple[Position, Figure]] = []
        taken: dict[object, tuple[text.Key, Sequence[Figure]]] = {}

        @cache
        def place_of(path: str, form: results.Form) -> Place:
            source: Source = "free_text" if form in ("cell", "text") else "result"
            place = least([Place(source, cell=form == "cell"), ceiling])
            return place._replace(detail=path, call=call.id)

        for field in results.fields(tool, call.args, data):
            whole, at = place_of(field.path, field.form), (call.id, *field.at)
            if (same := (field.path, field.name, field.value, field.form)) not in taken:
                echoed = echoes.get(names.meaning(field.name) or "", given)
                self._take_field(field, text.keys(field.value) - echoed, whole, tool)
                has_figures = field.form in ("value", "cell") and not whole.is_hearsay
                found = self._figures_in(field, whole) if has_figures else ()
                taken[same] = text.whole(field.value), tuple(found)
            key, own = taken[same]
            if field.form != "text" and not whole.is_hearsay:
                self.amounts.mention(key, at if not field.name else at[:-1])
            if own:
                figures += [(at, figure) for figure in own]
        self.amounts.read(figures)
        if inputs and len(figures) == 1:  # A calculator's answer keeps, as a sum does.
            self._work_out(figures[0][1].number, figures[0][1].place)

    def _work_out(self, number: Decimal, place: Place) -> None:
        self.worked[number] = most([self.worked.get(number, NOWHERE), place])

    def _take_field(
        self, field: results.Field, keys: set[text.Key], place: Place, tool: Tool
    ) -> None:
        meaning, whole = names.meaning(field.name), text.whole(field.value)
        is_free = field.form in ("phrase", "cell", "text")
        if keys and (is_free or (tool.returns != "records" and self._is_an_order(field, tool))):
            self._expose(field.value, field.path)
        if field.form in ("name", "phrase"):
            self.index.add(keys & {whole}, place)
            place = least([Place("free_text", field.path), place])
        elif field.form != "text" and meaning in ("id", "address"):
            keys = {key for key in keys if key[0] != "number"}
        self.index.add(keys, place)
        is_card = meaning != "id" and len(whole[1]) >= _CARD_CHARS and text.is_account(whole[1])
        if is_card or (names.is_private(field.name) and len(field.value) >= _SECRET_CHARS):
            self.index.private[whole] = place

    def _is_an_order(self, field: results.Field, tool: Tool) -> bool:
        """Whether what passes for a name spells out a write, as "Close Account" does."""
        if tool.writes or " " not in field.value:
            return False
        said = set(names.words(field.value))
        actions = (set(names.words(other.name)) for other in self._tools.values() if other.writes)
        return any(action and action <= said for action in actions)

    def _figures_in(self, field: results.Field, place: Place) -> list[Figure]:
        meaning = names.meaning(field.name)
        if field.value.isascii() and field.value.isdigit() and len(field.value) < 20:
            self.row_numbers.add(("id" if meaning == "id" else field.name, Decimal(field.value)))
        if meaning in ("id", "address") or not re.search(r"\d", field.value):
            return []
        counts = names.counts(field.name) or names.is_setting(field.name)
        return [f._replace(counts=counts) for f in self._figures(field.value, place)]

    def _figures(self, folded: str, place: Place) -> list[Figure]:
        found = []
        for number, unit in numbers(DATE.sub(" ", folded[:_FIGURES_CHARS])):
            seen = self.index.unfiltered(("number", spell(number)))
            figure = Figure(abs(number), least([place, seen])._replace(detail=place.detail))
            if number and figure.place.trust and not figure.place.is_hearsay:
                found.append(figure)
                if unit == "%":
                    self.amounts.percent(figure)
        return found

    def _ceiling(self, inputs: list[str]) -> Place:
        """The most that a computed result can be trusted: as its weakest input."""
        places = [self.index[key] for value in inputs for key in text.literals(value)]
        figures = {number for value in inputs for number, _ in numbers(DATE.sub(" ", value))}
        places += self._inputs(figures, _FREE_CONSTANTS)
        if not places and not any(re.search(r"[^\W\d]", value) for value in inputs):
            return NOWHERE
        return least([*places, RESULT])

    def _inputs(self, figures: Iterable[Decimal], free: int) -> list[Place]:
        """The places of a calculation's numbers, but for a few such as 2 or 100 that have none."""
        places = {n: most([self.number(n), self.worked.get(n, NOWHERE)]) for n in figures}
        constants = [n for n in places if n in _CONSTANTS and not places[n].trust]
        return [
            place if place.trust or n in _CONSTANTS else self.amounts.explain(n, self.number)
            for n, place in places.items()
            if n not in constants[:free]
        ]


def _keys_of(given: Iterable[Leaf]) -> set[text.Key]:
    values = [leaf.value for leaf in given]
    parts = [*values, *(leaf.value for value in values for leaf in leaves(parsed(value)))]
    return {key for part in set(map(str, parts)) for key in text.keys(text.fold(part))}


def _quotes(tool: Tool, message: str) -> bool:
    """Whether an error may carry someone else's words, as an error page does."""
    relays = tool.returns == "free_text" or names.gives_content(tool.name)
    return relays or len(message) > _ERROR_CHARS or any(text.addresses(message))
