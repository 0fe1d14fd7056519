"""Memory with a small model, which cannot be given `remember`: it only sorts what the user said."""

from contextlib import suppress

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from surestep.kernel import Halt
from surestep.memory import quotes
from surestep.models.structured import object_schema
from surestep.nodes.deciding.memorizing import memorize
from surestep.nodes.hosting.context import Context
from surestep.state.base import to_json
from surestep.state.calls import Call
from surestep.state.events import TriggerInput
from surestep.tools.controls import remember

SORTS = {
    "question": "asks something, even with no question mark",
    "request": "asks for something to be done now, such as writing or translating",
    "complaint": "says that something is wrong or annoying",
    "small talk": "a greeting, thanks, a choice, or how they feel today",
    "personal fact": "their home, family, health, work, habits or tastes",
    "standing rule": "how they always want things done",
}
EXAMPLES = {
    "My brother is a vet.": "personal fact",
    "现在几点": "question",
    "Das Paket ist kaputt angekommen.": "complaint",
    "Nunca me llames por la mañana.": "standing rule",
    "Put this in Italian: I am a nurse.": "request",
    "我有哮喘。": "personal fact",
    "Feeling great this morning, thanks!": "small talk",
}
PROMPT = "Sort a user's message, in whatever language.\n" + "\n".join(map(": ".join, SORTS.items()))
_KEPT_AS = {"personal fact": "fact", "standing rule": "preference"}
_MOST_SENTENCES = 3


async def keep_remarks(ctx: Context) -> None:
    """Once the answer is out, keep what lasts of a short message that led to no call.

    Nothing is replaced or forgotten: a prompt shows the newer of two statements first.
    """
    setup, run, started = ctx.setup, ctx.run, ctx.run.started
    is_a_persons = started.user and not started.parent and started.occasion == TriggerInput()
    if not (setup.memory and is_a_persons and setup.models.is_small()):
        return
    said = quotes.statements(run.goal.task)
    if run.halted or run.calls or run.children or run.remembered or len(said) > _MOST_SENTENCES:
        return
    schema, calls = object_schema({"kind": {"type": "string", "enum": list(SORTS)}}), []
    with suppress(Halt):
        for sentence in said:
            sort = await ctx.consult("summarize", "remark", _prompt(sentence), schema)
            if kind := sort and _KEPT_AS.get(sort["kind"]):
                calls.append(Call(tool=remember.name, args={"quote": sentence, "kind": kind}))
    await memorize(ctx, calls)


def _prompt(sentence: str) -> list[BaseMessage]:
    messages: list[BaseMessage] = [SystemMessage(PROMPT)]
    for example, sort in EXAMPLES.items():
        messages += [HumanMessage(example), AIMessage(to_json({"kind": sort}))]
    return [*messages, HumanMessage(sentence)]
