import asyncio
import gzip
import json

import pytest

from surestep.state.errors import ToolError, UsageError
from surestep.tools.builtin import hosts, search_tools, web_tools

HTML = {"Content-Type": "text/html"}


def fetch(url, allow=None, resolve=lambda host: ["127.0.0.1"]):
    return asyncio.run(web_tools(allow, resolve=resolve)[0](url))


def test_a_page_comes_back_as_text_with_whole_links(start_site):
    page = (
        '<meta charset="gbk"><script>x()</script><h1>价格</h1><p hidden>no</p><a href="b">next</a>'
    )
    site = start_site({"/a": (200, HTML, page.encode("gbk"))})
    text = fetch(f"http://{site.host}/a", [site.host])
    assert text == f"# 价格\n\n[next](http://{site.host}/b)"


CHINESE = "今天的铜价继续上涨，市场认为供应紧张的情况还会持续一段时间。"


def test_a_page_is_decoded_as_a_browser_does(start_site):
    cases = [
        ("text/html; charset=gb2312", "朱镕基 𠮷".encode("gb18030") + b"\x80", "朱镕基 𠮷€"),
        ("text/plain; charset=ISO-8859-1", b"\x93\x805\x94", "“€5”"),
        ("text/plain; charset=us-ascii", b"caf\xe9", "café"),
        ("text/plain; charset=shift_jis", "①髙".encode("cp932"), "①髙"),
        ("text/plain; charset=x-euc-jp", b"\xad\xa1\xfc\xe2\xb6\xb6", "①髙橋"),
        ("text/plain; charset=ks_c_5601-1987", "똠방".encode("cp949"), "똠방"),
        ("text/plain; charset=latin1", "\ufeff价格".encode(), "价格"),
        ("text/html; charset=utf-8", "<p>价格".encode("utf-16"), "价格"),
        ("text/html; charset=utf-8", '<meta charset="gbk">价格'.encode(), "价格"),
        ("text/html; charset=none", '<meta charset="utf-16">价格'.encode(), "价格"),
        ("text/html", '<!-- <meta charset="gbk"> --><meta charset=big5>價'.encode("big5"), "價"),
        ("text/html", b'<meta content="a;charset=cp1251" http-equiv=Content-Type>\xff', "я"),
        ("text/xml", b"<?xml version='1.0' encoding='koi8-r'?><a>\xd1</a>", "<a>я</a>"),
        ("text/plain", CHINESE.encode("gbk"), CHINESE),
        ("application/json; charset=hex", '"价格"'.encode(), '"价格"'),
        ("", "<!DOCTYPE html><h1>价格</h1>".encode(), "# 价格"),
        ("text/plain; charset=utf-8", b"5\xff0", "marks a loss.]\n\n5\ufffd0"),
    ]
    site = start_site({f"/{n}": (200, {"Content-Type": c[0]}, c[1]) for n, c in enumerate(cases)})
    for number, (*_, text) in enumerate(cases):
        page = fetch(f"http://{site.host}/{number}", [site.host])
        assert page.endswith(text) and ("loss" in page) == ("loss" in text), page


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "shop.test", "2130706433"])
def test_a_host_that_is_not_public_is_never_contacted(start_site, host):
    site = start_site({"/": (200, HTML, b"inside")})
    with pytest.raises(ToolError, match="not a public host"):
        fetch(f"http://{host}:{site.port}/")
    assert not site.seen


def test_addresses_are_told_apart_without_any_connection():
    inner = ["10.1.2.3", "192.168.0.9", "100.64.0.9", "169.254.7.7", "224.0.0.9", "0.0.0.0", "::1"]
    inner += ["fd00::9", "fec0::9", "::ffff:10.1.2.3", "64:ff9b::a01:203", "2002:a01:203::"]
    assert not [address for address in inner if hosts.is_public(address)]
    assert all(map(hosts.is_public, ["11.22.33.44", "2a00::9", "64:ff9b::b16:212c"]))


def test_the_address_that_was_checked_is_the_one_contacted(start_site, monkeypatch):
    site, proxy = start_site({"/": (200, HTML, b"hello")}), start_site({})
    monkeypatch.setenv("HTTP_PROXY", f"http://{proxy.host}")
    monkeypatch.setattr(hosts, "is_public", lambda address: True)
    answers = [["127.0.0.1"]]
    assert fetch(f"http://localhost:{site.port}/", resolve=lambda host: answers.pop()) == "hello"
    assert site.seen[0][1]["Host"] == f"localhost:{site.port}"
    assert not proxy.seen


def test_a_redirect_is_checked_like_the_first_link(start_site):
    inner = start_site({"/": (200, HTML, b"inside")})
    outer = start_site({"/": (302, {"Location": f"http://{inner.host}/"}, b"")})
    with pytest.raises(ToolError, match="not an allowed host"):
        fetch(f"http://{outer.host}/", [outer.host])
    assert not inner.seen
    assert fetch(f"http://{outer.host}/", [outer.host, inner.host]) == "inside"


def test_a_redirect_from_a_public_host_cannot_lead_inside(start_site, monkeypatch):
    inner = start_site({"/": (200, HTML, b"inside")})
    outer = start_site({"/": (302, {"Location": f"http://{inner.host}/"}, b"")})
    verdicts = [False, True]
    monkeypatch.setattr(hosts, "is_public", lambda address: verdicts.pop())
    with pytest.raises(ToolError, match="not a public host"):
        fetch(f"http://{outer.host}/")
    assert (len(outer.seen), inner.seen) == (1, [])


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ((302, {"Location": "/"}, b""), "redirects more than 5 times"),
        ((302, {"Location": "file:///notes.txt"}, b""), "Only http and https"),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(6_000_000))), "larger than 5 MB"),
        ((200, {"Content-Type": "application/pdf"}, b"%PDF"), "not a page of text"),
        ((404, HTML, b""), "status 404"),
    ],
    ids=["loop", "file", "packed", "pdf", "missing"],
)
def test_a_page_that_cannot_be_read_names_the_cause(start_site, page, cause):
    site = start_site({"/": page})
    with pytest.raises(ToolError, match=cause):
        fetch(f"http://{site.host}/", [site.host])


@pytest.mark.parametrize(
    ("provider", "reply", "header"),
    [
        ("searxng", {"results": [{"title": "T", "url": "u", "content": "E"}]}, None),
        ("tavily", {"results": [{"title": "T", "url": "u", "content": "E"}]}, "Authorization"),
        (
            "brave",
            {"web": {"results": [{"title": "T", "url": "u", "description": "E"}]}},
            "X-Subscription-Token",
        ),
    ],
)
def test_each_search_provider_gives_the_same_shape(start_site, provider, reply, header):
    site = start_site({"/search": (200, {}, json.dumps(reply).encode())})
    (search,) = search_tools(provider, key="k1", url=f"http://{site.host}/search")
    assert asyncio.run(search("copper")) == [{"title": "T", "url": "u", "excerpt": "E"}]
    path, headers, body = site.seen[0]
    assert "copper" in path + body.decode()
    assert header is None or headers[header].endswith("k1")


def test_search_without_its_key_says_which_setting_is_missing():
    with pytest.raises(UsageError, match="SURESTEP_SEARCH_KEY"):
        search_tools("brave")
