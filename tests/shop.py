"""A small shop for tests: tools whose effects can be counted."""

from decimal import Decimal

from surestep import Agent, ScriptedModel, ToolContext, ToolError, call, tool

LOOK_UP = call("get_order", order_id="A-1042")
REFUND = call("refund", order_id="A-1042", amount=59)
MOVE = call("set_address", order_id="A-1042", address="5 Elm Street")
TASK = "Refund order A-1042 in full, and send it to 5 Elm Street"


def steps(*tools):
    """A plan in which each step needs the one before."""
    return {"steps": [{"tool": name, "needs": [n] if n else []} for n, name in enumerate(tools)]}


class Shop:
    def __init__(self):
        self.orders = {"A-1042": 59, "B-2077": 800}
        self.refunds = []
        self.addresses = []
        self.contexts = []
        self.after_refund = lambda: None
        """Runs once the money has moved: it may raise or hang."""

    def get_order(self, order_id: str) -> dict:
        """Look up an order."""
        if order_id not in self.orders:
            raise ToolError(f"There is no order {order_id}.")
        return {"order_id": order_id, "total": self.orders[order_id]}

    def refund(self, order_id: str, amount: Decimal, ctx: ToolContext) -> dict:
        """Pay an order's money back."""
        self.refunds.append((order_id, amount))
        self.contexts.append(ctx)
        self.after_refund()
        return {"receipt": f"R-90{len(self.refunds)}"}

    def set_address(self, order_id: str, address: str) -> str:
        """Change where an order goes."""
        self.addresses.append((order_id, address))
        return "changed"

    def tools(self, address=None, **refund):
        return [
            tool(self.get_order, effect="read"),
            tool(self.refund, **{"effect": "danger"} | refund),
            tool(self.set_address, **{"effect": "write"} | (address or {})),
        ]

    def agent(self, *replies, refund=None, address=None, **options):
        """Options named for a role script that role. The model is kept as `self.model`."""
        roles = {key: options.pop(key) for key in ("plan", "reflect", "judge") if key in options}
        self.model = ScriptedModel(replies, **roles)
        return Agent(self.model, self.tools(address, **refund or {}), **options)

    def prompts(self, role="decide"):
        return [prompt for prompt in self.model.prompts if prompt.role == role]


def approve(agent, run, decision="approve", by="wang"):
    """Give one decision to every request of a paused run."""
    assert run.pending, run
    return agent.resume(run.thread_id, {request.id: decision for request in run.pending}, by=by)


def errors(run):
    """The kind of each call's error, or `None`."""
    return [made.result.error and made.result.error.kind for made in run.calls]
