"""What the pages say when a process, an agent or the database has gone."""

import re

import pytest
from browsing import press
from playwright.sync_api import expect
from waiting import until

POSTGRES = True


def test_a_killed_payment_comes_first_in_the_inbox_and_a_draft_outlasts_the_restart(desk):
    desk.start(f"Close {(routine := desk.hire())}")
    thread = desk.start(f"Close {(hire := desk.hire())}")
    drafting = desk.open(f"/inbox?words={routine}")
    press(drafting, "Reject")
    drafting.get_by_label("Reason").fill("Bent wheel")
    page = desk.open(f"/run/{thread}")
    with desk.while_(f"hold-{hire}") as hold:
        press(page, "Approve")
        until(hold.read_text)
        desk.site.kill()
        expect(page.locator("#offline")).to_contain_text("cannot be reached")
    desk.site.revive()
    drafting.goto("about:blank")  # So that the new link loads the page afresh.
    drafting.goto(desk.link(f"/inbox?words={routine}"))
    expect(drafting.get_by_label("Reason")).to_have_value("Bent wheel")
    first = (inbox := desk.open("/inbox", "osei")).get_by_role("article").first
    expect(first).to_contain_text(re.compile(f"Outcome unknown.*{hire}"), timeout=90_000)
    press(first, "It happened")
    inbox.goto(desk.link(f"/run/{thread}", "osei"))
    expect(inbox.locator(".about .pill")).to_have_text("done", timeout=90_000)
    assert desk.effects(hire) == ["paid 120 card"]


def test_the_address_of_a_database_that_is_down_is_not_shown(desk):
    desk.start(f"Close {(hire := desk.hire())}")
    page = desk.open(f"/inbox?words={hire}")
    expect(page.get_by_role("article")).to_have_count(1)
    with desk.without_postgres():
        expect(page.locator("body")).to_contain_text("database")
        assert "postgres" not in page.locator("body").inner_text()
    expect(page.locator("body")).not_to_contain_text("database")
    press(page, "Approve")
    expect(page.get_by_role("article")).to_contain_text("It took effect.", timeout=90_000)


def test_an_approval_for_an_agent_that_cannot_be_loaded_says_what_to_do(desk):
    if desk.is_served:
        pytest.skip("A server does not start without its agents.")
    desk.start(f"Close {(hire := desk.hire())}")
    expect(desk.open(f"/inbox?words={hire}").get_by_role("article")).to_have_count(1)
    with desk.while_("unloadable"):
        desk.site.kill()
        desk.site.revive()
        card = (page := desk.open(f"/inbox?words={hire}")).get_by_role("article")
        press(card, "Approve")
        expect(card.get_by_role("status")).to_contain_text(re.compile("not run yet.*docks.*Mend"))
    card.get_by_role("link", name="Open the run").click()
    desk.site.kill()
    desk.site.revive()
    press(page := desk.open(page.url.partition("#")[2]), "Resume")
    expect(page.locator(".about .pill")).to_have_text("done")
