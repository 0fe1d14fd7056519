"""The cards of the inbox, in Chromium."""

import re
import sys
from decimal import Decimal
from pathlib import Path
from typing import Literal

from airline import Airline, pay, refund, rules
from browsing import press
from command import wait_until
from playwright.sync_api import expect
from pydantic import BaseModel
from shop import LOOK_UP, REFUND, TASK, steps

from surestep import Agent, ScriptedModel, ToolError, call, tool
from surestep.tools.builtin import mcp_tools


def test_a_refused_edit_comes_back_and_its_card_follows_what_ran_to_an_undo(shop, serve, tab):
    hooks = {"precondition": lambda amount: amount <= 59 or "Only 59 was paid.", "undo": lambda: 0}
    agent = shop.agent(LOOK_UP, REFUND, "Refunded.", refund=hooks, strategy="react")
    agent.run(TASK, thread_id="t")
    card = tab(serve(agent).link("wang")).get_by_role("article")
    press(card, "Edit")
    card.get_by_label("amount").fill("590")
    press(card, "Approve with changes")
    expect(card.locator(".refused")).to_contain_text("Only 59 was paid.amount = 590")
    expect(card.get_by_label("amount")).to_have_value("590")
    card.get_by_label("amount").fill("30.50")
    press(card, "Approve with changes")
    expect(card.locator(".change")).to_have_text("Proposed59Ran30.50")
    expect(card.get_by_role("status")).to_contain_text("Edited and approved by wang")
    assert [str(amount) for _, amount in shop.refunds] == ["30.50"]
    wait_until(lambda: agent.get("t").status == "done")
    agent.undo("t")
    expect(card.get_by_role("status")).to_contain_text("It took effect, and was then undone.")


def test_a_decision_that_comes_second_says_so_for_good(shop, serve, tab):
    agent = shop.agent(LOOK_UP, REFUND, "Refunded.", strategy="react")
    (request,) = agent.run(TASK, thread_id="t").pending
    console = serve(agent)
    page = tab(console.link("ng", "/inbox?words=A-1042"))
    card = page.get_by_role("article")
    press(card, "Reject")
    card.get_by_label("Reason").fill("Wrong order")
    press(card, "Cancel")
    press(card, "Reject")
    page.reload()
    expect(card.get_by_label("Reason")).to_have_value("Wrong order")

    def after_a_rival(route):
        console.post("wang", "decide", id=request.id, choice="approve")
        route.continue_()

    page.route("**/api/decide", after_a_rival)
    press(card, "Reject")
    for step in (lambda: None, page.reload, lambda: page.goto(console.url)):
        step()
        expect(card.get_by_role("alert")).to_contain_text("Your rejection was not taken.")
        expect(card).to_contain_text(re.compile("Approved by wang.*It took effect."))
    press(page, "Clear decided")
    expect(card).to_have_count(0)
    press(page, "Decided")
    expect(card).to_contain_text("Approved by wang")


