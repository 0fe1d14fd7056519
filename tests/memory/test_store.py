import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import numpy as np
import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from tenacity import Retrying, stop_after_delay, wait_fixed
from trials.world import ended, fork

from surestep.memory.store import Memories
from surestep.models.embeddings import Embedder
from surestep.state.errors import StorageError, UsageError
from surestep.state.memories import Memory
from surestep.state.settings import load_settings

DOG, CAR = "My puppy is a beagle.", "I drive an old Volvo."
ABOUT_DOG, ABOUT_CAR = "what breed of dog", "which car"


def texts(memories):
    return [memory.text for memory in memories]


def python(code):
    start = "from surestep.memory.store import Memories; memory = Memories()\n"
    return subprocess.Popen([sys.executable, "-c", start + code], stdout=subprocess.PIPE, text=True)


def on_disk(needle):
    return [p for p in Path().rglob("*") if p.is_file() and needle in read_apart(p)]


def read_apart(path):
    """Closing a file in this process would drop SQLite's locks on it."""
    return subprocess.check_output(["cat", path])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def memory():
    memory = Memories()
    memory.add(DOG, user="li")
    memory.add(CAR, user="li")
    return memory


def test_a_memory_is_found_by_meaning_and_nothing_else_comes_with_it(memory):
    assert texts(memory.search(ABOUT_DOG, user="li")) == [DOG]
    assert memory.search("Refund order A-1042", user="li") == []


def test_chinese_is_found_by_its_words():
    memory = Memories(embedder=Embedder("none"))
    memory.add("我女儿在实验小学读书。", user="li")
    assert texts(memory.search("我女儿的学校是哪个？", user="li")) == ["我女儿在实验小学读书。"]
    assert memory.search("我的订单在哪里？", user="li") == []


@pytest.mark.parametrize("query", ["我的狗是什么品种？", "Welche Rasse ist mein Hund?"])
def test_a_memory_is_found_from_another_language(memory, query):
    assert texts(memory.search(query, user="li", k=1)) == [DOG]
    memory.add("Mi hermana trabaja en un hospital.", user="li")
    assert "hermana" in memory.search("What is my sister's job?", user="li")[0].text


def test_a_change_has_only_the_changed_memories_embedded(memory):
    class Counting(DeterministicFakeEmbedding):
        seen: list = []

        def embed_documents(self, texts):
            self.seen += texts
            return super().embed_documents(texts)

    reader = Memories(embedder=Embedder(counting := Counting(size=4096)))
    reader.search("anything", user="li")
    counting.seen.clear()
    old = memory.add("Desk 1.", user="li")
    assert reader.search("Desk 1.", user="li") == [old]
    new = memory.add("Desk 2.", user="li", replaces=old.id)
    assert old not in reader.search("Desk 1.", user="li")
    assert reader.search(f"{new.text} {new.cue}".strip(), user="li") == [new]
    assert [text[:7] for text in counting.seen] == ["Desk 1.", "Desk 2."]


def test_a_replaced_memory_is_history_and_can_be_restored(database):
    memory = Memories(embedder=Embedder("none"))
    first = memory.add("Desk 1.", user="wu")
    second = memory.add("Desk 2.", user="wu", replaces=first.id)
    third = memory.add("Desk 3.", user="wu", replaces=second.id)
    assert texts(memory.search("desk", user="wu")) == ["Desk 3."]
    assert texts(memory.history(second.id)) == ["Desk 1.", "Desk 2.", "Desk 3."]
    memory.restore(first.id)
    assert texts(memory.search("desk", user="wu")) == ["Desk 1."]
    assert [each.status for each in memory.history(third.id)] == ["active", "replaced", "replaced"]
    with pytest.raises(UsageError, match="is not replaced"):
        memory.restore(first.id)
    with pytest.raises(UsageError, match="no memory"):
        memory.restore(third.id, tenant="acme")
    with pytest.raises(UsageError, match="another owner"):
        memory.add("Desk 4.", user="li", replaces=first.id)


