"""An approver's day in the Inbox."""

import re

import pytest
from browsing import press
from playwright.sync_api import expect


def test_a_refused_edit_is_corrected_and_what_ran_is_shown_beside_what_was_proposed(desk):
    desk.start(f"Close {(hire := desk.hire())}")
    page = desk.open(f"/inbox?words={hire}")
    card = page.get_by_role("article")
    expect(card).to_contain_text(f"The card of {hire} is credited")
    press(card, "Edit")
    card.get_by_label("amount").fill("true")
    press(card, "Approve with changes")
    expect(card.get_by_role("alert")).to_contain_text("amount must be a number")
    expect(card.get_by_role("alert")).to_be_in_viewport()
    card.get_by_label("amount").fill("590")
    press(card, "Approve with changes")
    expect(card.locator(".refused")).to_contain_text("Only 120 was left.")
    card.get_by_label("amount").fill("30.50")
    card.get_by_label("by", exact=True).select_option("")
    press(card, "Approve with changes")
    expect(card.locator(".change").first).to_have_text("Proposed120Ran30.50")
    expect(card).to_contain_text(re.compile("Edited and approved by wang.*It took effect."))
    card.get_by_role("link", name="Open the run").click()
    expect(page.locator(".points").first).to_contain_text(re.compile("30.50.*Edited by wang"))
    assert desk.effects(hire) == ["paid 30.50 None"]


def test_a_rejection_that_comes_second_says_who_came_first(desk):
    desk.start(f"Close {(hire := desk.hire())}")
    page = desk.open(f"/inbox?words={hire}")
    card = page.get_by_role("article")
    press(card, "Reject")
    card.get_by_label("Reason").fill("Bent wheel")
    press(card, "Cancel")
    press(card, "Reject")
    expect(card.get_by_label("Reason")).to_have_value("Bent wheel")

    def after_a_rival(route):
        desk.post("osei", "decide", id=route.request.post_data_json["id"], choice="approve")
        route.continue_()

    page.route("**/api/decide", after_a_rival)
    press(card, "Reject")
    for step in (lambda: None, page.reload):
        step()
        expect(card.get_by_role("alert")).to_contain_text("Your rejection was not taken.")
        expect(card).to_contain_text(re.compile("Approved by osei.*It took effect."))


def test_an_approved_call_that_fails_says_so(desk):
    desk.start(f"Close {(hire := desk.hire())}")
    page = desk.open(f"/inbox?words={hire}")
    card = page.get_by_role("article")
    with desk.while_(f"declined-{hire}"):
        card.get_by_role("button", name="Approve").dblclick()
        expect(card).to_contain_text("It failed, and did not take effect. The card has expired.")
    card.get_by_role("link", name="Open the run").click()
    if desk.host == "workflow":
        expect(page.locator(".callout").first).to_contain_text("rolled back")
        expect(page.get_by_role("button", name="Resume")).to_have_count(0)
    else:
        expect(page.locator(".about .pill")).to_have_text("partial")


def test_two_approvers_are_shown_and_the_second_reads_chinese(desk):
    desk.start(f"Close {(hire := desk.hire(2000))}")
    card = desk.open(f"/inbox?words={hire}").get_by_role("article")
    press(card, "Approve")
    expect(card).to_contain_text("So far: wang.You have approved")
    assert desk.effects(hire) == []
    theirs = desk.open(f"/inbox?words={hire}", "osei", locale="zh-CN").get_by_role("article")
    press(theirs, "批准")
    expect(theirs).to_contain_text("已生效")
    expect(card).to_contain_text(re.compile("Approved by wang and osei.*It took effect."))


def test_a_batch_is_approved_but_for_its_outlier(desk):
    hires = [*(desk.hire() for _ in range(5)), desk.hire(900)]
    page = desk.open("/run/" + desk.start(f"Close {' '.join(hires)}"))
    press(batch := page.locator(".batch"), "Approve the other 5")
    expect(batch).to_contain_text("5 took effect")
    assert [len(desk.effects(hire)) for hire in hires] == [1, 1, 1, 1, 1, 0]


def test_a_grant_spares_the_next_calls(desk):
    hires = [desk.hire() for _ in range(3)]
    page = desk.open("/run/" + desk.start(f"Close {' '.join(hires)} in turn"))
    press(card := page.get_by_role("article"), "More like this")
    card.get_by_role("combobox", name="hire_id").select_option("Any")
    press(card, "Approve and grant")
    expect(card).to_contain_text("Granted 10 more like it")
    expect(page.locator(".about .pill")).to_have_text("done")
    assert [len(desk.effects(hire)) for hire in hires] == [1, 1, 1]


def test_nested_fields_and_long_text_are_edited_through_a_live_update(desk):
    order = f"Close {(hire := desk.hire())} and move it to Elm, stand 2: {'Bent wheel. ' * 20}Mind."
    page = desk.open(address := f"/run/{desk.start(order)}")
    press(card := page.get_by_role("article"), "Edit")
    remark = card.locator("textarea")
    assert remark.evaluate("box => box.scrollHeight <= box.clientHeight"), "Some of it is hidden."
    remark.fill("Lift it gently")
    card.get_by_label("to.stand").fill("three")
    press(card, "Approve with changes")
    expect(card.get_by_role("alert")).to_contain_text("to.stand must be a whole number")
    expect(card.get_by_role("alert")).to_be_in_viewport()
    card.get_by_label("to.stand").fill("3")
    press(desk.open(address, "osei"), "Good")
    expect(page.locator(".rated")).to_contain_text("good osei")
    expect(card.get_by_label("to.stand")).to_be_focused()
    press(card, "Approve with changes")
    expect(card).to_contain_text("It took effect.")
    assert desk.effects(hire) == ["moved Elm 3 gently"]


@pytest.mark.parametrize("host", ["planner"])
def test_a_plan_is_changed(desk):
    page = desk.open(f"/run/{desk.start(f'Close {desk.hire()}')}")
    first, second = map(page.get_by_role("article").nth, range(2))
    press(first, "Change the plan")
    first.get_by_role("checkbox", name="rack_bike").uncheck()
    press(first, "Send back")
    expect(second.get_by_role("listitem")).to_have_count(1)
