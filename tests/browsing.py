"""What a person does on the console's pages."""

from playwright.sync_api import expect


def press(within, label):
    within.get_by_role("button", name=label, exact=True).click()


def confirm(page, label):
    """Submits the open dialog, and waits until it has closed."""
    press(dialog := page.get_by_role("dialog"), label)
    expect(dialog).to_have_count(0)


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
