"""JSON that fits a schema, from any model, in one call when all goes well."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic_core import from_json

from surestep.models.exchange import ModelQuestion
from surestep.models.faults import Fault, after_spending, one_line
from surestep.models.model import Model
from surestep.models.text import AnswerStream, read_json
from surestep.state.base import to_json
from surestep.state.calls import Reply, Role
from surestep.state.errors import ModelError
from surestep.state.schemas import schema_problem
from surestep.state.usage import Usage

REPLY = "reply"
_FENCED = re.compile(r"```[a-zA-Z]*+(.*?)```", re.DOTALL)


async def ask_for_data(
    model: Model, role: Role, messages: Sequence[BaseMessage], schema: dict[str, Any], tries: int
) -> Reply:
    """A reply whose `data` fits. One that does not is sent back with the reason."""
    spent = Usage()
    for _ in range(tries):
        try:
            reply = await _ask(model, ModelQuestion(role, messages), schema)
        except ModelError as error:
            fault = error if isinstance(error, Fault) else Fault(str(error), error.kind)
            fault.usage += spent
            raise fault from None
        spent += reply.usage
        try:
            return reply.model_copy(update={"data": _data(reply, schema), "usage": spent})
        except ValueError as error:
            problem = "it was cut off" if reply.cut_off else one_line(str(error))
        if reply.cut_off:
            break
        model.quirks.add("ignores_json_schema")
        said = AIMessage(reply.text or to_json([call.args for call in reply.calls]))
        messages = [*messages, said, HumanMessage(f"That does not fit: {problem}.")]
    why = f"{model.name} gave no usable JSON for {role}: {problem}."
    raise after_spending(spent, why, "nonsense")


async def ask_for_reply(model: Model, question: ModelQuestion) -> Reply:
    """A reply whose text came under `reply` in its `data`. Only that text is streamed.

    One that is cut off keeps what there is, and one that is plain text is taken as it is.
    """
    assert question.schema
    answer, written, shown = AnswerStream(question.on_text, question.on_retract), "", ""

    def follow(piece: str) -> None:
        nonlocal written, shown
        written += piece
        if len(text := _so_far(written).get(REPLY, "")) > len(shown):
            answer.feed(text[len(shown) :])
            shown = text

    def start_again() -> None:
        nonlocal answer, written, shown
        answer.abandon()
        answer, written, shown = AnswerStream(question.on_text, question.on_retract), "", ""

    asked = replace(question, on_text=question.on_text and follow, on_retract=start_again)
    reply = await _ask(model, replace(asked, schema=None, is_wrapped=True), question.schema)
    if REPLY in (data := _so_far(reply.text)):
        whole = None if reply.cut_off else data
        reply = reply.model_copy(update={"text": data[REPLY].strip(), "data": whole})
    answer.finish(reply.text)
    return reply


def _so_far(written: str) -> dict[str, str]:
    """The text fields of a JSON object that may not be complete."""
    for read in (read_json, partial(from_json, allow_partial="trailing-strings")):
        with suppress(ValueError):
            if isinstance(found := read(written), dict):
                return {key: part for key, part in found.items() if isinstance(part, str)}
    return {}


async def _ask(model: Model, question: ModelQuestion, schema: dict[str, Any]) -> Reply:
    request = f"Reply with only a JSON value that fits this JSON Schema:\n{to_json(schema)}"
    spelled_out = replace(question, messages=[*question.messages, HumanMessage(request)])
    if not await model.takes(schema):
        return await model.ask(spelled_out)
    held = spelled_out if "ignores_json_schema" in model.quirks else question
    try:
        return await model.ask(replace(held, schema=schema))
    except Fault as fault:
        # A refusal comes in any words, so going without is the only way to tell its cause.
        if not (fault.blames_schema or (fault.kind == "refused" and fault.status)):
            raise
    reply = await model.ask(spelled_out)
    model.quirks.add("no_json_schema")
    return reply


def _data(reply: Reply, schema: dict[str, Any]) -> Any:
    lenient, problem = _lenient(schema), ""
    for value in _candidates(reply):
        if not (found := schema_problem(value, lenient)):
            return value
        problem = problem or found
    raise ValueError(problem or "it is not JSON")


def _lenient(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema that a reply is checked by, in which a field with a default may be missing."""
    inner = {
        key: _lenient(part) if isinstance(part, dict) else part for key, part in schema.items()
    }
    if isinstance(required := inner.get("required"), list):
        fields = inner.get("properties", {})
        inner["required"] = [name for name in required if "default" not in fields.get(name, {})]
    return inner


def _candidates(reply: Reply) -> Iterator[Any]:
    yield from (call.args for call in reply.calls if not call.broken)
    text = reply.text
    pieces = [text]
    if not reply.cut_off:
        pieces += reversed(_FENCED.findall(text))
        pieces += [text[text.find(start) : text.rfind(end) + 1] for start, end in ("{}", "[]")]
    for piece in pieces:
        with suppress(ValueError):
            yield read_json(piece)


def object_schema(fields: dict[str, Any]) -> dict[str, Any]:
    """The JSON schema of an object that must have all of these fields."""
    return {"type": "object", "properties": fields, "required": list(fields)}
