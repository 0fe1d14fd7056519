"""The hire desk behind `surestep console` or `surestep serve`, and a person at its pages."""

import itertools
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
import pytest
from databases import postgres_down, postgres_server
from deployed.cluster import Cluster
from waiting import until

PROJECT = Path(__file__).with_name("project")
SHOTS = Path(__file__).parents[2] / "build/walk"
NUMBERS = itertools.count(1000)


class Local(ExitStack):
    """Two approvers, each with a console of their own on one folder."""

    def __init__(self, folder, on_postgres, **settings):
        super().__init__()
        self.folder = shutil.copytree(PROJECT, folder, dirs_exist_ok=True)
        self.env = {"PATH": os.environ["PATH"], "SURESTEP_EMBEDDING_MODEL": "none", **settings}
        if on_postgres:
            self.env["SURESTEP_DATABASE_URL"] = self.enter_context(postgres_server())
        self.urls, self.tokens, self.processes = {}, {}, {}
        self.callback(lambda: [(p.kill(), p.wait()) for p in self.processes.values()])
        for who in ("wang", "osei"):
            self.revive(who)

    def revive(self, who="wang"):
        port = httpx2.URL(self.urls[who]).port if who in self.urls else 0
        command = [Path(sys.executable).with_name("surestep"), "console", f"--port={port}"]
        with (log := self.folder / f"{who}.log").open("w") as file:
            self.processes[who] = subprocess.Popen(
                [*command, f"--by={who}", "--role=approve"],
                cwd=self.folder,
                env=self.env,
                stdout=file,
                stderr=file,
            )
        link = until(lambda: re.search(r"(http\S+)#token=(\S+)\s", log.read_text()), 90)
        self.urls[who], self.tokens[who] = link.groups()

    def kill(self):
        self.processes["wang"].kill()
        self.processes["wang"].wait()


class Served(ExitStack):
    def __init__(self, **settings):
        super().__init__()
        settings |= {"SURESTEP_RATE_LIMIT": "9999"}
        self.cluster = self.enter_context(Cluster(1, project=PROJECT, **settings))
        self.folder, self.tokens = self.cluster.folder, self.cluster.tokens
        self.urls = dict.fromkeys(self.tokens, f"{self.cluster.urls[0]}/console/")
        self.env, self.revive = self.cluster.env, self.cluster.revive

    def kill(self):
        self.cluster.instances[0].kill()
        self.cluster.instances[0].wait()


class Desk:
    """One host on one site, seen at one size and in one theme."""

    def __init__(self, site, host, open_tab):
        self.site, self.host, self._open_tab, self.pages = site, host, open_tab, []
        self.is_served = isinstance(site, Served)

    def hire(self, deposit=120):
        """An id, whose first digit tells the desk its deposit."""
        return f"H-{[120, 900, 2000].index(deposit) + 1}{next(NUMBERS)}"

    def link(self, to, who="wang"):
        return f"{self.site.urls[who]}#token={self.site.tokens[who]}#{to}"

    def open(self, to, who="wang", **options):
        self.pages.append(self._open_tab(self.link(to, who), **options))
        return self.pages[-1]

    def post(self, who, name, **body):
        return self._ask("POST", who, name, json=body)

    def waiting(self, words):
        return self._ask("GET", "wang", "inbox", params={"words": words})["total"]

    def _ask(self, method, who, name, **options):
        headers = {"Authorization": f"Bearer {self.site.tokens[who]}"}
        url = f"{self.site.urls[who]}api/{name}"
        reply = httpx2.request(method, url, headers=headers, timeout=60, **options)
        return reply.raise_for_status().json()

    def start(self, order):
        """A run of li's, whom the approvers serve."""
        who, more = ("li", {}) if self.is_served else ("wang", {"user": "li"})
        return self.post(who, "start", agent=self.host, goal=order, **more)["thread"]

    def effects(self, hire):
        path = self.site.folder / "effects.txt"
        lines = path.read_text().splitlines() if path.exists() else []
        return [line.replace(f" {hire}", "").strip() for line in lines if f" {hire} " in line]

    @contextmanager
    def while_(self, name):
        (path := self.site.folder / name).touch()
        try:
            yield path
        finally:
            path.unlink()

    def without_postgres(self):
        return postgres_down(self.site.env["SURESTEP_DATABASE_URL"])


@pytest.fixture(scope="module", params=["local", "served"])
def site(request, tmp_path_factory):
    """A module may name `SETTINGS` for it, and ask for `POSTGRES` locally too."""
    settings, on_postgres = (getattr(request.module, n, {}) for n in ("SETTINGS", "POSTGRES"))
    if request.param == "served":
        made = Served(**settings)
    else:
        made = Local(tmp_path_factory.mktemp("hire"), on_postgres, **settings)
    with made:
        yield made


@pytest.fixture(params=["agent", "team", "workflow", "guard"])
def host(request):
    return request.param


@pytest.fixture(params=["desktop-light", "desktop-dark", "phone-light", "phone-dark"])
def desk(request, site, host, tab):
    """No page may be wider than its screen. Each one's last state is saved in `build/walk`."""
    view = {"phone": "phone" in request.param, "dark": "dark" in request.param}
    yield (desk := Desk(site, host, lambda address, **options: tab(address, **view, **options)))
    for number, page in enumerate(desk.pages):
        page.screenshot(path=SHOTS / f"{request.node.name}-{number}.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
