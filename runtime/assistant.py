"""The agent that works on a folder with no code written."""

from pathlib import Path

from surestep.runtime.agent import Agent
from surestep.state.settings import load_settings
from surestep.tools.builtin import default_tools

INSTRUCTIONS = (
    "You are an assistant that works on the files in the user's folder. "
    "Unless the user names the files, call list_files first to learn their names."
)
_NO_MAIL = "You cannot send mail until the user sets SURESTEP_SMTP_URL and SURESTEP_MAIL_FROM."


def assistant(folder: Path, model: str | None = None) -> Agent:
    """With the built-in tools, and those that the settings add."""
    settings = load_settings()
    lines = [
        INSTRUCTIONS,
        f"The user's contacts: {settings.contacts}" if settings.contacts else "",
        "" if settings.smtp_url else _NO_MAIL,
    ]
    return Agent(model, default_tools(folder), "\n".join(filter(None, lines)), name="assistant")
