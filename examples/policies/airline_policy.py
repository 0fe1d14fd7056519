"""An airline's rules for bookings, changes, cancellations and compensation.

They are for the tools of tau-bench's airline desk: `Agent(model, tools, policy=policy)`.
"""

from collections import Counter
from datetime import datetime, timedelta
from typing import Any

from surestep import Policy, ToolContext, Verdict

Json = dict[str, Any]

NOW = datetime(2024, 5, 15, 15)
"""The desk's clock stands still. A real one would come from `ctx.context`."""
MOST_PASSENGERS = 5
MOST_OF_A_KIND = {"certificate": 1, "credit_card": 1, "gift_card": 3}
FREE_BAGS = {
    "regular": {"basic_economy": 0, "economy": 1, "business": 2},
    "silver": {"basic_economy": 1, "economy": 2, "business": 3},
    "gold": {"basic_economy": 2, "economy": 3, "business": 4},
}
COMPENSATION = {"cancelled": 100, "delayed": 50}
"""For each passenger, by the flight's status."""
RETURN_A_RESERVATION = (
    "get_reservation_details",
    "update_reservation_flights",
    "update_reservation_baggages",
    "update_reservation_passengers",
    "cancel_reservation",
)

policy = Policy()


# Booking.


@policy.rule("book_reservation")
def party_size(passengers: list[Json]) -> Verdict | None:
    if len(passengers) > MOST_PASSENGERS:
        return Verdict.refuse(f"A reservation holds {MOST_PASSENGERS} passengers at most.")
    return None


@policy.rule("book_reservation")
def payment_mix(user_id: str, payment_methods: list[Json], ctx: ToolContext) -> Verdict | None:
    saved = profile(ctx, user_id)["payment_methods"]
    used = {payment["payment_id"] for payment in payment_methods}
    if strange := used - saved.keys():
        return Verdict.refuse(f"{min(strange)} is not in the customer's profile.")
    for kind, count in Counter(saved[each]["source"] for each in used).items():
        if count > MOST_OF_A_KIND[kind]:
            return Verdict.refuse(f"One booking takes {MOST_OF_A_KIND[kind]} of {kind} at most.")
    return None


@policy.rule("book_reservation")
def bag_fees_at_booking(
    user_id: str,
    cabin: str,
    passengers: list[Json],
    total_baggages: int,
    nonfree_baggages: int,
    ctx: ToolContext,
) -> Verdict | None:
    due = bags_to_pay(ctx, user_id, cabin, len(passengers), total_baggages)
    return None if nonfree_baggages == due else wrong_bag_fees(due)


# Changes.


@policy.rule("update_reservation_flights")
def basic_economy_keeps_its_flights(
    reservation_id: str, flights: list[Json], ctx: ToolContext
) -> Verdict | None:
    booked = reservation(ctx, reservation_id)
    if booked["cabin"] == "basic_economy" and legs(flights) != legs(booked["flights"]):
        return Verdict.refuse("The flights of a basic economy reservation are fixed.")
    return None


@policy.rule("update_reservation_flights")
def same_trip(reservation_id: str, flights: list[Json], ctx: ToolContext) -> Verdict | None:
    booked = reservation(ctx, reservation_id)
    if legs(flights) == legs(booked["flights"]):
        return None
    routes = {each["flight_number"]: each for each in [*booked["flights"], *flights_found(ctx)]}
    if unknown := {each["flight_number"] for each in flights} - routes.keys():
        return Verdict.send_back(f"The route of {min(unknown)} is not known.", hint="Search first.")
    trip = [routes[each["flight_number"]] for each in sorted(flights, key=lambda f: f["date"])]
    stops = [leg[end] for leg in trip for end in ("origin", "destination")]
    start, goal = booked["origin"], booked["destination"]
    finish = start if booked["flight_type"] == "round_trip" else goal
    if goal not in stops or (stops[0], stops[-1]) != (start, finish):
        return Verdict.refuse(f"It must stay a {booked['flight_type']} from {start} to {goal}.")
    return None


@policy.rule("update_reservation_flights")
def cabin_is_fixed_once_flown(reservation_id: str, cabin: str, ctx: ToolContext) -> Verdict | None:
    booked = reservation(ctx, reservation_id)
    if cabin != booked["cabin"] and has_begun(ctx, booked):
        return Verdict.refuse("The trip has begun, so its cabin stays as it is.")
    return None


@policy.rule("update_reservation_flights")
def changes_are_paid_by_card(
    reservation_id: str, payment_id: str, ctx: ToolContext
) -> Verdict | None:
    saved = profile(ctx, reservation(ctx, reservation_id)["user_id"])["payment_methods"]
    if payment_id not in saved or saved[payment_id]["source"] == "certificate":
        return Verdict.refuse("A change takes a credit card or gift card from the profile.")
    return None


@policy.rule("update_reservation_baggages")
def bags_are_only_added(
    reservation_id: str, total_baggages: int, ctx: ToolContext
) -> Verdict | None:
    if total_baggages < reservation(ctx, reservation_id)["total_baggages"]:
        return Verdict.refuse("Checked bags cannot be taken off a reservation.")
    return None


@policy.rule("update_reservation_baggages")
def bag_fees(
    reservation_id: str, total_baggages: int, nonfree_baggages: int, ctx: ToolContext
) -> Verdict | None:
    booked = reservation(ctx, reservation_id)
    party = len(booked["passengers"])
    due = bags_to_pay(ctx, booked["user_id"], booked["cabin"], party, total_baggages)
    # Bags that were paid for before an upgrade may stay paid.
    is_right = due <= nonfree_baggages <= max(due, booked["nonfree_baggages"])
    return None if is_right else wrong_bag_fees(due)


