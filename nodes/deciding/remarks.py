"""Acts on a small model's label. It erases nothing: such a model takes complaints for orders."""

from surestep.memory import quotes
from surestep.nodes.deciding.memorizing import memorize
from surestep.nodes.hosting.context import Context
from surestep.nodes.planning.labels import label_of
from surestep.state.calls import Call
from surestep.tools.controls import remember

_KEPT_AS = {"new fact": "fact", "standing rule": "preference", "change": "fact"}
_NOT_FORGOTTEN = (
    "The user may have asked to have something forgotten. A small model erases nothing: "
    "use `memory.forget`, or `surestep memory forget`."
)


async def keep_remark(ctx: Context) -> None:
    """Once the answer is out, keep the message's statements if the label says that they last.

    A change is kept beside what it outdates, and a prompt shows the newer first.
    """
    if (label := label_of(ctx)) == "forget":
        ctx.warn(_NOT_FORGOTTEN)
    if ctx.run.remembered or label not in _KEPT_AS:
        return
    quote = " ".join(quotes.statements(ctx.run.goal.task))
    call = Call(tool=remember.name, args={"quote": quote, "kind": _KEPT_AS[label]})
    await memorize(ctx, [call])
