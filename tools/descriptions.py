"""A check of tool descriptions, which are all that a model has to choose and call tools by."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from surestep.models.words import spaced, terms
from surestep.state.base import Frozen, to_json
from surestep.state.errors import UsageError
from surestep.tools.contract import Tool

Flaw = Literal["vague", "confusable", "costly", "no_format", "no_example", "no_limits"]

_COSTLY_TOKENS = 400
_ALIKE = 0.7
_EMPTY = set(
    terms("tool function helper handle process manage do data thing stuff various 工具 处理 数据")
)
_SHAPED = re.compile(
    r"\b(date|time|datetime|timestamp|phone|currency|id|code)$|日期|时间|编号", re.I
)
_EXAMPLE = re.compile(
    r"\be\.g\b|example|such as|for instance|\blike\b|例如|比如|示例|如[:：]", re.I
)
_FORMAT = re.compile(r"format|yyyy|hh:mm|\biso\b|\d|格式", re.I)
_LIMITS = re.compile(
    r"\b(not|never|only|instead|unless|except|don't|cannot)\b|不要|不能|不可|不用于|不适用|仅|只|勿",
    re.I,
)


class Finding(Frozen):
    tool: str
    fault: Flaw
    advice: str

    def __str__(self) -> str:
        return f"{self.tool}: {self.advice}"


def check(tools: Sequence[Tool]) -> list[Finding]:
    """What to improve, tool by tool."""
    if stray := [item for item in tools if not isinstance(item, Tool)]:
        raise UsageError(f"check takes tools made with @tool, not {type(stray[0]).__name__}.")
    twins = _twins(tools)
    return [
        Finding(tool=tool.name, fault=fault, advice=advice)
        for tool, twin in zip(tools, twins, strict=True)
        for fault, advice in _faults(tool, twin)
    ]


def _faults(tool: Tool, twin: Tool | None) -> Iterator[tuple[Flaw, str]]:
    if len(set(terms(tool.description)) - set(terms(tool.name)) - _EMPTY) < 2:
        yield "vague", "Says little more than its name. Say what it does and what it returns."
    if twin and twin.name not in tool.description:
        yield "confusable", f"Reads like {twin.name}. Say when to use which."
    spec = to_json(tool.spec)
    if tool.tokens > _COSTLY_TOKENS:
        yield "costly", f"Costs about {tool.tokens} tokens in every prompt. Shorten or split it."
    fields = tool.parameters.schema.get("properties", {})
    fields = {name: field for name, field in fields.items() if isinstance(field, dict)}
    shapeless = [
        name
        for name, field in fields.items()
        if _SHAPED.search(spaced(name))
        and "string" in str([field.get("type"), field.get("anyOf")])
        and not re.search(r'"(format|pattern|enum|examples)":', to_json(field))
        and not _FORMAT.search(f"{field.get('description', '')} {tool.description}")
    ]
    if shapeless:
        yield "no_format", f"Give the format of {', '.join(shapeless)}."
    free = [f for f in fields.values() if f.get("type") != "boolean" and "enum" not in f]
    if free and not _EXAMPLE.search(spec):
        yield "no_example", "Give an example of its arguments."
    if (tool.writes or twin) and not _LIMITS.search(tool.description):
        yield "no_limits", "Say when not to use it."


def _twins(tools: Sequence[Tool]) -> list[Tool | None]:
    """For each tool, the other that shares most of its words, if one does."""
    words = [set(terms(f"{tool.name} {tool.description}")) for tool in tools]
    holders: dict[str, list[int]] = defaultdict(list)
    for number, own in enumerate(words):
        for word in own:
            holders[word].append(number)

    def twin(number: int) -> Tool | None:
        own = words[number]
        # A twin lacks few of this tool's words, so it has one of the rarest few.
        rare = sorted(own, key=lambda w: (len(holders[w]), w))[: int(len(own) * (1 - _ALIKE)) + 1]
        near = Counter(n for word in rare for n in holders[word][:200] if n != number)
        overlaps = ((len(own & words[n]) / len(own | words[n]), -n) for n in near)
        overlap, other = max(overlaps, default=(0, 0))
        return tools[-other] if overlap >= _ALIKE else None

    return [twin(number) for number in range(len(tools))]
