"""A request as a person sees it, and the prompt that takes their decision."""

import getpass
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from rich.console import Console
from rich.text import Text

from surestep.cli.locating import command
from surestep.cli.options import readable
from surestep.cli.terminal import discard_typed, exact, line, prose, say
from surestep.state.base import to_json
from surestep.state.batches import Batch, batches_of
from surestep.state.edits import read_exact_json
from surestep.state.errors import DecisionError
from surestep.state.questions import fields_of
from surestep.state.requests import Request
from surestep.storage.database import Database

_TITLES = {
    "approval": "Approval needed",
    "question": "Question",
    "doubt": "Did this happen?",
    "plan": "Plan to confirm",
}
_KEYS = {
    "approve": ("y", "approve"),
    "edit": ("e", "edit"),
    "reject": ("n", "reject"),
    "happened": ("y", "it happened"),
    "not_happened": ("n", "it did not"),
    "give_up": ("g", "give up"),
}
_COMMANDS = {
    "approve": ("approve",),
    "reject": ("reject",),
    "answer": ("approve", "--answer", "YOUR ANSWER"),
    "happened": ("approve", "--outcome", "happened"),
    "not_happened": ("approve", "--outcome", "not-happened"),
    "give_up": ("approve", "--outcome", "give-up"),
}


class Later(Exception):
    """The person leaves the request waiting."""


def decider(by: str | None) -> str:
    try:
        return by or getpass.getuser()
    except (ImportError, KeyError, OSError):
        return os.getlogin() if sys.platform == "win32" else f"uid {os.getuid()}"


def show_request(out: Console, request: Request) -> None:
    """Prints a request in full, each line behind a bar that no value can draw over."""

    row = _opened(out, _TITLES[request.kind], request)
    of_a_step = request.subject and not request.tool
    if request.kind != "question" or of_a_step:
        if request.tool:
            row(line(request.tool, "bold"))
        for name, value in request.args.items():
            if request.tool or of_a_step:
                row(Text.assemble((exact(name)[1:-1], "cyan"), " = ", exact(value)), 2)
            elif isinstance(value, list):
                for number, step in enumerate(value, 1):
                    row(line(f"{number}. {step}"), 2)
            else:
                row(prose(str(value)))
            if (was := (request.proposed or {}).get(name, value)) != value:
                row(Text.assemble(("proposed as ", "yellow"), exact(was)), 4)
            for origin in _origins(request, name):
                row(origin, 4)
    row(prose(request.why) if request.kind == "question" else line(f"Why: {request.why}"))
    if request.preview is not None:
        row(Text.assemble(("Preview: ", "cyan"), exact(request.preview)))
    if request.waits_for:
        row(line(request.waits_for, "bold"))
    if request.expires:
        row(Text(f"Expires {request.expires.astimezone():%Y-%m-%d %H:%M:%S %Z}.", "dim"))
    out.print(Text("╰", "yellow"))


def show_batch(out: Console, batch: Batch) -> None:
    row = _opened(out, f"{len(batch.requests)} like approvals needed", batch)
    row(line(batch.tool, "bold"))
    for name, values in batch.summary.items():
        row(Text.assemble((exact(name)[1:-1], "cyan"), ": ", line(values)), 2)
    usual = next((r for r in batch.requests if r.id not in batch.outliers), batch.requests[0])
    row(line(f"Why: {usual.why} {usual.waits_for}".strip()))
    for request_id, why in batch.outliers.items():
        row(line(f"{request_id} stands out: {why}", "bold red"))
    out.print(Text("╰", "yellow"))


def show_all(
    out: Console,
    waiting: Sequence[Request],
    database: Database,
    source: str,
    shown: Request | None = None,
    each: bool = False,
) -> None:
    """Prints requests with their commands. Of like ones, only the summary and the outliers."""
    batches = [] if each else batches_of(waiting)
    summed_up = {r.id for batch in batches for r in batch.requests if r.id not in batch.outliers}
    doubts = [request for request in waiting if request.kind == "doubt"]
    others = [r for r in waiting if r.kind != "doubt" and r.id not in summed_up]

    def show(requests: list[Request]) -> None:
        for request in requests:
            if request != shown:
                show_request(out, request)
            show_commands(out, request, database, source, request.id)

    show(doubts)
    for batch in batches:
        show_batch(out, batch)
        show_commands(out, batch.requests[0], database, source, batch.id)
        out.print(
            "  " + command(database, source, "pending", batch.thread_id, "--each"), soft_wrap=True
        )
    show(others)


