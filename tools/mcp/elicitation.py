"""A server's questions in mid-call, in both of the protocol's ways.

Since 2026 a server ends its reply with the question, and is called again with the answer and its
own state. An older one sends the question as a request, and keeps the call open meanwhile.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from mcp import MCPError, types

from surestep.state.base import clean
from surestep.state.keys import without_keys
from surestep.state.questions import Question, with_defaults
from surestep.state.requests import Outcome
from surestep.state.schemas import Json, Schema
from surestep.tools.background import DaemonThreads
from surestep.tools.dialogue import Declined, Dialogue
from surestep.tools.invoke import ToolQuestion
from surestep.tools.mcp.content import error_text

Send = Callable[[Any, str | None], Awaitable[Any]]
"""Sends the call, with any responses and the server's state."""
_CANCEL = types.ElicitResult(action="cancel")
_MOST_ROUNDS = 100
_POLL_SECONDS = 0.02


@dataclass(eq=False)
class _Call:
    dialogue: Dialogue
    writes: bool
    unanswered: Question | None = None
    is_declined: bool = False
    is_disturbed: bool = False
    """A question that may have been its own was cancelled."""
    work: "asyncio.Future[Any]" = field(init=False)

    def respond(self, question: Question, outcome: Outcome | None) -> types.ElicitResult:
        response = _response(question, outcome)
        self.is_declined |= response.action != "accept"
        return response


class Elicitation:
    """The calls that are open on one connection, and their questions.

    An older server does not say which call a question is for, and it must never reach another
    call's user. So once such a server has asked, its calls take turns.
    """

    def __init__(self, server: str, is_own_process: bool) -> None:
        self._server = server
        self._is_own_process = is_own_process
        self._running: set[_Call] = set()
        self._unclaimed = 0
        self._takes_turns = False

    async def call(self, send: Send, dialogue: Dialogue, writes: bool) -> types.CallToolResult:
        """Make a call. Raises `ToolQuestion` if it has ended with a question for a person."""
        call = _Call(dialogue, writes)
        async with self._turn(call):
            call.work = asyncio.ensure_future(self._rounds(send, call))
            try:
                await asyncio.wait([call.work])
            finally:
                call.work.cancel()
        if call.unanswered:
            raise ToolQuestion(call.unanswered)
        if call.is_disturbed and not writes:
            return await self.call(send, dialogue, writes)
        result: types.CallToolResult = call.work.result()
        if result.is_error and call.is_declined:
            raise Declined(error_text(result))
        return result

    async def on_request(self, context: Any, params: Any) -> types.ElicitResult:
        """Answer an older server's question."""
        self._takes_turns = True
        if not (call := await self._asker()):
            return _CANCEL
        question = self._question(params.model_dump(mode="json", by_alias=True))
        if outcome := call.dialogue.recall(question):
            return call.respond(question, outcome)
        if not (call.writes and call.dialogue.wait_for):
            call.unanswered = question  # A read is simply made again, with the answer at hand.
            call.work.cancel()
            return _CANCEL
        self._running.discard(call)
        outcome = await _in_a_thread(call.dialogue.wait_for, question)
        await self._others_done()
        if not call.work.done():
            self._running.add(call)
        return call.respond(question, outcome)

    async def _asker(self) -> _Call | None:
        """The call that a question is for: the one that is left when the others have ended."""
        self._unclaimed += 1
        try:
            while len(self._running) > self._unclaimed:  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
            if len(self._running) == 1 and not next(iter(self._running)).is_disturbed:
                return next(iter(self._running))
            for call in self._running:
                call.is_disturbed = True
            return None
        finally:
            self._unclaimed -= 1

    @asynccontextmanager
    async def _turn(self, call: _Call) -> AsyncIterator[None]:
        await self._others_done()
        self._running.add(call)
        try:
            yield
        finally:
            self._running.discard(call)

    async def _others_done(self) -> None:
        while self._takes_turns and self._running:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)

    async def _rounds(self, send: Send, call: _Call) -> types.CallToolResult:
        """Send the call until the server has all that it asks for."""
        state, asked, responses = None, Json(), Json()
        if call.dialogue.resumed:
            question, outcome = call.dialogue.resumed
            state, asked, earlier = question.continuation
            key = next(key for key in asked if key not in earlier)
            responses = earlier | {key: _plain(call.respond(question, outcome))}
        for _ in range(_MOST_ROUNDS):
            for key in [key for key in asked if key not in responses]:
                question = self._question(asked[key], [state, asked, responses])
                known = call.dialogue.recall(question) or await self._waited_for(call, question)
                responses[key] = _plain(call.respond(question, known))
            reply = await self._round(send, call, state, responses)
            if isinstance(reply, types.CallToolResult):
                return reply
            state, asked, responses = reply.request_state, self._elicitations(reply), {}
            await asyncio.sleep(0 if asked else 0.25)  # It only asks for patience.
        raise RuntimeError(f"The MCP server {self._server} goes on asking to be called again.")

    async def _waited_for(self, call: _Call, question: Question) -> Outcome:
        """A write waits for a server that this process started, since no other knows its state."""
        if not (call.writes and call.dialogue.wait_for and self._is_own_process):
            raise ToolQuestion(question)
        if outcome := await _in_a_thread(call.dialogue.wait_for, question):
            return outcome
        raise RuntimeError("its question was not answered")

    async def _round(self, send: Send, call: _Call, state: str | None, responses: Json) -> Any:
        given = {key: types.ElicitResult(**each) for key, each in responses.items()}
        try:
            return await send(given or None, state)
        except MCPError as error:
            if error.code == types.URL_ELICITATION_REQUIRED and not call.writes:
                for question in map(self._question, (error.data or {}).get("elicitations", ())):
                    if not call.dialogue.recall(question):
                        raise ToolQuestion(question) from None
            raise

    def _elicitations(self, reply: types.InputRequiredResult) -> Json:
        asked = {}
        for key, request in (reply.input_requests or {}).items():
            if not isinstance(request, types.ElicitRequest):
                raise RuntimeError(f"The MCP server {self._server} needs {request.method}.")
            asked[key] = request.params.model_dump(mode="json", by_alias=True)
        return asked

    def _question(self, params: Json, continuation: Any = None) -> Question:
        link = f" Do that at {params['url']}" if params.get("url") else ""
        text = f"The MCP server {self._server} asks: {params.get('message', '')}{link}"
        form = Schema(params.get("requestedSchema") or {"type": "object"}).document
        return Question(text=clean(without_keys(text)), form=form, continuation=continuation)


async def _in_a_thread(
    wait: Callable[[Question], Outcome | None], question: Question
) -> Outcome | None:
    return await asyncio.get_running_loop().run_in_executor(DaemonThreads(), wait, question)


def _plain(response: types.ElicitResult) -> Json:
    return response.model_dump(exclude_none=True)


def _response(question: Question, outcome: Outcome | None) -> types.ElicitResult:
    if outcome is None or outcome.lapsed:
        return _CANCEL
    if outcome.decision.type != "answer":
        return types.ElicitResult(action="decline")
    content = with_defaults(question.form, outcome.decision.value or {})
    return types.ElicitResult(
        action="accept", content=content if "properties" in question.form else None
    )
