"""A model for each role, with a cheap one for easy work and a fallback for outages."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

from langchain_core.messages import AIMessage, BaseMessage

from surestep.models import hosted
from surestep.models.exchange import ModelQuestion, usage_of
from surestep.models.faults import Fault, after_spending
from surestep.models.model import CAUTIOUS_WINDOW, Model
from surestep.models.names import SUGGESTED
from surestep.models.options import ModelOptions
from surestep.models.providers import ModelSpec, resolve
from surestep.models.structured import ask_for_data, ask_for_reply
from surestep.state.calls import Reply, Role
from surestep.state.errors import ModelError, UsageError
from surestep.state.settings import Settings
from surestep.state.usage import Usage

__all__ = ["ModelOptions", "ModelSpec", "Models"]

_KEYS = ("default", *get_args(Role), "cheap", "fallback")
_EASY_ROLES = ("route", "summarize")
_SMALL_WINDOW = 8_192
_NO_MODEL = (
    "No model is set: pass one to Agent, or set SURESTEP_MODEL to a name "
    f"such as {', '.join(SUGGESTED.values())} or local."
)


class Models:
    """An agent's models. Any number of event loops and threads may use them at once."""

    def __init__(
        self,
        model: ModelSpec | Mapping[str, ModelSpec] | None,
        settings: Settings,
        options: ModelOptions | None = None,
        hosted_tools: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        """`hosted_tools` are run by the provider, and given to the deciding role alone."""
        self._options, self._settings = options or ModelOptions(), settings
        self._hosted = hosted.checked(hosted_tools)
        self.takes_tools = True
        """False once the deciding model has refused a tool and then answered without."""
        specs: dict[str, ModelSpec | None] = {}
        specs.update(model if isinstance(model, Mapping) else {"default": model})
        if unknown := [key for key in specs if key not in _KEYS]:
            raise UsageError(f"Unknown model role {unknown[0]!r}: use {', '.join(_KEYS)}.")
        specs["default"] = specs.get("default") or settings.model or specs.get("decide")
        built: dict[str | int, list[Model]] = {}
        self._models: dict[str, list[Model]] = {}
        """By key: the model, and after it those of its `with_fallbacks`."""
        for key, spec in specs.items():
            if spec is not None:
                same = spec if isinstance(spec, str) else id(spec)
                if same not in built:
                    built[same] = [Model(each, self._options) for each in resolve(spec, settings)]
                self._models[key] = built[same]

    def using(self, model: ModelSpec | Mapping[str, ModelSpec]) -> "Models":
        """Other models, with the same options."""
        return Models(model, self._settings, self._options, self._hosted)

    async def chat(
        self,
        role: Role,
        messages: Sequence[BaseMessage],
        tools: Sequence[dict[str, Any]] = (),
        *,
        on_text: Callable[[str], None] | None = None,
        on_retract: Callable[[], None] | None = None,
        easy: bool = False,
        too_hard: Collection[str] = (),
        must_call: bool = False,
        schema: dict[str, Any] | None = None,
    ) -> Reply:
        """The model's text and calls.

        Args:
            tools: OpenAI function schemas.
            on_text: Given the answer's text as it comes, without reasoning or call markup.
            on_retract: Called when the text given so far is void, as after a try that broke off.
            easy: Try the cheap model first.
            too_hard: The tools that it may not call. If it does, the role's own model is asked.
            must_call: Have the server hold the reply to a call, if it can.
            schema: Of an object that has the text under `reply`, and becomes the reply's `data`.
        """
        question = ModelQuestion(
            role,
            messages,
            tools,
            on_text,
            schema,
            speaks=role == "decide",
            must_call=must_call,
            on_retract=on_retract,
        )

        async def ask(model: Model, cheap: bool) -> Reply:
            is_kin = all(model.target.family == own.target.family for own in self._own(role)[:1])
            given = self._hosted if question.speaks and is_kin else ()
            asked = replace(question, hosted=given)
            reply = await (ask_for_reply(model, asked) if schema else model.ask(asked))
            if cheap and (flaw := _flaw(reply, tools, too_hard)):
                if on_text and on_retract and reply.text:
                    on_retract()
                raise after_spending(reply.usage, f"{model.name} {flaw}.", "nonsense")
            return reply

        return await self._first_reply(role, easy and self.has_cheap, ask)

    async def structured(
        self, role: Role, messages: Sequence[BaseMessage], schema: dict[str, Any]
    ) -> Reply:
        """A reply whose `data` is valid against the JSON schema."""

        def ask(model: Model, cheap: bool) -> Awaitable[Reply]:
            return ask_for_data(model, role, messages, schema, tries=1 if cheap else 2)

        return await self._first_reply(role, False, ask)

    def usage_of(self, message: AIMessage, prompt: Sequence[BaseMessage]) -> Usage:
        """What a reply took that the deciding model gave to a call made by other code."""
        question = ModelQuestion("decide", prompt)
        return usage_of(message, question, self._own("decide")[0].target, self._options)

    @property
    def has_cheap(self) -> bool:
        """Whether a cheap model can take the agent's turns: not if the provider runs tools."""
        own = self._own("decide")
        searches = self._hosted or any(each.target.wrapping.tools for each in own)
        return any(model not in own for model in self._models.get("cheap", ())) and not searches

    def unpriced(self) -> list[str]:
        """The names of the models with no known price."""
        every = (model for models in self._models.values() for model in models)
        return sorted({model.name for model in every if not model.priced()})

    def name(self, role: Role) -> str:
        return next((model.name for model in self._line_up(role, easy=False)), "")

    def window(self, role: Role = "decide") -> int:
        """The context size, in tokens, of the role's model."""
        if models := self._line_up(role, easy=False):
            return models[0].window()
        return self._options.window or CAUTIOUS_WINDOW

    def is_small(self, role: Role = "decide") -> bool:
        """Whether the role's model reads so little that it does better one step at a time."""
        return self.window(role) <= _SMALL_WINDOW

    async def constrains(self, role: Role, schema: dict[str, Any] | None = None) -> bool:
        """Whether the role's server can hold a reply to a schema. A script has no server."""
        for model in self._own(role)[:1]:
            is_scripted = model.target.given and model.target.provider.free
            return not is_scripted and await model.takes(schema or {})
        return False

    def _own(self, role: Role) -> list[Model]:
        return self._models.get(role) or self._models.get("default", [])

    def _line_up(self, role: Role, easy: bool) -> list[Model]:
        """The cheap models, if the work is theirs, and then the role's own."""
        own, is_easy = self._own(role), easy or (role in _EASY_ROLES and role not in self._models)
        cheap = self._models.get("cheap", []) if is_easy else []
        return [*(model for model in cheap if model not in own), *own]

    async def _first_reply(
        self, role: Role, easy: bool, ask: Callable[[Model, bool], Awaitable[Reply]]
    ) -> Reply:
        """Asks models in turn. A cheap one gives way on any failure; others, when unreachable."""
        models = self._line_up(role, easy)
        if not models:
            raise ModelError(_NO_MODEL, "setup")
        own = self._own(role) or models
        strong = sorted(dict.fromkeys(own + self._models.get("fallback", [])), key=Model.is_down)
        spent, outages, moved_up = Usage(), list[str](), ""
        line = [(model, True) for model in models if not (model in own or model.is_down())]
        for model, is_cheap in line + [(model, False) for model in strong]:
            try:
                reply = await ask(model, is_cheap)
            except ModelError as error:
                spent += error.usage if isinstance(error, Fault) else Usage()
                if is_cheap:
                    moved_up = str(error)
                else:
                    outages.append(str(error))
                    kind = error.kind
                    if model in own and not _gives_way(model, error):
                        break
            else:
                how = {"usage": spent + reply.usage, "moved_up": "" if is_cheap else moved_up}
                return reply.model_copy(update=how)
        raise after_spending(spent, " Then: ".join(dict.fromkeys(outages)), kind)


def _gives_way(model: Model, error: ModelError) -> bool:
    """Whether to ask the next model: after an outage, or what its `with_fallbacks` handles."""
    cause = error.cause if isinstance(error, Fault) else type(error)
    return error.kind == "unreachable" or issubclass(cause, model.target.wrapping.gives_way_on)


def _flaw(reply: Reply, tools: Sequence[dict[str, Any]], too_hard: Collection[str]) -> str:
    """Why a cheap model's reply is not taken, if it is not."""
    offered = {tool["function"]["name"] for tool in tools}
    sound = all(call.tool in offered and not call.broken for call in reply.calls)
    if not (sound and not reply.cut_off and (reply.text or reply.calls)):
        return "gave no usable reply"
    return next((f"proposed {call.tool}" for call in reply.calls if call.tool in too_hard), "")
