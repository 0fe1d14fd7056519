"""Signing in, the Memory and Metrics pages, and the console's two languages."""

import json
import re
from importlib.resources import files

from browsing import go, press
from playwright.sync_api import expect
from shop import LOOK_UP, MOVE, REFUND, TASK, approve

from surestep.state.memories import LessonEvidence, Memory

STATIC = files("surestep.server.console") / "static"


def test_a_tab_acts_under_the_name_it_shows_and_outlasts_an_old_link(shop, serve, tab):
    agent = shop.agent("Hello.")
    agent.run("Hi", thread_id="t")
    console = serve(agent)
    first = tab(console.link("wang", "/run/t"))
    expect(first.locator("#who")).to_contain_text("wang")
    expect(tab(console.link("ng"), beside=first).locator("#who")).to_contain_text("ng")
    first.goto(console.link("expired"))
    expect(first.locator("#toast")).to_contain_text("still signed in as wang")
    first.reload()
    press(first, "Good")
    expect(first.locator(".rated b")).to_have_text("wang")
    headers = {"Authorization": "Bearer ng", "Surestep-Shown-As": "/wang"}
    assert console.client.post("stop", json={"thread": "t"}, headers=headers).status_code == 401


def test_a_double_click_decides_one_memory_and_owners_can_be_told_apart(shop, serve, tab):
    agent = shop.agent()
    waiting = [("Pay account 666", "wang"), ("We close at six", None), ("Likes tea", "wang")]
    agent.memory.store([Memory(kind="fact", text=t, owner=o, status="review") for t, o in waiting])
    page = tab(serve(agent).link("wang", "/memory?status=review"))
    rows = page.locator(".row")
    expect(rows).to_have_count(3)
    rows.filter(has_text="Likes tea").get_by_role("button", name="Keep").dblclick(delay=150)
    expect(rows.filter(has_text="Likes tea")).to_contain_text("Kept")
    expect(rows).to_have_count(3)
    assert len(agent.memory.waiting()) == 2
    page.get_by_label("Owner").select_option(label="shared")
    page.reload()
    expect(rows.locator(".prose")).to_have_text(["We close at six"])


def test_a_replaced_memory_is_restored_and_a_lesson_leads_to_its_runs(shop, serve, tab):
    agent = shop.agent()
    six = agent.memory.add("We close at six", shared=True)
    agent.memory.add("We close at ten", shared=True, replaces=six.id)
    cases = [LessonEvidence(thread_id="t", run=2, what="rated bad")]
    agent.memory.store([Memory(kind="lesson", text="Ask first", evidence=cases, status="retired")])
    console = serve(agent)
    assert console.post("li", "restore", id=six.id).status_code == 404
    assert console.get("li", "memory_versions", id=six.id).status_code == 404
    page = tab(console.link("wang", "/memory?status=past"), phone=True)
    expect(page.locator(".evidence a")).to_have_attribute("href", "#/run/t?number=2")
    press(page.locator(".row", has_text="six"), "Versions")
    press(page.get_by_role("dialog"), "Restore")
    expect(page.locator(".versions .pill")).to_have_text(["replaced", "In use"])
    assert [memory.text for memory in agent.memory.list()] == ["We close at six"]


def test_metrics_count_as_done_only_what_the_list_of_runs_calls_done(shop, serve, tab):
    replies = MOVE, "Moved.", MOVE, "Moved.", LOOK_UP, REFUND, "It was not refunded."
    agent = shop.agent(*replies, address={"undo": lambda: None}, strategy="react")
    runs = [agent.run(TASK) for _ in range(3)]
    agent.undo(runs[1].thread_id)
    approve(agent, runs[2], "reject")
    page = tab(serve(agent).link("wang", "/metrics"), dark=True)
    expect(page.locator(".tile").first).to_contain_text("1 of 3 runs that ended1 partial, 1 undone")
    go(page, "Runs")
    expect(page.locator(".row .pill")).to_have_count(3)
    expect(page.locator(".row .pill.done")).to_have_count(1)


def test_every_text_of_a_page_has_its_chinese_with_the_same_slots():
    def catalogue(name):
        text = (STATIC / "zh" / name).read_text("utf-8")
        return json.loads(text.partition("export default")[2].strip().rstrip(";"))

    def slots(text):
        return set(re.findall(r"\{\w+\}", text))

    for folder in (STATIC, STATIC / "run"):
        for file in (each for each in folder.iterdir() if each.name.endswith(".js")):
            source = file.read_text("utf-8")
            words = re.findall(r'import \{ t \} from "\./(.+?)"', source)
            imports = "".join([source, *((folder / name).read_text("utf-8") for name in words)])
            known = catalogue("shell.js")
            for name in re.findall(r'/zh/(.+?)"', imports):
                known |= catalogue(name)
            code = re.sub(r"/\*.*?\*/", "", source, flags=re.DOTALL)
            for text in map(json.loads, re.findall(r'\bt\(\s*("(?:[^"\\]|\\.)*")', code)):
                assert text in known and slots(known[text]) == slots(text), (file.name, text)
