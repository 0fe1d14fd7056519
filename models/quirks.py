"""What endpoints refuse, how they say so, and how a request is changed to suit them."""

import re
from collections.abc import Collection, Iterator, Sequence, Set
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from surestep.models.carry import Trail, with_carry
from surestep.models.faults import Fault
from surestep.state.base import digest
from surestep.state.calls import Reply
from surestep.state.images import without_images

Quirk = Literal[
    "no_temperature",
    "no_stream_options",
    "only_streams",
    "no_system",
    "strict_turns",
    "short_ids",
    "plain_names",
    "needs_reasoning",
    "no_carry",
    "no_json_schema",
    "ignores_json_schema",
    "no_forced_call",
    "no_cache_control",
    "needs_responses",
    "no_responses",
    "no_reasoning",  # Tools work on Chat Completions only with reasoning off.
    "no_sealed_reasoning",
    "binds_reasoning",  # Signed reasoning is void once anything before it has changed.
    "no_block_binding",
    "no_images",  # It cannot see, so the images of results are left out.
    "bad_image",  # The same for one call, since it may be one image that is refused.
    "afresh",  # For one call: nothing that earlier replies carry is sent.
]

_SIGNS: dict[Quirk, str] = {
    "needs_responses": r"/responses\b|responses (api|endpoint)|chatCompletion operation does not",
    "no_forced_call": r"tool.?choice",
    "no_cache_control": r"cache_control",
    "no_sealed_reasoning": r"encrypted content is not supported"
    r"|\binclude\b.{0,60}(support|unknown)|(unsupported|unknown).{0,30}\binclude\b",
    "no_block_binding": r"anthropic.beta|beta flag|block_binding\W{1,4}(extra|unknown|not )"
    r"|adaptive.{0,60}(not support|does not match)",
    "no_temperature": r"(?<![\w./])temperature\b",
    "no_stream_options": r"stream_options|include_usage",
    "only_streams": r"only supports? stream|for non-streaming calls",
    "no_system": r"support '?system|system (role|message)s? .{0,10}not (supp|allow)"
    r"|developer instruction is not",
    "strict_turns": r"after role|must alternate|successive|consecutive",
    "short_ids": r"tool.call.ids? .{0,120}(length|too long)",
    "plain_names": r"(function|tool).{0,20}name.{0,200}(pattern|too long|must be a-z|must start)",
    "needs_reasoning": r"missing .?reasoning_content|reasoning_content.{0,60}(passed back|missing)",
    "no_carry": r"reasoning_content|reasoning_details|extra_content"
    r"|(property|field) .reasoning. |\d\W+(assistant\W+)?reasoning\W+extra",
}
_NO_ROUTE = (403, 404, 405, 501)
_LACKS_RESPONSES = re.compile(
    r"(not support|unsupported|unknown|invalid|no route)[^:.']{0,30}\bresponses\b"
    r"|\bresponses\b( api| endpoint)?\W+(is )?(not |unsupported|disabled)",
    re.IGNORECASE,
)
_ABOUT_SIGNATURES = re.compile(r"signature|encrypted|thinking", re.IGNORECASE)
_ABOUT_IMAGES = re.compile(r"image|vision|multi.?modal", re.IGNORECASE)
_CANNOT_SEE = re.compile(
    r"unknown variant .image|not (a )?(multi.?modal|vision)|image_url is only supported"
    r"|support (image|vision)\w*( input|\W*$)|image inputs? (is|are) not supported",
    re.IGNORECASE,
)
_OFFERS_NO_REASONING = re.compile(r"reasoning_effort.{0,200}\bnone\b", re.IGNORECASE)


def _quirk_in(said: str, known: Set[Quirk]) -> Quirk | None:
    """The quirk that an endpoint's error gives away, unless it is already allowed for."""
    found = (quirk for quirk, sign in _SIGNS.items() if re.search(sign, said, re.IGNORECASE))
    return None if (quirk := next(found, None)) in known else quirk


def reshape(
    messages: Sequence[BaseMessage], name: str, quirks: Set[Quirk], carried: Collection[int]
) -> list[BaseMessage]:
    """The messages in a form that the model called `name` takes.

    Only the replies at the places in `carried` go with their reasoning and signatures.
    """
    shaped: list[BaseMessage] = []
    needs_reasoning = "needs_reasoning" in quirks
    messages = without_images(messages) if quirks & {"no_images", "bad_image"} else messages
    for place, message in enumerate(messages):
        if isinstance(message, AIMessage):
            if not message.content and not message.tool_calls:
                continue
            message = with_carry(_spelled(message, quirks), name, place in carried, needs_reasoning)
        elif isinstance(message, ToolMessage) and "short_ids" in quirks:
            message = message.model_copy(update={"tool_call_id": _short(message.tool_call_id)})
        elif isinstance(message, SystemMessage) and not _takes_system(shaped, quirks):
            message = HumanMessage(message.content)
        last = shaped[-1] if shaped else None
        if last and _joinable(last, message):
            shaped.pop()
            message = message.model_copy(update={"content": f"{last.text}\n\n{message.text}"})
        elif "strict_turns" in quirks and isinstance(last, ToolMessage) and message.type == "human":
            shaped.append(AIMessage("Noted."))
        shaped.append(message)
    return shaped