@pytest.mark.parametrize("other", ["wang", "Li", "li ", "%", None])
def test_one_users_memory_never_reaches_another(memory, other):
    assert memory.search(DOG, user=other) == memory.list(user=other) == []


def test_expired_and_doubtful_memories_are_never_recalled(memory):
    memory.add("The gate code is 1234.", user="li", key="gate", ttl=timedelta(seconds=0.2))
    memory.add("The gate is green.", user="li", confidence=0.3)
    memory.search("gate", user="li")
    time.sleep(0.2)
    assert memory.search("gate", user="li") == []
    assert memory.profile("li") == {}


def test_age_and_confidence_settle_ties_but_do_not_bury_the_answer():
    memory, long_ago = Memories(), datetime.now(UTC) - timedelta(days=900)
    old = Memory(kind="fact", owner="li", text="Locker 11 is mine.", at=long_ago)
    unsure = Memory(kind="fact", owner="li", text="Locker 12 is mine.", confidence=0.6)
    new = Memory(kind="fact", owner="li", text="Locker 13 is mine.")
    memory.store([old, unsure, new])
    assert memory.search("my locker", user="li") == [new, old, unsure]
    assert memory.search("locker 11", user="li")[0] == old


def test_a_profile_holds_the_newest_value_of_each_key(memory):
    memory.add("silver", user="li", key="tier")
    memory.add("gold", user="li", key="tier")
    assert memory.profile("li") == {"tier": "gold"}
    [silver] = memory.list(user="li", status="replaced")
    memory.restore(silver.id)
    assert memory.profile("li") == {"tier": "silver"}


def test_a_waiting_memory_counts_only_once_accepted(memory):
    kept, dropped = memory.store(
        [Memory(kind="fact", owner="li", text=f"Desk {n}.", status="review") for n in (1, 2)]
    )
    assert memory.search("desk", user="li") == []
    memory.review(kept.id, accept=True)
    memory.review(dropped.id, accept=False)
    assert texts(memory.search("desk", user="li")) == ["Desk 1."]
    assert memory.waiting() == []


def test_accepting_an_old_memory_does_not_undo_a_newer_one(memory):
    waiting = Memory(kind="fact", owner="li", key="language", text="German", status="review")
    memory.store([waiting])
    memory.add("French", user="li", key="language")
    assert memory.review(waiting.id, accept=True).status == "replaced"
    assert memory.profile("li") == {"language": "French"}


def test_forgetting_a_user_leaves_nothing_in_any_file(memory):
    secret = "Zebediah keeps a ferret."
    memory.store([Memory(kind="fact", owner="zeb-77", text=f"Note {n}.") for n in range(1100)])
    gone = memory.add(secret, user="zeb-77")
    assert memory.search("pet ferret", user="zeb-77") == [gone]
    assert texts(memory.search(ABOUT_DOG, user="li")) == [DOG]
    vector = np.asarray(Embedder().query(secret)).tobytes()[:32]
    traces = [b"Zebediah", b"zeb-77", gone.id.encode(), vector]
    assert all(map(on_disk, traces))
    assert memory.forget_user("zeb-77") == 1101
    assert not any(map(on_disk, traces))
    assert memory.search("pet ferret", user="zeb-77") == []
    assert texts(memory.search(ABOUT_DOG, user="li")) == [DOG]


@pytest.mark.parametrize("is_old", [False, True])
def test_a_fact_is_found_among_many_that_resemble_each_other(monkeypatch, is_old):
    memory, cars = Memories(), {}
    with monkeypatch.context() as patch:
        if is_old:
            patch.setattr("surestep.memory.index._BREADTH", 200)
        for user in ("li", "wu"):
            readings = [f"Meter {n} read {n * 7919 % 9973} kWh." for n in range(1100)]
            memory.store([Memory(kind="fact", owner=user, text=text) for text in readings])
            cars[user] = memory.add(CAR, user=user)
        memory.reindex()
    code = f"print(*[memory.search({ABOUT_CAR!r}, user=u)[0].id for u in {list(cars)}])"
    assert python(code).communicate()[0].split() == [car.id for car in cars.values()]


