"""Holds what a model is shown against the record. Whatever the record lacks is free text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from surestep.kernel import Thread
from surestep.runtime.guard.outputs import text_of
from surestep.state import events as e
from surestep.state import limits
from surestep.state.attachments import attachments_of
from surestep.state.base import digest, shorten
from surestep.state.calls import ATTACHED, Result
from surestep.state.delegation import SharedText
from surestep.state.record import Record

_PLACEHOLDER = re.compile(r"\[(?:REDACTED_\w+|cleared)\]|<\w+_hash:\w+>|[*]{3,}[\w@.-]*")
"""What LangChain's middleware puts where it has taken something out."""
_DETAILS = {"system": "the system prompt", "tool": "a tool message", "ai": "an earlier reply"}


class KnownText:
    """A view of a record: every line of text that it holds."""

    def __init__(self) -> None:
        self._texts: set[str] = set()
        self._lines: set[int] = set()

    def apply(self, event: e.Event, record: Record) -> None:
        for text in _texts(event):
            if text not in self._texts:
                self._texts.add(text)
                self._lines.update(hash(line.strip()) for line in text.splitlines())

    def news_in(self, text: str) -> str:
        """The lines of a text that are new. One with a part taken out is not."""
        if text in self._texts:
            return ""
        lines = (line for line in map(str.strip, text.splitlines()) if line)
        new = (line for line in lines if hash(line) not in self._lines)
        return "\n".join(line for line in new if not self._is_a_remnant(line))

    def _is_a_remnant(self, line: str) -> bool:
        pieces = _PLACEHOLDER.split(line)
        return bool(pieces[1:]) and any(all(p in text for p in pieces) for text in self._texts)


def account_for(thread: Thread, messages: Iterable[BaseMessage]) -> None:
    """Put on the record, as free text, all that these messages hold and it does not."""
    for message in messages:
        if news := thread.record.view(KnownText).news_in(str(message.text)):
            detail = _DETAILS.get(message.type, "a message")
            thread.saw(digest(news), shorten(news, limits.RESULT_CHARS), detail)
        note_as_heard(thread, [message])
        if files := attachments_of(message):
            text = "\n".join(str(block.get("text", "")) for block in files)
            thread.saw(digest(message.id, len(files), text), text, ATTACHED)


def note_as_heard(thread: Thread, messages: Iterable[BaseMessage]) -> None:
    """Keep human messages from passing for a later input."""
    if new := set(filter(None, map(heard_as, messages))) - thread.record.heard:
        thread.session.add(e.InputTaken(heard=tuple(sorted(new))))


def trust_instructions(thread: Thread, system_text: str, fixed: Iterable[str]) -> None:
    """Put on the record the parts of a system prompt that its developer wrote."""
    for text in fixed:
        if text in system_text and thread.record.view(KnownText).news_in(text):
            told = SharedText(id=digest(text), text=text, source="instructions")
            thread.session.add(e.EvidenceShared(known=(told,)))


def heard_as(message: BaseMessage) -> str:
    """The key by which a human message is known again."""
    return digest(message.id or message.text) if message.type == "human" else ""


def unanswered(messages: Sequence[BaseMessage]) -> Iterator[tuple[AIMessage, int]]:
    """The calls, by reply and place, that a new message left without a result."""
    answered: set[str | None] = set()
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage):
            calls = enumerate(message.tool_calls)
            yield from ((message, place) for place, call in calls if call["id"] not in answered)
            answered = set()


def _texts(event: e.Event) -> Iterator[str]:
    match event:
        case e.Started():
            yield event.instructions
            yield event.goal.task if event.parent else event.words
        case e.Seen() | e.Noted():
            yield event.text
        case e.ModelCalled(reply=reply) | e.Proposed(reply=reply) if reply:
            yield reply.text
        case e.Finished():
            yield event.answer
        case e.Answered():
            yield from _of_a_result(event.result)
        case e.EvidenceShared() | e.Returned():
            for item in event.known:
                yield from (
                    [item.text] if isinstance(item, SharedText) else _of_a_result(item.result)
                )


def _of_a_result(result: Result) -> Iterator[str]:
    yield from (text_of(result), result.note, *result.facts)
    if isinstance(result.data, list) and all(isinstance(item, str) for item in result.data):
        yield "".join(result.data)
    if result.error:
        yield result.error.message
