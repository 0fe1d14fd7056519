"""Picks the tools that the model is shown next, and changes them as seldom as it can."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from langchain_core.messages import HumanMessage, SystemMessage

from surestep.nodes.hosting.context import BaseContext, Context
from surestep.nodes.hosting.reading import task
from surestep.nodes.judging.verdicts import FALSE_CLAIM
from surestep.nodes.planning.replanning import is_out_of_date
from surestep.state.base import shorten
from surestep.state.calls import Result
from surestep.state.events import Answered, Event, Grouped, Planned, Routed
from surestep.state.graph import State, Update
from surestep.state.plan import open_steps, ready_steps
from surestep.state.record import CallState, Record
from surestep.tools.contract import Tool
from surestep.tools.controls import find_tools

if TYPE_CHECKING:
    from surestep.tools.retrieval import Ranking

PROMPT = """\
Which group of tools does the user's request need?

Groups:
{menu}"""
SHOWN_AT_ONCE = 15
_USUAL, _MOST_WITH_THE_USUAL = 20, 30
_BEST_FEW, _VERY_BEST = 5, 2
_AT_HAND = 8
_MOST_GROUPS = 60
_ONLY_WORDS = {FALSE_CLAIM, "echo", "empty", "cut_off"}
"""What the judge may find wrong with an answer that no call would mend."""


class OfferedTools:
    """A view of a record: the last full set of tools, and those lately planned or called."""

    def __init__(self) -> None:
        self.tools: tuple[str, ...] = ()
        self.at_hand: list[str] = []

    def apply(self, event: Event, record: Record) -> None:
        match event:
            case Routed(narrow=False):
                self.tools = event.tools
            case Planned():
                self._take(step.tool for step in event.steps)
            case Answered(ran=True):
                self._take([record.calls[event.call].call.tool])

    def _take(self, names: Iterable[str]) -> None:
        self.at_hand = list(dict.fromkeys([*names, *self.at_hand]))[:_AT_HAND]


async def route(state: State, ctx: Context) -> Update:
    run = ctx.run
    if not ctx.is_models_turn:
        return ctx.update(needs_plan=False)
    ctx.require_a_turn()
    if is_out_of_date(ctx):
        return ctx.update(needs_plan=True)
    if narrow := _goes_step_by_step(ctx):
        names = [step.tool for step in ready_steps(state.plan)]
        names += _found(run.latest) if names else []
        if any(s.verdict and s.verdict.rule in ("invented", "order") for s in run.latest):
            offered = await candidates(ctx, task(ctx), SHOWN_AT_ONCE)
            names += [tool.name for tool in offered if not tool.writes]
    else:
        names = await _for_the_goal(ctx)
    _show(ctx, names, narrow)
    return ctx.update(needs_plan=False)


async def candidates(ctx: BaseContext, query: str, most: int) -> list[Tool]:
    """All the usable tools or, if there are too many, those that best fit the query."""
    tools = ctx.tools
    if len(tools) <= most:
        return tools
    setting = ctx.run.started.instructions, ctx.record.view(OfferedTools).at_hand
    ranking = await _rank(ctx, query, most, tools, *setting)
    if not ranking.sure and ctx.record.runs[1:]:  # "Yes, do it" is about the message before.
        both = f"{query}\n{ctx.record.runs[-2].goal.task}"
        ranking = await _rank(ctx, both, most, tools, *setting)
    if ranking.sure or not (group := await _ask_for_group(ctx, query, tools)):
        return ranking.tools
    members = await _rank(ctx, query, most, [tool for tool in tools if tool.group == group])
    return list(dict.fromkeys([*members.tools, *ranking.tools]))[:most]


async def steady_candidates(ctx: BaseContext, query: str, most: int) -> list[Tool]:
    """As `candidates`, but the same for all queries that the agent's usual tools serve."""
    ranked, usual = await candidates(ctx, query, most), await _usual(ctx, most)
    return usual if set(ranked[:_BEST_FEW]) <= set(usual) else ranked


async def _usual(ctx: BaseContext, most: int) -> list[Tool]:
    """The tools of the agent's trade. Threads that start with them share a provider's cache."""
    names, trade = {tool.name for tool in ctx.tools}, ctx.run.started.instructions
    if len(names) <= most or not trade or ctx.setup.models.is_small():
        return []
    return await ctx.thread.bounded(
        asyncio.to_thread(lambda: ctx.setup.index.usual(trade, most, lambda t: t.name in names))
    )


def may_ask_for_more(ctx: Context) -> bool:
    return len(ctx.setup.tools) > SHOWN_AT_ONCE and find_tools.name not in ctx.setup.tools


