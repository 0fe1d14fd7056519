"""Text as terms that can be compared, English and Chinese alike."""

import re
import threading
import unicodedata
from functools import lru_cache
from itertools import pairwise

import Stemmer  # type: ignore[import-not-found]

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_RUN = re.compile(rf"([{_UNSPACED}]+)|([^\W\d_{_UNSPACED}]+|\d+)")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_FILLER = frozenset(
    re.findall(
        r"\w+",
        """a about also am an and any are as at be been being but by can could d did do does for
        from had has have he her here him his how i if in into is it its just let ll m me my of on
        or our please re s she should so some t than that the their them then there these they
        this those to us ve very was we were what when where which who whom why will with would
        you your 的 了 吗 呢 吧 啊 我 你 您 是 请 把 和 在 个 一 下 这 那 有 帮 们""",
    )
)
_SLIGHT = re.compile(
    r"^(?:\d\d|no|not|don|get|like|need|want|make|use|now|all|one|tell|thank|prefer|alway|never)$"
    r"|[的了吗呢吧啊我你您是请把和在个这那们么]|可以|如何|多少|怎样|需要|喜欢|以后|现在|今天|一下|没有"
)
_stemmer = Stemmer.Stemmer("english", 0)
_stemming = threading.Lock()


def spaced(name: str) -> str:
    """`getUserName` and `get_user.name` as plain words."""
    return _HUMP.sub(" ", name).replace("_", " ").replace(".", " ")


def terms(text: str) -> list[str]:
    """Stemmed words, and the characters and pairs of scripts that are written without spaces."""
    found: list[str] = []
    for run, word in _RUN.findall(_HUMP.sub(" ", unicodedata.normalize("NFKC", text)).casefold()):
        if word and word not in _FILLER:
            found.append(_stem(word[:40]))
        found += (char for char in run if char not in _FILLER)
        found += (a + b for a, b in pairwise(run) if not {a, b} <= _FILLER)
    return found


def keywords(text: str) -> set[str]:
    """The terms that say enough for two texts that share one to be about the same thing."""
    return {t for t in terms(text) if len(t) > 1 and not _SLIGHT.search(t)}


@lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    with _stemming:
        return str(_stemmer.stemWord(word))
