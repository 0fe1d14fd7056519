"""When a newer statement takes the place of an older one.

Replacing wrongly loses what a user said, so these rules are narrow. Where none applies both
statements stay, and a prompt shows the newer first.
"""

import re
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from surestep.memory.topics import TOPICS, mentioned, pattern, values
from surestep.models.words import keywords, terms
from surestep.state.memories import Memory

CHANGE = pattern(
    "now|from now on|instead|any ?more|no longer|actually|these days|going forward|switch(?:ed)?"
    "|changed?|以后|今后|现在|改[成为]?|换[成为]?|不再",
    whole=True,
)
_ADDS = pattern("also|too|as well|allerg\\w*|也|还|过敏", whole=True)
_AGAINST = (
    "not|no|never|don'?t|doesn'?t|can'?t|stop(?:ped)?|quit|gave up|hates?|dislikes?|avoids?"
    "|instead of|rather than|used to|而不是|不|(?<![特分区级类性])别|讨厌|戒|以前"
)
_NEGATION = pattern(_AGAINST, whole=True)
_CLAUSE = re.compile(r"[,;:，；：、—]|\.\s|\bbut\b|但是?", re.I)
_COMPARED = re.compile(r"(\bprefers? (?!to )[^,;]{1,60}?) (?:to|over) ", re.I)
_MANNER = pattern(
    "prefer\\w*|likes?|loves?|enjoys?|wants?|always|please|use[sd]?|using|from now on|now|longer"
    "|any ?more|again|really|actually|only|rather|instead|in (?:the )?future|going forward"
    "|by default|switch\\w*|changed?|mind|remember|send|give|keep|show|make|get|book|schedule"
    "|eat|drink\\w*|user|喜欢|偏好|希望|以后|今后|现在|开始|总是|一律|默认|记住|安排"
    "|[从起都请用改成为换要再更最爱想吃喝给发只走了打过]",
    whole=True,
)
_SLOT = re.compile(
    r"^(?:\w+[,:] )?(?:(?:please |just |from now on,? )*(?:my name is|call me(?! (?:at|on|by|back"
    r"|when|if|after|before|in|instead|later|tomorrow)\b))(?P<name>)"
    r"|i(?:'ve| have)? (?:now |just )?(?:live in|moved to)(?P<home>)"
    r"|i (?:now )?work (?:at|for)(?P<employer>)"
    r"|my (?:new )?(?P<en>(?:favou?rite|preferred|default|usual) \w+|(?:\w+ )?(?:e-?mail|phone"
    r"|address|size|birthday|time ?zone)|phone number) (?:is|has changed|changed)"
    r"(?! (?:not|wrong|broken|incorrect|missing)\b)) "
    r"|^(?:以后|今后)?请?(?:叫我|称呼我|我的名字[是叫]|我叫(?![了的你]))(?P<name_>)"
    r"|^我(?:现在|已经)?(?:住在|搬到|搬去)(?P<home_>)"
    r"|^我的?新?(?P<zh>(?:最喜欢|常用|默认)的\w{1,4}?|\w{0,2}(?:邮箱|手机号|电话|地址|尺码|生日|时区))"
    r"(?:现在)?(?:是|改成|改为|换成)",
    re.I,
)
_SHAPES = {
    "mail|邮箱": "@",
    "phone|手机号|电话": r"\d(?:\W*\d){4}",
    "address|地址": r"[\d@省市区县路街村镇]|\b[A-Z][a-z]",
    "size|尺码": r"\d|(?<![a-z])X*[SML](?![a-z])|(?:small|medium|large)\W*$|[大中小均][码号]",
}
"""What must follow, lest "My address is the same as before" take the place of the address."""
_CHOICE = re.compile(r"(?:prefers?|use|with|by|via|in|at|to|as|on|[用走在到选])$")


class Stance(NamedTuple):
    wanted: str
    unwanted: str
    topics: frozenset[str]


def slot(text: str) -> str:
    """The profile key of a statement such as "My shoe size is 42"."""
    if not (found := _SLOT.search(text.replace("’", "'"))) or not found.lastgroup:
        return ""
    key = (found[found.lastgroup] or found.lastgroup.rstrip("_")).lower().replace("our", "or")
    shapes = (
        shape for names, shape in _SHAPES.items() if re.search(f"(?:{names})( number)?$", key)
    )
    return key if re.search(next(shapes, ""), text[found.end() :]) else ""


