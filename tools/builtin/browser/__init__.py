"""A browser: Playwright's MCP server, behind tools that the gate can reason about.

The server's own tools aim at references such as `e12`, which say nothing to a person and change
with each load. Here a write names its page, its values and its button. So each has an origin, the
ledger knows the form again, and an approval can be carried out in another process.
"""

import asyncio
import json
from collections.abc import Iterable
from typing import Annotated, Any

import httpx2
from pydantic import Field

from surestep.state.base import to_json
from surestep.state.errors import ToolError
from surestep.tools.builtin import hosts as host_rules
from surestep.tools.builtin.browser.page import Form, Page
from surestep.tools.builtin.browser.servers import SECONDS, Browsers
from surestep.tools.contract import Tool, ToolContext, tool

Which = Annotated[int | None, Field(ge=1, description="Which of several of that name, from 1.")]
_FILLED = "Filled in: "
_ALL: dict[str, Any] = {"group": "browser", "returns": "free_text", "timeout": SECONDS}


def browser_tools(hosts: Iterable[str], *, args: Iterable[str] = ()) -> list[Tool]:
    """Tools that read and use the pages of `hosts`, in a fresh browser for each thread.

    Args:
        hosts: All that the browser can reach, such as `*.example.com` or `localhost:8080`.
        args: Further options of the server, such as `--storage-state login.json`.
    """
    allowed = [hosts] if isinstance(hosts, str) else list(hosts)
    browsers = Browsers(allowed, args)

    async def checked(url: str) -> str:
        try:
            link = httpx2.URL(url if "://" in url else f"https://{url}")
        except httpx2.InvalidURL as error:
            raise ToolError(f"That is not a usable link: {error}", "arguments") from None
        await asyncio.to_thread(host_rules.addresses, link, allowed, host_rules.system_resolver)
        return str(link)

    async def fits(url: str, ctx: ToolContext, **form: Any) -> str | bool:
        """Spares a person the approval of a form that the page does not have."""
        if not browsers.has_one_for(ctx):
            return True
        return await browsers.use(ctx, Page.misfit, await checked(url), Form(**form)) or True

    @tool(effect="read", sends=True, **_ALL)
    async def browser_open(url: str, ctx: ToolContext) -> str:
        """Open a web page in the browser, and read its text, links, fields and buttons."""
        return await browsers.use(ctx, Page.open, await checked(url))

    @tool(effect="read", sends=False, **_ALL)
    async def browser_read(ctx: ToolContext, wait_for: str = "") -> str:
        """Read the browser's page again, if need be once some text has appeared."""
        return await browsers.use(ctx, Page.read, wait_for)

    @tool(
        effect="write",
        kinds={"button": "recipient", "check": "recipient", "uncheck": "recipient"},
        approval=lambda fields, button, ctx: _is_nameless(button) or _is_like(fields, button, ctx),
        precheck=fits,
        refusals=[ToolError],
        **_ALL,
    )
    async def browser_submit(
        url: str,
        fields: dict[str, str],
        button: str,
        ctx: ToolContext,
        check: tuple[str, ...] = (),
        uncheck: tuple[str, ...] = (),
    ) -> str:
        """Submit a form on a web page that you have read: fill it in and press its button.

        Args:
            fields: The text or option for each text box or list to fill in, by its name there.
            button: Its name on the page, or "" to press Enter.
            check: The checkboxes and radio buttons that the user wants on, by name.
        """
        form = await checked(url), Form(fields, button, check, uncheck)
        return f"{_FILLED}{to_json(fields)}\n{await browsers.use(ctx, Page.submit, *form)}"

    @tool(
        effect="write",
        kinds={"name": "recipient"},
        approval=lambda name, ctx: _is_nameless(name) or _submits_again(name, ctx),
        refusals=[ToolError],
        **_ALL,
    )
    async def browser_click(url: str, name: str, ctx: ToolContext, which: Which = None) -> str:
        """Click a button, link or tab of a web page that you have read, by its name there."""
        return await browsers.use(ctx, Page.click, await checked(url), name, which)

    @tool(
        effect="write",
        approval=lambda accept: accept and "The page asks for a confirmation.",
        repeatable=True,
        refusals=[ToolError],
        **_ALL,
    )
    async def browser_confirm(message: str, accept: bool, ctx: ToolContext) -> str:
        """Accept or dismiss the dialog that the browser's page has opened, given its message."""
        return await browsers.use(ctx, Page.confirm, message, accept)

    return [browser_open, browser_read, browser_submit, browser_click, browser_confirm]


def _is_like(fields: dict[str, str], button: str, ctx: ToolContext) -> str | bool:
    """The ledger would take a form for a new one if it had one more field, or one less."""
    for result in ctx.history("browser_submit", button=button):
        earlier = json.loads(result.partition("\n")[0].removeprefix(_FILLED))
        if (shared := earlier.keys() & fields) and all(earlier[k] == fields[k] for k in shared):
            return f"{button} has submitted a form with these values."
    return False


def _is_nameless(name: str) -> str | bool:
    """A name with no word has no origin to trace, so a person is asked."""
    return not any(map(str.isalnum, name)) and "What it presses has no name in words."


def _submits_again(name: str, ctx: ToolContext) -> str | bool:
    """The ledger knows a write by its tool, and would take this click for a new one."""
    return bool(ctx.history("browser_submit", button=name)) and f"{name} has submitted a form."
