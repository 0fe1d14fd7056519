"""Ready-made tools. Each function gives one group, as a list to pass to an agent."""

from surestep.tools.builtin.calculation import calculation_tools
from surestep.tools.builtin.databases import database_tools
from surestep.tools.builtin.defaults import default_tools
from surestep.tools.builtin.files import file_tools
from surestep.tools.builtin.mail import mail_tools
from surestep.tools.builtin.search import search_tools
from surestep.tools.builtin.tables import table_tools
from surestep.tools.builtin.web import web_tools
from surestep.tools.mcp import mcp_tools

__all__ = [
    "calculation_tools",
    "database_tools",
    "default_tools",
    "file_tools",
    "mail_tools",
    "mcp_tools",
    "search_tools",
    "table_tools",
    "web_tools",
]
