"""Notices of requests, sent to servers on loopback that answer as the real ones do."""

import asyncio
import json
import socket
import time
from email import message_from_bytes, policy

import planted
import pytest
from aiosmtpd.controller import Controller
from apprise.plugins.slack import NotifySlack
from command import wait_until
from promises.test_dead_claims import after_a_kill
from sqlalchemy import Connection, func, select
from standardwebhooks import Webhook

from surestep import UsageError
from surestep.server.console import announce, notices
from surestep.storage import tables

SECRET = "c2VjcmV0IGZvciB0aGUgdGVzdCBhbG9uZSE="
BOTS = {
    "/open-apis/bot/v2/hook/a-1": ("msg_type", "code"),
    "/robot/send?access_token=a1": ("msgtype", "errcode"),
    "/cgi-bin/webhook/send?key=a-1": ("msgtype", "errcode"),
    "/relay": ("text", "errcode"),
}


class Receiver(planted._Handler):
    """Refuses the first post to each address: a bot inside a 200, and any other with a 503."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.bodies.append((self.path, body, dict(self.headers)))
        is_first = len(posts(self.server, self.path)) == 1
        if self.path in BOTS:
            needed, code = BOTS[self.path]
            refusal = 19002 * (is_first or needed not in json.loads(body))
            self._reply(json.dumps({code: refusal}).encode())
        else:
            self.send_error(503) if is_first else self._reply(b"ok")


def posts(sink, path):
    return [json.loads(body) for to, body, _ in sink.bodies if to == path]


@pytest.fixture
def sink(monkeypatch):
    for name, seconds in {"PAUSE": 0.02, "CHAT_PAUSE": 0.02, "RETRY": 600}.items():
        monkeypatch.setattr(notices, f"{name}_SECONDS", seconds)
    with planted.Sink() as server:
        server.RequestHandlerClass = Receiver
        monkeypatch.setattr(NotifySlack, "webhook_url", server.url)
        yield server


def announcing(agent, until, instances=1):
    async def work():
        database = agent.setup.database
        tasks = [asyncio.create_task(announce(database, "http://desk")) for _ in range(instances)]
        await asyncio.to_thread(wait_until, until)
        assert not any(task.done() for task in tasks)

    asyncio.run(work())


def through_a_refusal(agent, caplog, channels, instances=1):
    """Each channel refuses once. Then the time to try again comes, and none is left to try."""
    database, to_try = agent.setup.database, tables.notices.c.due < time.time() + 86_400
    announcing(agent, lambda: caplog.text.count("not announced") == channels, instances)
    database.write(Connection.execute, tables.notices.update().where(to_try).values(due=0))
    left = select(func.count()).where(to_try)
    announcing(agent, lambda: database.read(Connection.scalar, left) == 0, instances)


def test_a_request_is_announced_once_signed_and_with_nothing_personal(
    database, sink, monkeypatch, caplog
):
    agent = planted.make(memory=False)
    request = agent.run(planted.TASK, thread_id="t").pending[0]
    monkeypatch.setenv("SURESTEP_NOTIFY_URL", sink.url)
    monkeypatch.setenv("SURESTEP_NOTIFY_SECRET", SECRET)
    through_a_refusal(agent, caplog, channels=1, instances=2)
    heard = [Webhook(SECRET).verify(body, headers) for _, body, headers in sink.bodies]
    assert [message["data"]["id"] for message in heard] == [request.id] * 2
    assert heard[1]["text"] == "An approval of refund is waiting. http://desk/#/run/t"
    assert planted.leaks(json.dumps(heard)) == []


def test_each_chat_is_told_until_it_takes_the_notice_and_gets_no_markup(sink, monkeypatch, caplog):
    agent, mention = planted.make(memory=False), '<!channel> @all <at user_id="all"></at> *[x](y)'
    agent.run(f"{planted.TASK} {mention}", thread_id=mention, user=mention, tenant=mention)
    urls, paths = [sink.url + path for path in BOTS], [*BOTS, "/T1/B2/c3"]
    monkeypatch.setenv("SURESTEP_NOTIFY_URL", " ".join([*urls, "slack://T1/B2/c3"]))
    through_a_refusal(agent, caplog, channels=5)
    assert [len(posts(sink, path)) for path in paths] == [2] * 5
    for path in set(paths) - {"/relay"}:
        said = json.dumps(posts(sink, path)[1], ensure_ascii=False)
        assert "An approval of refund is waiting. http://desk/#/run/%3C%21channel" in said
        assert planted.leaks(said, [*planted.PLANTED, "<!", "@all", "<at", "*", "]("]) == []
    assert "access_token" not in caplog.text


def test_a_killed_write_is_mailed_first_and_in_the_language_that_is_set(sink, monkeypatch):
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    planted.make(memory=False).run(planted.TASK)
    agent, mailbox = after_a_kill().controls, Mailbox()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (server := Controller(mailbox, "127.0.0.1", port)).start()
    url = f"mailto://127.0.0.1:{port}?from=desk@example.com&to=ops@example.com&mode=insecure"
    monkeypatch.setenv("SURESTEP_NOTIFY_URL", url)
    monkeypatch.setenv("SURESTEP_NOTIFY_LANGUAGE", "zh")
    try:
        announcing(agent, lambda: mailbox)
    finally:
        server.stop()
    (mail,) = mailbox
    text = mail.get_body(("plain",)).get_content()
    assert (mail["To"], mail["Subject"]) == ("ops@example.com", "Surestep 有请求待处理")
    assert text.index("pay 是否已生效") < text.index("refund 正在等待审批")


def test_refused_notices_hold_no_other_back_and_no_link_names_a_phone(sink, monkeypatch):
    class Choosy(Receiver):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if message["data"]["thread_id"] == "refused":
                self.send_error(400)
            else:
                self.server.bodies.append(message["text"])
                self._reply(b"ok")

    planted.make(memory=False).run(planted.TASK, thread_id="refused")
    agent, sink.RequestHandlerClass = planted.make(memory=False), Choosy
    (request,) = agent.run(planted.TASK, thread_id=planted.PHONE).pending
    monkeypatch.setattr(notices, "RETRY_SECONDS", 0)
    monkeypatch.setenv("SURESTEP_NOTIFY_URL", sink.url)
    announcing(agent, lambda: sink.bodies)
    assert sink.bodies[0].endswith(f"http://desk/#/inbox?words={request.id}")


@pytest.mark.parametrize("url", ["hooks.example", "http://", "nosuch://secret-token"])
def test_an_address_that_nothing_can_send_to_is_refused_at_the_start(url, monkeypatch):
    monkeypatch.setenv("SURESTEP_NOTIFY_URL", url)
    with pytest.raises(UsageError, match="notify_url") as refusal:
        announce(planted.make().setup.database)
    assert "secret-token" not in str(refusal.value)
