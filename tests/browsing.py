"""What a person does on the console's pages."""


def press(within, label):
    within.get_by_role("button", name=label, exact=True).click()


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
