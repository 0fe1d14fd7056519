import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from surestep.models.embeddings import MULTILINGUAL_MODEL, Embedder
from surestep.state.errors import UsageError
from surestep.tools import check, search
from surestep.tools.contract import tool
from surestep.tools.retrieval import ToolIndex


def make(name, description, effect="read", **fields):
    properties = {key: {"type": "string", "description": text} for key, text in fields.items()}
    schema = {"properties": properties}
    return tool(
        lambda **_: None, effect=effect, name=name, description=description, parameters=schema
    )


TOOLS = [
    make("refund_order", "Pay an order's money back to the customer."),
    make("getWeatherForecast", "Temperature and rain for a city over the coming days."),
    make("send_email", "Send a message to someone's mailbox."),
    make("book_flight", "Reserve a seat on a plane."),
    make("invoice", "为订单开具增值税发票。"),
    make("parcel", "查询快递的物流进度。"),
    make("convert", "Convert an amount.", target="A currency such as yen or euro."),
]


def names(tools):
    return [tool.name for tool in tools]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Refunding orders", "refund_order"),
        ("weather forecast in Oslo", "getWeatherForecast"),
        ("我的快递到哪了", "parcel"),
        ("帮我开张发票", "invoice"),
        ("how much is that in yen", "convert"),
    ],
)
def test_words_alone_find_a_tool_in_english_and_chinese(query, expected, monkeypatch):
    monkeypatch.setenv("SURESTEP_EMBEDDING_MODEL", "none")
    assert names(search(TOOLS, query, 1)) == [expected]


def test_meaning_finds_a_tool_that_shares_no_word_with_the_query():
    assert names(search(TOOLS, "I need airline tickets", 1)) == ["book_flight"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("明天北京会下雨吗？", "getWeatherForecast"),
        ("Quiero que me devuelvan el dinero", "refund_order"),
        ("Ich brauche einen Flug nach Rom", "book_flight"),
    ],
)
def test_a_request_in_another_language_finds_an_english_tool(query, expected):
    assert Embedder(MULTILINGUAL_MODEL).load()
    assert names(search(TOOLS[:4], query, 1)) == [expected]


@pytest.mark.parametrize(
    "query", ["refund invoice", "Los Angeles to Zürich", "café price", "de-dupe /en/el/la.csv"]
)
def test_terse_english_needs_no_second_model(query):
    embedder = Embedder()
    assert embedder.reader(query) is embedder


def test_a_tool_that_is_not_allowed_is_never_ranked():
    index = ToolIndex(TOOLS, Embedder("none"))
    ranked = index.rank("refund", 10, lambda tool: tool.name != "refund_order").tools
    assert set(ranked) == set(TOOLS[1:])


def test_a_query_like_no_tool_is_unsure():
    assert not ToolIndex(TOOLS, Embedder()).rank("hmm, the usual", 2).sure


def test_ranking_goes_on_by_words_when_the_model_cannot_be_loaded(tmp_path):
    embedder = Embedder(str(tmp_path))
    assert names(ToolIndex(TOOLS, embedder).rank("refund", 1).tools) == ["refund_order"]
    assert "tokenizer.json" in embedder.problem
    assert "\n" not in embedder.problem


def test_langchain_embeddings_embed_the_tools_once_for_all_threads():
    class Counting:
        batches = 0

        def embed_documents(self, texts):
            self.batches += 1
            return [[float("plane" in text), 0.1] for text in texts]

        def embed_query(self, text):
            return [1.0, 0.1]

    embeddings = Counting()
    index = ToolIndex(TOOLS, Embedder(embeddings))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: names(index.rank("坐飞机", 1).tools), range(8)))
    assert found == [["book_flight"]] * 8
    assert embeddings.batches == 1


def test_search_refuses_plain_functions():
    with pytest.raises(UsageError, match="@tool"):
        search([len], "length", 1)


def test_making_an_embedder_imports_nothing_heavy():
    code = (
        "import sys, surestep.tools; from surestep.models.embeddings import Embedder; Embedder();"
        "print({'numpy', 'onnxruntime', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("made", "fault"),
    [
        (make("process_order", "Processes the order data."), "vague"),
        (make("weather", "Temperature and rain for a city over the coming days."), "confusable"),
        (make("report", "Builds the yearly report. " * 80), "costly"),
        (make("slots", "Free rooms, for example a suite.", start_date="When."), "no_format"),
        (make("find", "Finds products in the catalogue.", words="What to find."), "no_example"),
        (make("wipe", "Erases a customer's account.", "danger"), "no_limits"),
    ],
)
def test_the_check_names_what_a_description_lacks(made, fault):
    findings = check([made, *TOOLS])
    assert fault in [finding.fault for finding in findings if finding.tool == made.name]


def test_good_descriptions_have_no_findings():
    good = [
        make("refund", "Pays money back. Not for open orders.", "danger", order_id="E.g. A-1042."),
        make("invoice", "为已付款的订单开具发票。不要用于退款。", "write", order_id="例如 A-1042"),
    ]
    assert check(good) == []
