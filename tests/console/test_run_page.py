"""A run's page in Chromium: what it says is so, and nothing that was typed is lost."""

import re
import threading
from datetime import datetime, timedelta
from pathlib import Path

from browsing import confirm, press
from command import wait_until
from crew import tasks, team, worker
from flows import Bank, Case, chain
from langchain.agents import create_agent
from playwright.sync_api import expect
from shop import LOOK_UP, MOVE, REFUND, TASK, approve
from waiting import raising

from surestep import ScriptedModel, SurestepMiddleware, ToolError, Workflow
from surestep.evals import load_suite

ANSWER = """**Moved** <b id=planted>it</b> ![map](https://maps.example/a.png)

- [your bank](https://other.example/) or [this](javascript:alert(1))
"""


def test_an_undo_says_what_it_will_do_and_what_it_did_and_spares_a_later_run(shop, serve, tab):
    address = {"undo": raising(ToolError("The depot is closed."))}
    agent = shop.agent(LOOK_UP, MOVE, REFUND, "Done.", REFUND, address=address, strategy="react")
    approve(agent, agent.run(TASK, thread_id="t"))
    agent.run("Refund it again", thread_id="t")
    page = tab(serve(agent).link("wang", "/run/t?number=1"), phone=True)
    press(page, "Undo")
    expect(page.get_by_role("dialog")).to_contain_text("amount=59): its tool has no undo")
    confirm(page, "Undo")
    expect(page.locator(".callout")).to_contain_text("The depot is closed.")
    press(page, "Undo")
    confirm(page, "Undo")
    expect(page.locator(".callout")).to_contain_text("Undone: 1 of this run's 2 writes")
    expect(page.locator(".about .pill")).to_have_text("undone")
    expect(page.locator(".answer")).to_contain_text("Answer, given before the undo")
    assert agent.get("t").status == "paused"
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360


def test_a_teams_page_shows_workers_at_work_and_a_stop_at_once(shop, serve, tab):
    going = threading.Event()
    shop.after_refund = lambda: going.wait(60)
    payer = worker("payer", LOOK_UP, REFUND, "Paid.", tools=shop.tools(effect="write"))
    console = serve(team([payer], tasks(("payer", "Refund A-1042"))))
    thread = console.post("li", "start", agent="shop", goal=TASK).json()["thread"]
    wait_until(lambda: shop.refunds)
    page = tab(console.link("li", f"/run/{thread}"))
    expect(page.locator(".figures")).to_contain_text("Workers at work1 of 1")
    expect(page.locator(".figures")).to_contain_text("Steps2")
    expect(page.locator(".workers p")).to_have_text("Refund A-1042")
    page.locator("summary", has_text="get_order").click()
    press(page, "Stop")
    expect(page.locator(".callout")).to_contain_text("It was asked to stop")
    going.set()
    expect(page.locator(".about .pill")).to_have_text("stopped")
    expect(page.locator("details[open]")).to_contain_text("get_order")


def test_a_conversation_is_continued_read_in_full_rated_and_made_a_case(shop, serve, tab):
    shop.orders["A-1042"] = ANSWER * 5 + "the very end"
    agent = shop.agent([LOOK_UP, MOVE], ANSWER, "Tomorrow.", strategy="react")
    agent.run(TASK, thread_id="t", user="li")
    page = tab(serve(agent).link("li", "/run/t"), timezone_id="Asia/Kathmandu")
    began = page.locator(".about time")
    there = datetime.fromisoformat(began.get_attribute("datetime")) + timedelta(hours=5, minutes=45)
    expect(began).to_contain_text(f"{there:%I:%M:%S}".lstrip("0"))
    expect(page.locator(".markdown strong")).to_have_text("Moved")
    expect(page.locator(".markdown li")).to_have_text(
        "your bank (other.example) or [this](javascript:alert(1))"
    )
    assert page.locator("#planted, main img").count() == 0
    press(page, "Show all of it")
    expect(page.locator(".points")).to_contain_text("the very end")
    page.locator("summary", has_text="get_order").click()
    press(page, "Show arguments and result")
    expect(page.get_by_role("dialog")).to_contain_text("the very end")
    press(page, "Close")
    press(page, "Bad")
    page.get_by_label("Note").fill("Wrong street")
    confirm(page, "Send to review")
    page.get_by_label("Reply as li").fill("When will it come?")
    page.reload()
    assert page.url.endswith("#/run/t?number=1")
    press(page, "Send")
    expect(page.locator(".markdown")).to_have_text("Tomorrow.")
    expect(page.get_by_label("Reply as li")).to_have_value("")
    page.route("**/api/run?*number=1*", lambda route: route.abort())
    press(page, "Run 1 · to review")
    expect(page.locator("[inert] button", has_text="Good")).to_have_count(1)
    page.unroute_all(behavior="ignoreErrors")
    press(page, "Good")
    expect(page.locator(".rated")).to_contain_text("good li")
    press(page, "Bad")
    expect(page.get_by_role("textbox", name="Note")).to_have_value("Wrong street")
    confirm(page, "Send to review")
    press(page, "Make an eval case")
    with page.expect_download() as download:
        press(page, "Download")
    download.value.save_as("case.yaml")
    (case,) = load_suite("case.yaml").cases
    assert (case.input, case.replies, len(case.calls)) == (TASK, (), 2)
    assert Path("case.yaml").read_text().startswith("# Wrong street\n")


def test_a_rolled_back_workflow_says_in_chinese_why_it_cannot_be_resumed(serve, tab):
    (bank := Bank()).refuses("ship")
    flow = Workflow(Case).add_tool(bank.write("hold")).add_tool(bank.write("ship"))
    chain(flow, "hold", "ship").run({"order_id": "A-1"}, thread_id="t")
    console = serve(flow)
    page = tab(console.link("wang", "/run/t"), locale="zh-CN")
    expect(page.locator(".callout").first).to_contain_text("已回滚，无法继续")
    expect(page.locator(".callout").last).to_contain_text("已全部撤销")
    expect(page.locator(".answer")).to_contain_text(
        re.compile("ship 失败：.*已撤销：hold.*写操作", re.S)
    )
    expect(page.get_by_role("button", name="继续")).to_have_count(0)
    assert "rolled back" in console.post("wang", "resume", thread="t").json()["message"]
    flow.resume("t")
    expect(page.locator(".points")).to_contain_text("警告这次运行已回滚，无法继续。")


def test_a_guarded_runs_path_has_its_calls_and_its_case_needs_an_agent(shop, serve, tab):
    guard = SurestepMiddleware(shop.tools())
    graph = create_agent(ScriptedModel([LOOK_UP, "It came."]), middleware=[guard])
    graph.invoke({"messages": [TASK]}, {"configurable": {"thread_id": "t"}})
    page = tab(serve(guard.runner).link("wang", "/run/t"))
    visited = page.locator(".graph .visited")
    expect(visited).to_have_text(["intake", "decide ×2", "execute", "finish"])
    press(page, "Make an eval case")
    expect(page.get_by_role("dialog")).to_contain_text("An eval does not run a guarded graph.")
