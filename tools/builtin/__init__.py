"""Ready-made tools. Each function gives one group, as a list to pass to an agent."""

from pydantic import SecretStr

from surestep.state.settings import load_settings
from surestep.tools.builtin.browser import browser_tools
from surestep.tools.builtin.calculation import calculation_tools
from surestep.tools.builtin.databases import database_tools
from surestep.tools.builtin.files import file_tools
from surestep.tools.builtin.mail import mail_tools
from surestep.tools.builtin.search import search_tools
from surestep.tools.builtin.skills import skill_tools
from surestep.tools.builtin.tables import table_tools
from surestep.tools.builtin.web import web_tools
from surestep.tools.builtin.workspace import Folder
from surestep.tools.contract import Tool
from surestep.tools.mcp import mcp_tools

__all__ = [
    "browser_tools",
    "calculation_tools",
    "database_tools",
    "default_tools",
    "file_tools",
    "mail_tools",
    "mcp_tools",
    "search_tools",
    "skill_tools",
    "table_tools",
    "web_tools",
]


def default_tools(workspace: Folder = ".", *, home: Folder | None = None) -> list[Tool]:
    """Files, tables, calculation and pages; and the other groups that are set up."""
    settings = load_settings()
    tools = [
        *file_tools(workspace, home=home),
        *table_tools(workspace, home=home),
        *calculation_tools(),
        *web_tools(_listed(settings.web_hosts)),
    ]
    if settings.search:
        key = _revealed(settings.search_key)
        tools += search_tools(settings.search, key=key, url=settings.search_url)
    if url := _revealed(settings.query_url):
        tools += database_tools(url, _listed(settings.query_tables))
    if url := _revealed(settings.smtp_url):
        tools += mail_tools(url, settings.mail_from or "", workspace, home=home)
    if hosts := _listed(settings.browser_hosts):
        tools += browser_tools(hosts)
    if settings.skills:
        tools += skill_tools(settings.skills)
    if settings.mcp_config:
        tools += mcp_tools(settings.mcp_config)
    return tools


def _listed(text: str | None) -> list[str] | None:
    return None if text is None else [item for part in text.split(",") if (item := part.strip())]


def _revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
