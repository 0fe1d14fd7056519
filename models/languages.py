"""Tells text that an English embedding model can read from text that needs a multilingual one.

Text counts as English until it shows otherwise, so that terse or technical English never sets off
a second download. A miss costs only ranking, which then rests on shared words.
"""

import re
import unicodedata


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WORD = re.compile(r"([a-zA-ZÀ-ɏḀ-ỿ]+)|[^\W\d_]{1,2}")
_NOT_PROSE = re.compile(r"(?<![!-~])[!-~]{0,64}[/@_=][!-~]*")
_ENGLISH = _words(
    """the of and to is are for with my you your what where when how which that this it from please
    can have not be at by on get find show"""
)
_OTHER = _words(
    """ich mich mir mein meine meinen meinem meiner das ein eine einen einem einer und ist sind
    nicht kein keine bitte wie wo wann welche wird habe haben kann kannst zum zur auf bei nach aus
    wir uns auch noch gibt
    una por que tengo quiero necesito puedes puedo cuando donde cual estoy esta muy pero
    je une suis mes avec dans vous nous quel quelle
    meu minha uma quero preciso tenho nao onde
    che sono gli della voglio vorrei
    ik mijn het een niet voor naar waar zijn
    jag och jeg ikke nie czy dla bir saya untuk dengan tidak"""
)
_DOUBTFUL = _words(
    """der dem mit von zu sie immer
    el los las del para con mi mis como es soy este sin al yo lo se de la en un
    le les des du est mon pour pas sur au et eu um sou qual da il di per mio mia yang dan"""
)
"""English has these too, or names do. Each counts half, as does a word with an accent."""
_OTHER_SCRIPTS = 0.3
_FEW = 0.05


def is_foreign(text: str) -> bool:
    """Whether the text is mostly in another language than English."""
    found = _WORD.findall(_NOT_PROSE.sub(" ", text[:2_000]))
    if found.count("") > _OTHER_SCRIPTS * len(found):
        return True
    # A capital marks a name, such as Los Angeles or Zürich, unless it opens the text.
    words = [word.lower() for n, word in enumerate(found) if word.islower() or (word and not n)]
    other = sum(map(_foreignness, words)) + text.count("¿")
    return other > sum(word in _ENGLISH for word in words) and other >= max(len(found) / 10, 1)


def has_foreign_share(foreign: int, total: int) -> bool:
    """Whether enough texts of a set are foreign to search all of it across languages."""
    return foreign > _FEW * total


def _foreignness(word: str) -> float:
    bare = (
        word
        if word.isascii()
        else unicodedata.normalize("NFD", word).encode("ascii", "ignore").decode()
    )
    return 1 if bare in _OTHER else 0.5 * (bare in _DOUBTFUL or bare != word)
