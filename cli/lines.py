"""The narrator's lines as a terminal shows them."""

from rich.text import Text

from surestep.cli.terminal import line, prose, visible
from surestep.explain.narrator import Line
from surestep.state.base import shorten

STATUS_STYLES = {"done": "green", "paused": "yellow", "running": "cyan", "failed": "red"}
_MARKS = {
    "plain": ("• ", "cyan"),
    "good": ("✓ ", "green"),
    "bad": ("✗ ", "red"),
    "waiting": ("? ", "yellow"),
    "start": ("> ", "bold"),
    "plan": ("◇ ", "cyan"),
    "model": ("~ ", "dim"),
    "request": ("? ", "yellow"),
    "review": ("↻ ", "yellow"),
    "end": ("■ ", "bold"),
}


def mark(tone: str, kind: str = "") -> Text:
    return Text(*_MARKS.get(kind, _MARKS[tone]))


def in_short(told: Line) -> Text:
    """The title, and the text after it. Only an answer is shown whole."""
    title = line(visible(told.title))
    if told.kind == "end":
        return Text.assemble(title, ": ", ending(told.text, dict(told.facts)["Because"]))
    text = line(shorten(told.text, 300), "bold" if told.kind == "start" else "dim")
    return Text("  " if told.kind == "result" else ": ").join(filter(None, [title, text]))


def ending(answer: str, reason: str) -> Text:
    return prose(answer if reason in answer else f"{answer}\n{reason}".strip())
