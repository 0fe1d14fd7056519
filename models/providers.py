"""From a name such as `deepseek:deepseek-chat` to a chat model."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from surestep.models import local
from surestep.models.quirks import Quirk
from surestep.models.scripted import ScriptedModel
from surestep.state.errors import ModelError, UsageError
from surestep.state.settings import Settings

ModelSpec = str | BaseChatModel

_OPENAI = "https://api.openai.com/v1"
_SLOW = 600.0


@dataclass(frozen=True)
class Provider:
    """How one provider differs from the others."""

    url: str = ""
    prefix: str = ""
    """Its settings are `<prefix>_api_key` and `<prefix>_base_url`."""
    quirks: frozenset[Quirk] = frozenset()
    body: dict[str, Any] = field(default_factory=dict)
    """Added to every request."""
    structured_body: dict[str, Any] = field(default_factory=dict)
    """Added to requests for structured output."""
    free: bool = False
    window: int | None = None
    timeout: float = 180.0


PROVIDERS = {
    "openai": Provider(_OPENAI, "openai"),
    "deepseek": Provider(
        "https://api.deepseek.com",
        "deepseek",
        quirks=frozenset({"no_json_schema", "needs_reasoning"}),
    ),
    "qwen": Provider(
        "https://dashscope.aliyuncs.com/compatible-mode/v1",
        "dashscope",
        # Its open models refuse to think unless the reply is streamed.
        quirks=frozenset({"no_json_schema", "only_streams"}),
        window=32_768,
    ),
    # Ollama cuts a prompt that is over its window without a word, and this is its smallest.
    "ollama": Provider("http://127.0.0.1:11434/v1", "ollama", free=True, window=4096),
    "local": Provider(
        body={"max_tokens": 2048},
        structured_body={"max_tokens": 512, "chat_template_kwargs": {"enable_thinking": False}},
        free=True,
        window=local.WINDOW,
        timeout=_SLOW,
    ),
}


@dataclass(frozen=True)
class Target:
    """A configured model, before anything is imported, started or connected to."""

    name: str
    """As the user wrote it."""
    model: str
    """As the provider knows it."""
    provider: Provider
    connect: Callable[[], BaseChatModel]
    """Blocks."""
    key: str = field(default="", repr=False)
    given: bool = False
    """The user built the model, so its temperature and the like are theirs."""


def resolve(spec: ModelSpec, settings: Settings) -> Target:
    if isinstance(spec, BaseChatModel):
        return _given(spec)
    if not isinstance(spec, str):
        raise UsageError(f"A model is a name or a LangChain chat model, not {type(spec).__name__}.")
    prefix, _, model = (part.strip() for part in spec.partition(":"))
    provider = PROVIDERS.get(prefix := prefix.lower())
    if provider is None or not (model or prefix == "local"):
        raise UsageError(
            f"Unknown model {spec!r}: write openai:NAME, deepseek:NAME, qwen:NAME, ollama:NAME "
            "or local, or pass a LangChain chat model."
        )
    name = f"{prefix}:{model}" if model else prefix
    if prefix == "local":
        seed = {} if settings.seed is None else {"seed": settings.seed}
        provider = replace(provider, body=provider.body | seed)
        return Target(name, name, provider, partial(_start_local, name, model))
    secret = getattr(settings, f"{provider.prefix}_api_key")
    key = secret.get_secret_value().strip() if secret else ""
    own_url = getattr(settings, f"{provider.prefix}_base_url")
    needs_key = not (own_url or provider.free)
    provider = _at(provider, own_url or provider.url)
    return Target(name, model, provider, partial(_connect, model, provider, key, needs_key), key)


def _at(provider: Provider, url: str) -> Provider:
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise UsageError(f"{provider.prefix.upper()}_BASE_URL must be like http://HOST:PORT/v1.")
    if provider.prefix == "ollama" and not parts.path.strip("/"):
        parts = parts._replace(path="/v1")
    here = parts.hostname in ("localhost", "127.0.0.1", "::1")
    return replace(provider, url=parts.geturl(), timeout=_SLOW if here else provider.timeout)


def _given(model: BaseChatModel) -> Target:
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    name = next((each for each in names if each and isinstance(each, str)), type(model).__name__)
    secrets = (value for value in vars(model).values() if isinstance(value, SecretStr))
    takes_schema = {kind.__name__ for kind in type(model).__mro__} & {
        "BaseChatOpenAI",
        "ScriptedModel",
    }
    provider = Provider(
        url=getattr(model, "openai_api_base", None) or "",
        quirks=frozenset(() if takes_schema else {"no_json_schema"}),
        free=isinstance(model, ScriptedModel),
        window=(model.profile or {}).get("max_input_tokens"),
    )
    key = next(secrets, SecretStr("")).get_secret_value()
    return Target(name, name, provider, lambda: model, key, given=True)


def _connect(model: str, provider: Provider, key: str, needs_key: bool) -> BaseChatModel:
    variable = f"{provider.prefix.upper()}_API_KEY"
    if needs_key and not key:
        raise ModelError(f"{model} needs a key: set {variable}.", "setup")
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"{variable} has a character that no key has: copy it again.", "setup")
    if provider.url != _OPENAI:
        return _compatible(model, provider.url, key)

    from langchain_openai import ChatOpenAI

    from surestep.models.http import TIMEOUT, shared_client

    # OpenAI serves some models through its Responses API only, and ChatOpenAI knows which.
    return ChatOpenAI(
        model=model,
        api_key=SecretStr(key),
        base_url=_OPENAI,
        http_async_client=shared_client(),
        timeout=TIMEOUT,
        max_retries=0,
        stream_usage=True,
    )


def _start_local(name: str, source: str) -> BaseChatModel:
    return _compatible(name, *local.serve(source))


def _compatible(model: str, url: str, key: str) -> BaseChatModel:
    from surestep.models.completions import ChatCompletions

    return ChatCompletions(model_name=model, base_url=url, api_key=SecretStr(key))
