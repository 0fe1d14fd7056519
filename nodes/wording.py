"""What code can tell from an answer's wording, in English and Chinese, before a model is asked."""

import re

_FOR_DETAILS = re.compile(
    r"\b(please|kindly|(could|can|would) you( please)?) (provide|share|tell|give|specify)\b"
    r"|\b(I|we)(['’]ll| will)? (also |first |just )?need (your|you to|the following)\b"
    r"|\bwhat(['’]s| is) your\b|(请|麻烦|能否)[您你]?先?(提供|告诉|告知)",
    re.IGNORECASE,
)
_DENIES = re.compile(
    r"(\b(not|cannot|unable|failed|there(['’]s| is) no)|n['’]t)\b( (yet|be|been|to))*( [a-z]+)?"
    r"|(无法|不能|未能)\w{0,2}|(失败|找不到|不存在)了?",
    re.IGNORECASE,
)
_PREAMBLE = re.compile(
    r"\W*((sure|certainly|of course|absolutely|hello|hi|thanks|thank you|sorry|unfortunately|first"
    r"|however|also|您好|你好|好的|很?抱歉)\W*$"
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
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\n。！？])")
_CLAUSE_END = re.compile(r"[,;:，；：—]|\b(?:but|and|so)\b|但", re.IGNORECASE)
_QUESTION = re.compile(r"[?？][\s*_\"'”)]*$")
_LONGEST = 4_000


def asks_the_user(answer: str) -> bool:
    """It ends in a question, or asks for details somewhere."""
    end = answer[-_LONGEST:]
    return bool(_QUESTION.search(end) or _FOR_DETAILS.search(end))


def claims_nothing(answer: str) -> bool:
    """Every clause is known to ask, deny or be polite. Any other might report a deed."""
    if len(answer) > _LONGEST or _DEED.search(_DENIES.sub(" _", answer)):
        return False
    for sentence in _SENTENCE_END.split(answer):
        if asked := _FOR_DETAILS.search(sentence) or _OFFER.search(sentence):
            sentence = sentence[: asked.start()]  # The rest says what is wanted or offered.
        clauses = [clause for clause in _CLAUSE_END.split(sentence) if clause.strip()]
        for clause in clauses[:-1] if _QUESTION.search(sentence) else clauses:
            if not (_PREAMBLE.match(clause) or _DENIES.search(clause)):
                return False
    return True
