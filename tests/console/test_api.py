"""Who may see and do what, and what is refused."""

import json
from concurrent.futures import ThreadPoolExecutor

import planted
from command import wait_until
from shop import LOOK_UP, MOVE, REFUND, TASK

from surestep.server.bodies import BODY_BYTES
from surestep.server.console.app import CHANGES, READS


def paused(shop):
    agent = shop.agent(LOOK_UP, REFUND, "Refunded.", strategy="react")
    return agent, agent.run(TASK, thread_id="t", user="li").pending[0].id


def test_nothing_is_read_or_changed_without_a_token_or_from_another_site(shop, serve):
    agent, request = paused(shop)
    console = serve(agent)
    assert {console.get("nobody", work.__name__).status_code for work in READS} == {401}
    assert {console.post("nobody", work.__name__).status_code for work in CHANGES} == {401}
    body, token = json.dumps({"id": request, "choice": "approve"}), {"Authorization": "Bearer wang"}
    as_json = token | {"Content-Type": "application/json"}
    for headers, status in [
        (as_json | {"Origin": "http://127.0.0.1:1"}, 403),
        (as_json | {"Sec-Fetch-Site": "same-site"}, 403),
        (token | {"Content-Type": "text/plain"}, 415),
    ]:
        assert console.client.post("decide", content=body, headers=headers).status_code == status
    assert len(agent.pending()) == 1


def test_a_user_sees_only_their_own_and_only_an_approver_decides(shop, serve, database):
    agent, request = paused(shop)
    console = serve(agent)
    for who, count in {"li": 1, "wu": 0, "wang": 1}.items():
        assert console.get(who, "inbox").json()["total"] == count
        assert console.get(who, "runs", words="refund a-1042").json()["total"] == count
        assert console.get(who, "metrics").json()["all"]["runs"] == count
    assert console.get("wu", "run", thread="t").status_code == 404
    for name, more in {
        "stop": {},
        "resume": {},
        "undo": {"number": 1},
        "rate": {"number": 1, "word": "bad"},
    }.items():
        assert console.post("wu", name, thread="t", **more).status_code == 404
    assert console.post("li", "undo", thread="t", number=1).status_code == 403
    assert console.post("wu", "start", agent="shop", goal="Hi", user="li").status_code == 403
    assert console.get("li", "inbox").json()["requests"][0]["choices"] == []

    def approve(who):
        return console.post(who, "decide", id=request, choice="approve").status_code

    assert [approve("wu"), approve("li"), shop.refunds] == [404, 403, []]
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(approve, ["wang"] * 3)) == [200, 422, 422]
    wait_until(lambda: agent.get("t").status == "done")
    assert [context.user for context in shop.contexts] == ["li"]
    assert "Approved by wang" in console.get("li", "run", thread="t").text


def test_memory_is_its_owners_alone(shop, serve, database):
    agent = shop.agent()
    own = agent.memory.add("喜欢 100% 棉的 Éclair 衬衫", user="li")
    shared = agent.memory.add("The shop closes at six.", shared=True)
    console = serve(agent)
    for who, ids in {"li": [own.id], "wu": [], "wang": [shared.id]}.items():
        assert [memory["id"] for memory in console.get(who, "memories").json()] == ids
    for words, count in {"100% 棉": 1, "éclair": 1, "shop": 0, "kind": 0}.items():
        assert len(console.get("li", "memories", words=words).json()) == count, words
    tries = [("wu", own), ("wang", own), ("li", shared), ("li", own)]
    ended = [console.post(who, "forget", id=memory.id).status_code for who, memory in tries]
    assert (ended, agent.memory.list_all()) == ([404, 404, 404, 200], [shared])


def test_bad_and_oversized_input_is_refused_with_its_cause(shop, serve):
    console = serve(shop.agent())
    for goal, status, cause in [
        ("", 422, "empty"),
        ("x" * 200_001, 422, "200000"),
        ("x" * BODY_BYTES, 413, "2,000,000 bytes"),
        (json.loads("[" * 70 + "]" * 70), 422, "64 levels"),
        (7, 422, "goal"),
    ]:
        answer = console.post("li", "start", agent="shop", goal=goal)
        assert (answer.status_code, cause in answer.json()["message"]) == (status, True), (
            answer.text
        )
    for query in ({"days": "0"}, {"who": "wang"}, {"desk": "x"}):
        assert console.get("li", "metrics", **query).status_code == 422
    assert console.get("li", "runs", words="x" * 9_000).status_code == 414
    assert console.get("li", "runs").json()["items"] == []


def test_runs_are_masked_and_the_inbox_is_not(serve):
    agent = planted.make()
    agent.run(planted.TASK, thread_id="t", user="li")
    console = serve(agent)
    assert planted.PHONE in console.get("wang", "inbox").text
    planted.approve(agent, "t")
    for name, query in {"runs": {}, "run": {"thread": "t"}, "metrics": {}}.items():
        assert planted.leaks(console.get("wang", name, **query).raise_for_status().text) == []
    assert planted.PHONE in console.get("li", "run", thread="t", unmasked=True).text


def test_a_server_can_queue_the_work_itself(shop, serve):
    jobs = []

    async def launch(job):
        jobs.append(job)

    console = serve(shop.agent(MOVE), launch=launch)
    thread = console.post("li", "start", agent="shop", goal=TASK).json()["thread"]
    assert [(job.thread_id, job.user, job.goal) for job in jobs] == [(thread, "li", TASK)]
    assert shop.addresses == []
