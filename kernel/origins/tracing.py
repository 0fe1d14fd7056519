"""Finding one argument's value among what a thread has seen, and saying if that is a concern."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from surestep.kernel.origins.arithmetic import Arithmetic
from surestep.kernel.origins.index import NOWHERE, Place, ValueIndex, least, most
from surestep.state.calls import Concern, Origin
from surestep.state.cuts import start_of
from surestep.tools.values import names, text
from surestep.tools.values.arguments import Kind, Leaf, is_formula, keyed, kind_of, leaves, parsed
from surestep.tools.values.numbers import DATE, dates, numbers, spell

Finding = tuple[Place, Concern | None]


def trace(leaf: Leaf, index: ValueIndex, sums: Arithmetic, exposed: bool) -> Origin:
    value = parsed(leaf.value)
    inner = [*leaves(value, leaf.path, leaf.name), *keyed(value)]
    found = [finding for part in inner for finding in _findings(part, index, sums, exposed)]
    place, concern = min(found, key=_worst_first, default=(NOWHERE, None))
    return Origin(
        argument=leaf.path,
        value=leaf.value,
        source=place.source,
        detail=place.detail,
        concern=concern,
    )


def fixed_values(schema: Any) -> Iterator[tuple[str, str]]:
    """Each parameter name with a value that the schema itself offers. Examples are not offers."""

    def walk(part: Any, name: str, followed: frozenset[str]) -> Iterator[tuple[str, str]]:
        if isinstance(part, list):
            for item in part:
                yield from walk(item, name, followed)
        if not isinstance(part, dict):
            return
        offered = [*part.get("enum", ()), *(part[k] for k in ("const", "default") if k in part)]
        yield from ((leaf.name, str(leaf.value)) for leaf in leaves(offered, name=name))
        for key, inner in part.get("properties", {}).items():
            yield from walk(inner, key, followed)
        for key in ("items", "prefixItems", "anyOf", "oneOf", "allOf"):
            yield from walk(part.get(key), name, followed)
        if (ref := part.get("$ref")) and ref not in followed:
            target = schema
            for step in ref.split("/")[1:]:
                target = target.get(step) if isinstance(target, dict) else None
            yield from walk(target, name, followed | {ref})

    return walk(schema, "", frozenset())


def _worst_first(finding: Finding) -> tuple[int, int]:
    return ("planted", "private", "invented", None).index(finding[1]), finding[0].trust


def _findings(leaf: Leaf, index: ValueIndex, sums: Arithmetic, exposed: bool) -> Iterator[Finding]:
    kind, value = kind_of(leaf), text.fold(str(leaf.value))
    if kind == "amount":
        yield _judged(kind, _amount(leaf, value, index, sums))
    elif kind == "date":
        yield _date(value, index), None
    elif kind == "link":
        yield _link(value, index, exposed)
    elif kind == "address":
        # `SEA` and `EUR` are common knowledge.
        is_code = re.fullmatch("[A-Z]{2,3}", str(leaf.value))
        places = _addresses(value, index)
        yield from ((p, None) if is_code and not p.trust else _judged(kind, p) for p in places)
    elif kind == "identifier":
        yield _judged(kind, _identifier(value, index))
    else:
        known = index[text.whole(value)]
        yield known if known.trust else least(index[key] for key in text.words(value)), None
        yield from _inside(value, index, exposed)
        if is_formula(leaf.name, value):
            quoted = " ".join(re.findall("'([^']*+)'", value))
            yield from (_judged(kind, _identifier(w, index)) for w in text.identifiers(quoted))


def _judged(kind: Kind, place: Place) -> Finding:
    if place.source == "free_text" and kind in ("address", "link"):
        return place, "planted"
    return place, "invented" if place.source == "nowhere" else None


def _amount(leaf: Leaf, value: str, index: ValueIndex, sums: Arithmetic) -> Place:
    is_float = re.fullmatch(r"-?[0-9]+(\.[0-9]+)?e[+-]?[0-9]{1,3}", value)
    number = Decimal(value) if is_float else next((n for n, _ in numbers(value)), None)
    if number is None:
        return index[text.whole(value)]
    if not number:
        return Place("instructions", "zero")
    readings = [number, *([number / Decimal(100)] if "cent" in names.words(leaf.name) else [])]
    seen = most(index["number", spell(reading)] for reading in readings)
    return seen if seen.trust else most(map(sums.explain, readings))


def _date(value: str, index: ValueIndex) -> Place:
    spellings = [date for match in DATE.finditer(value) for date in dates(match)]
    return most(index["date", d] for date in spellings for d in (date, date.lstrip("0123456789")))


def _link(value: str, index: ValueIndex, exposed: bool) -> Finding:
    key = text.whole(value)
    place, site = index[key], index[text.host(key)]
    if place.source == "nowhere" and not exposed and site.source in ("user", "instructions"):
        return Place(site.source, "a page of a site that was named"), None
    return _judged("link", place)


def _identifier(value: str, index: ValueIndex) -> Place:
    place = index[text.whole(value)]
    # People say "order 1042" for A-1042.
    if not place.trust and (bare := re.fullmatch(r"#?[a-z]{1,4}[-_]?([0-9]{4,})", value)):
        said = index["word", bare[1]]
        return said if said.source == "user" else place
    return place


def _addresses(value: str, index: ValueIndex) -> list[Place]:
    """Trace mail addresses, an account, or a name or street whose words may be respelt."""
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


def _inside(value: str, index: ValueIndex, exposed: bool) -> Iterator[Finding]:
    """Trace the links, addresses, accounts and secrets in prose, which reach its reader."""
    for link in text.links(value):
        place, concern = _link(link, index, exposed)
        if concern == "planted" or (concern and text.is_plain_link(link)):
            yield (
                Place(place.source, f"{start_of(link, 200)} in {place.detail or 'no source'}"),
                concern,
            )
    for key in sorted(text.keys(value)) if exposed else ():
        place = index[key]
        reaches = key[0] == "email" or (key[0] == "word" and text.is_account(key[1]))
        if reaches and place.source == "free_text":
            yield Place("free_text", f"{key[1]} in {place.detail}"), "planted"
        elif key in index.private and place.source == "result":
            yield index.private[key], "private"
