"""From a name such as `provider:model`, or an object, to the chat models that it stands for."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from pydantic import SecretStr

from surestep.models import clients, hosted, local
from surestep.models.blocks import Json
from surestep.models.names import DEFAULT
from surestep.models.options import ModelOptions
from surestep.models.prices import FREE, Price
from surestep.models.quirks import Quirk
from surestep.models.scripted import ScriptedModel
from surestep.state.errors import ModelError, UsageError
from surestep.state.keys import note_key
from surestep.state.settings import Settings, dotenv

ModelSpec = str | Runnable[Any, Any]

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
    compatible: bool = True
    """It speaks Chat Completions. Otherwise LangChain's class for it is used."""
    keyless_with: str = ""
    """A variable with which that class signs in without a key."""
    throttle: str = ""
    """Its code for a passing limit, if others mean an empty balance by that."""


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "openai"),
    "anthropic": Provider(
        "https://api.anthropic.com",
        "anthropic",
        window=200_000,
        compatible=False,
        keyless_with="ANTHROPIC_AUTH_TOKEN",
    ),
    "google_genai": Provider(
        "https://generativelanguage.googleapis.com",
        "google",
        window=128_000,
        compatible=False,
        keyless_with="GOOGLE_GENAI_USE_VERTEXAI",
    ),
    "deepseek": Provider(
        "https://api.deepseek.com",
        "deepseek",
        quirks=frozenset({"no_json_schema", "needs_reasoning", "no_forced_call"}),
    ),
    "qwen": Provider(
        "https://dashscope.aliyuncs.com/compatible-mode/v1",
        "dashscope",
        # Its open models refuse to think unless the reply is streamed.
        quirks=frozenset({"no_json_schema", "only_streams", "no_forced_call"}),
        window=32_768,
        throttle="insufficient_quota",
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
class Wrapping:
    """What a user put around one chat model."""

    arguments: Json = field(default_factory=dict)
    """Bound for every call."""
    tools: tuple[Json, ...] = ()
    """The bound tools that the provider runs. Bound functions give way to the agent's tools."""
    layers: tuple[RunnableBindingBase[Any, Any], ...] = ()
    """Innermost first, for their configuration and retries."""
    gives_way_on: tuple[type[BaseException], ...] = ()
    """The errors after which the next model of its `with_fallbacks` is asked."""

    def around(self, runnable: Runnable[Any, Any]) -> Runnable[Any, Any]:
        for layer in self.layers:
            runnable = layer.model_copy(update={"bound": runnable, "kwargs": {}})
        return runnable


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
    wrapping: Wrapping = field(default_factory=Wrapping)
    connect_to_responses: Callable[[], BaseChatModel] | None = None
    """For an endpoint whose Responses API takes a client of its own. Blocks."""
    family: str = ""
    """Models of one family take the same tools of their provider."""

    def is_at(self, provider: str) -> bool:
        """Whether it is called at that provider's own address."""
        return urlsplit(self.provider.url).hostname == urlsplit(PROVIDERS[provider].url).hostname

    def price(self, options: ModelOptions) -> Price | None:
        """The price that stands in place of the listed one."""
        price = options.prices.get(self.name) or options.prices.get(self.model)
        return price or (FREE if self.provider.free else None)


def resolve(spec: ModelSpec, settings: Settings) -> list[Target]:
    """The model, and after it those of its `with_fallbacks`."""
    if not isinstance(spec, str):
        return [_given(model, wrapping) for model, wrapping in _unwrap(spec, Wrapping())]
    prefix, _, model = (part.strip() for part in spec.partition(":"))
    prefix = prefix.lower().replace("-", "_")
    if prefix == "local":
        return [_local(model, settings)]
    if model and prefix in PROVIDERS:
        return [_named(prefix, model, settings)]
    if model and prefix in clients.integrations():
        connect = partial(clients.integration, prefix, _variables(), model, "", "")
        return [Target(f"{prefix}:{model}", model, Provider(), connect, family=prefix)]
    known = ", ".join(sorted({*PROVIDERS, *clients.integrations()} - {"local"}))
    known += "" if clients.integrations() else ", and more with: pip install 'surestep[langchain]'"
    raise UsageError(
        f"Unknown model {spec!r}: write PROVIDER:NAME, such as {DEFAULT}, or local, or pass a "
        f"LangChain chat model. Providers: {known}."
    )


def _local(source: str, settings: Settings) -> Target:
    name, provider = f"local:{source}" if source else "local", PROVIDERS["local"]
    seed = {} if settings.seed is None else {"seed": settings.seed}
    provider = replace(provider, body=provider.body | seed)
    return Target(name, name, provider, lambda: clients.compatible(name, *local.serve(source)))


def _named(prefix: str, model: str, settings: Settings) -> Target:
    provider = PROVIDERS[prefix]
    secret = getattr(settings, f"{provider.prefix}_api_key")
    key = secret.get_secret_value().strip() if secret else ""
    own_url = getattr(settings, f"{provider.prefix}_base_url")
    provider = _at(provider, own_url or provider.url)
    variables = {} if provider.compatible else _variables()
    keyless = own_url or provider.free or provider.keyless_with in {*os.environ, *variables}

    def connect(make: Callable[[str, str, str], BaseChatModel]) -> BaseChatModel:
        variable = f"{provider.prefix.upper()}_API_KEY"
        if not (key or keyless):
            raise ModelError(f"{model} needs a key: set {variable}.", "setup")
        if not (key.isascii() and key.isprintable()):
            raise ModelError(f"{variable} has a character that no key has: copy it again.", "setup")
        return make(model, provider.url if own_url or provider.compatible else "", key)

    target = Target(f"{prefix}:{model}", model, provider, partial(connect, clients.compatible), key)
    if not provider.compatible:
        make = partial(clients.integration, prefix, variables)
        target = replace(target, connect=partial(connect, make))
    elif prefix == "openai":
        slot = "connect" if target.is_at("openai") else "connect_to_responses"
        official: dict[str, Any] = {slot: partial(connect, clients.openai)}
        target = replace(target, **official)
    return replace(target, family=prefix)


def _variables() -> dict[str, str]:
    """What `.env` sets for a provider's class. Tracing is left to the environment."""
    variables = {name: value for name, value in dotenv().items() if "TRACING" not in name}
    for name, value in variables.items():
        note_key(name, value)
    return variables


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


def _given(model: BaseChatModel, wrapping: Wrapping) -> Target:
    fields = vars(model) | wrapping.arguments
    bound_name = wrapping.arguments.get("model")
    name = bound_name or _first_text(fields, "model_name", "model", "model_id", "deployment_name")
    url = _first_text(fields, "azure_endpoint", "openai_api_base", "anthropic_api_url", "base_url")
    provider = Provider(
        url=url or str(getattr(fields.get("root_async_client"), "base_url", "")),
        free=isinstance(model, ScriptedModel),
        window=(model.profile or {}).get("max_input_tokens"),
    )
    secrets = (
        value.get_secret_value() for value in fields.values() if isinstance(value, SecretStr)
    )
    key, family = next(filter(None, secrets), ""), type(model).__module__.partition(".")[0]
    name = name or type(model).__name__
    return Target(
        name,
        name.removeprefix("models/"),
        provider,
        lambda: model,
        key,
        given=True,
        wrapping=wrapping,
        family=family.removeprefix("langchain_"),
    )


def _first_text(fields: dict[str, Any], *names: str) -> str:
    return next((each for each in map(fields.get, names) if each and isinstance(each, str)), "")


def _unwrap(given: object, outer: Wrapping) -> Iterator[tuple[BaseChatModel, Wrapping]]:
    """Each chat model inside `bind`, `with_retry`, `with_fallbacks` and the like, as tried."""
    if isinstance(given, BaseChatModel):
        yield given, _with_tools_apart(given, outer)
    elif isinstance(given, RunnableBindingBase):
        arguments, layers = {**given.kwargs, **outer.arguments}, (given, *outer.layers)
        yield from _unwrap(given.bound, replace(outer, arguments=arguments, layers=layers))
    elif isinstance(given, RunnableWithFallbacks):
        *earlier, last = given.runnables
        handled = (*given.exceptions_to_handle, *outer.gives_way_on)
        for each in earlier:
            yield from _unwrap(each, replace(outer, gives_way_on=handled))
        yield from _unwrap(last, outer)
    else:
        kind = type(given).__name__
        raise UsageError(f"A model is a name or a LangChain chat model, not {kind}.")


def _with_tools_apart(model: BaseChatModel, wrapping: Wrapping) -> Wrapping:
    arguments = dict(wrapping.arguments)
    tools = list(arguments.pop("tools", None) or ())
    own = vars(model)
    bodies = [own.get("model_kwargs"), own.get("extra_body"), arguments.get("extra_body")]
    for body in filter(None, [*bodies, own, arguments]):
        if body.get("mcp_servers"):
            raise hosted.ungated("mcp_servers")
    for body in filter(None, bodies):
        tools += body.get("tools") or ()
    choice = arguments.get("tool_choice")
    if not (isinstance(choice, dict) and choice.get("type") == "auto"):
        arguments.pop("tool_choice", None)  # A model that must always call could never answer.
    run_there = hosted.checked(tool for tool in tools if not hosted.is_function(tool))
    return replace(wrapping, arguments=arguments, tools=run_there)
