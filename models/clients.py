"""Makes the client for a named model. Each function blocks, and imports its library late."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any, cast
from urllib.parse import parse_qsl, urlsplit

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from surestep.state.errors import ModelError

_environment = threading.Lock()


def compatible(model: str, url: str, key: str) -> BaseChatModel:
    """A client for any endpoint of Chat Completions."""
    from surestep.models.completions import ChatCompletions

    return ChatCompletions(model_name=model, base_url=url, api_key=SecretStr(key))


def openai(model: str, url: str, key: str) -> BaseChatModel:
    """A client for OpenAI itself, and for the Responses API at any address."""
    from langchain_openai import ChatOpenAI

    parts = urlsplit(url)
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return ChatOpenAI(
        model=model,
        api_key=SecretStr(key or "none"),
        base_url=parts._replace(path=path, query="").geturl(),
        default_query=dict(parse_qsl(parts.query)) or None,
        stream_usage=True,
        **_left_to_us(ChatOpenAI),
    )


def integrations() -> Mapping[str, tuple[str, str, Any]]:
    """The module and class of each provider that `init_chat_model` knows."""
    try:
        from langchain.chat_models.base import _BUILTIN_PROVIDERS
    except ImportError:
        return {}
    return _BUILTIN_PROVIDERS


def integration(
    provider: str, variables: Mapping[str, str], model: str, url: str, key: str
) -> BaseChatModel:
    """LangChain's class for a provider. It reads its own settings, `variables` among them."""
    from langchain.chat_models import init_chat_model

    module, name, _ = integrations()[provider]
    try:
        kind = getattr(import_module(module), name)
    except ImportError:
        package = module.partition(".")[0].replace("_", "-")
        why = f"{provider}:{model} needs a package: pip install {package}"
        raise ModelError(why, "setup") from None
    given = {name: value for name, value in (("base_url", url), ("api_key", key)) if value}
    options: dict[str, Any] = _left_to_us(kind) | given
    with _exported(variables):
        return cast(BaseChatModel, init_chat_model(model, model_provider=provider, **options))


def _left_to_us(kind: type[BaseChatModel]) -> dict[str, Any]:
    """The options, of those that a class has, that leave retries, timing and sockets to us."""
    options: dict[str, Any] = {
        "max_retries": 0,
        "stream_chunk_timeout": None,
        "http_socket_options": (),
    }
    options = {name: value for name, value in options.items() if name in kind.model_fields}
    if kind.__module__.startswith(("langchain_openai.", "langchain_anthropic.")):
        from surestep.models.http import TIMEOUT, shared_client

        options |= {"http_async_client": shared_client(), "timeout": TIMEOUT}
    return options


@contextmanager
def _exported(variables: Mapping[str, str]) -> Iterator[None]:
    """Puts the variables that the environment lacks into it, for the time being."""
    with _environment:
        added = {name: value for name, value in variables.items() if name not in os.environ}
        os.environ.update(added)
        try:
            yield
        finally:
            for name in added:
                os.environ.pop(name, None)