def _opened(out: Console, title: str, what: Request | Batch) -> Callable[..., None]:
    """Prints a box's top, and gives the function that prints a row of it."""

    def row(text: Text, indent: int = 0) -> None:
        bar = Text.assemble(("│ ", "yellow"), " " * indent)
        say(out, text, bar, Text.assemble(bar, "  " * bool(indent)))

    about = line(f"{what.id} · thread {what.thread_id}", "dim")
    out.print()
    say(out, Text.assemble((title, "bold"), "  ", about), Text("╭ ", "yellow"))
    return row


def _origins(request: Request, name: str) -> Iterable[Text]:
    for origin in request.origins:
        if origin.argument == name or origin.argument.startswith(f"{name}."):
            part = "" if origin.argument == name else f"{origin.argument} "
            concern = f", {origin.concern}" if origin.concern else ""
            yield line(f"{part}{origin.place}{concern}", "bold red" if concern else "dim")


def show_commands(out: Console, request: Request, database: Database, source: str, id: str) -> None:
    roles = [word for q in request.quorums if q.role for word in ("--role", q.role)]
    for choice in request.choices:
        if choice in _COMMANDS:
            name, *options = _COMMANDS[choice]
            options += roles if choice == "approve" else []
            out.print("  " + command(database, source, name, id, *options), soft_wrap=True)


def ask(out: Console, request: Request) -> dict[str, Any]:
    """Prompts for a decision, with no default. What was typed before the prompt does not count."""
    discard_typed()
    if request.form and len(fields_of(request.form)) > 1:
        return _fill_in(out, request.form)
    if request.kind == "question":
        if answer := _read(out, "Your answer (Enter leaves it for later)"):
            return {"type": "answer", "message": answer}
        raise Later
    choice = _choose(
        out, request.tool or request.kind, {each: _KEYS[each] for each in request.choices}
    )
    if choice == "reject":
        return {"type": choice, "message": _read(out, "Reason (optional)")}
    if choice == "edit":
        typed = {name: _read(out, f"{name} (Enter keeps it)") for name in request.args}
        changes = {name: text for name, text in typed.items() if text}
        return {"type": choice, "args": edited(request, changes)}
    return {"type": choice}


def _fill_in(out: Console, form: dict[str, Any]) -> dict[str, Any]:
    """Prompts for each field of a server's form. One that is left empty is not given."""
    keys = {"answer": ("a", "answer"), "reject": ("n", "decline")}
    if _choose(out, "question", keys) == "reject":
        return {"type": "reject"}
    typed = {name: _read(out, name) for name in fields_of(form)}
    return {"type": "answer", "message": to_json({k: v for k, v in typed.items() if v})}


def ask_about_all(out: Console, batch: Batch) -> dict[str, Any] | None:
    """Prompts for one decision on a batch. `None` if its requests are to be put one by one."""
    keys = {
        "approve": ("y", "approve all"),
        "reject": ("n", "reject all"),
        "each": ("o", "one by one"),
    }
    choice = _choose(out, batch.tool, keys)
    message = _read(out, "Reason (optional)") if choice == "reject" else ""
    return None if choice == "each" else {"type": choice, "message": message}


def edited(request: Request, typed: dict[str, str]) -> dict[str, Any]:
    """Reads typed changes as JSON. An argument that was text stays text, even if all digits."""
    if not typed:
        raise DecisionError("Nothing was changed.")
    changes: dict[str, Any] = dict(typed)
    for name, text in typed.items():
        if text.startswith('"') or not isinstance(request.args.get(name), str):
            with suppress(ValueError):
                changes[name] = read_exact_json(text)
    return changes


def _choose(out: Console, about: str, offered: Mapping[Any, tuple[str, str]]) -> str:
    keys: dict[str, tuple[str, str]] = {**offered} | {"later": ("l", "later")}
    menu = "  ".join(f"[{key}] {label}" for key, label in keys.values())
    while True:
        typed = _read(out, f"{about}: {menu}").lower()
        typed = {"yes": "y", "no": "n", "是": "y", "否": "n"}.get(typed, typed)
        for choice, words in keys.items():
            if typed in (choice, *words):
                if choice == "later":
                    raise Later
                return choice


def _read(out: Console, prompt: str) -> str:
    try:
        return read_line(out, line(prompt))
    except (EOFError, KeyboardInterrupt):
        out.print()
        raise Later from None


def read_line(out: Console, label: Text) -> str:
    """Reads a line, with editing where there is a terminal, so that Backspace erases Chinese."""
    prompt = f"{label.plain} > ".lstrip()
    if not sys.stdout.isatty():
        out.print(prompt, end="", soft_wrap=True)
        return readable(input())
    with suppress(ImportError):
        import readline  # noqa: F401
    return readable(input(prompt))
