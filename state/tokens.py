"""Token counts without a tokenizer, so with no download."""

import string

_DIGITS = string.digits.encode()
_MARKS = string.punctuation.encode() + b"\n"


def count_tokens(text: str) -> int:
    """About how many tokens current models make of `text`, erring a little on the high side."""
    plain = text.encode("ascii", "ignore")
    digits = len(plain) - len(plain.translate(None, _DIGITS))
    marks = len(plain) - len(plain.translate(None, _MARKS))
    letters = len(plain) - digits - marks
    other_bytes = len(text.encode("utf-8", "replace")) - len(plain)
    estimate = 0.21 * letters + 0.9 * digits + 0.65 * marks + 0.3 * other_bytes
    return max(round(estimate), 1 if text else 0)
