"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import socket
from pathlib import Path

import pytest
from apis import Responses

from surestep import call
from surestep.models.names import SUGGESTED, retirement

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
APPROVED = "refund {'order_id': 'A-1042', 'amount': 59}\ndone Done.\n"
PRINTED = {
    "README.md": APPROVED,
    "README.zh.md": APPROVED,
    "from-create-agent.md": "Refunded 59.0\nDone.\n" * 2,
}


def examples(page):
    """A block fenced as `python fragment` needs a service or a file that the page only names."""
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def keep_to(address, monkeypatch):
    """An example that names a host must not reach whatever happens to listen there."""
    connect = socket.socket.connect

    def guarded(self, to):
        assert tuple(to) == address, f"The example connects to {to}: fence it as a fragment."
        return connect(self, to)

    monkeypatch.setattr(socket.socket, "connect", guarded)


def refunding(request):
    """The model of the examples that name one: it refunds an order if it has the tools."""
    offered = {tool["name"] for tool in request.get("tools", [])}
    calls = [call("get_order", order_id="A-1042"), call("refund", order_id="A-1042", amount=59)]
    made = sum(item["type"] == "function_call_output" for item in request.get("input", ()))
    return calls[made] if "refund" in offered and made < len(calls) else "Done."


def run_examples(page, monkeypatch):
    Path("example.py").write_text("\n".join(examples(page)), "utf-8")
    with Responses(refunding) as endpoint:
        keep_to(endpoint.server_address, monkeypatch)
        monkeypatch.setenv("SURESTEP_EMBEDDING_MODEL", "none")
        for provider in ("OPENAI", "DEEPSEEK", "DASHSCOPE", "OLLAMA"):
            monkeypatch.setenv(f"{provider}_BASE_URL", endpoint.url)
            monkeypatch.setenv(f"{provider}_API_KEY", "sk-scripted")
        return runpy.run_path("example.py")


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, monkeypatch, capsys):
    defined = run_examples(page, monkeypatch)
    assert [name for name in defined if not name.startswith("__")]
    assert capsys.readouterr().out.startswith(PRINTED.get(page.name, ""))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_to_files_and_headings(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.S | re.M)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{path}#{anchor}"


def test_no_page_template_or_example_names_a_model_whose_end_is_known():
    files = [*PAGES, *ROOT.glob("cli/starter/*"), *ROOT.glob("examples/*/*.py")]
    texts = [*SUGGESTED.values(), *(file.read_text("utf-8") for file in files)]
    named = re.findall(rf"\b(?:{'|'.join(SUGGESTED)}):([\w.-]*\w)", "\n".join(texts))
    assert len(named) > len(SUGGESTED)
    assert [name for name in named if retirement(name)] == []
