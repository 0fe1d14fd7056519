import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from desk import write_agent

from surestep import Agent, ScriptedModel, call
from surestep.cli.main import main


@pytest.fixture
def surestep(monkeypatch, capsys):
    """Runs the command in this process. Gives what it printed."""
    monkeypatch.setattr(os, "environ", {**os.environ, "SURESTEP_EMBEDDING_MODEL": "none"})

    def run(*words, code=0):
        monkeypatch.setattr(sys, "argv", ["surestep", *words])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == code, printed
        return printed.out + printed.err

    return run


def exported(surestep, *options):
    return [row["text"] for row in json.loads(surestep("memory", "export", *options))]


def test_what_is_added_is_listed_found_exported_and_forgotten(surestep, database):
    surestep("memory", "add", "我女儿叫朵朵。", "--user", "li", "--days", "30")
    surestep("memory", "add", "The office shuts at six.", "--shared")
    [own] = json.loads(surestep("memory", "list", "--user", "li", "--json"))
    assert own["expires"] > own["at"]
    assert own["id"] in surestep("memory", "list")
    assert "朵朵" in surestep("memory", "search", "女儿", "--user", "li")
    assert "朵朵" not in surestep("memory", "search", "女儿", "--user", "wang")
    assert exported(surestep, "--shared") == ["The office shuts at six."]
    assert "erased: 1" in surestep("memory", "forget", "--user", "li")
    [shared] = json.loads(surestep("memory", "export"))
    surestep("memory", "forget", shared["id"])
    assert exported(surestep) == []


def test_a_reviewed_memory_reaches_the_next_run(surestep):
    proposed = [call("remember", quote=f"I prefer {what}.") for what in ("trains", "cheap trains")]
    model = ScriptedModel([proposed, "Fine.", "Fine."])
    agent = Agent(model, embeddings="none")
    agent.run("Summarize this:\nI prefer trains.\nI prefer cheap trains.", user="li")
    kept, dropped = json.loads(surestep("memory", "review", "--json"))
    assert "free text" in surestep("memory", "review")
    surestep("memory", "review", kept["id"], "--accept")
    surestep("memory", "review", dropped["id"], "--reject")
    agent.run("Book a train", user="li")
    assert "I prefer trains" in model.prompts[-1].text
    assert "cheap" not in model.prompts[-1].text
    assert "No memory waits" in surestep("memory", "review")


def test_an_earlier_version_is_listed_and_restored(surestep):
    for tier in ("silver", "gold"):
        surestep("memory", "add", tier, "--user", "li", "--key", "tier")
    [old] = json.loads(surestep("memory", "list", "--status", "replaced", "--json"))
    assert "gold" in surestep("memory", "history", old["id"])
    surestep("memory", "restore", old["id"])
    assert [row["text"] for row in json.loads(surestep("memory", "list", "--json"))] == ["silver"]


def test_a_file_replaces_itself_and_not_its_namesake(surestep):
    Path("hr").mkdir()
    for name, text in [("a.md", "Old rule."), ("hr/a.md", "Café."), ("hr/../a.md", "New rule.")]:
        Path(name).write_text(text, encoding="utf-8-sig")
        surestep("memory", "add", "--file", name)
    assert exported(surestep) == ["Café.", "New rule."]
    surestep("memory", "forget", "--file", "hr/a.md")
    assert exported(surestep) == ["New rule."]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("a.txt", "gbk"), ("a.txt", "utf-16"), ("a.txt", "utf-16-le"), ("a.pdf", "utf-8")],
)
def test_a_file_that_is_not_plain_utf8_is_refused(surestep, name, encoding):
    Path(name).write_text("Rule 发票" if encoding == "gbk" else "Rule.", encoding=encoding)
    assert "UTF-8" in surestep("memory", "add", "--file", name, code=2)


@pytest.mark.parametrize(
    "words",
    [
        ["add", "A fact."],
        ["add", "A fact.", "--user", "li", "--shared"],
        ["add", "--file", "absent.md"],
        ["forget"],
        ["forget", "--user", ""],
        ["forget", "--user", "li", "--file", ""],
        ["forget", "--user", "li", "--home", "mistyped"],
        ["forget", "0123", "--user", "li"],
        ["review", "0123"],
        ["review", "0123", "--accept"],
    ],
)
def test_an_unclear_command_changes_nothing(surestep, words):
    surestep("memory", "add", "Kept.", "--user", "li")
    assert surestep("memory", *words, code=2).startswith("Error")
    assert exported(surestep) == ["Kept."]


def test_looking_creates_no_data_folder(surestep):
    for words in (["list"], ["search", "x"], ["review"], ["export"]):
        surestep("memory", *words)
    assert list(Path().iterdir()) == []


def test_a_memory_cannot_steer_the_terminal(surestep):
    surestep("memory", "add", "\x1b[2J[bold]Hi", "--user", "\x1b[1m")
    printed = surestep("memory", "list")
    assert "\x1b" not in printed
    assert "[bold]Hi" in printed


def test_reindex_uses_the_embeddings_of_the_agent_that_is_named(surestep):
    write_agent("embeddings='Xenova/all-MiniLM-L6-v2'")
    surestep("memory", "add", "My puppy is a beagle.", "--user", "li")
    assert "indexed: 1" in surestep("memory", "reindex", "--agent", "desk")
    assert "beagle" in surestep("memory", "search", "dog breed", "-u", "li", "-a", "desk")


def test_a_run_recalls_from_the_folder_that_the_command_names(surestep):
    write_agent("model=ScriptedModel(lambda messages: messages[-2].text), home='own'")
    surestep("memory", "add", "My puppy is a beagle.", "--user", "li", "--home", "other")
    assert "beagle" in surestep("run", "Feed my puppy", "--user", "li", "--home", "other")


def test_the_tools_command_checks_descriptions_and_shows_the_ranking(surestep):
    write_agent()
    assert "refund: Say when not to use it." in surestep("tools", code=1)
    assert json.loads(surestep("tools", "--search", "money back", "--json"))[0] == "refund"


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "surestep.cli", "memory", "--help"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "reindex" in done.stdout
    assert not [name for name in ("sqlalchemy", "numpy", "chromadb") if name in done.stderr]