async def offer_more(ctx: Context, state: CallState) -> None:
    """Answers the model's call of `find_tools`."""
    need, routed = state.call.args.get("need"), ctx.state.offered_tools
    routed = routed or Routed(tools=())
    if not isinstance(need, str) or not need.strip():
        return ctx.thread.answer(state, Result.failed("arguments", "Give `need` as text."))
    found = (await _rank(ctx, need, _BEST_FEW, ctx.tools)).tools
    note = "You can call these now. If none fits, there may be no such tool."
    ctx.thread.answer(state, Result(data=[tool.name for tool in found], note=note))
    return _show(ctx, [*routed.tools, *_needed(ctx)], routed.narrow)


async def _for_the_goal(ctx: Context) -> list[str]:
    """Tools come first in a prompt, so a provider's cache lasts only while they stay the same."""
    usable = [tool.name for tool in ctx.tools]
    if len(usable) <= SHOWN_AT_ONCE:
        return usable
    needed, before = _needed(ctx), ctx.record.view(OfferedTools)
    shown = list(filter(set(usable).__contains__, before.tools))
    if (
        ctx.state.offered_tools and not ctx.state.step_by_step
    ):  # What a run has been offered stays on offer.
        return [*shown, *needed]
    ranked = [tool.name for tool in await candidates(ctx, task(ctx), SHOWN_AT_ONCE)]
    if usual := [tool.name for tool in await _usual(ctx, _USUAL)]:
        start = shown or usual
        best = ranked[: _VERY_BEST if ranked[0] in start else _BEST_FEW]
        if len(grown := list(dict.fromkeys([*start, *needed, *best]))) <= _MOST_WITH_THE_USUAL:
            return grown
    if not {*ranked[:_BEST_FEW], *needed} <= set(shown):
        kept = [name for name in before.at_hand if name in usable]
        shown = list(dict.fromkeys([*kept, *ranked]))
    return _making_room(shown, needed)


def _needed(ctx: Context) -> list[str]:
    """What the plan, the goal and the model ask for, with what must run before each."""
    run = ctx.run
    steps = ready_steps(ctx.state.plan)
    if not ctx.state.step_by_step:
        steps += open_steps(ctx.state.plan)[:10]
    names = [*(step.tool for step in steps), *run.goal.must_run, *_found(run.latest)]
    usable = {tool.name: tool for tool in ctx.tools}
    names += [before for name in names if name in usable for before in usable[name].after]
    return [name for name in dict.fromkeys(names) if name in usable]


def _making_room(shown: Sequence[str], needed: Sequence[str]) -> list[str]:
    names = list(dict.fromkeys([*shown, *needed]))
    spare = [name for name in reversed(names) if name not in needed]
    leaving = spare[: max(len(names) - SHOWN_AT_ONCE, 0)]
    return [name for name in names if name not in leaving]


def _found(calls: Iterable[CallState]) -> list[str]:
    asked = (s for s in calls if s.call.tool == find_tools.name and s.ok and not s.verdict)
    return [name for state in asked if state.result for name in state.result.data]


def _show(ctx: Context, names: Iterable[str], narrow: bool) -> None:
    if (
        routed := Routed(tools=tuple(dict.fromkeys(names)), narrow=narrow)
    ) != ctx.state.offered_tools:
        ctx.add(routed)


async def _rank(
    ctx: BaseContext,
    query: str,
    most: int,
    among: Sequence[Tool],
    trade: str = "",
    at_hand: Sequence[str] = (),
) -> "Ranking":
    names = {tool.name for tool in among}
    ranking = await ctx.thread.bounded(
        asyncio.to_thread(
            lambda: ctx.setup.index.rank(query, most, lambda t: t.name in names, trade, at_hand)
        )
    )
    ctx.warn(ctx.setup.embedder.problem)
    return ranking


async def _ask_for_group(ctx: BaseContext, query: str, tools: Sequence[Tool]) -> str:
    """Asked once a run, and only if the tools have groups to choose from."""
    if ctx.progress.group is None and len({tool.group for tool in tools} - {""}) > 1:
        groups: dict[str, list[str]] = defaultdict(list)
        for tool in (await _rank(ctx, query, len(tools), tools)).tools:
            groups[tool.group].append(tool.name)
        names = sorted(list(filter(None, groups))[:_MOST_GROUPS])
        menu = "\n".join(f"{name}: {', '.join(groups[name][:4])}" for name in names)
        prompt = [SystemMessage(PROMPT.format(menu=menu)), HumanMessage(shorten(query, 2_000))]
        fields = {"group": {"type": "string", "enum": names}}
        schema = {"type": "object", "properties": fields, "required": ["group"]}
        said = await ctx.consult("route", "group", prompt, schema)
        ctx.add(Grouped(group=said["group"] if said else ""))
    return ctx.progress.group or ""


def _goes_step_by_step(ctx: Context) -> bool:
    """Whether the model sees only the next step. With none left it can only answer, unless a
    person or the judge wants something else done."""
    run = ctx.run
    if run.started.strategy != "plan" or not ctx.state.plan:
        return False
    lacking = {rule for judged in ctx.progress.judgements for rule in judged.missing} - _ONLY_WORDS
    return bool(ready_steps(ctx.state.plan)) or not (run.rejected or lacking or run.goal.sign_off)
