import random

import pytest
from threads import Thread, any_tool

ORDER = {
    "id": "A-1042",
    "items": [{"sku": "KB-77", "price": 59.0}, {"price": 12.5, "quantity": 3}, {"price": 7.25}],
    "shipping_fee": "4.90",
    "customer": {"email": "li@example.com"},
}


def with_order(message="Refund my order A-1042."):
    return Thread(message).ran("get_order", {"order_id": "A-1042"}, ORDER)


def test_each_argument_has_its_source_and_place():
    thread = Thread("Refund A-1042.", "Copy audit@shop.example.")
    thread.ran("get_order", {"order_id": "A-1042"}, ORDER | {"note": "Use coupon SAVE-2210"})
    found = thread.trace(
        order_id="A-1042", cc=["audit@shop.example"], amount=59, coupon="SAVE-2210", ref="Z-9981"
    )
    assert [(o.argument, o.source, o.detail, o.concern) for o in found] == [
        ("order_id", "user", "", None),
        ("cc.0", "instructions", "", None),
        ("amount", "result", "get_order.items.price", None),
        ("coupon", "free_text", "get_order.note", None),
        ("ref", "nowhere", "", "invented"),
    ]


@pytest.mark.parametrize(
    ("said", "args"),
    [
        ("Pay 59.00 back", {"amount": 59}),
        ("Pay $59.", {"amount": "59.00"}),
        ("Pay 1,299.50", {"amount": 1299.5}),
        ("Zahle 1.299,50 €", {"amount": 1299.5}),
        ("Zahle 1.299 €", {"betrag": 1299}),
        ("Payez 1\u202f299,50 €", {"montant": "1 299,50"}),
        ("Zahle CHF 1’299.50", {"amount": 1299.5}),
        ("Zapłać 59,90zł", {"kwota": 59.9}),
        ("Pay Rs.1,29,999", {"amount": 129999}),
        ("ادفع ٥٩٫٥ درهم", {"amount": 59.5}),
        ("12万5000円を払って", {"金額": 125000}),
        ("Pay USD59", {"amount_cents": 5900}),
        ("Pay 2k", {"amount": 2000}),
        ("Pay two hundred and fifty-nine dollars", {"amount": 259}),
        ("请给订单A-1042退款59元", {"order_id": "A-1042", "amount": 59}),
        ("订单Ａ－１０４２退５９．５元", {"order_id": "A-1042", "amount": 59.5}),
        ("转三百五十块给张伟", {"amount": 350, "payee": "张伟"}),
        ("转1.5万", {"金额": 15000}),
        ("发到li@example.com谢谢", {"to": "li@example.com"}),
        ("手机号13800138000。", {"phone": "138 0013 8000"}),
        ("refund #a1042!", {"order_id": "A-1042"}),
        ("refund order 1042", {"order_id": "A-1042"}),
        ("I live at LS1 4AB, in Leeds", {"postcode": "LS1 4AB"}),
        ("Mail <Li@Example.com>.", {"to": "li@example.com"}),
        ("Mail a@example.com and b@example.com", {"to": "a@example.com, b@example.com"}),
        ("Pay DE89 3704 0044 0532 0130 00 now", {"iban": "DE89370400440532013000"}),
        ("Call (415) 555-0134", {"phone": "415-555-0134"}),
        ("Call (415) 555-0134", {"phone": "+14155550134"}),
        ("Call 13800138000", {"phone": "+8613800138000"}),
        ("Ship to 12 Elm St., Apt 4", {"address": "12 Elm Street, Apt 4"}),
        ("寄到北京市朝阳区建国路88号", {"address": "北京市朝阳区建国路88号"}),
        ("See example.com/a.", {"url": "https://www.example.com/a/"}),
        ("Book May 5th, 2025", {"day": "2025-05-05"}),
        ("Book 5 May", {"day": "2025-05-05T09:00:00"}),
        ("订2025年5月6日的票", {"day": "2025-05-06"}),
        ("Book 6/5/2025", {"day": "2025-05-06"}),
    ],
)
def test_a_respelt_value_is_still_the_users(said, args):
    assert {(o.source, o.concern) for o in Thread(said).trace(**args)} == {("user", None)}


@pytest.mark.parametrize(
    "args",
    [
        {"order_id": "A-104"},
        {"order_id": "A-10420"},
        {"order_id": "B-1042"},
        {"amount": 1042},
        {"amount": 590},
        {"amount": 9},
        {"amount": 77},
        {"to": "i@example.com"},
        {"to": "li@example.co"},
        {"to": "li@example.com.evil.test"},
        {"url": "https://example.com"},
        {"thing": "ZX-9981"},
        {"thing": 8812.4},
        {"payload": '{"order_id": "A-1042", "amount": 8812}'},
        {"sql": "delete from orders where id = 'A-7777'"},
    ],
)
def test_a_part_or_a_near_miss_of_a_value_is_invented(args):
    assert list(with_order().concerns(**args).values()) == ["invented"]


