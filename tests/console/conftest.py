import re
import socket
import threading

import httpx2
import pytest
import uvicorn
from command import wait_until
from starlette.applications import Starlette
from starlette.routing import Mount

from surestep.server.console import Identity, console_app

PEOPLE = {
    "li": Identity(user="li"),
    "wu": Identity(user="wu"),
    "wang": Identity(user="wang", may_approve=True),
    "ng": Identity(user="ng", may_approve=True, roles=("manager",)),
    "osei": Identity(user="osei", may_approve=True, roles=("manager",)),
    "wang@ritz": Identity(user="wang", may_approve=True, tenant="ritz"),
    "wang@savoy": Identity(user="wang", may_approve=True, tenant="savoy"),
}


class Console:
    """The console, mounted in a server on loopback. A person's token is their name."""

    def __init__(self, agent, **options):
        def identify(request):
            return PEOPLE.get(request.headers.get("authorization", "").removeprefix("Bearer "))

        app = Starlette(
            routes=[Mount("/console", console_app({"shop": agent}, identify, **options))]
        )
        self.server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/console/"
        self.client = httpx2.Client(base_url=f"{self.url}api", timeout=60)
        self.thread = threading.Thread(target=self.server.run, args=([listener],), daemon=True)
        self.thread.start()
        wait_until(lambda: self.server.started)

    def link(self, who, to=""):
        """An address that signs a person in, and then shows a page such as `/runs?only=done`."""
        return f"{self.url}#token={who}{to and f'#{to}'}"

    def get(self, who, name, /, **query):
        """Asks again, as a page does, while the reply says that threads are yet to be indexed."""
        while True:
            reply = self.client.get(name, params=query, headers={"Authorization": f"Bearer {who}"})
            if not re.search(r'"behind":[1-9]', reply.text):
                return reply

    def post(self, who, name, **body):
        return self.client.post(name, json=body, headers={"Authorization": f"Bearer {who}"})


@pytest.fixture
def serve(own_folder, monkeypatch):
    monkeypatch.setenv("SURESTEP_EMBEDDING_MODEL", "none")
    started = []
    yield lambda *given, **options: started.append(Console(*given, **options)) or started[-1]
    for console in started:
        console.client.close()
        console.server.should_exit = True
        console.thread.join()