@policy.rule("update_reservation_passengers")
def same_party_size(
    reservation_id: str, passengers: list[Json], ctx: ToolContext
) -> Verdict | None:
    if len(passengers) != len(reservation(ctx, reservation_id)["passengers"]):
        return Verdict.refuse("Passengers can be replaced, but not added or removed.")
    return None


# Cancellations.


@policy.rule("cancel_reservation")
def no_cancelling_once_flown(reservation_id: str, ctx: ToolContext) -> Verdict | None:
    if has_begun(ctx, reservation(ctx, reservation_id)):
        return Verdict.refuse("The trip has begun.", hint="Transfer the customer to a person.")
    return None


@policy.rule("cancel_reservation")
def grounds_to_cancel(reservation_id: str, ctx: ToolContext) -> Verdict | None:
    """Insurance covers only some reasons. The call does not carry one, so the model judges that."""
    booked = reservation(ctx, reservation_id)
    is_fresh = NOW - datetime.fromisoformat(booked["created_at"]) <= timedelta(hours=24)
    if is_fresh or is_covered(booked) or "cancelled" in statuses(ctx, booked):
        return None
    return Verdict.refuse(
        "It is over 24 hours old, uninsured and not in business class.",
        hint="If the airline cancelled a flight, confirm it with get_flight_status. Else say no.",
    )


# Compensation.


@policy.rule("send_certificate")
def compensation(user_id: str, amount: float, ctx: ToolContext) -> Verdict | None:
    trips = [each for each in ctx.history(*RETURN_A_RESERVATION) if each["user_id"] == user_id]
    if not trips:
        return Verdict.send_back("No reservation has been read.", hint="Read the one concerned.")
    if profile(ctx, user_id)["membership"] == "regular":
        trips = list(filter(is_covered, trips))
    if not trips:
        return Verdict.refuse("A regular member needs insurance or business class for this.")
    if amount not in {owed for trip in trips for owed in amounts_owed(ctx, trip)}:
        return Verdict.refuse(
            "A passenger gets 100 for a cancelled flight, or 50 for a delayed one once the "
            "reservation has been changed or cancelled. Nothing read so far comes to this amount.",
            hint="Confirm the flight's status with get_flight_status, or say no.",
        )
    return None


def amounts_owed(ctx: ToolContext, booked: Json) -> list[int]:
    grounds = statuses(ctx, booked) & COMPENSATION.keys()
    changes = ("update_reservation_flights", "cancel_reservation")
    if not ctx.history(*changes, reservation_id=booked["reservation_id"]):
        grounds.discard("delayed")
    return [COMPENSATION[status] * len(booked["passengers"]) for status in grounds]


# What the rules know.


def reservation(ctx: ToolContext, reservation_id: str) -> Json:
    """As it is now. If that is not known, the model is sent to read it."""
    return dict(ctx.seen(*RETURN_A_RESERVATION, reservation_id=reservation_id))


def profile(ctx: ToolContext, user_id: str) -> Json:
    """No write changes the membership or the kind of a card, so an earlier reading will do."""
    earlier = ctx.history("get_user_details", user_id=user_id)
    return dict(earlier[-1] if earlier else ctx.seen("get_user_details", user_id=user_id))


def flights_found(ctx: ToolContext) -> list[Json]:
    direct = [flight for found in ctx.history("search_direct_flight") for flight in found]
    pairs = [pair for found in ctx.history("search_onestop_flight") for pair in found]
    return direct + [flight for pair in pairs for flight in pair]


def status_of(ctx: ToolContext, number: str, date: str) -> str | None:
    """A flight's status, if it was looked up. That of a flight of today has to be."""
    if earlier := ctx.history("get_flight_status", flight_number=number, date=date):
        return str(earlier[-1])
    if date == NOW.date().isoformat():
        return str(ctx.seen("get_flight_status", flight_number=number, date=date))
    return None


def statuses(ctx: ToolContext, booked: Json) -> set[str]:
    return {status for leg in legs(booked["flights"]) if (status := status_of(ctx, *leg))}


def has_begun(ctx: ToolContext, booked: Json) -> bool:
    """A flight of an earlier day counts as flown, unless its status says otherwise."""
    for number, date in legs(booked["flights"]):
        status = status_of(ctx, number, date)
        if status in ("flying", "landed") or (not status and date < NOW.date().isoformat()):
            return True
    return False


def is_covered(booked: Json) -> bool:
    return bool(booked["insurance"] == "yes" or booked["cabin"] == "business")


def legs(flights: list[Json]) -> list[tuple[str, str]]:
    """Each flight's number and date, earliest first."""
    named = ((each["flight_number"], each["date"]) for each in flights)
    return sorted(named, key=lambda leg: leg[::-1])


def bags_to_pay(ctx: ToolContext, user_id: str, cabin: str, party: int, bags: int) -> int:
    return max(0, bags - party * FREE_BAGS[profile(ctx, user_id)["membership"]][cabin])


def wrong_bag_fees(due: int) -> Verdict:
    why = f"After the free allowance, {due} of these bags are to be paid for."
    return Verdict.refuse(why, hint="Tell the customer the right price, then call again.")
