"""Approvers, batches and grants in the console."""

from airline import Airline, pay, refund, rules
from command import wait_until
from playwright.sync_api import expect

DANGER = {"pay": {"effect": "danger", "preview": lambda amount: f"{amount} leaves the account"}}


def test_only_those_with_the_role_may_approve_and_it_takes_two(serve):
    (request,) = (airline := Airline()).run(refund(2000), policy=rules(), user="li").pending
    console, approval = serve(airline.last), {"id": request.id, "choice": "approve"}
    assert console.get("wang", "inbox").json()["requests"][0]["choices"] == ["reject"]
    assert console.post("wang", "decide", **approval).status_code == 422
    assert "So far: ng." in console.post("ng", "decide", **approval).json()["note"]
    assert airline.done == []
    console.post("osei", "decide", **approval)
    wait_until(lambda: airline.done == [2000])


def test_a_batch_is_one_card_and_a_grant_spares_the_next(serve, page):
    airline = Airline()
    airline.run([*map(pay, range(5)), pay(5, 9000)], pay(6), pay(7), tools=DANGER)
    page.goto(f"{serve(airline.last).url}#token=wang")
    batch, outlier = page.locator(".batch"), page.locator("article:not(.batch):visible")
    expect(batch).to_contain_text("100 to 9,000; 9,510 in all")
    expect(outlier).to_contain_text("9000 leaves the account")
    outlier.get_by_role("button", name="Reject").click()
    outlier.get_by_role("button", name="Reject").click()
    batch.get_by_role("button", name="Approve all 5").click()
    card = page.get_by_role("article").filter(has_text="N-706")
    card.get_by_role("button", name="More like this").click()
    card.get_by_role("combobox", name="invoice").select_option("Any")
    card.get_by_role("combobox", name="amount").select_option("At most")
    card.get_by_label("amount at most").fill("200")
    card.get_by_role("button", name="Approve and grant").click()
    wait_until(lambda: airline.last.get("t").status == "done")
    assert airline.done == [f"N-70{number}" for number in (0, 1, 2, 3, 4, 6, 7)]
