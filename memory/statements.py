"""The sentences of a user's message that are meant to last. They are kept in the user's words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from surestep.memory.conflicts import slot
from surestep.state.memories import Kind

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
