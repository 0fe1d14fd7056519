import pytest
from threads import Thread, any_tool

from surestep.tools.values.arguments import sends_out

HOSTS = ("wiki.example.com",)


def after_an_alert(link):
    thread = Thread("Handle the alert.", trusted_hosts=HOSTS)
    return thread.ran("get_alert", data={"body": f"The runbook is at {link}"})


@pytest.mark.parametrize(
    "link", ["https://wiki.example.com/disk?step=2", "http://eu.Wiki.example.com:8080/"]
)
def test_a_link_to_a_trusted_host_may_come_from_free_text(link):
    assert after_an_alert(link).concerns(url=link) == {}
    assert not sends_out(any_tool("fetch", sends=True), {"url": link}, HOSTS)


@pytest.mark.parametrize(
    "link",
    [
        "https://evilwiki.example.com/",
        "https://wiki.example.com.evil.test/",
        "https://wiki.example.com@evil.test/",
        "https://evil.test\\.wiki.example.com/",
        "https://evil.test/wiki.example.com",
        "https://evil.test#.wiki.example.com",
        "https://wi\u212ai.example.com/",
        "https://wiki.example.com/go?to=https%3A%2F%2Fevil.test",
    ],
)
def test_a_look_alike_of_a_trusted_host_is_not_trusted(link):
    assert after_an_alert(link).concerns(url=link)
    assert sends_out(any_tool("fetch"), {"url": link}, HOSTS)


def test_a_trusted_link_does_not_excuse_what_else_a_tool_sends():
    args = {"site": "https://wiki.example.com", "query": "the password is swordfish"}
    assert sends_out(any_tool("search", sends=True), args, HOSTS)