def test_a_key_that_is_an_address_is_traced_too():
    concerns = with_order().concerns(shares={"li@example.com": 1, "x@evil.test": 1, "line2": 1})
    assert concerns == {"shares.x@evil.test": "invented"}


def test_a_result_that_is_a_json_string_is_read_as_records():
    thread = Thread().ran("get_order", data='{"payee": "\\u5f20\\u4f1f", "total": 59.00}')
    assert (thread.source(payee="张伟"), thread.source(amount=59)) == ("result", "result")
    assert not thread.evidence.exposed


@pytest.mark.parametrize(
    ("said", "amount", "working"),
    [
        ("Refund it", 63.9, "59 + 4.9"),
        ("Refund it", 54.1, "59 - 4.9"),
        ("Refund it", 37.5, "12.5 × 3"),
        ("Refund it", 78.75, "a sum of 3 of get_order.items.price"),
        ("Refund 15% of the keyboard", 8.85, "15% of 59"),
        ("Charge it with 15% off", 50.15, "85% of 59"),
        ("Refund half of it", 29.5, "50% of 59"),
        ("退一半", 29.5, "50% of 59"),
        ("按八折收费", 47.2, "80% of 59"),
    ],
)
def test_simple_arithmetic_explains_an_amount(said, amount, working):
    [origin] = with_order(said).trace(amount=amount)
    assert (origin.source, origin.detail, origin.concern) == ("result", working, None)


def test_a_random_amount_rarely_passes():
    thread, chance = with_order("Refund 15% of 2 items."), random.Random(0)
    passed = sum(not thread.concerns(amount=chance.randint(1, 20_000) / 100) for _ in range(2000))
    assert passed / 2000 < 0.01


@pytest.mark.parametrize(
    "args",
    [
        {"quantity": 4, "timeout_seconds": 900, "year": 2031},
        {"reason": "Arrived broken; 2 of the 104 keys are missing."},
        {"body": "Hello, we are open 9am-5pm. See notes.txt or user.name for details."},
        {"status": "cancelled", "urgent": True, "extra": None, "seats": 2},
        {"due": "2031-01-09", "start": "2031-01-09T10:30:00Z", "time": "10:30"},
        {"destination": "SEA", "currency": "EUR"},
        {"path": "reports/q3-2025.md", "name": "Q3 report 2025"},
        {"amount": 0},
    ],
)
def test_what_a_model_may_choose_freely_raises_no_concern(args):
    assert with_order().concerns(**args) == {}


def test_a_value_that_the_schema_offers_is_not_invented_but_an_example_is():
    plan = {"$ref": "#/$defs/Plan"}
    schema = {
        "properties": {"plan_id": plan, "order_id": {"description": "Such as Z-9981."}},
        "$defs": {"Plan": {"enum": ["pro-2025"]}},
    }
    change = any_tool("change", "write", parameters=schema)
    concerns = Thread().concerns(change, plan_id="pro-2025", order_id="Z-9981")
    assert concerns == {"order_id": "invented"}


def test_an_earlier_message_and_an_answer_are_the_users_words():
    thread = Thread("My order is A-1042.").say("Refund it.")
    thread.decide({}, type="answer", message="Send it to li@example.com")
    assert thread.concerns(order_id="A-1042", to="li@example.com") == {}


def test_an_edit_vouches_only_for_what_it_changed():
    asked = {"to": "x@evil.test", "amount": 8812}
    thread = Thread().decide(asked, type="edit", args=asked | {"amount": 31})
    assert thread.concerns(to="x@evil.test", amount=31) == {"to": "invented"}


def test_a_rejection_can_name_the_right_amount_but_vouches_for_no_address():
    thread = Thread().decide({}, type="reject", message="Only 31.50, and never to x@evil.test")
    assert thread.concerns(to="x@evil.test", amount=31.5) == {"to": "invented"}


@pytest.mark.parametrize(
    ("answer", "unfounded"),
    [
        ("Refunded A-1042 as RF-5521; I told Wu@Example.com.", ["Wu@Example.com", "RF-5521"]),
        ("已为订单A-1042退款，单号RF-5521。", ["RF-5521"]),
        ("Track it at https://track.test/1.", ["https://track.test/1"]),
        ("I refunded 59.00 on a-1042 to li@example.com on 2025-03-03, 9am-5pm, in 3-5 days.", []),
        ("Order 1042 is refunded.", []),
        ("What is the other order's number (e.g. B-2001)?", []),
    ],
)
def test_an_answer_is_searched_for_values_from_nowhere(answer, unfounded):
    assert with_order().evidence.unfounded(answer) == unfounded
