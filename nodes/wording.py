"""What code can tell from the wording of an answer, in English and Chinese."""

import re

_ASKS = re.compile(
    r"[?？][\s*_\"'”)]*$"
    r"|\b(please|kindly|(could|can|would) you( please)?) "
    r"(provide|share|tell|give|confirm|specify)\b"
    r"|\b(I|we)(['’]ll| will)? (also |first |just )?need (your|you to|the following)\b"
    r"|\bwhat(['’]s| is) your\b|(请|麻烦|能否)[您你]?先?(提供|告诉|告知|确认)",
    re.IGNORECASE,
)
_PAST = r"(\w{1,30}[^\We]ed|agreed|freed|been|done|made|sent|paid|set|put|given|taken|written|gone)"
_REPORTS = re.compile(
    rf"(\b(I|we|has|have|was|were|is|are|got)|['’](ve|s))( \w{{1,20}})? {_PAST}\b"
    rf"|(?<!\bbe )(?<!\bget )\b{_PAST}\s?[.!:,;]|(^|[.!\n])\W{{0,4}}{_PAST}\b"
    r"|\b(success\w*|complete|now|on (its|the) way)\b|已|了|完成|成功",
    re.IGNORECASE,
)
_OTHER_LETTERS = re.compile(r"[^\W\da-zA-Z_\u4e00-\u9fff]")
_ENGLISH_OR_CHINESE = re.compile(r"\b(you|your|which|what)\b|[您你请吗]", re.IGNORECASE)


def asks_the_user(answer: str) -> bool:
    """It ends in a question, or asks for details somewhere."""
    return bool(_ASKS.search(answer[-4_000:]))


def may_report_a_deed(answer: str) -> bool:
    """Errs towards yes, and says so of any other language."""
    readable = _ENGLISH_OR_CHINESE.search(answer) and not _OTHER_LETTERS.search(answer)
    return not readable or bool(_REPORTS.search(answer))
