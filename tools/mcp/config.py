"""The `mcpServers` file that other MCP clients read too."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from dotenv import dotenv_values
from pydantic import ConfigDict, Field, model_validator

from surestep.state.base import Frozen, as_usage_error
from surestep.state.calls import Effect
from surestep.state.documents import load_document
from surestep.state.errors import UsageError

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


class Server(Frozen):
    """An entry of `mcpServers`. Keys for other clients, such as `autoApprove`, are ignored."""

    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = Field(None, pattern="^https?://")
    headers: dict[str, str] = {}
    type: str | None = None
    effects: dict[str, Effect] = {}
    """What the user declares of each tool, by the server's name for it."""
    trust_hints: bool = Field(False, alias="trustHints")
    seconds: float = Field(60, gt=0, alias="timeoutSeconds")

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        return self


def read_servers(config: str | os.PathLike[str] | Mapping[str, Any]) -> dict[str, Server]:
    document = config if isinstance(config, Mapping) else load_document(Path(config).expanduser())
    listed = document.get("mcpServers") if isinstance(document, Mapping) else None
    if not isinstance(listed, Mapping):
        raise UsageError('An MCP configuration must have the form {"mcpServers": {"name": {...}}}.')
    variables = {**dotenv_values(".env", encoding="utf-8-sig"), **os.environ}
    servers = {}
    for name, entry in listed.items():
        if isinstance(entry, Mapping) and entry.get("disabled") is True:
            continue
        with as_usage_error(f"MCP server {name}"):
            servers[name] = Server.model_validate(_expanded(entry, variables))
    return servers


def _expanded(value: Any, variables: Mapping[str, str | None]) -> Any:
    """A value with `${NAME}` and `${NAME:-default}` filled in from the environment."""

    def fill(match: re.Match[str]) -> str:
        if (found := variables.get(match[1]) or match[2]) is None:
            raise UsageError(f"The MCP configuration needs the variable {match[1]}.")
        return found

    if isinstance(value, Mapping):
        return {key: _expanded(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, variables) for item in value]
    return _VARIABLE.sub(fill, value) if isinstance(value, str) else value
