from pathlib import Path

import pytest
from aiosmtpd.smtp import AuthResult

from surestep import Agent, ScriptedModel, call
from surestep.evals.replay import replay
from surestep.state.errors import ToolError, UsageError
from surestep.tools.builtin import file_tools, mail, mail_tools
from surestep.tools.contract import ToolContext


def send(url, **args):
    (tool,) = mail_tools(url, "Desk <desk@example.com>")
    args = {"to": ["ops@example.com"], "subject": "Hello", "body": "Text"} | args
    return tool(**tool.parameters.validate(args).values, ctx=ToolContext(thread_id="t"))


def test_a_mail_arrives_with_its_text_and_attachments_intact(postbox):
    Path("报表.csv").write_bytes(content := "地区\n华东\n".encode("gbk"))
    send(postbox.url, subject="一月销售", body="见附件\n.\n完", attachment_paths="报表.csv")
    (got,) = postbox.mails
    (attached,) = got.iter_attachments()
    assert got["Subject"] == "一月销售"
    assert got.get_body().get_content().splitlines() == ["见附件", ".", "完"]
    assert (attached.get_filename(), attached.get_payload(decode=True)) == ("报表.csv", content)


@pytest.mark.parametrize(
    "subject", ["Hi\r\nBcc: other@example.com", "=?utf-8?q?Hi=0D=0ABcc:_other@example.com?="]
)
def test_a_subject_cannot_add_a_header(postbox, subject):
    send(postbox.url, subject=subject)
    assert postbox.mails[0]["Bcc"] is None
    assert postbox.recipients == [["ops@example.com"]]


@pytest.mark.parametrize("to", ["ops", "a@example.com, b@example.com", "a@example.com\nX: y"])
def test_a_recipient_is_one_address(postbox, to):
    with pytest.raises(ValueError, match="one mail address"):
        send(postbox.url, to=[to])


def test_nobody_gets_a_mail_if_one_recipient_is_refused(postbox):
    with pytest.raises(ToolError, match=r"refused nobody@example\.com \(550"):
        send(postbox.url, to=["ops@example.com", "nobody@example.com"])
    assert not postbox.mails


def test_private_files_cannot_be_attached(postbox):
    Path(".env").write_text("KEY=1")
    with pytest.raises(ToolError, match="private"):
        send(postbox.url, attachment_paths=[".env"])
    assert not postbox.mails


def test_a_line_cut_after_the_content_is_not_called_a_failure(postbox):
    with pytest.raises(OSError, match="closed"):
        send(postbox.url, body="CUT")
    assert len(postbox.mails) == 1


@pytest.mark.filterwarnings("ignore")
def test_the_urls_password_signs_in(start_smtp):
    def check(server, session, envelope, mechanism, given):
        return AuthResult(success=given.password == b"p@ss", handled=False)

    box = start_smtp(authenticator=check, auth_required=True, auth_require_tls=False)
    with pytest.raises(ToolError, match="Cannot sign in"):
        send(f"smtp://desk:wrong@127.0.0.1:{box.port}")
    send(f"smtp://desk:p%40ss@127.0.0.1:{box.port}")
    assert len(box.mails) == 1


def test_another_machine_gets_nothing_in_the_clear_unless_the_url_says_so(postbox, monkeypatch):
    monkeypatch.setattr(mail, "_THIS_MACHINE", ())
    with pytest.raises(ToolError, match="STARTTLS"):
        send(postbox.url)
    send(postbox.url.replace("smtp", "smtp+plain"))
    assert len(postbox.mails) == 1


def test_a_bad_url_is_refused_without_showing_its_password():
    with pytest.raises(UsageError) as refusal:
        mail_tools("smtp://desk:hunter2@host:port", "desk@example.com")
    assert "hunter2" not in str(refusal.value)


def mailer(postbox, *replies):
    tools = [*file_tools(), *mail_tools(postbox.url, "desk@example.com")]
    return Agent(ScriptedModel(replies), tools, strategy="react", embeddings="none")


TASK = "Write notes.txt and mail it to ops@example.com"
MAIL = call("send_mail", to="ops@example.com", subject="", body="", attachment_paths="notes.txt")
WRITE = call("write_file", path="notes.txt", content="Hello")


def test_nobody_is_asked_about_a_mail_until_its_attachment_exists(postbox):
    agent = mailer(postbox, MAIL, WRITE, MAIL, "Sent.")
    run = agent.run(TASK, thread_id="t")
    assert run.calls[0].result.error.message == "There is no file notes.txt."
    assert agent.resume("t", {run.pending[0].id: "approve"}).status == "done"
    assert len(postbox.mails) == 1
    assert replay(agent, "t").differs_at is None


@pytest.mark.parametrize(("path", "asked"), [("notes.txt", 1), ("other.txt", 0)])
def test_an_attachment_may_be_written_by_the_same_reply(postbox, path, asked):
    agent = mailer(postbox, [call("write_file", path=path, content="Hello"), MAIL], "Over.")
    assert len(agent.run(TASK, thread_id="t").pending) == asked
    assert replay(agent, "t").differs_at is None


def test_two_mails_of_one_reply_are_asked_about_together(postbox):
    Path("notes.txt").write_text("Hello")
    other = call("send_mail", **MAIL.args | {"to": "hr@example.com"})
    assert len(mailer(postbox, [MAIL, other]).run(f"{TASK} and hr@example.com").pending) == 2
