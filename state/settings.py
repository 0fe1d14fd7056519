"""Settings, from the environment or `.env`. Arguments to `Agent` outrank both."""

from pathlib import Path
from typing import Any, Self

from dotenv import dotenv_values
from pydantic import AliasChoices, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from surestep.state.base import problems
from surestep.state.errors import UsageError
from surestep.state.keys import note_key


class Settings(BaseSettings):
    """Each field is read from `SURESTEP_<NAME>` unless it names another variable."""

    model_config = SettingsConfigDict(
        env_prefix="SURESTEP_",
        env_file=".env",
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
    )

    model: str | None = None
    """The model of an agent that names none, as `provider:name`."""
    home: Path = Path(".surestep")
    """The data folder."""
    database_url: SecretStr | None = None
    """A `postgresql://` or `sqlite:///` URL. By default, a SQLite file in the data folder."""
    redis_url: SecretStr | None = None
    """A server's queue and events."""
    mask: bool = True
    """Whether personal data and secrets are masked in what is logged, explained or exported."""
    embedding_model: str | None = None
    """A Hub name or a folder with an ONNX model, or `none` to rank by words alone."""
    chroma_url: SecretStr | None = None
    """A Chroma server for the memory index. By default, Chroma runs in the data folder."""
    openai_api_key: SecretStr | None = Field(None, validation_alias="OPENAI_API_KEY")
    openai_base_url: str | None = Field(
        None, validation_alias=AliasChoices("OPENAI_BASE_URL", "OPENAI_API_BASE")
    )
    anthropic_api_key: SecretStr | None = Field(None, validation_alias="ANTHROPIC_API_KEY")
    anthropic_base_url: str | None = Field(
        None, validation_alias=AliasChoices("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL")
    )
    google_api_key: SecretStr | None = Field(
        None, validation_alias=AliasChoices("GOOGLE_API_KEY", "GEMINI_API_KEY")
    )
    google_base_url: str | None = Field(
        None, validation_alias=AliasChoices("GOOGLE_BASE_URL", "GOOGLE_GEMINI_BASE_URL")
    )
    deepseek_api_key: SecretStr | None = Field(None, validation_alias="DEEPSEEK_API_KEY")
    deepseek_base_url: str | None = Field(None, validation_alias="DEEPSEEK_BASE_URL")
    dashscope_api_key: SecretStr | None = Field(None, validation_alias="DASHSCOPE_API_KEY")
    dashscope_base_url: str | None = Field(None, validation_alias="DASHSCOPE_BASE_URL")
    ollama_api_key: SecretStr | None = Field(None, validation_alias="OLLAMA_API_KEY")
    ollama_base_url: str | None = Field(None, validation_alias="OLLAMA_BASE_URL")
    seed: int | None = Field(None, ge=0, lt=2**32 - 1)
    """Makes the local model's sampling repeatable."""

    # The built-in tools.
    smtp_url: SecretStr | None = None
    mail_from: str | None = None
    contacts: str | None = None
    """Whom the default assistant knows, such as `ops=ops@example.com, Li=li@example.com`."""
    web_hosts: str | None = None
    """The only hosts that pages are read from, with commas between. By default, public ones."""
    search: str | None = None
    """`brave`, `searxng` or `tavily`."""
    search_key: SecretStr | None = None
    search_url: str | None = None
    query_url: SecretStr | None = None
    """A database that the default assistant may read."""
    query_tables: str | None = None
    browser_hosts: str | None = None
    """The hosts that the default assistant's browser may reach. Without any, it has none."""
    skills: Path | None = None
    """A folder of skills for the default assistant."""
    mcp_config: Path | None = None
    """An `mcpServers` file."""

    @classmethod
    def load(cls, **arguments: Any) -> Self:
        """The settings as they are now, with every argument that is not `None` on top."""
        try:
            settings = cls(**{name: v for name, v in arguments.items() if v is not None})
        except ValidationError as error:
            raise UsageError(f"Bad setting: {problems(error)}") from None
        except UnicodeDecodeError:
            raise UsageError("Cannot read .env: save it as UTF-8.") from None
        for name, value in settings:
            if isinstance(value, SecretStr):
                note_key(name, value.get_secret_value())
        return settings


load_settings = Settings.load


def dotenv() -> dict[str, str]:
    """The variables that `.env` gives a value."""
    values = dotenv_values(".env", encoding="utf-8-sig")
    return {name: value for name, value in values.items() if value}
