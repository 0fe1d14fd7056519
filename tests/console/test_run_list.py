"""Finding runs in the console, and being shown one that was killed."""

import re

import planted
from browsing import go, press
from conformance.test_promises import effects
from playwright.sync_api import expect
from promises.test_dead_claims import after_a_kill

from surestep import Agent, ScriptedModel


def test_a_search_of_runs_is_in_the_address_and_keeps_to_the_mask(serve, tab):
    agent = Agent(ScriptedModel(lambda _: "Booked as B-77."), strategy="react", memory=False)
    agent.run(f"Book a table for {planted.PHONE}", user="li")
    agent.run("Book a room", user="wu")
    console = serve(agent)
    page = tab(console.link("wang", "/runs?words=b-77&user=wu"), phone=True)
    rows = page.locator("a.row")
    expect(rows).to_have_text([re.compile("Book a room.*Booked as B-77")])
    press(page, "Clear")
    expect(rows).to_have_count(2)
    page.get_by_label("Search runs").fill(planted.PHONE)
    expect(page.get_by_text("No run fits")).to_be_visible()
    page.get_by_label("Show personal data").check()
    expect(page).to_have_url(re.compile(f"words={planted.PHONE}&unmasked=1$"))
    page.reload()
    expect(rows).to_have_text([re.compile(planted.PHONE)])
    page.goto(console.link("wang", "/runs?to=2020-01-01"))
    expect(page.get_by_text("No run fits")).to_be_visible()


def test_a_killed_write_is_in_the_inbox_and_its_run_goes_on_from_there(serve, tab):
    page = tab(serve(after_a_kill().controls).link("wang"))
    press(page.get_by_role("article"), "It happened")
    go(page, "Runs")
    expect(page.locator("a.row .state")).to_have_text("Done", ignore_case=True)
    assert effects() == ["paid 240"]
