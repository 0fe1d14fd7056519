"""Tokens and triggers that cannot be used are refused before anything is served."""

from pathlib import Path

import pytest

from surestep import UsageError
from surestep.server.settings import ServerSettings
from surestep.server.triggers import Triggers
from surestep.state.owners import Owner

ONE, TWO = "1" * 32, "2" * 32
TRIGGER = "triggers:\n  - {event: a, agent: desk, user: li, goal: 退款}\n"


def test_tokens_are_read_as_people_type_them():
    Path(".env").write_text(f'SURESTEP_TOKENS="li : {ONE},\n 王:{TWO}: approve + billing,"')
    settings = ServerSettings.load()
    assert not settings.holder_of(ONE).may_approve and settings.holder_of("") is None
    assert (settings.holder_of(TWO).name, settings.named(Owner(user="王")).roles) == (
        "王",
        ("approve", "billing"),
    )


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        ("", "needs tokens"),
        (ONE, "Entry 1"),
        (f"li:{ONE},wang:short", "Entry 2"),
        (f"li:{ONE},wang:{ONE}", "repeats"),
        (f"li:{ONE},li:{TWO}:approve", "two different"),
        (f"system:{ONE}", "keeps"),
    ],
)
def test_bad_tokens_are_named_without_being_shown(monkeypatch, tokens, cause):
    monkeypatch.setenv("SURESTEP_TOKENS", tokens)
    with pytest.raises(UsageError, match=cause) as raised:
        ServerSettings.load().require_tokens()
    assert ONE not in str(raised.value)


def test_cors_cannot_be_opened_to_every_page(monkeypatch):
    monkeypatch.setenv("SURESTEP_CORS_ORIGINS", "*")
    with pytest.raises(UsageError, match="https://host"):
        _ = ServerSettings.load().origins


@pytest.fixture
def load(shop, monkeypatch):
    monkeypatch.setenv("SURESTEP_TOKENS", f"li:{ONE}")

    def load(text, encoding="utf-8"):
        Path("triggers.yaml").write_text(text, encoding)
        return Triggers.load({"desk": shop.agent()}, ServerSettings.load())

    return load


def test_triggers_saved_on_windows_are_the_same(load):
    assert load(TRIGGER.replace("\n", "\r\n"), "utf-8-sig") == load(TRIGGER)
    with pytest.raises(UsageError, match="UTF-8"):
        load(TRIGGER, "gbk")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TRIGGER.replace("desk", "dusk"), "dusk, not one of: desk"),
        (TRIGGER.replace("li", "lu"), "lu is not among"),
        (TRIGGER.replace(", goal: 退款", ""), "needs a goal"),
        (TRIGGER.replace("退款", "{task: a, must_run: fly}"), "fly"),
        (TRIGGER + TRIGGER.partition("\n")[2], "trigger 2: An earlier one"),
        ("trigers: []", "trigers"),
    ],
)
def test_a_trigger_that_could_never_run_is_refused(load, text, cause):
    with pytest.raises(UsageError, match=cause):
        load(text)
