"""A small airline and its payables, for policies."""

from decimal import Decimal

from surestep import Agent, Policy, ScriptedModel, ToolContext, Verdict, call, tool

READ, CANCEL = call("get_booking", booking_id="B-701"), call("cancel", booking_id="B-701")
TASK = "See to bookings B-701 and B-702"


def refund(amount, customer_id="C-100"):
    return call("refund", customer_id=customer_id, amount=amount)


def pay(number, amount=None):
    return call("pay", invoice=f"N-{700 + number}", amount=amount or 100 + number, currency="EUR")


def rules(**options):
    policy = Policy(**options)

    @policy.rule("cancel")
    def only_refundable(booking_id: str, ctx: ToolContext):
        if ctx.seen("get_booking", booking_id=booking_id)["fare"] == "basic":
            return Verdict.refuse("Basic fares cannot be cancelled.")
        return None

    @policy.rule("refund")
    def large(amount: Decimal):
        return Verdict.ask("Over 1,000.", role="manager", people=2) if amount > 1000 else None

    return policy


class Airline:
    def __init__(self):
        self.fares, self.done = {"B-701": "flex", "B-702": "basic"}, []
        self.after_refund = lambda: None

    def get_booking(self, booking_id: str) -> dict:
        """Look up a booking."""
        return {"booking_id": booking_id, "fare": self.fares[booking_id]}

    def cancel(self, booking_id: str) -> str:
        """Cancel a booking."""
        self.done.append(booking_id)
        return "cancelled"

    def downgrade(self, booking_id: str) -> str:
        """Change a booking to the basic fare."""
        self.fares[booking_id] = "basic"
        return "changed"

    def refund(self, customer_id: str, amount: Decimal) -> str:
        """Refund a customer."""
        self.done.append(amount)
        self.after_refund()
        return "paid"

    def pay(self, invoice: str, amount: Decimal, currency: str) -> str:
        """Pay an invoice."""
        self.done.append(invoice)
        return "paid"

    def tools(self, **options):
        """`options` has further options for a tool, under its name."""
        writes = (self.cancel, self.downgrade, self.refund, self.pay)
        made = [tool(f, **{"effect": "write"} | options.get(f.__name__, {})) for f in writes]
        return [tool(self.get_booking, effect="read"), *made]

    def agent(self, *replies, policy=None, tools=None, **options):
        self.model = ScriptedModel([*replies, *["That is all."] * 3])
        usual = {"strategy": "react", "memory": False, "policy": policy}
        return Agent(self.model, self.tools(**tools or {}), **usual | options)

    def run(self, *replies, thread_id="t", user=None, tenant=None, **options):
        """The message gives every value, so that only the policy has anything to say."""
        self.last = self.agent(*replies, **options)
        calls = [
            each for reply in replies for each in (reply if isinstance(reply, list) else [reply])
        ]
        said = " ".join(str(value) for each in calls for value in each.args.values())
        return self.last.run(f"{TASK}: {said}", thread_id=thread_id, user=user, tenant=tenant)


def rules_of(run):
    """For each call, `ran`, `waits`, or the start of its error."""
    return [
        "waits" if not c.result else c.result.error.message if c.result.error else "ran"
        for c in run.calls
    ]