def test_no_file_of_the_index_holds_what_lay_in_the_memory_of_the_process(monkeypatch):
    monkeypatch.setenv("MALLOC_PERTURB_", str(ord("Z") ^ 0xFF))  # glibc hands out memory full of Z.
    adding = f"memory.add({DOG!r}, user='li'); memory.add({CAR!r}, user='li')\n"
    searching = f"print(memory.search({ABOUT_DOG!r}, user='li')[0].text, memory.problem)"
    for code in (adding + searching, searching):
        assert python(code).communicate()[0].strip() == DOG
        assert not [path for path in on_disk(b"Z" * 64) if path.suffix == ".bin"]


def test_forgetting_a_user_clears_their_traces_from_the_spare_room_of_other_indexes(memory):
    memory.store([Memory(kind="fact", owner="wu", text=f"Note {n}.") for n in range(1100)])
    for user in ("li", "wu"):
        memory.search(ABOUT_CAR, user=user)
    small, large = sorted(Path().rglob("data_level0.bin"), key=lambda path: path.stat().st_size)
    vectors = large.read_bytes()
    small.write_bytes(small.read_bytes()[:-8] + b"Zebediah")
    memory.forget_user("zeb-77")
    assert not on_disk(b"Zebediah")
    assert large.read_bytes() == vectors
    assert memory.search("Note 7.", user="wu")[0].text == "Note 7."
    assert texts(memory.search(ABOUT_DOG, user="li")) == [DOG]
    assert not memory.problem


def test_processes_on_one_folder_lose_nothing_and_see_each_others_writes(memory):
    assert texts(memory.search(ABOUT_DOG, user="li")) == [DOG]
    code = """
for n in range(8):
    memory.add(f"{} number {{n}}.", user="li")
    memory.search("anything", user="li")
print(memory.problem)
"""
    children = [python(code.format(thing)) for thing in ("Violin", "Tulip")]
    assert [child.communicate()[0].strip() for child in children] == ["", ""]
    for query, thing in [("violinist no.", "Violin"), ("tulipa flower", "Tulip")]:
        assert sum(thing in text for text in texts(memory.search(query, user="li", k=40))) == 8
    python("memory.forget_user('li')").communicate()
    assert memory.search(ABOUT_DOG, user="li") == []


def test_threads_that_change_one_preference_leave_one_active(memory):
    def change(number):
        memory.add(f"value {number}", user="li", key="tier")
        return texts(memory.search(ABOUT_DOG, user="li"))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(change, range(12))) == [[DOG]] * 12
    assert len(memory.list(user="li")) == 3


def test_another_model_gets_an_index_of_its_own(memory):
    class Wheels:
        def embed_documents(self, texts):
            return [[1.0, 0.0] if "Volvo" in text else [0.0, 1.0] for text in texts]

        def embed_query(self, text):
            return [1.0, 0.0]

    memory.search(ABOUT_DOG, user="li")
    changed = Memories(embedder=Embedder(Wheels()))
    assert texts(changed.search(ABOUT_DOG, user="li")) == [CAR]
    assert changed.problem == ""


@pytest.mark.parametrize("size", [2, 3])
def test_a_model_that_changes_under_one_name_is_reindexed(memory, size):
    class Mine:
        def __init__(self, word, size):
            self.embed_query = lambda text: [1.0] + [0.0] * (size - 1)
            self.embed_documents = lambda texts: [
                [word in text, word not in text] + [0] * (size - 2) for text in texts
            ]

    assert texts(Memories(embedder=Embedder(Mine("beagle", 2))).search("it", user="li")) == [DOG]
    changed = Memories(embedder=Embedder(Mine("Volvo", size)))
    assert texts(changed.search("it", user="li")) == [CAR]


