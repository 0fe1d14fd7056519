"""Metrics, Memory and signing in, with the policy in shadow mode."""

import pytest
from browsing import press
from playwright.sync_api import expect

from surestep import Agent, ScriptedModel
from surestep.state.memories import Memory

SETTINGS = {"HIRE_SHADOW": "1"}


def test_metrics_count_what_a_shadow_rule_would_have_asked(desk):
    page = desk.open(f"/run/{desk.start(f'Close {desk.hire(2000)}')}")
    press(page, "Approve")
    expect(page.locator(".about .pill")).to_have_text("done")
    thread = page.url.partition("#/run/")[2].partition("?")[0]
    page.goto(desk.link("/metrics"))
    expect(page.locator(".tile", has_text="Total spend")).to_be_visible()
    row = page.get_by_role("row").filter(has_text="asked a person")
    expect(row).to_contain_text("large")
    expect(row.locator(f"a[href*='{thread}']")).to_have_count(1)


def test_a_tab_acts_under_its_own_name_and_outlasts_an_old_link(desk):
    page = desk.open(f"/run/{desk.start(f'Close {desk.hire()}')}")
    expect(page.locator("#who")).to_contain_text("wang")
    expect(desk.open("/inbox", "osei", beside=page).locator("#who")).to_contain_text("osei")
    page.goto(f"{desk.site.urls['wang']}#token=expired")
    expect(page.locator("#toast")).to_contain_text("still signed in as wang")
    page.reload()
    press(page, "Approve")
    expect(page.get_by_role("article")).to_contain_text("Approved by wang")


@pytest.mark.parametrize("host", ["agent"])
def test_a_double_click_keeps_one_memory(desk, monkeypatch):
    monkeypatch.chdir(desk.site.folder)
    for name, value in desk.site.env.items():
        monkeypatch.setenv(name, value)
    memory, hire = Agent(ScriptedModel(), name="agent").memory, desk.hire()
    texts = {f"{hire} pays to account 666": "wang", f"{hire} is a tandem": None}
    memory.store([Memory(kind="fact", text=t, owner=o, status="review") for t, o in texts.items()])
    page = desk.open("/memory?status=review")
    rows = page.locator(".row", has_text=hire)
    rows.filter(has_text="tandem").get_by_role("button", name="Keep").dblclick(delay=150)
    expect(rows.filter(has_text="tandem")).to_contain_text("Kept")
    assert [m.owner for m in memory.waiting() if hire in m.text] == ["wang"]
    page.get_by_label("Owner").select_option(label="wang")
    page.reload()
    expect(rows.locator(".prose")).to_have_text([f"{hire} pays to account 666"])
