"""Search over whole threads, from Python and from the command."""

import json
from datetime import date, datetime, timedelta

import planted
import pytest
from crew import tasks, team, worker
from promises.formats.saved import SAVED, restore
from shop import LOOK_UP, MOVE, REFUND, TASK, approve
from typer.testing import CliRunner

from surestep import Agent, ScriptedModel, UsageError, call, tool
from surestep.cli.main import app
from surestep.explain.search import find_requests, find_threads
from surestep.explain.stats import stats
from surestep.runtime.purging import purge
from surestep.state.owners import Owner
from surestep.state.search import Search
from surestep.storage import measures
from surestep.storage import search as queries

PLAIN = {"strategy": "react", "memory": False}


def found(agent, words="", owner=None, **more):
    page = find_threads(agent.setup.database, owner, Search(words=words, **more), patience=None)
    return sorted(each.thread.id for each in page.items)


def command(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False)


def talker():
    return Agent(ScriptedModel(lambda _: "Noted."), **PLAIN)


def test_every_part_of_a_thread_is_searched(shop, database):
    agent = talker()
    agent.run("请给订单A-1042退款", thread_id="first message")
    agent.run("Thanks", thread_id="first message")
    shop.agent(LOOK_UP, "Seen.", **PLAIN).run("Look at A-1042", thread_id="read")
    shop.agent("It was Ａ-１０４２.", **PLAIN).run("Which order?", thread_id="answer")
    assert found(agent, "a-1042") == ["answer", "first message", "read"]
    paying = shop.agent(LOOK_UP, REFUND, "Paid.", **PLAIN)
    approve(
        paying, paying.run(TASK, thread_id="paid"), {"type": "approve", "message": "Fair"}, "Émile"
    )
    made = team([worker("mover", MOVE, "Gone.", tools=shop.tools())], tasks(("mover", "Move it")))
    made.run(TASK, thread_id="team")
    wanted = {"退款": "first message", "ÉMILE fair": "paid", '"R-901",': "paid", "changed": "team"}
    wanted["mover"] = "team"
    assert {words: found(agent, words) for words in wanted} == {w: [t] for w, t in wanted.items()}
    assert found(agent, "émile 退款") == []
    (hit,) = find_threads(agent.setup.database, None, Search(words="r-901")).items
    assert hit.excerpt == "receipt: R-901"


def test_no_character_of_a_search_is_special(database):
    agent, odd = talker(), ["100%", "a_c", "a*c", "a?c", "[abc]", "a\\c", "it's"]
    agent.run("abc 1000 plain", thread_id="-")
    for number, text in enumerate(odd):
        agent.run(f"say {text}", thread_id=f"t{number}")
    assert [found(agent, text) for text in odd] == [[f"t{number}"] for number in range(7)]
    assert found(agent, "'; DROP TABLE surestep_threads; --") == found(agent, "%%") == []
    assert found(agent, "x\0y \ud800") == []


def test_tenants_and_users_are_kept_apart(shop, database):
    for tenant, user in [("ritz", "li"), ("ritz", "wu"), ("savoy", "li"), (None, "li")]:
        agent = shop.agent(LOOK_UP, REFUND, **PLAIN)
        agent.run(TASK, thread_id=f"{tenant}-{user}", tenant=tenant, user=user)
    for owner, filters, threads in [
        (Owner("ritz"), {}, ["ritz-li", "ritz-wu"]),
        (Owner("ritz"), {"tenant": "savoy"}, []),
        (Owner("ritz", "li"), {"user": "wu"}, []),
        (Owner(None, "li"), {}, ["None-li"]),
        (None, {"user": "li", "tenant": "savoy"}, ["savoy-li"]),
    ]:
        assert found(agent, "elm", owner, **filters) == threads
        page = find_requests(agent.setup.database, owner, Search(words="elm", **filters), None)
        assert ([request.thread_id for request, _ in page.items], page.total) == (
            threads,
            len(threads),
        )


def test_a_masked_search_tells_nothing_of_a_masked_value(database, monkeypatch):
    monkeypatch.setenv("SURESTEP_MASK", "false")
    bare = planted.make(memory=False)
    bare.run(planted.TASK, thread_id="t", user=planted.EMAIL)
    assert found(bare, planted.CARD) == ["t"]
    monkeypatch.delenv("SURESTEP_MASK")
    agent = planted.make(memory=False)
    for guess in (*planted.PLANTED, planted.PHONE[:7], "li.wei"):
        assert (found(agent, guess), found(agent, guess, unmasked=True)) == ([], ["t"])
    assert (found(agent, user=planted.EMAIL), found(agent, user=planted.EMAIL, unmasked=True)) == (
        [],
        ["t"],
    )
    assert found(agent, agent.setup.database.mask(planted.PHONE)) == ["t"]
    assert planted.leaks(command("runs", "-s", "paid_with", "--json").output) == []
    assert "--unmasked" in command("runs", "-s", planted.PHONE).output
    for shown_on_its_card, total in [(planted.PHONE, 1), (planted.LANDLINE, 0)]:
        search = Search(words=shown_on_its_card)
        assert find_requests(agent.setup.database, None, search, None).total == total