def test_a_damaged_index_is_reported_and_reindex_mends_it(memory):
    Path(".surestep/chroma").mkdir()
    Path(".surestep/chroma/chroma.sqlite3").write_text("not a database" * 100)
    assert texts(memory.search("beagle", user="li")) == [DOG]
    assert "memory index" in memory.problem
    assert memory.reindex() == 2
    assert texts(memory.search(ABOUT_DOG, user="li")) == [DOG]


def test_search_goes_on_by_words_if_the_model_cannot_be_loaded(memory, tmp_path):
    broken = Memories(embedder=Embedder(str(tmp_path)))
    assert texts(broken.search("beagle", user="li")) == [DOG]
    assert "words alone" in broken.problem
    with pytest.raises(StorageError, match="tokenizer"):
        broken.reindex()


def test_a_chroma_server_holds_the_index_and_its_loss_is_survived(memory, caplog):
    port = free_port()
    url, chroma = f"http://127.0.0.1:{port}", Path(sys.executable).with_name("chroma")
    command = [chroma, "run", "--path", "served", "--host", "127.0.0.1", "--port", str(port)]
    collections = f"{url}/api/v2/tenants/default_tenant/databases/default_database/collections"
    served = Memories(load_settings(chroma_url=url))
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            Retrying(stop=stop_after_delay(60), wait=wait_fixed(0.1))(httpx.get, collections)
            served.add(DOG, user="wang")
            assert texts(served.search(ABOUT_DOG, user="wang")) == [DOG]
            assert len(httpx.get(collections).json()) == 1
            served.forget_user("wang")
            assert httpx.get(collections).json() == []
            assert not Path(".surestep/chroma").exists()
        finally:
            server.kill()
    assert texts(served.search("beagle", user="li")) == [DOG]
    assert "memory index" in served.problem and str(port) not in served.problem
    assert url in caplog.text


def test_storing_and_an_empty_search_load_nothing_heavy():
    code = """
import sys
memory.search("anything", user="li")
memory.add("I prefer tea.", user="wang", kind="preference")
memory.search("anything", user="li")
print({"chromadb", "onnxruntime", "huggingface_hub"} & set(sys.modules))
"""
    assert python(code).communicate()[0].strip() == "set()"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({}, "needs a user"),
        ({"user": ""}, "not empty"),
        ({"user": "li", "text": " "}, "empty"),
        ({"user": "li", "text": "x" * 5000}, "4000"),
        ({"user": "li", "confidence": 2}, "confidence"),
        ({"user": "li", "ttl": timedelta(days=-1)}, "ttl"),
        ({"user": "li", "kind": "rumour"}, "kind"),
    ],
)
def test_a_bad_memory_is_refused_with_its_cause(arguments, complaint):
    with pytest.raises(UsageError, match=complaint):
        Memories().add(**{"text": "A fact.", **arguments})


def test_children_forked_during_searches_collect_garbage_and_exit_as_usual(memory):
    forking = python(f"""
import gc, os, signal, sys, threading
def search():
    return [found.text for found in memory.search({ABOUT_DOG!r}, user="li")]
first, later = search(), []
searcher = threading.Thread(target=lambda: later.extend(search() for _ in range(30)))
searcher.start()
for _ in range(2):
    if not os.fork():
        signal.alarm(60)
        del memory
        gc.collect()
        sys.exit()
    print(os.wait()[1], flush=True)
searcher.join()
print(first == [{DOG!r}] and later == [first] * 30)
""")
    assert forking.communicate()[0].split() == ["0", "0", "True"]


def test_a_fork_of_a_process_that_used_the_index_ranks_by_words_and_does_not_hang(memory):
    assert texts(memory.search(ABOUT_DOG, user="li")) == [DOG]

    def child():
        memory.add("I ride a bicycle to work.", user="li")
        assert "bicycle" in memory.search("my bicycle", user="li")[0].text
        assert memory.problem.startswith("Ranking by words alone")

    assert ended(fork(child)) == 0
    assert "bicycle" in memory.search("how I commute", user="li")[0].text
