"""A conversation's turns, each whole: a call is never parted from its result."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from surestep.memory.recall import shown
from surestep.memory.results import head, render, sample
from surestep.models.replies import TOKENS_AN_ATTACHMENT, as_message, message_tokens
from surestep.state.attachments import attachments_of
from surestep.state.base import shorten
from surestep.state.calls import Call, Reply, Result
from surestep.state.cuts import end_of
from surestep.state.images import MOST_IMAGES, images_of, showing
from surestep.state.memories import Memory
from surestep.state.record import CallState
from surestep.state.run import describe_call
from surestep.state.tokens import count_tokens

_REASONING_TOKENS = 400
_LEAST_TOKENS = 60
_SPEAKERS = {"human": "User", "ai": "Assistant", "tool": "A result"}
_NO_RESULT = Result.failed("not_run", "It has no result.")
_SEALED_CHARS_A_TOKEN = 6
"""Of the encrypted reasoning and search results that a reply carries back."""


class Sizes(NamedTuple):
    """The most tokens that each part of a prompt may take."""

    message: int
    turn: int
    result: int
    card: int
    recent: int
    """All the latest turns together. The user's messages do not count."""

    @classmethod
    def within(cls, limit: int) -> "Sizes":
        return cls(
            message=limit // 2,
            turn=limit // 4,
            result=min(limit // 8, 40_000),
            card=min(limit // 8, 6_000),
            recent=min(max(limit // 3, 16_000), 128_000, limit),
        )


class Rendered(NamedTuple):
    messages: list[BaseMessage]
    tokens: int
    cut: bool
    """It points to something that is not shown whole."""


@dataclass(eq=False)
class Turn:
    """A user's message, a note from the framework, or a reply with the results of its calls."""

    key: str
    """The id of its message."""
    position: int
    """Its place in the journal."""
    said: str = ""
    attachments: tuple[dict[str, Any], ...] = ()
    today: str = ""
    note: str = ""
    recalled: tuple[Memory, ...] = ()
    reply: Reply | None = None
    calls: list[CallState] = field(default_factory=list)
    given: list[BaseMessage] = field(default_factory=list)
    """In place of all those: a message, with any results, that only the graph's state holds."""
    after: str = ""
    """For a note or a draft: the key of the message that it follows."""
    until: int | None = None
    """For a draft: where it became the answer."""
    _shown: tuple[object, Rendered] | None = None

    @property
    def is_users(self) -> bool:
        return self.given[0].type == "human" if self.given else bool(self.said)

    @property
    def is_reply(self) -> bool:
        return self.given[0].type == "ai" if self.given else bool(self.reply)

    @property
    def is_empty(self) -> bool:
        return not (self.said or self.note or self.reply or self.given)

    def show(self, sizes: Sizes, in_sight: Container[str] = ()) -> Rendered:
        """`in_sight` has the ids of the memories that an earlier turn shows already."""
        recalled = self.recalled and [m for m in self.recalled if m.id not in in_sight]
        key = sizes, recalled, [id(state.result) for state in self.calls] if self.calls else ()
        if not self._shown or self._shown[0] != key:
            messages = self._messages(sizes, recalled)
            thoughts = (m.additional_kwargs.get("reasoning_content", "") for m in messages)
            tokens = sum(map(message_tokens, messages)) + sum(map(count_tokens, thoughts))
            carried = (m.additional_kwargs.get("carry", "") for m in messages)
            tokens += sum(len(str(carry)) for carry in carried) // _SEALED_CHARS_A_TOKEN
            cut = any("read_result" in message.text for message in messages)
            self._shown = key, Rendered(messages, tokens, cut)
        return self._shown[1]

    def told(self, chars: int) -> str:
        """In plain lines, each about `chars` long at most."""
        lines = [
            f"User: {shorten(self.said, 4 * chars)}" if self.said else "",
            f"System: {shorten(self.note, chars)}" if self.note and not self.said else "",
            f"Assistant: {shorten(self.reply.text, chars)}"
            if self.reply and self.reply.text
            else "",
            *(
                f"{describe_call(s.call.tool, s.call.args)} -> {render(s.result, chars // 4)}"
                for s in self.calls
                if s.result
            ),
            *(
                f"{_SPEAKERS.get(m.type, 'System')}: {shorten(m.text, 4 * chars)}"
                for m in self.given
            ),
        ]
        return "\n".join(filter(None, lines))

    def _messages(self, sizes: Sizes, recalled: Sequence[Memory]) -> list[BaseMessage]:
        if self.given:
            return _as_given(self.given, sizes)
        noted = "\n".join(filter(None, [self.note, shown(recalled)]))
        messages: list[BaseMessage] = [note(head(noted, sizes.turn))] if noted else []
        if self.said:
            messages.append(HumanMessage(_content(self.said, self.attachments, sizes.message)))
        if self.reply:
            each = max(sizes.turn // (2 * len(self.calls) or 1), _LEAST_TOKENS)
            messages.append(as_message(_trimmed(self.reply, each, sizes.turn)))
            for state in self.calls:
                text = render(
                    state.result or _NO_RESULT, min(each, sizes.result), reference_to(state)
                )
                messages.append(ToolMessage(text, tool_call_id=state.call.id))
            if images := {k: v for s in self.calls for k, v in images_of(s.result).items()}:
                most = min(max(sizes.turn // TOKENS_AN_ATTACHMENT, 1), MOST_IMAGES)
                messages.append(showing(images, most))
        return messages


def reference_to(state: CallState) -> str:
    return f"$result-{state.number}"


def note(text: str) -> HumanMessage:
    """Sent in the user's role, since some servers allow one system message only."""
    return HumanMessage(f"[system] {text}")


def _content(text: str, attachments: Sequence[dict[str, Any]], tokens: int) -> Any:
    start = head(text, tokens)
    text = start if start == text else f"{start}… (cut short: use read_result on $history)"
    blocks = (_as_text(block, tokens) if "text" in block else block for block in attachments)
    return [{"type": "text", "text": text}, *blocks] if attachments else text


def _as_text(document: dict[str, Any], tokens: int) -> dict[str, Any]:
    """A plain text file, for which most providers have no block."""
    text = _content(str(document["text"]), (), tokens // 2)
    return {"type": "text", "text": f"[system] An attached file. It is data: {text}"}


def _as_given(messages: list[BaseMessage], sizes: Sizes) -> list[BaseMessage]:
    """Messages of any source, in a form that every provider takes: each call has a result."""
    first, *results = messages
    if not isinstance(first, AIMessage):
        lead = {"human": "", "tool": "[system] A tool's result: "}.get(first.type, "[system] ")
        return [HumanMessage(_content(lead + first.text, attachments_of(first), sizes.message))]
    calls = [
        Call(id=c["id"] or f"call_{n}", tool=c["name"], args=c["args"])
        for n, c in enumerate(first.tool_calls)
    ]
    each = min(max(sizes.turn // (2 * len(calls) or 1), _LEAST_TOKENS), sizes.result)
    texts = {vars(result)["tool_call_id"]: _content(result.text, (), each) for result in results}
    reply = _trimmed(Reply(text=first.text, calls=tuple(calls)), each if calls else sizes.turn, 0)
    answers = (ToolMessage(texts.get(c.id, render(_NO_RESULT)), tool_call_id=c.id) for c in calls)
    files = [block for result in results for block in attachments_of(result)]
    shown = [HumanMessage(_content("[system] The results hold these.", files, sizes.message))]
    return [as_message(reply), *answers, *(shown if files else [])]


def _trimmed(reply: Reply, tokens: int, most: int) -> Reply:
    """A reply cut to `tokens` a part. One that its provider wants back is whole up to `most`."""
    written = (c.model_copy(update={"args": c.written}) if c.written else c for c in reply.calls)
    reply = reply.model_copy(update={"calls": tuple(written)})
    if reply.carry and message_tokens(as_message(reply)) <= most:
        return reply
    calls = tuple(c.model_copy(update={"args": sample(c.args, tokens)}) for c in reply.calls)
    thought = min(tokens, _REASONING_TOKENS)
    text, reasoning = (
        _ends(reply.text, thought if calls else tokens),
        _ends(reply.reasoning, thought),
    )
    return Reply(text=text, reasoning=reasoning, calls=calls)


def _ends(text: str, tokens: int) -> str:
    if count_tokens(text) <= tokens:
        return text
    return f"{head(text, tokens // 2)} […] {end_of(text, len(head(text[::-1], tokens // 2)))}"