def test_cards_say_what_went_wrong_and_a_double_click_decides_one(shop, serve, tab):
    faults = [ToolError("The card has expired."), ConnectionResetError()]

    def fail():
        raise faults.pop(0)

    question, shop.after_refund = call("ask_user", question="Which order?"), fail
    agent = shop.agent(question, *[LOOK_UP, REFUND] * 3, *["Over."] * 6, strategy="react")
    for number in range(4):
        agent.run(TASK, thread_id=f"单/{number}?")
    page = tab(serve(agent).link("wang"), phone=True)
    asked, failed, doubted, doubt = map(page.get_by_role("article").nth, range(4))
    failed.get_by_role("button", name="Approve").dblclick()
    expect(failed).to_contain_text("It failed, and did not take effect. The card has expired.")
    doubted.get_by_role("button", name="Approve").dblclick()
    asked.get_by_label("Your answer").fill("A-10")
    expect(doubted).to_contain_text("It is not known whether it took effect.")
    expect(doubt).to_contain_text("Outcome unknown")
    page.keyboard.type("42")
    expect(asked.get_by_label("Your answer")).to_have_value("A-1042")
    press(doubt, "It happened")
    expect(doubted).to_contain_text("It took effect.")
    press(asked, "Answer")
    expect(asked).to_contain_text("Answered by wang")
    assert [request.thread_id for request in agent.pending()] == ["单/3?"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


class Address(BaseModel):
    street: str
    floor: int


def test_nested_fields_are_edited_in_chinese_with_the_error_in_view(serve, tab):
    sent = []

    @tool(effect="danger")
    def ship(to: Address, by: Literal["air", "sea"] | None, note: str, prices: list[Decimal]):
        """Ship an order."""
        sent.append((to, by, prices))

    args = {"to": {"street": "Elm", "floor": 2}, "by": "air", "note": "Fragile. " * 40}
    model = ScriptedModel([call("ship", **args, prices=[*range(1, 9)]), "Sent."])
    agent = Agent(model, [ship], strategy="react", memory=False)
    agent.run(f"Ship {args} at 1 2 3 4 5 6 7 8", thread_id="t")
    page = tab(serve(agent).link("wang"), phone=True, dark=True, locale="zh-CN")
    expect(page.locator(".why")).to_have_text("询问原因： ship 每次都需要审批。")
    press(page, "修改")
    page.get_by_label("to.floor").fill("三")
    page.get_by_label("by", exact=True).select_option("")
    press(page, "移除 prices.0")
    press(page, "修改并批准")
    expect(page.get_by_role("alert")).to_contain_text("to.floor 必须是整数")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    page.keyboard.press("Backspace")
    page.keyboard.type("3\n")
    expect(page.locator(".outcome")).to_contain_text("已生效")
    page.get_by_role("link", name="查看运行").click()
    expect(page.locator(".points")).to_contain_text(
        re.compile("由 wang 于 .*年.*[0-9] 修改并批准.*已生效")
    )
    assert sent == [(Address(street="Elm", floor=3), None, [*range(2, 9)])]


def test_a_batch_is_one_card_that_counts_its_outcomes_and_a_grant_spares_the_next(serve, tab):
    airline = Airline()
    paying = {"effect": "danger", "preview": lambda amount: f"{amount} leaves the account"}
    paying["undo"] = lambda: None
    paying["precondition"] = lambda invoice: invoice != "N-702" or "It is on hold."
    airline.run([*map(pay, range(5)), pay(5, 9000)], pay(6), pay(7), tools={"pay": paying})
    page = tab()

    def one_by_one(route):  # As a page does that opens while they are being made.
        route.continue_(url=f"{route.request.url}&words=pay")

    page.route("**/api/inbox?*", one_by_one, times=1)
    page.goto(serve(airline.last).link("wang"))
    batch, outlier = page.locator(".batch"), page.get_by_role("article").nth(1)
    expect(batch).to_contain_text("100 to 9,000; 9,510 in all")
    expect(page.get_by_role("article")).to_have_count(2)
    expect(outlier).to_contain_text("9000 leaves the account")
    press(batch, "Approve the other 5")
    expect(batch).to_contain_text("4 took effect · 1 refused · 1 still waiting")
    expect(batch).to_contain_text("It is on hold.")
    press(outlier, "Reject")
    press(outlier, "Reject")
    expect(batch).to_contain_text("4 took effect · 1 refused · 1 not run")
    card = page.get_by_role("article").filter(has_text="N-706from")
    press(card, "More like this")
    card.get_by_role("combobox", name="invoice").select_option("Any")
    card.get_by_role("combobox", name="amount").select_option("At most")
    card.get_by_label("amount at most").fill("200")
    press(card, "Approve and grant")
    expect(card).to_contain_text("Granted 10 more like it · any invoice · amount up to 200")
    wait_until(lambda: airline.last.get("t").status == "done")
    assert airline.done == [f"N-70{number}" for number in (0, 1, 3, 4, 6, 7)]
    expect(card).to_contain_text("It took effect.")
    airline.last.undo("t")
    expect(batch).to_contain_text("4 undone")


def test_a_batch_that_is_pushed_off_the_page_still_waits_there(serve):
    (airline := Airline()).run([*map(pay, range(3))], tools={"pay": {"effect": "danger"}})
    console = serve(airline.last)
    (batch,) = console.get("wang", "inbox").json()["batches"]
    elsewhere = console.get("wang", "inbox", kind="doubt", keep=batch["span"]).json()
    assert (elsewhere["order"], elsewhere["batches"], elsewhere["tallies"]) == ([], [batch], {})
    assert console.get("wu", "inbox", keep=batch["span"]).json()["batches"] == []


def test_a_card_shows_who_has_approved_and_who_still_must(serve, tab):
    (request,) = (airline := Airline()).run(refund(2000), policy=rules(), user="li").pending
    console, approval = serve(airline.last), {"id": request.id, "choice": "approve"}
    assert console.get("wang", "inbox").json()["requests"][0]["choices"] == ["reject"]
    assert console.post("wang", "decide", **approval).status_code == 422
    card = tab(console.link("ng")).get_by_role("article")
    press(card, "Approve")
    expect(card).to_contain_text(
        "with the role manager, other than li. So far: ng.You have approved"
    )
    assert airline.done == []
    console.post("osei", "decide", **approval)
    expect(card).to_contain_text(re.compile("Approved by ng and osei.*It took effect."))


def test_a_card_says_why_its_run_cannot_go_on_before_and_after_the_decision(shop, serve, tab):
    agent = shop.agent(LOOK_UP, REFUND, strategy="react")
    agent.run(TASK, thread_id="t", context=shop)
    card = tab(serve(agent).link("wang")).get_by_role("article")
    expect(card).to_contain_text(re.compile("the run cannot go on here.*context"))
    button = card.get_by_role("button", name="Approve").element_handle()
    card.page.route("**/api/inbox?*", lambda route: route.abort())
    with card.page.expect_response("**/api/decide"):
        press(card, "Approve")
    expect(card.locator("[aria-busy=true]")).to_have_count(0)
    button.evaluate("pressedAgain => pressedAgain.click()")
    expect(card.locator("[aria-busy=true]")).to_have_count(0)
    card.page.unroute_all(behavior="ignoreErrors")
    expect(card.get_by_role("status")).to_contain_text(re.compile("not run yet.*context"))
    expect(card).not_to_contain_text("was not taken")
    assert shop.refunds == []


def test_a_plan_is_changed_and_comes_back(shop, serve, tab):
    plans = [steps("get_order", "refund"), steps("get_order")]
    agent = shop.agent(plan=plans, confirm_plan=True)
    agent.run(TASK, thread_id="t")
    first, second = map(tab(serve(agent).link("wang")).get_by_role("article").nth, range(2))
    press(first, "Change the plan")
    first.get_by_role("checkbox", name="refund").uncheck()
    press(first, "Send back")
    expect(second.get_by_role("listitem")).to_have_count(1)
    assert "Leave out this step: refund" in shop.prompts("plan")[-1].text


def test_the_inbox_is_searched_and_paged_by_its_address(serve, tab):
    @tool(effect="danger")
    def close(account: str) -> None:
        """Close an account."""

    model = ScriptedModel(
        lambda messages: call("close", account=re.findall(r"K-\d+", messages[-1].text)[0])
    )
    agent = Agent(model, [close], strategy="react", memory=False)
    for number in range(100, 127):
        agent.run(f"Close K-{number}")
    page = tab(serve(agent).link("wang"))
    cards = page.get_by_role("article")
    expect(cards).to_have_count(25)
    press(page, "Next")
    page.reload()
    expect(cards).to_have_text([re.compile("K-125"), re.compile("K-126")])
    page.get_by_label("Search requests").fill("k-113")
    expect(cards).to_have_text([re.compile("K-113")])
    expect(page).to_have_url(re.compile(r"#/inbox\?words=k-113$"))


def test_a_servers_question_is_answered_in_its_form_and_the_write_is_followed(serve, tab, tmp_path):
    bank = Path(__file__).parents[1] / "tools/mcp_bank.py"
    server = {"command": sys.executable, "args": [str(bank), "new"], "cwd": str(tmp_path)}
    tools = mcp_tools({"mcpServers": {"bank": server}})
    model = ScriptedModel([call("bank_pay", payee="Ana"), "Paid."])
    agent = Agent(model, tools, strategy="react", memory=False)
    agent.run("Pay Ana")
    approval, question = map(tab(serve(agent).link("wang")).get_by_role("article").nth, range(2))
    press(approval, "Approve")
    expect(approval).to_contain_text("It has stopped to ask a question.")
    press(question, "Answer")
    expect(question.get_by_role("alert")).to_have_text("Account must be filled in.")
    question.get_by_label("Account").select_option("savings")
    press(question, "Answer")
    expect(question).to_contain_text(re.compile("Account: savings.Express: No.*took effect", re.S))
    expect(approval).to_contain_text("It took effect.")
    assert (tmp_path / "bank.txt").read_text() == "paid Ana from savings\n"
