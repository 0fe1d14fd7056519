"""The keys that this process was given, so that text which quotes one is never kept."""

import os
import re

_NAME = re.compile(r"((API|SECRET|ACCESS|PRIVATE|SEARCH)_?KEY|TOKEN|SECRET|PASSWORD)$")
_SHORTEST = 12
"""A shorter one, such as `postgres`, may as well be a word in someone's data."""
_from_settings: set[str] = set()


def note_key(name: str, value: str) -> None:
    """For a key that came from `.env` or an argument, and so is not in the environment."""
    if _is_key(name.upper(), value):
        _from_settings.add(value)


def known_keys() -> list[str]:
    """Longest first, since one may hold another."""
    named = {name: os.environ.get(name, "") for name in filter(_NAME.search, os.environ)}
    found = {value for name, value in named.items() if _is_key(name, value)}
    return sorted(found | _from_settings, key=len, reverse=True)


def without_keys(text: str) -> str:
    for key in known_keys() if len(text) >= _SHORTEST else ():
        text = text.replace(key, "***")
    return text


def _is_key(name: str, value: str) -> bool:
    is_plain = value.isdigit() or value.startswith(("/", "~", "."))
    return len(value) >= _SHORTEST and not is_plain and bool(_NAME.search(name))
