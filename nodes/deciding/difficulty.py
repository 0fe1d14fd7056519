"""Which turns the cheap model takes. A wrong guess here costs money, and never a promise."""

from surestep.models.words import spaced, terms
from surestep.nodes.hosting.context import Context
from surestep.state.plan import ready_steps
from surestep.state.tokens import count_tokens

_EASY_TOKENS = 100


def is_an_easy_message(ctx: Context) -> bool:
    """Whether there is a cheap model, and the message is short plain text that names no write."""
    started = ctx.run.started
    is_plain = not (started.explicit or started.attachments or started.occasion.event)
    if not (ctx.setup.models.has_cheap and is_plain and started.strategy != "plan"):
        return False
    if started.confirm_plan or count_tokens(started.goal.task) > _EASY_TOKENS:
        return False
    actions = {verb for tool in ctx.tools if tool.writes for verb in terms(spaced(tool.name))[:1]}
    return actions.isdisjoint(terms(started.goal.task))


def is_an_easy_turn(ctx: Context) -> bool:
    """Whether all has gone well so far, on an easy message or a plan with no write next."""
    if ctx.progress.stumbled:
        return False
    if plan := ctx.state.plan:
        return not any(step.writes for step in ready_steps(plan))
    return is_an_easy_message(ctx)
