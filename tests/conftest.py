import gc
import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

PROVIDERS = ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "AZURE_OPENAI_")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """With every library loaded, the collector would take a good part of the suite's time."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test works in an empty folder, with none of the developer's keys or settings."""
    for name in list(os.environ):
        if name.startswith(("SURESTEP_", "LANGSMITH_", "LANGCHAIN_", "OTEL_", *PROVIDERS)):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shop():
    from shop import Shop

    return Shop()


@pytest.fixture(scope="session")
def postgres_server():
    import databases

    if databases.postgres_programs() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(databases.MISSING)
    with databases.postgres_server() as url:
        yield url


@pytest.fixture(scope="session")
def pgbouncer():
    import databases

    if databases.pgbouncer_program() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(databases.NO_PGBOUNCER)
    return databases.pgbouncer


@pytest.fixture
def postgres(postgres_server, own_folder, monkeypatch):
    """The URL of an empty Postgres database, which agents and child processes use by default."""
    from databases import postgres_database

    with postgres_database(postgres_server) as url:
        monkeypatch.setenv("SURESTEP_DATABASE_URL", url)
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, own_folder, tmp_path, monkeypatch):
    """Runs a test on each kind of database. Gives the URL that agents use by default."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    url = f"sqlite:///{tmp_path}/.surestep/surestep.db"
    monkeypatch.setenv("SURESTEP_DATABASE_URL", url)
    return url


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Run `make chromium`.")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def tab(browser):
    """Opens a tab in a browser profile of its own, or `beside` another tab.

    A fault in a script, or a request that leaves loopback, fails the test.
    """
    contexts, faults = [], []

    def opened(address=None, *, phone=False, dark=False, beside=None, **options):
        if not beside:
            size = {"width": 360, "height": 740} if phone else {"width": 1280, "height": 900}
            options |= {"viewport": size, "color_scheme": "dark" if dark else "light"}
            contexts.append(browser.new_context(**{"locale": "en-US"} | options))
        page = (beside.context if beside else contexts[-1]).new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
        if address:
            page.goto(address)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(tab):
    return tab()
