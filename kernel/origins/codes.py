"""Which codes in an answer are claims about this job, and which are names that anyone knows.

`RF-5521` and `ISO-8601` are spelled alike. They differ in how the sentence uses them, and in
whether the thread has seen their like.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from surestep.tools.values import text

_MOST_CODES, _MOST_USES, _AROUND = 200, 5, 120
_SERIES = 3
"""So many codes of one shape are a system's ids. Fewer may be a family, such as SHA's."""

_NO_CODE = re.compile(
    r"(?:_.*){4}|[0-9]_[a-z]{4}"  # Words that are joined up: within_24_hours.
    r"|[0-9][ap]m\b"  # A span: 6am-12pm.
    r"|\.[0-9]{1,3}(?![0-9])|-[a-z]{3,}-(?:[0-9]-)*20[0-9]{6}$"  # A version, or a dated release.
    r"|^[a-z]{3,}-?(?:16|32|64|128|256|384|512)(?![0-9])"  # A width in bits: int64.
)
_SERIAL = re.compile(
    r"^[0-9]{11}|^(?=.*[a-z]).*[0-9]{6}|-00[0-9]+$|(?=[a-z0-9]{8})(?:[0-9]+[a-z]+){3}"
    r"|^(?!iso|iec|ieee|en|din|bs|gb|jis|rfc|cve|ora)[a-z]+-[0-9]{5}"
)
"""Too long, padded or jumbled for people to know by heart. Of five digits, only standards are."""

_LABEL = (
    r"(?:(?<![a-z])(?:id|no\.|number|ref|reference|order|ticket|receipt|invoice|tracking|shipment"
    r"|parcel|confirmation|booking|reservation|transaction|refund|voucher|coupon|incident"
    r"|(?<!this )(?<!that )(?<!any )(?<!which )case)s?(?:[ _]code)?(?![a-z])"
    r"|(?<![型符信准本])号码?|[订工运]单|收据|发票|凭证|(?:确认|取件|验证|兑换)码)"
)
_GAP = r"""[\s*_`"'“”「」(#:=|-]"""
_RECORDED = "(?:created|filed|logged|registered|booked|opened|raised)"
_NAMED = re.compile(rf"{_LABEL}{_GAP}*$")
_LINKED = re.compile(
    rf"(?:{_LABEL}{_GAP}*(?:is|was|are|will be|[是为]"
    r"|(?:is |was |has been )?\w+ed ?(?:as|under|[:(]))"
    rf"|\b{_RECORDED}(?:(?: \w+){{0,2}} (?:as|under))?){_GAP}*$"
)
_AS = re.compile(rf"(\S+) (?:as|under){_GAP}*$")
_OF_WHAT = re.compile(r" (?:for|of|on|in|with|from)(?: \S+){1,4}?(?= (?:is|was|are|will|has)\b|:)")
_PHRASE_ENDS = re.compile(r"\s*(?:$|[^\w\s]|(?:and|but|if|so|for|in|on|with|which)\b)| *\n")
_REPORTS = re.compile(r"\b(?:was|were|been|paid|sent|[a-z]{2,}ed)\b|已")


def claimed(codes: Iterable[str], answer: str, seen: Collection[text.Key]) -> Iterator[str]:
    """Those codes of a folded answer that are serial numbers, references or kin of seen ids."""
    unique = [code for code in dict.fromkeys(codes) if not _NO_CODE.search(code)]
    shapes = _by_shape(seen) if unique else {}
    for code in unique[:_MOST_CODES]:
        kin = shapes.get(_shape(text.whole(code)[1]), [])
        if _SERIAL.search(code) or any(
            _is_reference(code, before, after, seen) or _is_kin(code, kin, f"{before} {after}")
            for before, after in _uses(code, answer)
        ):
            yield code


def _uses(code: str, answer: str) -> Iterator[tuple[str, str]]:
    """What stands before and after a code in each sentence that holds it."""
    for found in islice(re.finditer(re.escape(code), answer), _MOST_USES):
        before = answer[max(found.start() - _AROUND, 0) : found.start()]
        after = answer[found.end() : found.end() + _AROUND]
        yield re.split(r"(?<!\bno)\.\s|[。!?;]", before)[-1], re.split(r"\.\s|。", after)[0]


def _is_reference(code: str, before: str, after: str, seen: Collection[text.Key]) -> bool:
    """Whether a code is given as a record's number: "ticket X", "your receipt is X", "#X"."""
    is_colour = re.fullmatch("[0-9a-f]{6}", code) and not code.isdigit()
    if _NAMED.search(before) or (before.endswith("#") and not is_colour):
        return True
    subject = _OF_WHAT.sub("", before)
    known_as = (named := _AS.search(before)) and text.whole(named[1])
    renames = bool(known_as and known_as in seen and text.is_identifier(known_as[1]))
    linked = renames or _LINKED.search(subject) or _NAMED.search(subject)
    return bool(linked and _PHRASE_ENDS.match(after))


def _is_kin(code: str, kin: list[str], sentence: str) -> bool:
    """Whether a code continues a series, or is reported on like a seen code of its shape."""
    if len(kin) >= _SERIES or any(other[:-1] == text.whole(code)[1][:-1] for other in kin):
        return True
    return bool(kin and re.search("[0-9]{4}", code) and _REPORTS.search(sentence))


def _by_shape(seen: Collection[text.Key]) -> dict[str, list[str]]:
    shapes = defaultdict(list)
    for kind, word in seen:
        if kind == "word" and not word.isalpha():
            shapes[_shape(word)].append(word)
    return shapes


def _shape(bare: str) -> str:
    """A code's pattern: `inv2001` is `inv9999` and, as one letter varies, `b2077` is `a9999`."""
    return re.sub("[0-9]", "9", re.sub("^[a-z](?=[0-9]{4})", "a", bare))
