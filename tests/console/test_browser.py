"""The console in Chromium, as a person uses it."""

import re
import threading

import httpx2
import psutil
from browsing import confirm, go, press
from command import Terminal, surestep, wait_until
from desk import effects, write_agent
from playwright.sync_api import expect
from shop import LOOK_UP, MOVE, TASK

from surestep import Agent, ScriptedModel, ToolError, call, tool
from surestep.state.memories import Memory

MARKUP = "<img src=x onerror=alert(1)><b id=planted>粗</b>"


def test_the_commands_link_opens_the_inbox_and_an_edit_finishes_another_processs_run(page):
    write_agent(configured=False)
    assert surestep("run", TASK, "--agent", "agent.py", "-t", "t").code == 3
    with Terminal("console", "--port", "0", "--by", "wang") as terminal:
        address, token = re.search(r"(http\S+)#token=(\S+)", terminal.sees("Ctrl-C").text).groups()
        sockets = psutil.Process(terminal.process.pid).net_connections()
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        page.goto(address)
        page.get_by_label("Token").fill("wrong")
        press(page, "Sign in")
        expect(page.get_by_role("alert")).to_have_text("That token is not known.")
        renamed = {"Authorization": f"Bearer {token}", "Host": "elsewhere.test"}
        assert httpx2.get(f"{address}api/inbox", headers=renamed).status_code == 400
        page.goto(f"{address}#token={token}")
        card = page.get_by_role("article")
        expect(card).to_contain_text("from a result (get_order.total)")
        assert token not in page.url
        press(card, "Edit")
        card.get_by_label("amount").fill("thirty")
        press(card, "Approve with changes")
        expect(card.get_by_role("alert")).to_have_text("amount must be a whole number, such as 12.")
        card.get_by_label("amount").fill("30")
        press(card, "Approve with changes")
        card.get_by_role("link", name="Open the run").click()
        expect(page.locator(".markdown")).to_have_text("Refunded.")
        expect(page.locator(".points")).to_contain_text("Edited by wang")
        assert effects() == ["refund A-1042 30"]
        assert terminal.types("\x03").ends() == 0
    expect(page.locator("#offline")).to_contain_text("cannot be reached")


def test_a_run_is_started_watched_and_reviewed(shop, serve, page):
    going = threading.Event()
    hooks = {"precondition": lambda: going.wait(60)}
    agent = shop.agent(LOOK_UP, MOVE, "Moved.", address=hooks, strategy="react")
    page.goto(f"{serve(agent).url}#token=wang")
    go(page, "Runs")
    press(page, "New run")
    page.get_by_label("Goal").fill(TASK)
    press(page, "Start")
    expect(page.locator(".points")).to_contain_text("set_address")
    expect(page.locator(".graph .now.running")).to_contain_text("execute")
    going.set()
    expect(page.locator(".markdown")).to_have_text("Moved.")
    expect(page.locator(".graph .visited", has_text="decide")).to_have_text("decide ×3")
    press(page, "Bad")
    page.get_by_label("Note").fill("Wrong street")
    confirm(page, "Send to review")
    expect(page.locator(".rated")).to_contain_text("Wrong street")
    go(page, "Runs")
    press(page, "To review")
    page.get_by_role("link", name=TASK).click()
    press(page, "Mark reviewed")
    expect(page.locator(".rated")).to_contain_text("Reviewed by wang")


def test_text_stays_text_on_every_page_and_memory_is_reviewed_and_forgotten(serve, page):
    @tool(effect="danger")
    def post(text: str) -> None:
        """Post a text."""
        raise ToolError(MARKUP)

    replies = [call(MARKUP), call("post", text=f"{MARKUP}\u202e"), MARKUP]
    agent = Agent(ScriptedModel(replies), [post], strategy="react")
    agent.run(f"Post {MARKUP}", thread_id=MARKUP, user=MARKUP)
    agent.memory.store([Memory(kind="fact", text=MARKUP, owner="wang", status="review")])
    page.goto(f"{serve(agent).url}#token=wang")

    def shows_it_as_text(selector):
        expect(page.locator(selector).first).to_contain_text(MARKUP)
        assert page.locator("#planted, main img").count() == 0

    shows_it_as_text(".arguments")
    expect(page.locator("mark")).to_have_text("U+202E")
    press(page, "Approve")
    go(page, "Runs")
    shows_it_as_text(".row")
    page.locator(".row").click()
    shows_it_as_text(".markdown")
    go(page, "Metrics")
    shows_it_as_text(".halves table")
    go(page, "Memory")
    press(page, "To review")
    shows_it_as_text(".row")
    press(page, "Keep")
    expect(page.locator(".row")).to_contain_text("Kept")
    press(page, "In use")
    page.get_by_role("searchbox").fill("粗")
    expect(page).to_have_url(re.compile("words="))
    press(page, "Forget")
    confirm(page, "Forget")
    wait_until(lambda: agent.memory.list(user="wang") == [])