def key_of(memory: Memory) -> str:
    """The profile key that a memory fills, if it plainly fills one and says nothing else."""
    stated = memory.kind in ("preference", "fact") and not memory.tentative
    if memory.key or not stated or len(memory.text) > 200:
        return memory.key
    if (found := slot(memory.text)) or memory.kind == "fact":
        return found
    said = stance(memory.text)
    if len(said.topics) != 1:
        return ""
    [name] = said.topics
    return name if values(name, said.wanted) and not _scope(name, memory.text) else ""


def contradicts(new: Memory, old: Memory) -> bool:
    if new.tentative:
        return False
    if new.key and new.key == old.key:
        return True
    if new.kind != "preference" or old.kind != "preference":
        return False
    now, before = stance(new.text), stance(old.text)
    if before.topics and before.topics <= now.topics:
        return all(_overrules(name, new.text, old.text) for name in before.topics)
    if len(before.topics) > 1:
        return False
    named = [name for name in now.topics if _is_only(name, old.text)]
    if named and CHANGE.search(new.text):
        return _overrules(named[0], new.text, old.text)
    return (
        _covers(now.unwanted, before.wanted)
        or _covers(now.wanted, before.unwanted)
        or (not now.unwanted and not before.unwanted and _swaps(new.text, old.text))
    )


@lru_cache(maxsize=20_000)
def stance(text: str) -> Stance:
    """In each clause, what follows a negation is unwanted."""
    wanted, unwanted = [], []
    for clause in _CLAUSE.split(_COMPARED.sub(r"\1, not ", text.replace("’", "'"))):
        first, *rest = _NEGATION.split(clause)
        wanted.append(first)
        unwanted += rest
    return Stance(", ".join(wanted), ", ".join(unwanted), frozenset(mentioned(text)))


def _overrules(name: str, new: str, old: str) -> bool:
    """Both choose a value, or they speak of the same one; and they are about the same thing."""
    ours, theirs = _scope(name, new), _scope(name, old)
    if ours and not ours & theirs:
        return False
    both_choose = values(name, stance(new).wanted) and values(name, stance(old).wanted)
    return bool(both_choose and not _ADDS.search(new)) or values(name, old) <= values(name, new)


def _is_only(name: str, text: str) -> bool:
    """It names one of the topic's values, and says nothing more."""
    return bool(TOPICS[name].generic and values(name, text) and not _scope(name, text))


def _scope(name: str, text: str) -> set[str]:
    """What a choice is for, as `invoices` in "Send invoices by email"."""
    topic = TOPICS[name]
    if not topic.generic:
        return set()
    clause = next((part for part in _CLAUSE.split(text) if values(name, part)), text)
    rest = pattern(topic.values.replace(", ", "|"), True).sub(" ", clause)
    return _subject(pattern(f"(?:{topic.generic})[a-z]*").sub(" ", _NEGATION.sub(" ", rest)))


@lru_cache(maxsize=20_000)
def _subject(text: str) -> set[str]:
    rest = _MANNER.sub(" ", text)
    return keywords(rest) | {t for t in terms(rest) if re.search(f"(?<!\\w){t}(?!\\w)", rest)}


def _covers(new: str, old: str) -> bool:
    """Giving up coffee undoes "coffee with milk", but not "coffee and tea"."""
    if re.search(r"\b(?:and|or)\b|[和或]", old):
        return bool(_subject(old)) and _subject(old) <= _subject(new)
    return bool(_subject(new)) and _subject(new) <= _subject(old)


def _swaps(new: str, old: str) -> bool:
    """The same sentence with one choice changed: "Indent with tabs", "Indent with spaces"."""
    ours, theirs = _skeleton(new), _skeleton(old)
    head = _in_common(ours, theirs)
    tail = _in_common(ours[head:][::-1], theirs[head:][::-1])
    changed = [words[head : len(words) - tail] for words in (ours, theirs)]
    small = all(0 < sum(3 if w.isascii() else 1 for w in words) <= 4 for words in changed)
    frame = [*ours[:head], " ", *ours[len(ours) - tail :]]
    framed = _subject("".join(f" {w} " if w.isascii() else w for w in frame))
    chosen = CHANGE.search(new) or (head and _CHOICE.fullmatch(ours[head - 1]))
    return bool(small and framed and chosen and not _ADDS.search(new))


def _in_common(ours: list[str], theirs: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, ours, theirs)))


def _skeleton(text: str) -> list[str]:
    bare = re.sub(
        r"\b(?:always|please|i)\b|总是|一律|[请都我了吧]", " ", CHANGE.sub(" ", text.lower())
    )
    return re.findall(r"[a-z0-9]+(?:[:.][0-9]+)?|\w", bare)
