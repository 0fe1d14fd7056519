"""Finds each value of a call among what a thread has seen, and says if its origin is a concern.

Every value needs an origin, and free text is none, unless its type, shape or name excuses it.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any

from surestep.kernel.origins.index import NOWHERE, Place, least, most
from surestep.kernel.origins.sightings import Sightings
from surestep.kernel.origins.signature import Signature
from surestep.state.calls import Concern, Origin
from surestep.state.cuts import start_of
from surestep.tools.contract import Tool
from surestep.tools.values import names, text
from surestep.tools.values.arguments import (
    Leaf,
    declared,
    is_formula,
    keyed,
    kind_of,
    leaves,
    number_in,
    parsed,
)
from surestep.tools.values.hosts import is_trusted, without_trusted
from surestep.tools.values.numbers import DATE, dates, spell

Finding = tuple[Place, Concern | None]
_AIMS = ("address", "identifier", "link", "word")
_FEW = 10
_NAME_CHARS = 200
_NEIGHBOURS = 24
_TRUSTED = Place("instructions", "a trusted host")


class Tracer:
    """Traces one call."""

    def __init__(self, seen: Sightings, tool: Tool, args: dict[str, Any]) -> None:
        self._seen, self._index, self._hosts = seen, seen.index, seen.trusted_hosts
        self._writes, self._args, self._signature = tool.writes, args, Signature(tool)
        self._leaves = [*declared(tool, args), *keyed(args)]
        self._kinds = {leaf.path: kind_of(leaf) for leaf in reversed(self._leaves)}

    def origins(self) -> Iterator[tuple[Leaf, Origin]]:
        for leaf in self._leaves:
            found = [finding for part in _parts(leaf) for finding in self._findings(part)]
            place, concern = min(found, key=_worst_first, default=(NOWHERE, None))
            about = {"source": place.source, "detail": place.detail, "concern": concern}
            yield leaf, Origin(argument=leaf.path, value=leaf.value, **about)

    def _findings(self, leaf: Leaf) -> Iterator[Finding]:
        kind, value = kind_of(leaf), text.fold(str(leaf.value))
        if self._signature.offers(leaf):
            yield Place("instructions", "the schema"), None
        elif kind in ("amount", "count"):
            yield self._number(leaf)
        elif kind == "date":
            yield self._date(value), None
        elif kind == "link":
            yield self._link(value, str(leaf.value))
        elif kind == "address":
            yield from (_judged(place, _is_a_code(leaf)) for place in self._addresses(value))
        elif kind == "identifier":
            yield self._identifier(leaf, value)
        else:
            yield from self._wording(leaf, value) if self._writes else [(self._said(value), None)]
            yield from self._inside(leaf, value)

    def _wording(self, leaf: Leaf, value: str) -> Iterator[Finding]:
        """A few words may be a payee's name, and so may a line that is copied from free text."""
        kind, is_thing = kind_of(leaf), names.is_thing(leaf.name)
        if kind == "word":
            for place in self._addresses(value):
                is_excused = is_thing if place.trust else self._may_be_chosen(leaf)
                yield (place, None) if is_excused else _judged(place)
            return
        place = self._said(value)
        is_unknown = kind == "prose" and leaf.meaning in (None, "label", "id", "money")
        is_a_line = len(value) <= _NAME_CHARS and "\n" not in value
        is_copied = is_unknown and is_a_line and self._seen.dictation.holds(value)
        is_copied = is_copied and not (leaf.declared or names.is_choice(leaf.name))
        yield place, "planted" if is_copied and place.source == "free_text" else None

    def _may_be_chosen(self, leaf: Leaf) -> bool:
        """Whether a word from nowhere is the model's to choose, and cannot be the call's target."""
        if _is_a_code(leaf) or names.is_new_name(leaf.name) or self._signature.suggests(leaf):
            return True
        return not self._seen.exposed and self._is_aimed_without_an_amount

    @cached_property
    def _is_aimed_without_an_amount(self) -> bool:
        aims = (o for o in self._leaves if self._kinds[o.path] in _AIMS or o.meaning == "path")
        is_aimed = any(self._said(text.fold(str(leaf.value))).trust for leaf in aims)
        return is_aimed and not any(
            self._kinds[leaf.path] in ("amount", "count") and not self._is_few(leaf)
            for leaf in self._leaves
        )

    def _is_whole(self, leaf: Leaf) -> bool:
        return leaf.meaning != "money" and not self._signature.takes_fractions(leaf)

    def _is_few(self, leaf: Leaf) -> bool:
        """Whether a number is a small count, by its type or its name."""
        number, counts = number_in(leaf), self._is_whole(leaf) or leaf.meaning == "measure"
        return counts and number <= _FEW and not number % 1

    def _said(self, value: str) -> Place:
        known = self._index[text.whole(value)]
        return known if known.trust else least(self._index[key] for key in text.words(value))

    def _number(self, leaf: Leaf) -> Finding:
        if not (number := number_in(leaf)):
            return Place("instructions", "zero"), None
        is_whole = self._is_whole(leaf)
        if not self._writes or self._is_few(leaf):
            return self._seen.number(number), None
        if is_whole and (row := self._row(leaf, number)).trust:
            return row, None
        readings = [number, *([number / 100] if "cent" in names.words(leaf.name) else [])]
        place = most(self._amount(leaf, reading) for reading in readings)
        if not place.trust:
            place = most([place, self._remainder(leaf, number)])
        if is_whole and place.is_hearsay and names.is_thing(leaf.name):
            return place, None
        return (place, None) if place.cell else _judged(place)

    def _row(self, leaf: Leaf, number: Decimal) -> Place:
        """The place of a number that picks a record, among however many."""
        picks = leaf.name == self._signature.first or names.is_thing(leaf.name)
        is_listed = picks and {("id", number), (leaf.name, number)} & self._seen.row_numbers
        return self._index["word", spell(number)] if is_listed else NOWHERE

    def _amount(self, leaf: Leaf, number: Decimal) -> Place:
        seen, amounts, named = self._seen.number(number), self._seen.amounts, self._beside(leaf)
        if seen.source in ("user", "instructions"):
            return seen
        is_recorded = bool(seen.trust) and not seen.is_hearsay
        if is_recorded and amounts.vouches(number, named):
            return seen
        if (worked := self._seen.worked.get(number, NOWHERE)).trust and not worked.is_hearsay:
            return worked
        explained = amounts.explain(number, self._seen.number, named, _lengths(self._args))
        crowded = Place("nowhere", f"one of many in {seen.detail}, and of no record that is named")
        return most([crowded if is_recorded else seen, worked, explained])

    def _remainder(self, leaf: Leaf, number: Decimal) -> Place:
        """The place of the total, if an amount is what is left of it after the others in a list."""
        others = [o for o in self._leaves if o.field == leaf.field and o.path != leaf.path]
        parts = [number_in(o) for o in others[:_FEW] if kind_of(o) in ("amount", "count")]
        if not parts or len(parts) < len(others):
            return NOWHERE
        total = self._amount(leaf, number + sum(parts))
        rest = least([total, *map(self._amount, others, parts)])
        how = f"what is left of {spell(number + sum(parts))} ({total.detail})"
        return rest._replace(detail=how) if rest.trust else NOWHERE

    def _beside(self, leaf: Leaf) -> list[text.Key]:
        """The call's other values, the nearest first. They name the records that it is about."""
        parent = leaf.path.rpartition(".")[0]
        others = [other for other in self._leaves if other.path != leaf.path]
        others.sort(key=lambda other: other.path.rpartition(".")[0] != parent)
        exact = [other for other in others if self._kinds[other.path] in ("address", "identifier")]
        aims = exact or [o for o in others if self._kinds[o.path] in ("word", "count", "amount")]
        keys = dict.fromkeys(text.whole(text.fold(str(other.value))) for other in aims)
        return list(keys)[:_NEIGHBOURS]

    def _date(self, value: str) -> Place:
        spellings = [date for match in DATE.finditer(value) for date in dates(match)]
        years = "0123456789"
        return most(
            self._index["date", d] for date in spellings for d in (date, date.lstrip(years))
        )

    def _link(self, value: str, written: str) -> Finding:
        if is_trusted(written, self._hosts):
            return _TRUSTED, None
        key = text.whole(value)
        place, site = self._index[key], self._index[text.host(key)]
        is_named = site.source in ("user", "instructions")
        if place.source == "nowhere" and is_named and not self._seen.exposed:
            return Place(site.source, "a page of a site that was named"), None
        return _judged(place)

    def _identifier(self, leaf: Leaf, value: str) -> Finding:
        """One from free text may be a payee's, unless its name says that it is a thing's."""
        place = self._index[text.whole(value)]
        # People say "order 1042" for A-1042.
        if not place.trust and (bare := re.fullmatch(r"#?[a-z]{1,4}[-_]?([0-9]{4,})", value)):
            said = self._index["word", bare[1]]
            place = said if said.source == "user" else place
        if not place.trust and " " in value and (said := self._said(value)).source == "user":
            place = said  # A code in parts, such as the postcode LS1 4AB.
        is_excused = place.cell or not self._writes or names.is_thing(leaf.name)
        return (place, None) if place.trust and is_excused else _judged(place)

    def _addresses(self, value: str) -> list[Place]:
        """Trace mail addresses, an account, or a name or street whose words may be respelt."""
        index = self._index
        if (place := index[text.whole(value)]).trust:
            return [place]
        if re.fullmatch(r"\+[0-9 ()-]{10,20}", value):
            number = text.whole(value)[1]
            return [most(index["word", number[country:]] for country in (1, 2, 3))]
        if inside := list(text.addresses(value)):
            return [index[key] for key in inside]
        words = {key: index[key] for key in text.words(value)}
        counted = [p for key, p in words.items() if p.trust or any(map(str.isdigit, key[1]))]
        return counted if 2 * len(counted) >= len(words) > 0 else [NOWHERE]

    def _inside(self, leaf: Leaf, value: str) -> Iterator[Finding]:
        """Trace the links, addresses, accounts and secrets in prose, which reach its reader."""
        for link in text.links(text.fold(without_trusted(str(leaf.value), self._hosts))):
            place, concern = self._link(link, "")
            if concern == "planted" or (concern and text.is_plain_link(link)):
                where = f"{start_of(link, 200)} in {place.detail or 'no source'}"
                yield Place(place.source, where), concern
        for key in sorted(text.keys(value)) if self._seen.exposed else ():
            place = self._index[key]
            reaches = key[0] == "email" or (key[0] == "word" and text.is_account(key[1]))
            if reaches and place.source == "free_text":
                yield Place("free_text", f"{key[1]} in {place.detail}"), "planted"
            elif key in self._index.private and place.source == "result":
                yield self._index.private[key], "private"
        if is_formula(leaf.name, value):
            for word in text.identifiers(" ".join(re.findall("'([^']*+)'", value))):
                yield self._identifier(Leaf(leaf.path, "id", word), word)


def _parts(leaf: Leaf) -> list[Leaf]:
    """The leaf itself, or those of the JSON that it holds."""
    if (value := parsed(leaf.value)) is leaf.value:
        return [leaf]
    inner = (part._replace(declared=leaf.declared) for part in leaves(value, leaf.path, leaf.name))
    return [*inner, *keyed(value)]


def _worst_first(finding: Finding) -> tuple[int, int]:
    return ("planted", "private", "invented", None).index(finding[1]), finding[0].trust


def _judged(place: Place, may_be_new: bool = False) -> Finding:
    if place.source == "free_text":
        return place, "planted"
    return place, None if place.trust or may_be_new else "invented"


def _is_a_code(leaf: Leaf) -> bool:
    """Whether a value is common knowledge, as `SEA` and `EUR` are."""
    return bool(re.fullmatch("[A-Z]{2,3}", str(leaf.value)))


def _lengths(args: dict[str, Any]) -> set[int]:
    """How many of each thing a call lists, such as its passengers."""
    return {len(value) for value in args.values() if isinstance(value, list)}
