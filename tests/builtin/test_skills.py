import json
from pathlib import Path

import pytest
from shop import LOOK_UP, MOVE, errors, steps
from typer.testing import CliRunner

from surestep import Agent, ScriptedModel, UsageError, call
from surestep.cli.main import app
from surestep.tools.builtin import default_tools, skill_tools

RETURNS = """---
name: send-back
description: >
  Sends an order back to the depot. Use when a customer
  no longer wants it.
allowed-tools: set_address refund
metadata:
  version: "1.0"
---
Move the order to 9 Depot Road. See references/fees.md.
"""
LOAD = call("skill_send_back")
TO_THE_DEPOT = call("set_address", order_id="A-1042", address="9 Depot Road")


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, "utf-8")


@pytest.fixture
def follow(shop):
    write("skills/send-back/SKILL.md", RETURNS)
    write("skills/send-back/references/fees.md", "Returns are free.")

    def run(*replies, **options):
        shop.model = ScriptedModel(replies, judge=lambda _: {"tools": ["set_address", "refund"]})
        tools = [*shop.tools(), *skill_tools("skills", **options)]
        return Agent(shop.model, tools, strategy="react").run("I no longer want A-1042 (59)")

    return run


def test_a_skill_is_listed_by_name_and_its_text_and_files_are_read_only_on_need(follow, shop):
    follow(LOAD, call("read_skill_file", skill="send-back", path="references/fees.md"), "Free.")
    seen = [("Depot Road" in p.text, "Returns are free" in p.text) for p in shop.prompts()]
    assert seen == [(False, False), (True, False), (True, True)]
    assert "skill_send_back" in shop.prompts()[0].tools
    assert "a customer no longer wants it." in skill_tools("skills/send-back")[0].description


def test_a_skills_values_need_a_person_unless_it_is_trusted_and_it_approves_no_tool(follow, shop):
    assert follow(LOAD, TO_THE_DEPOT).pending[0].rules == ("planted",)
    run = follow(LOAD, TO_THE_DEPOT, call("refund", order_id="A-1042", amount=59), trusted=True)
    assert (shop.addresses, run.pending[0].rules) == ([("A-1042", "9 Depot Road")], ("danger",))


def test_no_path_or_link_leads_out_of_a_skill_or_to_a_hidden_file(follow):
    write("secret.txt", "hush"), write("skills/send-back/.env", "hush")
    Path("skills/send-back/link.txt").symlink_to(Path("secret.txt").resolve())
    paths = "../../secret.txt", "link.txt", ".env", str(Path("secret.txt").resolve())
    run = follow([call("read_skill_file", skill="send-back", path=path) for path in paths], "No.")
    assert errors(run) == ["arguments"] * 4


def test_any_name_of_the_format_gives_a_tool_that_providers_take(monkeypatch):
    for name in ("退货", "换货", "a" * 64):
        write(f"skills/{name}/SKILL.md", f"---\r\nname: {name}\r\ndescription: x\r\n---\r\nDo it.")
    monkeypatch.setenv("SURESTEP_SKILLS", "skills")
    names = {each.name for each in default_tools() if each.group == "skills"}
    assert [name.isascii() and len(name) <= 64 for name in names] == [True] * 3


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("Do it.", "must start with its name"),
        ("---\nname: Send Back\ndescription: x\n---\n", "small letters"),
        ("---\nname: other\n---\n", "needs a description"),
        ("---\nname: other\ndescription: Use when: late\n---\n", "line 3: not YAML"),
        (RETURNS, "Two skills are named send-back"),
    ],
)
def test_a_broken_skill_is_named_with_its_fault(follow, text, problem):
    write("skills/other/SKILL.md", text)
    with pytest.raises(UsageError, match=problem):
        skill_tools("skills")


def test_a_recipe_that_keeps_working_is_exported_as_a_skill_with_no_value_of_a_user(shop):
    def command(*words):
        return CliRunner().invoke(app, ["skill", *words], catch_exceptions=False).stdout

    plan = [steps("get_order", "set_address")]
    agent = shop.agent(*[LOOK_UP, MOVE, "Moved."] * 3, plan=plan, embeddings="none")
    for _ in range(3):
        agent.run("Send A-1042 to 5 Elm Street", user="li")
    (recipe,) = json.loads(command("--json"))
    export = recipe["id"], "skills/move-order", "--description", "Moves an order: any address."
    command(*export)
    (skill,) = skill_tools("skills")
    assert (recipe["worked"], skill.name) == (3, "skill_move_order")
    assert skill().endswith(
        "1. Call `get_order`.\n2. Call `set_address`, with the result of step 1."
    )
    with pytest.raises(UsageError, match="exists"):
        command(*export)
