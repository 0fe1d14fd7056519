"""An engineer's day among the runs."""

import re

from browsing import confirm, go, press
from playwright.sync_api import expect
from waiting import until


def test_a_run_is_found_read_undone_rated_and_made_a_case(desk):
    thread = desk.start(f"Close {(hire := desk.hire())}. {'The rider was late. ' * 9}The end.")
    page = desk.open(f"/run/{thread}")
    press(page, "Approve")
    expect(page.locator(".about .pill")).to_have_text("done")
    go(page, "Runs")
    page.get_by_label("Search runs").fill(f"{hire} wang")
    expect(page).to_have_url(re.compile(f"words={hire}"))
    expect(page.locator("a.row")).to_have_count(1)
    page.locator("a.row").click()
    press(page, "Show the whole message")
    expect(page.locator("h1.goal:not(.clipped)")).to_contain_text("The end.")
    expect(page.locator(".about time")).to_contain_text(re.compile(r"\d:\d\d"))
    if desk.host != "workflow":
        expect(page.locator(".markdown strong")).to_have_text("Closed.")
        assert page.locator("#planted, main img").count() == 0
    page.locator("summary", has_text="return_deposit").last.click()
    press(page, "Show arguments and result")
    expect(page.get_by_role("dialog")).to_contain_text(hire)
    press(page, "Close")

    with desk.while_(f"jammed-{hire}"):
        press(page, "Undo")
        expect(page.get_by_role("dialog")).to_contain_text(re.compile("will stand.*print_slip"))
        confirm(page, "Undo")
        expect(page.locator(".callout").last).to_contain_text("The dock is jammed.")
    press(page, "Undo")
    confirm(page, "Undo")
    expect(page.locator(".callout").last).to_contain_text("Undone: 2 of this run's 3 writes")
    expect(page.locator(".about .pill")).to_have_text("undone")
    assert desk.effects(hire) == ["paid 120 card", "recalled", "unracked"]

    press(page, "Bad")
    page.get_by_role("textbox", name="Note").fill("Wrong dock")
    confirm(page, "Send to review")
    press(page, "Good")
    expect(page.locator(".rated")).to_contain_text("good wang")
    press(page, "Bad")
    expect(page.get_by_role("textbox", name="Note")).to_have_value("Wrong dock")
    confirm(page, "Send to review")
    expect(page).to_have_url(re.compile("number=1"))
    press(page, "Make an eval case")
    expect(page.get_by_role("dialog").get_by_role("textbox")).to_have_value(re.compile(hire))


def test_a_reply_starts_a_run_that_an_undo_of_the_first_spares(desk):
    first, second = desk.hire(), desk.hire()
    thread = desk.start(f"Close {first}")
    page = desk.open(f"/run/{thread}")
    press(page, "Approve")
    expect(page.locator(".about .pill")).to_have_text("done")
    owners = desk.open(f"/run/{thread}", "li") if desk.is_served else page
    if desk.host == "workflow":
        expect(owners.locator(".about .pill")).to_have_text("done")
        expect(owners.get_by_label("Reply as li")).to_have_count(0)
        return
    owners.get_by_label("Reply as li").fill(f"Close {second}")
    press(owners, "Send")
    expect(page.locator(".about .pill")).to_have_text("paused")
    press(page, "Run 1")
    expect(page.locator("h1.goal")).to_contain_text(first)
    press(page, "Undo")
    confirm(page, "Undo")
    expect(page.locator(".about .pill")).to_have_text("undone")
    press(page, "Run 2")
    press(page, "Approve")
    expect(page.locator(".about .pill")).to_have_text("done")
    assert desk.effects(second) == ["paid 120 card"]


def test_a_run_that_cannot_go_on_says_why_and_a_stop_shows_at_once(desk):
    thread = desk.start(f"Close {(hire := desk.hire())} {desk.hire()} in turn")
    page = desk.open(f"/run/{thread}")
    expect(page.get_by_role("article")).to_have_count(1)
    with desk.while_(f"closed-{thread}"):
        press(page, "Approve")
        expect(page.locator(".callout")).to_contain_text("The dock is closed.")
    with desk.while_(f"hold-{hire}") as hold:
        press(page, "Resume")
        until(hold.read_text)
        if desk.host == "team":
            expect(page.locator(".figures")).to_contain_text("Workers at work1 of 1")
        press(page, "Stop")
        expect(page.locator(".callout")).to_contain_text("It was asked to stop")
    expect(page.locator(".about .pill")).to_have_text("stopped")
    assert desk.effects(hire) == ["paid 120 card"]