def with_plain_names(tools: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Tools renamed for endpoints that refuse a dot or Chinese. Prompts keep the real names."""
    return [{**tool, "function": _renamed(tool["function"])} for tool in tools]


def with_real_names(reply: Reply, tools: Sequence[dict[str, Any]]) -> Reply:
    real = {_plain(tool["function"]["name"]): tool["function"]["name"] for tool in tools}
    calls = (c.model_copy(update={"tool": real.get(c.tool, c.tool)}) for c in reply.calls)
    return reply.model_copy(update={"calls": tuple(calls)})


def _renamed(function: dict[str, Any]) -> dict[str, Any]:
    if (plain := _plain(name := function["name"])) == name:
        return function
    return {**function, "name": plain, "description": f"{name}: {function.get('description', '')}"}


def _plain(name: str) -> str:
    kept = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name if kept == name and 0 < len(name) <= 64 else f"{kept[:55]}_{digest(name)[:8]}"


def _takes_system(before: Sequence[BaseMessage], quirks: Set[Quirk]) -> bool:
    """Whether a system message may come next. Some servers allow one only, and at the top."""
    return "no_system" not in quirks and (not before or before[-1].type == "system")


def _joinable(first: BaseMessage, second: BaseMessage) -> bool:
    plain = isinstance(first.content, str) and isinstance(second.content, str)
    return plain and first.type == second.type != "tool" and not getattr(first, "tool_calls", None)


def _spelled(message: AIMessage, quirks: Set[Quirk]) -> AIMessage:
    """The message with the names and ids of its calls as the endpoint wants them."""
    calls = message.tool_calls
    if "plain_names" in quirks:
        calls = [{**call, "name": _plain(call["name"])} for call in calls]
    if "short_ids" in quirks:
        calls = [{**call, "id": _short(call["id"])} for call in calls]
    return (
        message if calls is message.tool_calls else message.model_copy(update={"tool_calls": calls})
    )


def _short(call_id: str | None) -> str:
    return digest(call_id)[:9]


class Remedies:
    """The changes that one call tries. Those that the endpoint's words point to add up; guesses
    are tried one at a time, so that only the one that helps is kept."""

    def __init__(self, known: Set[Quirk], trail: Trail, must_call: bool, has_images: bool) -> None:
        self.unexplained: Fault | None = None
        """The refusal that the guesses were made for."""
        self._known, self._trail, self._must_call = frozenset(known), trail, must_call
        self._has_images = has_images
        self._named: set[Quirk] = set()
        self._guesses: list[Quirk] = []

    @property
    def quirks(self) -> frozenset[Quirk]:
        return self._known.union(self._named, self._guesses[-1:])

    @property
    def learned(self) -> frozenset[Quirk]:
        """What holds for later calls too, once this one has passed."""
        return self.quirks - self._known - {"afresh", "bad_image"}

    def find(self, fault: Fault) -> bool:
        """Take up another change, if there is one that might help."""
        if (
            quirk := self._without_images(fault)
            or self._route(fault)
            or (fault.may_be_request and _quirk_in(fault.said, self.quirks))
        ):
            self._named.add(quirk)
            return True
        if guess := next((each for each in self._guess(fault) if each not in self._guesses), None):
            self.unexplained = self.unexplained or fault
            self._guesses.append(guess)
        return bool(guess)

    def _without_images(self, fault: Fault) -> Quirk | None:
        """The quirk that leaves tools' images out, if the endpoint's words are about them."""
        if not (self._has_images and fault.may_be_request and _ABOUT_IMAGES.search(fault.said)):
            return None
        if self.quirks & {"no_images", "bad_image"}:
            return None
        return "no_images" if _CANNOT_SEE.search(fault.said) else "bad_image"

    def _route(self, fault: Fault) -> Quirk | None:
        """The quirk that leads back to Chat Completions, if a proxy has no Responses API."""
        quirks = self.quirks
        if "needs_responses" not in quirks or "no_reasoning" in quirks:
            return None
        if "no_responses" in quirks:
            return "no_reasoning" if _OFFERS_NO_REASONING.search(fault.said) else None
        if self._trail.has_blocks and not self._trail.withheld(quirks):
            return None  # The route has answered before, so it is these that were not found.
        named = fault.may_be_request and _LACKS_RESPONSES.search(fault.said)
        return "no_responses" if named or fault.status in _NO_ROUTE else None

    def _guess(self, fault: Fault) -> Iterator[Quirk]:
        """The quirks to try blind, since a stale block or a forced call is refused in any words."""
        trail = self._trail
        is_outage = fault.kind == "unreachable" and not _ABOUT_SIGNATURES.search(fault.said)
        if is_outage or not fault.may_be_request:
            return
        if fault.status and self._must_call and "no_forced_call" not in self._known | self._named:
            yield "no_forced_call"
        if self._has_images and not (self._known | self._named) & {"no_images", "bad_image"}:
            yield "bad_image"
        if trail.carries and not trail.withheld(self._known | self._named):
            if trail.changed:
                yield "binds_reasoning"
            else:
                yield "no_carry" if trail.follows_a_refusal else "afresh"
