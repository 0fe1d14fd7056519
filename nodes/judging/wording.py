"""What code can tell from an answer's wording, in English and Chinese, before a model is asked."""

import re
from itertools import takewhile

_FOR_DETAILS = re.compile(
    r"\b(please|kindly|(could|can|would) you( please)?) "
    r"(provide|share|tell|give|specify|confirm|reply|choose)\b"
    r"|\b(I|we)(['’]ll| will)? (also |first |just )?need (your|you to|the following)\b"
    r"|\bwhat(['’]s| is) your\b|(请|麻烦|能否)[您你]?先?(提供|告诉|告知|确认|回复|选择)",
    re.IGNORECASE,
)
_DENIES = re.compile(
    r"(\b(not|cannot|unable|failed|there(['’]s| is) no)|n['’]t)\b( (yet|be|been|to))*( [a-z]+)?"
    r"|(无法|不能|未能)\w{0,2}|(失败|找不到|不存在)了?",
    re.IGNORECASE,
)
_PREAMBLE = re.compile(
    r"\W*((sure|certainly|of course|absolutely|hello|hi|thanks|thank you|sorry|unfortunately|first"
    r"|no|however|also|您好|你好|好的|很?抱歉)\W*$"
    r"|(I['’]m |I am )?sorry (to|for|about)\b|(to|before|if|once (I|you))\b)",
    re.IGNORECASE,
)
_OFFER = re.compile(
    r"\b((I|we)( can| will|['’]ll)|(I(['’]d be| am|['’]m) )?(happy|glad) to)( \w+)? "
    r"(help|assist|look|check|find|locate|review|proceed)\b|\b(please )?let me know\b|我来",
    re.IGNORECASE,
)
_DEED = re.compile(
    r"(\b(I|we|has|have|was|were|is|are|got)|['’](ve|s))( \w{1,20}){0,2} "
    r"(\w{1,30}[^\We]ed|been|done|made|sent|paid|set|put|given|taken|written|gone)\b"
    r"|\b(success\w*|now|no longer)\b|已|了|完成|成功",
    re.IGNORECASE,
)
_PAST = r"(?:\w{1,30}[^\We]ed|done|made|sent|paid|set|put|given|taken|written|bought|sold|gone)\b"
_ADVERBS = r"(?: (?:just|also|now|already|all|then|\w{1,20}ly))*"
_REPORT = re.compile(
    rf"(?:\b(?:I|we|was|were|been|got)|\b(?:I|we) have|['’]ve){_ADVERBS} {_PAST}"
    rf"|^\W*(?:all |\w{{1,20}}ly )?{_PAST}|\b(?:is|are) now\b|\ball set\b|\bsuccess"
    r"|已|了\W*$|完成|成功",
    re.IGNORECASE,
)
_STATE = re.compile(rf"(?:\b(?:is|are)|['’]s){_ADVERBS} ({_PAST})", re.IGNORECASE)
_POLITE = re.compile(
    r"\b(please|(can|could|would|will) (you|I|we))\b|请[^问]|帮|麻烦|能不能", re.IGNORECASE
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\n。！？])")
_CLAUSE_END = re.compile(r"[,;:，；：—]|\b(?:but|and|so)\b|但", re.IGNORECASE)
_QUESTION = re.compile(r"[?？][\s*_\"'”)]*$")
_LONGEST = 4_000


def asks_the_user(answer: str) -> bool:
    """Its last paragraph or its last two sentences hold a question, or it asks for details."""
    end = answer[-_LONGEST:].strip()
    closing = [*sentences(end.rpartition("\n\n")[2])[-3:], *sentences(end)[-2:]]
    return bool(any(map(_QUESTION.search, closing)) or _FOR_DETAILS.search(end))


def last_question(answer: str) -> str:
    """The question with which an answer ends, if it ends with one."""
    end = answer[-_LONGEST:].strip()
    return sentences(end)[-1] if _QUESTION.search(end) else ""


def demands(message: str) -> list[str]:
    """The sentences of a message that may ask for something to be done: all but plain questions."""
    return [s for s in sentences(message) if _POLITE.search(s) or not _QUESTION.search(s)]


def deeds(answer: str) -> list[str]:
    """The clauses that report a deed. Of `is closed`, which may only describe, just the verb."""
    found = []
    for sentence in sentences(_DENIES.sub(" _", answer)):
        clauses = _CLAUSE_END.split(sentence)
        for place, clause in enumerate(clauses):
            if _REPORT.search(clause):  # "I booked a room and a taxi" has two objects.
                rest = takewhile(lambda later: not _REPORT.search(later), clauses[place + 1 :])
                found.append(" ".join([clause, *rest]))
            else:
                found += _STATE.findall(clause)
    return found


def denies_something(answer: str) -> bool:
    return bool(_DENIES.search(answer))


def is_chinese(text: str) -> bool:
    return bool(re.search("[\u3400-\u9fff]", text))


def end_of_sentences(text: str) -> int:
    """Where the last whole sentence of a growing text ends, or 0."""
    return max((found.end() for found in _SENTENCE_END.finditer(text)), default=0)


def sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def claims_nothing(answer: str) -> bool:
    """Every clause is known to ask, deny or be polite. Any other might report a deed."""
    if len(answer) > _LONGEST or _DEED.search(_DENIES.sub(" _", answer)):
        return False
    for sentence in sentences(answer):
        if asked := _FOR_DETAILS.search(sentence) or _OFFER.search(sentence):
            sentence = sentence[: asked.start()]  # The rest says what is wanted or offered.
        clauses = [clause for clause in _CLAUSE_END.split(sentence) if clause.strip()]
        for clause in clauses[:-1] if _QUESTION.search(sentence) else clauses:
            if not (_PREAMBLE.match(clause) or _DENIES.search(clause)):
                return False
    return True
