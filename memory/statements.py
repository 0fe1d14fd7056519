"""The sentences of a user's message that are meant to last, or that take back a preference.

They are kept in the user's words. A first preference is kept only if it is plainly one. Missing its
correction would leave the old one to win, so there the net is wide, and a doubtful catch is kept
as tentative.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from surestep.memory import topics
from surestep.memory.conflicts import slot
from surestep.models.words import keywords
from surestep.state.memories import Kind, Memory

_TYPED_CHARS = 1_500
_READ_CHARS = 20_000
_MOST = 10
_NOT_SHORT = r"(?<!\b[A-Z]\.)(?<!\b(?:[DM]r|Ms|St|Rd|Mt|No)\.)(?<!\b(?:Mrs|Apt|Ave|Ste|e\.g)\.)"
_STOP = (
    rf"(?<=[.!?])(?:{_NOT_SHORT}(?!(?<=[ap]\.m\.) [a-z])\s+|\s+(?=(?:I|My|Please|Thanks?)\b))"
    r"|(?<=[。！？])|\n"
)
_END = re.compile(
    rf"{_STOP}|(?<=[；;])"
    r"|,? (?:and|but|so) (?=I\b|my\b|please\b|always\b|never\b)|[，,](?=我|请?帮|另外|顺便)"
)
_LEAD = re.compile(
    r"^(?:(?:hi|hello|oh|ok|also|and|but|so|btw|by the way|fyi|actually|just so you know)\b"
    r"|其实|对了|另外|顺便|还有|你好|[\W_]){0,12}",
    re.I,
)
_REMEMBER = re.compile(
    r"(?:please )?(?:remember|keep in mind|note for the future)\b(?! (?:to|when|how|me)\b)"
    r"(?: that)?[:,]? |请?(?:帮我)?(?:记住|记一下)[:：,，]?",
    re.I,
)
_PREFERS = re.compile(
    r"\b(?:from (?:now|today|here) on|in (?:the )?future|going forward|by default|henceforth"
    r"|(?:all|any|for) (?:my )?future|my (?:\w+ )?preferences?|every time after)\b"
    r"|, (?:always|every time)\W*$"
    r"|^(?:please )?(?:always|never(?! mind| got| received))\b|^(?:please )?(?:don't|do not) ever\b"
    r"|\bI (?:(?:really|now|usually|generally|much|also|always|do) )?(?:prefer|like|love|hate"
    r"|dislike)\b(?! (?:it|this|that|these|the|your?|how|a)\b)|^I prefer the\b"
    r"|^I (?:don't|do not|no longer|can't|cannot|never) (?:like|eat|drink|fly|stand)\b"
    r"(?! (?:it|this|that|these|the|your?|how)\b)"
    r"|^I (?:always|usually) (?:want|fly|use|take|sit|book|pay|drink|eat)\b"
    r"|^I(?:'ve| have)? (?:switched to|gave up|given up|quit|stopped (?:eating|drinking))\b"
    r"|^I (?:eat|drink|use|fly) .{1,40} (?:now|again|these days)\b"
    r"|^I(?:'m| am) (?:not |no longer |now |also )?(?:an? )?(?:vegetarian|vegan|allergic)"
    r"|^我?们?(?:希望|想)?(?:以后|今后|往后)|从(?:现在|今天?)(?:开始|起|以后)"
    r"|^请?(?:总是|一律|永远|始终)|^请一直|默认[都就]?[用选发走]|^我\w{0,4}(?:一般|通常|平时)都?[坐用住喝吃选]"
    r"|(?:^|(?<=^\w\w)|(?<=^\w{4}))我(?:现在|已经|一般|通常|平时|也|还是)?(?:[更最很只不]|比较|不再|不太|改)?"
    r"(?:喜欢|偏好|习惯|讨厌|爱[吃喝])(?![这那你])|^我(?:现在|已经)?(?:不再?能?|改)[吃喝]"
    r"|^我(?:现在)?(?:吃素|是素食|改用)|^我\w{0,3}对.{1,12}过敏",
    re.I,
)
_PASSING = re.compile(
    r"[?？吗]\W*$|\b(?:this time|for now|just once|(?<!from )today|tonight|tomorrow|this one)\b"
    r"|这次|本次|暂时|(?<!从)今天|今晚|明天|这单",
    re.I,
)
_SECRET = re.compile(
    r"pass(?:word|code|phrase)|\b(?:pin|cvv|ssn|token|secret|api.?key|sk-\w+)\b|密码|验证码|密钥|身份证"
    r"|(?:\d[ -]?){14}",
    re.I,
)
_QUOTATION = re.compile(r"```.*?(?:```|\Z)|[\"“「][^\"“”「」]{25,}[\"”」]|^>[^\n]*", re.S | re.M)
_PASTE = re.compile(
    r"^-{3,}|^(?:from|subject|发件人|主题)[:：]"
    r"|(?:wrote|writes|says|said|translate|summari[sz]e|proofread|rewrite|this|following|e-?mail"
    r"|message|说|写道|翻译|总结|润色|如下|以下)[^\n.。:：]{0,30}[:：]"
    r"|^(?:please |请|帮我)*(?:translate|summari[sz]e|proofread|rewrite|翻译|总结|润色)",
    re.I | re.M,
)
_HABITS = set("吃喝住坐穿听叫甜辣酸咸")
"""Words of one character, which is too short for a keyword."""
_LASTING = topics.pattern(
    "any ?more|no longer|no more|these days|nowadays|changed my mind|for good|stop \\w+ing"
    "|不[想要用]?再|别再|改主意|(?:以后|今后|往后|现在)(?:都|改|只|不|别)",
    whole=True,
)
_TURNS = topics.pattern(
    "now|instead|rather|actually|again|lately|recently|better|turns? out|after all|used to"
    "|(?:switch|chang|start|stopp|mov|relocat)(?:e?d|ing)|change my|switch|forget|gone|given up"
    "|tired of|sick of|not|\\w+n't|cannot|never|现在|最近|已经|其实|还是|开始|[改换搬戒腻不]"
    "|(?<![特分区级类性])别(?!的)",
    whole=True,
)
_TELLS = topics.pattern(
    "I|we|is|are|should|works?|whenever|(?<!\\w)我|[要只太了吧都是]", whole=True
)
_ONE_CASE = re.compile(
    r"\b(?:this|that|these(?! days)|those|order|booking)\b|[a-z]-?\d{3}|\d{5}|[这那][^样么]|订单",
    re.I,
)
_ERRAND = re.compile(
    r"^(?:please|can|could|would|will|what|when|where|which|who|why|how|is|are|did)\b"
    r"|\bI(?:'d like| need| want) (?:you|an?|to (?!\w+ every))\b"
    r"|帮我|麻烦|^请|^给我|^我[想要]|一[下张份]|什么|怎么|哪",
    re.I,
)


class Statement(NamedTuple):
    kind: Kind
    text: str
    own: bool
    """False where the user may have pasted someone else's words."""
    tentative: bool = False


