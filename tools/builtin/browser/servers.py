"""A server, and so a browser, for each thread: no page or cookie passes to another user."""

import asyncio
import json
import os
import re
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from surestep.state.base import digest
from surestep.state.errors import UsageError
from surestep.tools.builtin.browser.page import Page
from surestep.tools.contract import ToolContext
from surestep.tools.extras import require
from surestep.tools.mcp.config import Server

PACKAGE = "@playwright/mcp@0.0.88"
SECONDS = 120
"""For a call, which may have to fetch the package and start the browser."""
MOST_OPEN = 4
_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
_HOST = re.compile(r"(\*|(?:\*\.)?[a-z0-9.-]+)(?::(\d{1,5}|\*))?")
_FOR_NPM = re.compile("npm_config_|node_extra_ca_certs|(?:https?|no)_proxy", re.I)
_OPTIONS = "--headless --isolated --no-webmcp --codegen none --snapshot-mode none"
_OPTIONS += " --timeout-action 30000"  # A click waits for the site's reply, by default only 5 s.


class Browser:
    """One thread's server. It starts on first use, and is used on the MCP client's loop."""

    def __init__(self, hosts: Sequence[str], args: Sequence[str]) -> None:
        from surestep.tools.mcp.connection import Connection

        self.users, self.lock = 0, asyncio.Lock()
        self._folder = tempfile.TemporaryDirectory(prefix="surestep-browser-")
        self._connection = Connection("browser", _server(hosts, args, Path(self._folder.name)))

    async def call(self, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        result = await self._connection.call(tool, arguments, writes=False)
        return "\n".join(getattr(part, "text", "") for part in result.content), result.is_error

    async def close(self) -> None:
        await self._connection.close()
        self._folder.cleanup()


class Browsers:
    """Keeps the browsers of the threads that used one last."""

    def __init__(self, hosts: Sequence[str], args: Iterable[str]) -> None:
        require("mcp", "mcp")
        if not shutil.which("npx"):
            raise UsageError("The browser needs Node.js 20 or later, for its npx command.")
        if not hosts or not all(_HOST.fullmatch(host.lower()) for host in hosts):
            example = '["*.example.com", "localhost:8080"]'
            raise UsageError(f"Name the browser's hosts as in {example}, not {hosts!r}.")
        self._hosts, self._args = hosts, [args] if isinstance(args, str) else list(args)
        self._open: dict[str, Browser] = {}

    async def use(self, ctx: ToolContext, work: Callable[..., Awaitable[str]], *given: Any) -> str:
        """Call a method of `Page` in a thread's browser, after the calls that came first."""
        from surestep.tools.mcp.connection import submit

        return await asyncio.wrap_future(submit(self._use(_key(ctx), work, given)))

    def has_one_for(self, ctx: ToolContext) -> bool:
        return _key(ctx) in self._open

    async def _use(self, key: str, work: Callable[..., Awaitable[str]], given: Any) -> str:
        browser = self._open.pop(key) if key in self._open else Browser(self._hosts, self._args)
        self._open[key] = browser  # Last, as the latest used.
        browser.users += 1
        try:
            idle = [other for other, each in self._open.items() if not each.users]
            spare = idle[: max(len(self._open) - MOST_OPEN, 0)]
            await asyncio.gather(*(self._open.pop(other).close() for other in spare))
            async with browser.lock:
                return await work(Page(browser.call), *given)
        finally:
            browser.users -= 1


def _key(ctx: ToolContext) -> str:
    return digest(ctx.tenant, ctx.user, ctx.thread_id)


def _server(hosts: Sequence[str], args: Sequence[str], folder: Path) -> Server:
    """Chromium itself resolves no other host, which also holds for redirects and scripts."""
    rules = ", ".join([*(rule for host in hosts for rule in _rules(host)), "MAP * ~NOTFOUND"])
    launch: dict[str, Any] = {"args": ["--no-proxy-server", f"--host-resolver-rules={rules}"]}
    if program := next(filter(None, map(shutil.which, _PROGRAMS)), None):
        launch["executablePath"] = program
    # As root, Chromium does not start with its sandbox.
    launch["chromiumSandbox"] = not (hasattr(os, "geteuid") and os.geteuid() == 0)
    (config := folder / "config.json").write_text(
        json.dumps({"browser": {"launchOptions": launch}})
    )
    own = [*_OPTIONS.split(), "--config", str(config), "--output-dir", str(folder)]
    npm = {name: value for name, value in os.environ.items() if _FOR_NPM.match(name)}
    command = ["--yes", "--prefer-offline", PACKAGE, *own, *args]
    return Server(command=shutil.which("npx"), args=command, env=npm, timeoutSeconds=SECONDS)


def _rules(host: str) -> list[str]:
    """A rule with a wildcard cannot tell ports apart."""
    name, _, port = host.lower().partition(":")
    ports = [port] if port else ["80", "443"]
    return [f"EXCLUDE {name}"] if "*" in host else [f"MAP {name}:{p} {name}:{p}" for p in ports]