def test_one_of_a_threads_many_requests_is_found(database):
    @tool(effect="danger")
    def pay(invoice: str) -> str:
        """Pay an invoice."""

    invoices = [f"INV-{number}" for number in range(100, 112)]
    agent = Agent(ScriptedModel([[call("pay", invoice=each) for each in invoices]]), [pay], **PLAIN)
    pending = agent.run(f"Pay {' '.join(invoices)} for March", thread_id="t").pending
    agent.decide("t", {pending[0].id: "reject"}, by="wang")

    def page(**fields):
        listed = find_requests(
            agent.setup.database, None, Search(**fields), None, collapse=not fields
        )
        return [request.args["invoice"] for request, _ in listed.items], listed.total, listed.pages

    assert page(words="march inv-110") == (["INV-110"], 1, 1)
    assert page(words="march", size=5, page=9) == (["INV-111"], 11, 3)
    assert (page(), page(status="decided")) == ((["INV-101"], 11, 1), (["INV-100"], 1, 1))
    assert page(kind="doubt") == page(tool="refund") == ([], 0, 1)
    (only,) = json.loads(command("pending", "-s", "INV-110", "--json").output)
    assert only["batch"] and only["batch"] in command("pending").output
    paged = command("pending", "--each", "--limit", "2", "--page", "2").output
    assert (paged.count("Approval needed"), "Page 2 of 6, with 11 requests" in paged) == (2, True)


def test_a_large_batch_takes_more_of_a_page_and_no_request_is_left_out(database, monkeypatch):
    monkeypatch.setattr(queries, "_ALIKE_A_PLACE", 3)  # In place of a hundred.
    pay = tool(lambda invoice: None, name="pay", effect="danger")
    for thread, size in enumerate([3, 2, 12, 4, 1]):
        invoices = [f"{thread}.{n}" for n in range(size)]
        model = ScriptedModel([[call("pay", invoice=invoice) for invoice in invoices]])
        (agent := Agent(model, [pay], **PLAIN)).run(f"Pay {invoices}")

    def page(number):
        asked = Search(size=3, page=number)
        listed = find_requests(agent.setup.database, None, asked, collapse=True)
        assert (listed.total, listed.pages) == (22, 3)
        return [request.args["invoice"] for request, _ in listed.items]

    assert list(map(page, [1, 2, 9])) == [["0.0", "1.0", "1.1"], ["2.0"], ["3.0", "4.0"]]


def test_a_list_and_the_metrics_mean_the_same_by_done(shop, database):
    for thread, decision in [("done", "approve"), ("partial", "reject"), ("undone", "approve")]:
        agent = shop.agent(LOOK_UP, REFUND, "That is all.", refund={"undo": lambda: None}, **PLAIN)
        approve(agent, agent.run(TASK, thread_id=thread), decision)
    assert stats(agent.setup.database).all.statuses == {"done": 2, "partial": 1}
    agent.undo("undone")
    counted = stats(agent.setup.database).all.statuses
    assert {word: found(agent, status=word) for word in counted} == {w: [w] for w in counted}
    assert counted == {"done": 1, "partial": 1, "undone": 1}


def test_the_command_takes_dates_and_pages_and_names_what_is_wrong():
    agent, today = talker(), date.today()
    for thread in "abc":
        agent.run("Hello", thread_id=thread)
    between = datetime.now()
    agent.run("Again", thread_id="a")

    def listed(*options):
        return [each["id"] for each in json.loads(command("runs", "--json", *options).output)]

    assert [listed("--limit", "2", "--page", n) for n in "123"] == [["a", "c"], ["b"], []]
    assert listed("--since", between.isoformat()) == ["a"]
    assert listed("--until", between.isoformat()) == listed("--until", str(today + timedelta(1)))
    assert listed("--until", str(today - timedelta(2))) == listed("--name", "another") == []
    for options, cause in [(("--since", "May"), "2027-01-31"), (("--status", "ok"), "no status")]:
        with pytest.raises(UsageError, match=cause):
            command("runs", *options)


def test_a_purged_thread_is_neither_found_nor_counted(database):
    agent = talker()
    agent.run("Zanzibar", thread_id="t")
    assert (found(agent, "zanzibar"), stats(agent.setup.database).all.runs) == (["t"], 1)
    purge(agent.setup.database, thread_id="t")
    assert (found(agent, "zanzibar"), stats(agent.setup.database).all.runs) == ([], 0)
    assert not agent.setup.database.is_sqlite or b"anzibar" not in planted.stored()


def test_the_threads_of_a_version_1_database_are_found(database):
    restore(SAVED[0], database)
    agent = Agent()
    assert {"paused", "done", "teamwork"} <= set(found(agent, "A-1042"))
    assert (found(agent, status="undone"), [t for t in found(agent) if "/" in t]) == (
        ["undone"],
        [],
    )
    kinds = [
        r.kind
        for r, _ in find_requests(agent.setup.database, None, Search(words="refund"), None).items
    ]
    assert (kinds[0], kinds.count("doubt"), "approval" in kinds) == ("doubt", 1, True)


def test_runs_are_measured_as_they_end_with_nobody_reading(monkeypatch):
    monkeypatch.setattr(measures, "_THREADS_AT_ONCE", 3)
    agent = talker()
    for _ in range(4):
        agent.run("Hello")
    assert agent.setup.database.read(measures.MEASURES.behind) == 1
