"""A shop's rules for cancelling, changing, returning and exchanging orders.

They are for the tools of tau-bench's retail desk: `Agent(model, tools, policy=policy)`.
"""

from collections import Counter
from typing import Any

from surestep import Policy, ToolContext, Verdict

Json = dict[str, Any]

ON_PENDING = (
    "cancel_pending_order",
    "modify_pending_order_address",
    "modify_pending_order_items",
    "modify_pending_order_payment",
)
ON_DELIVERED = ("return_delivered_order_items", "exchange_delivered_order_items")
SWAPS = ("modify_pending_order_items", "exchange_delivered_order_items")
RETURN_AN_ORDER = ("get_order_details", *ON_PENDING, *ON_DELIVERED)

policy = Policy()


# Whose it is.


@policy.rule("modify_user_address")
def own_profile(user_id: str, ctx: ToolContext) -> Verdict | None:
    return only_for_the_customer(ctx, user_id)


@policy.rule(*ON_PENDING, *ON_DELIVERED)
def own_order(order_id: str, ctx: ToolContext) -> Verdict | None:
    return only_for_the_customer(ctx, order(ctx, order_id)["user_id"])


def only_for_the_customer(ctx: ToolContext, owner: str) -> Verdict | None:
    """A conversation serves one customer: the first who was identified."""
    identified = ctx.history("find_user_id_by_email", "find_user_id_by_name_zip")
    if not identified:
        hint = "Find their id by their email, or by their name and zip code."
        return Verdict.send_back("The customer has not been identified.", hint=hint)
    if owner != identified[0]:
        return Verdict.refuse("That belongs to another customer.")
    return None


# The order's status. A change of items moves it on, so nothing can follow one.


@policy.rule(*ON_PENDING)
def still_pending(order_id: str, ctx: ToolContext) -> Verdict | None:
    if (status := order(ctx, order_id)["status"]) != "pending":
        return Verdict.refuse(f"This takes a pending order, and its status is: {status}.")
    return None


@policy.rule(*ON_DELIVERED)
def delivered(order_id: str, ctx: ToolContext) -> Verdict | None:
    if (status := order(ctx, order_id)["status"]) != "delivered":
        return Verdict.refuse(f"This takes a delivered order, and its status is: {status}.")
    return None


@policy.rule("cancel_pending_order")
def reason_to_cancel(reason: str) -> Verdict | None:
    if reason not in ("no longer needed", "ordered by mistake"):
        return Verdict.refuse("An order is not cancelled for that reason.")
    return None


# Items.


@policy.rule("return_delivered_order_items", *SWAPS)
def items_of_the_order(order_id: str, item_ids: list[str], ctx: ToolContext) -> Verdict | None:
    ordered = Counter(item["item_id"] for item in order(ctx, order_id)["items"])
    if extra := Counter(item_ids) - ordered:
        return Verdict.refuse(f"The order has {ordered[min(extra)]} of item {min(extra)}.")
    return None


@policy.rule(*SWAPS)
def like_for_like(
    order_id: str,
    item_ids: list[str],
    new_item_ids: list[str],
    payment_method_id: str,
    ctx: ToolContext,
) -> Verdict | None:
    """Each item makes way for another variant in stock, and the difference can be paid."""
    placed = order(ctx, order_id)
    ordered = {item["item_id"]: item for item in placed["items"]}
    if len(item_ids) != len(new_item_ids) or not ordered.keys() >= set(item_ids):
        return Verdict.refuse("Each new item must take the place of one in the order.")
    difference = 0.0
    for old_id, new_id in zip(item_ids, new_item_ids, strict=True):
        old = ordered[old_id]
        product = ever_read(ctx, "get_product_details", product_id=old["product_id"])
        new = product["variants"].get(new_id)
        if new is None or new_id == old_id:
            return Verdict.refuse(f"{new_id} is not another variant of the {old['name']}.")
        if not new["available"]:
            return Verdict.refuse(f"{new_id} is out of stock.")
        difference += new["price"] - old["price"]
    return can_pay(ctx, placed["user_id"], payment_method_id, difference)


# Money.


@policy.rule("modify_pending_order_payment")
def another_way_to_pay(order_id: str, payment_method_id: str, ctx: ToolContext) -> Verdict | None:
    placed = order(ctx, order_id)
    first = placed["payment_history"][0]
    if payment_method_id == first["payment_method_id"]:
        return Verdict.refuse("The order was paid that way to begin with.")
    return can_pay(ctx, placed["user_id"], payment_method_id, first["amount"])


@policy.rule("return_delivered_order_items")
def where_refunds_go(order_id: str, payment_method_id: str, ctx: ToolContext) -> Verdict | None:
    placed = order(ctx, order_id)
    if payment_method_id == placed["payment_history"][0]["payment_method_id"]:
        return None
    if kind_of_payment(ctx, placed["user_id"], payment_method_id) != "gift_card":
        return Verdict.refuse("A refund goes back the way it came, or to a gift card of theirs.")
    return None


def can_pay(ctx: ToolContext, user_id: str, method_id: str, amount: float) -> Verdict | None:
    if not (kind := kind_of_payment(ctx, user_id, method_id)):
        return Verdict.refuse(f"{method_id} is not in the customer's profile.")
    if kind == "gift_card" and amount > 0:
        # Writes change a balance, so this must be a fresh reading.
        profile = ctx.seen("get_user_details", "modify_user_address", user_id=user_id)
        if (balance := profile["payment_methods"][method_id]["balance"]) < round(amount, 2):
            return Verdict.refuse(f"The gift card holds {balance:.2f}, and {amount:.2f} is due.")
    return None


# What the rules know.


def order(ctx: ToolContext, order_id: str) -> Json:
    """As it is now. If that is not known, the model is sent to read it."""
    return dict(ctx.seen(*RETURN_AN_ORDER, order_id=order_id))


def kind_of_payment(ctx: ToolContext, user_id: str, method_id: str) -> str | None:
    saved = ever_read(ctx, "get_user_details", user_id=user_id)["payment_methods"]
    return saved[method_id]["source"] if method_id in saved else None


def ever_read(ctx: ToolContext, tool: str, **args: str) -> Json:
    """For facts that no write changes. The model is sent to read them only once."""
    earlier = ctx.history(tool, **args)
    return dict(earlier[-1] if earlier else ctx.seen(tool, **args))
