"""Output. All of it passes through here, so that text from outside stays text."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterable
from typing import Any

from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.table import Table
from rich.text import Text

_UNUSUAL = re.compile(r"[^\n -~]")
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
"""Printable by Unicode's word, yet they show nothing."""
_PART_OF_PROSE = "\t\u00a0\u202f\u200c\u200d\ufe0f"
_UNWRAPPED = 100_000_000


def console(stderr: bool = False) -> Console:
    """A console for results (stdout) or progress (stderr). Only a terminal's lines wrap."""
    file = sys.stderr if stderr else sys.stdout
    width = None if file.isatty() else _UNWRAPPED
    plain: dict[str, Any] = {"markup": False, "emoji": False, "highlight": False}
    return Console(file=file, width=width, force_terminal=file.isatty(), **plain)


def is_attended() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def visible(text: str, allowed: str = "") -> str:
    """Control, bidi and invisible characters as JSON escapes. Line breaks stay."""

    def shown(match: re.Match[str]) -> str:
        found = match[0]
        shows = (found.isprintable() and not _BLANK.match(found)) or found == "\u3000"
        return found if shows or found in allowed else json.dumps(found)[1:-1]

    return _UNUSUAL.sub(shown, text)


def shell_word(word: str) -> str:
    """A word of a command that is shown to be pasted: into a POSIX shell, or PowerShell."""
    is_plain = visible(word) == word and "\n" not in word
    if sys.platform == "win32":
        if not is_plain:
            return '"' + "".join(f"`u{{{ord(each):x}}}" for each in word) + '"'
        doubled = re.sub("(['\u2018-\u201b])", r"\1\1", word)
        return word if re.fullmatch(r"[\w+=:./\\-]+", word) else f"'{doubled}'"
    if is_plain:
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"


def discard_typed() -> None:
    """Drops what has been typed and not yet read."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def prose(text: str, style: str = "") -> Text:
    return Text(visible(text.replace("\r\n", "\n"), _PART_OF_PROSE), style)


def line(text: str, style: str = "") -> Text:
    return prose(re.sub(r"\s*[\n\t]\s*", " ", text.strip()), style)


def exact(value: Any) -> str:
    """A value in full, with nothing hidden."""
    return visible(json.dumps(value, ensure_ascii=False, default=str))


def say(out: Console, text: Text, lead: Text | str = "", then: Text | str | None = None) -> None:
    """Print after `lead`, with further lines after `then`, by default an indent as wide."""
    lead = Text.assemble(lead)
    then = " " * lead.cell_len if then is None else then
    for number, row in enumerate(text.wrap(out, max(out.width - lead.cell_len, 10))):
        row.rstrip()
        out.print(Text.assemble(then if number else lead, row), soft_wrap=True)


def tell(sentence: str, style: str = "") -> None:
    say(console(), line(sentence, style))


def table(titles: Iterable[str], rows: Iterable[Iterable[str]], numbers: bool = False) -> None:
    """Prints a table. With `numbers`, all columns but the first are set to the right."""
    drawn = Table(box=None, header_style="dim", pad_edge=False, collapse_padding=numbers)
    for place, title in enumerate(titles):
        drawn.add_column(
            prose(title), justify="right" if place and numbers else "left", overflow="fold"
        )
    for label, *cells in rows:
        drawn.add_row(prose(label.replace("\n", " ")), *map(line, cells))
    console().print(drawn)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def complain(message: str, label: str = "Error") -> None:
    text = Text.assemble((f"{label}: ", "bold red"), line(message))
    console(stderr=True).print(text, soft_wrap=True)


def print_json(value: Any) -> None:
    plain = to_jsonable_python(value, fallback=str, inf_nan_mode="null")
    print(visible(json.dumps(plain, ensure_ascii=False, indent=2)))
