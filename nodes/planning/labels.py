"""Has a small model label the user's message for memory, in a call that is made anyway.

That is the plan's call or, if the model is offered no tools, the answer's. Such a model would call
`remember` in place of answering. `deciding/remarks.py` acts on the label.
"""

import secrets
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessageChunk, BaseMessage, SystemMessage
from langgraph.graph.message import push_message

from surestep.memory import quotes
from surestep.models.structured import REPLY, object_schema
from surestep.nodes.hosting.context import Context
from surestep.state.base import to_json
from surestep.state.calls import Reply, Role
from surestep.state.events import ModelCalled, Started, TriggerInput

LABELS = {
    "question": "asks something, also about themselves, even with no question mark",
    "task": "asks for something to be done now, such as writing or translating",
    "complaint": "says that something is wrong or annoying",
    "small talk": "a greeting, thanks, a choice, or how they feel today",
    "new fact": "tells you something lasting of their home, family, health, work, habits or tastes",
    "standing rule": "says how they always want things done",
    "change": "says that something in your memory is no longer true",
    "forget": "asks you to erase something from your memory, which you cannot do",
}
EXAMPLES = {
    "My brother is a vet.": "new fact",
    "我在哪儿上学来着": "question",
    "Meine Nummer steht falsch im Vertrag.": "complaint",
    "Nunca me llames por la mañana.": "standing rule",
    "Put this in Italian: I am a nurse.": "task",
    "我有哮喘。": "new fact",
    "I don't sail any more.": "change",
    "Feeling great this morning, thanks!": "small talk",
    "Erase my shoe size.": "forget",
}
"""They hold no replies, which the model would copy, language and all."""
_WITHOUT_STEPS = ("new fact", "standing rule", "small talk", "change", "forget")
_MOST_SENTENCES = 3


def label_of(ctx: Context) -> str:
    """The label that the model gave this run's message. Empty if it gave none."""
    for event in takewhile(lambda e: not isinstance(e, Started), reversed(ctx.record.events)):
        if isinstance(event, ModelCalled) and event.reply and event.purpose in ("", "plan"):
            said = event.reply.data
            if isinstance(said, dict) and str(said.get("type")) in LABELS:
                return str(said["type"])
    return ""


async def labelled_answer(ctx: Context, prompt: Sequence[BaseMessage]) -> Reply | None:
    """The answer of a model that has no tools, with the label, or `None` if no label is due."""
    if not await is_label_due(ctx, "decide"):
        return None
    prompt, schema = with_a_label(ctx, prompt, REPLY, {"type": "string"})
    if ctx.caller.session:
        return await ctx.chat(prompt, [], False, schema=schema)
    id = f"reply_{secrets.token_hex(8)}"

    def send(text: str) -> None:  # A server's clients get the answer, and not the JSON around it.
        push_message(AIMessageChunk(content=text, id=id), state_key=None)

    reply = await ctx.chat(prompt, [], False, schema=schema, on_text=send)
    return reply.model_copy(update={"stream_id": id})


async def is_label_due(ctx: Context, role: Role) -> bool:
    """Whether a person has just made a short statement, and the role's server can hold a label."""
    setup, run, started = ctx.setup, ctx.run, ctx.run.started
    is_a_persons = started.user and not started.parent and started.occasion == TriggerInput()
    if not (setup.memory and is_a_persons and setup.models.is_small()):
        return False
    if run.calls or (role == "decide" and started.output_schema) or label_of(ctx):
        return False
    typed = quotes.sentences(task := run.goal.task)
    is_short = len(typed) <= _MOST_SENTENCES and quotes.statements(task)
    if not (is_short and quotes.is_part_of(task, " ".join(typed))):  # Some of it was pasted.
        return False
    return await setup.models.constrains(role)


def with_a_label(
    ctx: Context, prompt: Sequence[BaseMessage], field: str, form: dict[str, Any]
) -> tuple[list[BaseMessage], dict[str, Any]]:
    """A prompt and a schema that ask for the label, and then for the call's own field."""
    guide = [
        f'Reply in JSON: the "type" of the user\'s latest message, and then your "{field}" to it.',
        *map(": ".join, LABELS.items()),
        "Examples, from other people:",
    ]
    for message, label in EXAMPLES.items():
        steps: dict[str, Any] = {field: []} if field != REPLY and label in _WITHOUT_STEPS else {}
        guide.append(f"{message} -> {to_json({'type': label} | steps)}")
    labels = {"type": "string", "enum": list(LABELS), "default": "task"}
    schema = object_schema({"type": labels, field: form})
    return [SystemMessage("\n".join([prompt[0].text, "", *guide])), *prompt[1:]], schema
