"""The example policies, on made-up records."""

import inspect
import runpy
from pathlib import Path

import pytest

from surestep import Agent, ScriptedModel, call, tool
from surestep.runtime.control import read_record

EXAMPLES = Path(__file__).parents[2] / "examples" / "policies"


def giving(result):
    return lambda **args: result


def outcomes(domain, results, *calls):
    """What became of each call: `ran`, or the rule that stopped it. `results` is by tool."""
    policy = runpy.run_path(str(EXAMPLES / f"{domain}_policy.py"))["policy"]
    names = {name: set() for name in results}
    for rule in policy.rules:
        for name in rule.tools:
            names.setdefault(name, set()).update(inspect.signature(rule.function).parameters)
    for each in calls:
        names[each.tool].update(each.args)
    tools = [
        tool(
            giving(results.get(name, "done")),
            effect="read" if name.startswith(("get", "find", "search")) else "write",
            name=name,
            description=name,
            parameters={"type": "object", "properties": {key: {} for key in keys - {"ctx"}}},
        )
        for name, keys in names.items()
    ]
    model = ScriptedModel([*calls, *["That is all."] * 3])
    agent = Agent(model, tools, policy=policy, strategy="react", memory=False)
    run = agent.run(" ".join(str(each.args) for each in calls))
    record = read_record(agent.setup.database, run.thread_id)
    return ["ran" if state.ran else state.verdict.rule for state in record.calls.values()]


def leg(number, date, origin="OSL", destination="FCO"):
    return {"flight_number": number, "date": date, "origin": origin, "destination": destination}


TRIP = {
    "reservation_id": "R7K2",
    "user_id": "ines_4",
    "origin": "OSL",
    "destination": "FCO",
    "flight_type": "one_way",
    "cabin": "economy",
    "flights": [leg("XY10", "2024-06-02")],
    "passengers": [{}, {}],
    "created_at": "2024-04-01T09:00:00",
    "total_baggages": 1,
    "nonfree_baggages": 0,
    "insurance": "no",
}
CARDS = {"card_1": {"source": "credit_card"}, "gift_2": {"source": "gift_card", "balance": 5}}
CANCEL = call("cancel_reservation", reservation_id="R7K2")


def change(number):
    flights = [{"flight_number": number, "date": "2024-06-03"}]
    terms = {"cabin": "economy", "flights": flights, "payment_id": "card_1"}
    return call("update_reservation_flights", reservation_id="R7K2", **terms)


def bags(total, paid):
    counts = {"total_baggages": total, "nonfree_baggages": paid}
    return call("update_reservation_baggages", reservation_id="R7K2", **counts)


@pytest.mark.parametrize(
    ("trip", "write", "outcome"),
    [
        ({}, CANCEL, "grounds_to_cancel"),
        ({"created_at": "2024-05-15T08:00:00"}, CANCEL, "ran"),
        (
            {"insurance": "yes", "flights": [leg("XY10", "2024-05-01")]},
            CANCEL,
            "no_cancelling_once_flown",
        ),
        ({}, change("XY11"), "ran"),
        ({}, change("XY12"), "same_trip"),
        ({"cabin": "basic_economy"}, change("XY11"), "basic_economy_keeps_its_flights"),
        ({}, bags(5, 1), "ran"),
        ({}, bags(4, 1), "bag_fees"),
        ({}, call("send_certificate", user_id="ines_4", amount=200), "compensation"),
    ],
)
def test_the_airline_policy_judges_a_write_by_the_reservation(trip, write, outcome):
    results = {
        "get_reservation_details": TRIP | trip,
        "get_user_details": {"membership": "silver", "payment_methods": CARDS},
        "search_direct_flight": [leg("XY11", None), leg("XY12", None, destination="NAP")],
    }
    reads = (
        call("get_reservation_details", reservation_id="R7K2"),
        call("get_user_details", user_id="ines_4"),
        call("search_direct_flight"),
    )
    assert outcomes("airline", results, *reads, write) == ["ran"] * 3 + [outcome]


ORDER = {
    "user_id": "ines_4",
    "status": "delivered",
    "items": [{"name": "kite", "product_id": "P1", "item_id": "K1", "price": 20}],
    "payment_history": [{"payment_method_id": "pal_3", "amount": 20}],
}


def exchange(new, method="card_1"):
    terms = {"item_ids": ["K1"], "new_item_ids": [new], "payment_method_id": method}
    return call("exchange_delivered_order_items", order_id="O55", **terms)


def send_in(method):
    terms = {"item_ids": ["K1"], "payment_method_id": method}
    return call("return_delivered_order_items", order_id="O55", **terms)


@pytest.mark.parametrize(
    ("order", "write", "outcome"),
    [
        ({}, exchange("K2"), "ran"),
        ({}, exchange("K2", "gift_2"), "like_for_like"),
        ({}, exchange("K3"), "like_for_like"),
        ({"status": "pending"}, exchange("K2"), "delivered"),
        ({"user_id": "olaf_9"}, send_in("pal_3"), "own_order"),
        ({}, send_in("gift_2"), "ran"),
        ({}, send_in("card_1"), "where_refunds_go"),
    ],
)
def test_the_retail_policy_judges_a_write_by_the_order(order, write, outcome):
    variants = {"K2": {"available": True, "price": 30}, "K3": {"available": False, "price": 20}}
    results = {
        "find_user_id_by_email": "ines_4",
        "get_order_details": ORDER | order,
        "get_user_details": {"payment_methods": CARDS},
        "get_product_details": {"variants": variants},
    }
    reads = (
        call("find_user_id_by_email"),
        call("get_order_details", order_id="O55"),
        call("get_user_details", user_id="ines_4"),
        call("get_product_details", product_id="P1"),
    )
    assert outcomes("retail", results, *reads, write) == ["ran"] * 4 + [outcome]
