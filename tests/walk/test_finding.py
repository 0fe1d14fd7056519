"""Finding one's way among many runs and requests."""

import re
from functools import partial

from browsing import confirm, press
from playwright.sync_api import expect
from waiting import until


def crowd(desk):
    """A word that 51 waiting runs of this host have, which is more than fit a page."""
    word = f"{desk.host}fleet"
    for _ in range(desk.waiting(word), 51):
        desk.start(f"Close {(hire := desk.hire())} of the {word}")
        until(partial(desk.waiting, hire))
    return word


def test_runs_and_requests_are_paged_and_filtered_by_their_address(desk):
    word = crowd(desk)
    for name, items in (("runs", "a.row"), ("inbox", "article")):
        page = desk.open(f"/{name}?words={word}")
        expect(page.locator(".total")).to_contain_text(": 51")
        press(page, "Last")
        page.reload()
        expect(page.locator(items)).to_have_count(1)
        press(page, "Filters")
        page.get_by_label("To", exact=True).fill("2020-01-01")
        expect(page.locator(".total")).to_contain_text(": 0")
        page.get_by_label("To", exact=True).fill("2999-01-01")
        expect(page.locator(".total")).to_contain_text(": 51")
        page.get_by_role("searchbox", name="User").fill("zhao")
        expect(page).to_have_url(re.compile("to=2999-01-01.*user=zhao"))
        expect(page.locator(".total")).to_contain_text(": 0")


def test_a_panel_stays_open_for_a_prompt_and_metrics_count_done_as_runs_does(desk):
    page = desk.open(f"/run/{desk.start(f'Close {(hire := desk.hire())}')}")
    page.locator("summary", has_text="rack_bike").click()
    press(page, "Approve")
    expect(page.locator(".about .pill")).to_have_text("done")
    expect(page.get_by_role("button", name="Show arguments and result")).to_be_visible()
    if desk.host != "workflow":
        page.locator("summary:has(i.model)").first.click()
        press(page, "Show prompt and reply")
        expect(page.get_by_role("dialog")).to_contain_text(
            re.compile(f"Prompt.*{hire}.*reply", re.S)
        )
        press(page, "Close")
    metrics, runs = desk.open("/metrics"), desk.open("/runs?status=done")
    done = int(re.search(r"\d+", runs.locator(".total").inner_text())[0])
    expect(metrics.locator(".tile small").first).to_contain_text(re.compile(f"^{done} of"))
    press(page, "Undo")
    confirm(page, "Undo")
    expect(runs.locator(".total")).to_have_text(f"Threads: {done - 1}")
    metrics.reload()
    expect(metrics.locator(".tile small").first).to_contain_text(re.compile(f"^{done - 1} of"))