def statements(message: str) -> list[Statement]:
    """Questions, wishes for this once, quotations and secrets are left out."""
    typed, pasted = _parted(message)
    return [*_found(typed, True), *_found(pasted, False)][:_MOST]


def own_sentences(message: str) -> Iterator[str]:
    """Whole sentences that the user typed, less those that are never kept."""
    return filter(_may_be_kept, map(str.strip, re.split(_STOP, _parted(message)[0])))


def _parted(message: str) -> tuple[str, str]:
    text = _QUOTATION.sub("\n", message[:_READ_CHARS].replace("’", "'"))
    paste = _PASTE.search(text)
    cut = 0 if len(message) > _TYPED_CHARS else paste.start() if paste else len(text)
    return text[:cut], text[cut:]


def _may_be_kept(sentence: str) -> bool:
    return len(sentence) <= 300 and not _PASSING.search(sentence) and not _SECRET.search(sentence)


def _found(text: str, own: bool) -> Iterator[Statement]:
    for part in _END.split(text):
        sentence = _LEAD.sub("", part.strip()).rstrip(" ;；")
        if not _may_be_kept(sentence):
            continue
        if asked := _REMEMBER.match(sentence):
            sentence = sentence[asked.end() :].strip()
        if _PREFERS.search(sentence):
            yield Statement("preference", sentence, own)
        elif (asked and len(sentence) > 3) or slot(sentence):
            yield Statement("fact", sentence, own)


def corrections(
    message: str, plain: Sequence[Statement], known: Sequence[Memory]
) -> Iterator[Statement]:
    """The sentences that bear on a known preference, and hold none of the plain statements."""
    firm = [old for old in known if not old.tentative]
    for text in own_sentences(message) if firm else ():
        touched = [old for old in firm if touches(text, old)]
        if not touched or any(said.text in text for said in plain):
            continue
        if _LASTING.search(text):
            yield Statement("preference", text, own=True, tentative=bool(_ONE_CASE.search(text)))
        elif not _ERRAND.search(text) and not _ONE_CASE.search(text):
            rival = any(topics.differ(text, old) for old in touched)
            if rival or turns(text) or _TELLS.search(text):
                yield Statement("preference", text, own=True, tentative=True)


def touches(text: str, old: Memory) -> bool:
    """It shares a word with the old statement, or speaks of its topic."""
    ours, theirs, names = _words(text), _words(str(old)), topics.of(old)
    if ours & theirs or any(topics.is_named(name, text) for name in names):
        return True
    akin = {word[:4] for word in ours} & {word[:4] for word in theirs}
    return turns(text) and bool(akin or any(topics.is_about(name, text) for name in names))


@lru_cache(maxsize=20_000)
def turns(text: str) -> bool:
    """It has a word of change or denial."""
    return bool(_TURNS.search(text) or _LASTING.search(text))


@lru_cache(maxsize=20_000)
def _words(text: str) -> set[str]:
    return keywords(text) | _HABITS & set(text)
