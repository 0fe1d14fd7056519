"""A model that says what a test tells it to."""

import re
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, Field, PrivateAttr

from surestep.models.replies import as_chunk, estimate_usage
from surestep.state.base import to_json
from surestep.state.calls import Call, Role
from surestep.state.errors import ModelError, UsageError

Script = Iterable[Any] | Callable[[list[BaseMessage]], Any]


class Prompt(NamedTuple):
    """What the model was shown in one call."""

    role: Role
    messages: list[BaseMessage]
    tools: list[str]

    @property
    def text(self) -> str:
        return "\n".join(message.text for message in self.messages)


def call(tool: str, /, **args: Any) -> Call:
    """A tool call for a script: `call("refund", order_id="A-1")`."""
    return Call(tool=tool, args=args)


class ScriptedModel(BaseChatModel):
    """A LangChain chat model for tests, with a script for each role.

    A script is a list that is used up in order, or a function of the messages, which also works
    across processes. It gives text, a `call(...)`, a list of calls, an `AIMessage`, a JSON value
    or an exception to raise. `replies` is the script of the deciding role. A role with no script
    fails at once, and the run goes on without it.
    """

    model_name: str = "scripted"
    prompts: list[Prompt] = Field(default_factory=list, exclude=True, repr=False)
    """Every call that reached a script, oldest first."""
    _scripts: dict[str, Callable[[list[BaseMessage]], Any]] = PrivateAttr()

    def __init__(
        self,
        replies: Script = (),
        *,
        plan: Script | None = None,
        route: Script | None = None,
        reflect: Script | None = None,
        judge: Script | None = None,
        summarize: Script | None = None,
        **fields: Any,
    ) -> None:
        super().__init__(**fields)
        scripts = {"decide": replies, "plan": plan, "route": route, "reflect": reflect}
        scripts |= {"judge": judge, "summarize": summarize}
        self._scripts = {
            role: _player(role, script) for role, script in scripts.items() if script is not None
        }

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(
        self, tools: Sequence[Any], **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _say(
        self,
        messages: list[BaseMessage],
        role: Role = "decide",
        tools: Sequence[dict[str, Any]] = (),
        **_: Any,
    ) -> AIMessage:
        if role not in self._scripts:
            raise ModelError(f"The scripted model has no script for {role}.", "setup")
        self.prompts.append(Prompt(role, messages, [tool["function"]["name"] for tool in tools]))
        message = _message(self._scripts[role](messages), f"call_{len(messages)}")
        usage = message.usage_metadata or estimate_usage(messages, tools, message)
        return message.model_copy(update={"usage_metadata": usage})

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._say(messages, **kwargs))])

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        message = (await self._agenerate(messages, **kwargs)).generations[0].message
        assert isinstance(message, AIMessage)
        for words in re.findall(r"\s*\S{1,20}\s*", message.text):
            yield ChatGenerationChunk(message=AIMessageChunk(content=words))
        yield ChatGenerationChunk(message=as_chunk(message))


def _player(role: str, script: Script) -> Callable[[list[BaseMessage]], Any]:
    if callable(script):
        return script
    if isinstance(script, str | dict | BaseModel):
        raise UsageError(f"The script for {role} must be a list of replies or a function.")
    replies = iter(script)
    ended = f"The scripted model has no reply left for {role}."
    return lambda _: next(replies, ModelError(ended, "setup"))


def _message(said: Any, call_id: str) -> AIMessage:
    if isinstance(said, BaseException):
        raise said
    if isinstance(said, AIMessage):
        return said
    if isinstance(said, str):
        return AIMessage(said)
    calls = said if isinstance(said, list | tuple) and said else [said]
    if not all(isinstance(each, Call) for each in calls):
        return AIMessage(said.model_dump_json() if isinstance(said, BaseModel) else to_json(said))
    message = AIMessage("")
    for number, each in enumerate(calls):
        named: Any = {"name": each.tool, "id": each.id or f"{call_id}_{number}"}
        if each.broken:
            message.invalid_tool_calls.append(named | {"args": "{", "error": each.broken})
        else:
            message.tool_calls.append(named | {"args": each.args, "type": "tool_call"})
    return message
