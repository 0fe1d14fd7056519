"""Which writes the user's own words call for, asked of a model that has read nothing else."""

from langchain_core.messages import HumanMessage, SystemMessage

from surestep.memory.digests import users_words
from surestep.nodes.hosting.context import BaseContext
from surestep.nodes.planning.planner import MENU_TOOLS, menu
from surestep.nodes.route import candidates
from surestep.state.events import IntentJudged
from surestep.tools.contract import Tool

PROMPT = """\
Which of these tools do the user's messages call for? Name only those that doing what the user \
asks may need.

Tools:
{menu}"""


async def judge_intent(ctx: BaseContext, wanted: Tool) -> None:
    """The model is not told which tool is wanted. With no verdict, the gate asks a person."""
    words = users_words(ctx.record)
    among = {tool.name: tool for tool in [*await candidates(ctx, words[-1], MENU_TOOLS), wanted]}
    tools = [among[name] for name in sorted(among)]
    prompt = [SystemMessage(PROMPT.format(menu=menu(tools))), HumanMessage("\n\n".join(words))]
    name = {"type": "string", "enum": sorted(among)}
    names = {"type": "array", "items": name, "maxItems": len(among)}
    schema = {"type": "object", "properties": {"tools": names}, "required": ["tools"]}
    if said := await ctx.consult("judge", "intent", prompt, schema):
        ctx.add(IntentJudged(called_for=tuple(said["tools"]), among=tuple(among)))
