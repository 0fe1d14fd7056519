"""A page, by way of the server's tools. A `ToolError` means that nothing on it was touched."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from surestep.state.base import shorten
from surestep.state.errors import ToolError
from surestep.tools.builtin.browser.snapshot import Element, Snapshot, find

_REWORDED = {
    "### Error\n": "",
    "browser_handle_dialog": "browser_confirm",
    "net::ERR_NAME_NOT_RESOLVED": "a host is not allowed, or was not found,",
}


class Form(NamedTuple):
    fields: Mapping[str, str]
    button: str
    check: Sequence[str] = ()
    uncheck: Sequence[str] = ()


class Page:
    def __init__(self, call: Callable[[str, dict[str, Any]], Awaitable[tuple[str, bool]]]) -> None:
        """`call` gives the text of a server's tool, and whether it is an error."""
        self._call = call

    async def open(self, url: str) -> str:
        await self._look("navigate", url=url)
        return await self.read()

    async def read(self, wait_for: str = "") -> str:
        if wait_for:
            await self._snapshot()  # To wait in the newest tab.
            await self._look("wait_for", text=wait_for)
        return str(await self._snapshot())

    async def submit(self, url: str, form: Form) -> str:
        entries, button = _entries(await self._elements_at(url), form), form.button
        if not entries:
            return await self.click(url, button)
        await self._act("fill_form", fields=entries)
        if not button:
            return await self._after(await self._act("press_key", key="Enter"))
        try:  # Filling in may have drawn the button anew.
            pressed = _button_of((await self._snapshot()).elements(), entries, button)
        except ToolError as error:
            raise RuntimeError(f"The form changed as it was filled in. {error}") from None
        return await self._after(await self._act("click", target=pressed.reference))

    async def misfit(self, url: str, form: Form) -> str:
        """Why a form could not be submitted, if the browser is at its page and can tell."""
        try:
            if (snapshot := await self._snapshot()).is_at(url):
                _entries(snapshot.elements(), form)
        except ToolError as error:
            return f"{error} {error.hint}".strip()
        return ""

    async def click(self, url: str, name: str, which: int | None = None) -> str:
        element = find(await self._elements_at(url), "button", name, which)
        if not element.is_usable:
            raise ToolError(f'"{name}" cannot be clicked now.')
        return await self._after(await self._act("click", target=element.reference))

    async def confirm(self, message: str, accept: bool) -> str:
        said, has_a_dialog = await self._call("browser_snapshot", {})
        if not (has_a_dialog and f'dialog with message "{message}"]' in said):
            raise ToolError("No dialog with that message is open.", "arguments")
        return await self._after(await self._act("handle_dialog", accept=accept))

    async def _elements_at(self, url: str) -> list[Element]:
        """Those of a page. It is opened first if the browser is elsewhere, as after a restart."""
        if not (snapshot := await self._snapshot()).is_at(url):
            await self._look("navigate", url=url)
            if not (snapshot := await self._snapshot()).is_at(url):
                raise ToolError(f"{url} leads to {snapshot.url}.", "arguments", "Read that page.")
        return snapshot.elements()

    async def _snapshot(self) -> Snapshot:
        """Of the newest tab, since a link or a form may have opened one."""
        if tab := (snapshot := Snapshot(await self._look("snapshot"))).newer_tab:
            await self._look("tabs", action="select", index=tab)
            return Snapshot(await self._look("snapshot"))
        return snapshot

    async def _after(self, done: str) -> str:
        """The page after an action, which has taken place even if the page cannot be read."""
        with suppress(ToolError):
            return await self.read()
        return _reworded(done)

    async def _look(self, name: str, /, **arguments: Any) -> str:
        try:
            return await self._act(name, **arguments)
        except (RuntimeError, ConnectionError) as error:
            raise ToolError(str(error)) from None

    async def _act(self, name: str, /, **arguments: Any) -> str:
        text, is_error = await self._call(f"browser_{name}", arguments)
        if is_error:
            raise RuntimeError(shorten(_reworded(text.partition("\nCall log:")[0]), 1_000))
        return text


def _reworded(text: str) -> str:
    for theirs, ours in _REWORDED.items():
        text = text.replace(theirs, ours)
    return text


def _entries(elements: list[Element], form: Form) -> list[dict[str, str]]:
    """What to fill in. Raises `ToolError` unless the page has all of it, and the button."""
    boxes = dict.fromkeys(form.check, True) | dict.fromkeys(form.uncheck, False)
    entries = [_entry(find(elements, "field", name), text) for name, text in form.fields.items()]
    entries += [_entry(find(elements, "box", name), is_on) for name, is_on in boxes.items()]
    if form.button:
        _button_of(elements, entries, form.button)
    return entries


def _button_of(elements: list[Element], entries: list[dict[str, str]], name: str) -> Element:
    """The first of its name after a form's fields, or else the page's only one."""
    fields = {entry["target"] for entry in entries}
    last = max((n for n, each in enumerate(elements) if each.reference in fields), default=None)
    with suppress(ToolError):
        return find(elements[last:] if last is not None else [], "button", name, which=1)
    return find(elements, "button", name)


def _entry(element: Element, value: str | bool) -> dict[str, str]:
    """A field as the server's `fill_form` takes it."""
    kind = "checkbox" if isinstance(value, bool) else "combobox" if element.options else "textbox"
    if element.options and value not in element.options:
        hint = f"It has: {shorten(', '.join(element.options), 500)}."
        raise ToolError(f'"{element.name}" has no option {value}.', "arguments", hint)
    text = json.dumps(value) if isinstance(value, bool) else value
    return {"target": element.reference, "name": element.name, "type": kind, "value": text}
