"""What the user of an agent sees when its model is not there."""

import socket
from pathlib import Path

import pytest
from endpoint import error
from flows import Case

from surestep import Agent, Team, UsageError, Workflow

KEY = "my-very-private-key"


def reason(model):
    run = Agent(model).run("Say hello")
    assert (run.status, run.reason.isprintable()) == ("failed", True)
    return run.reason


def test_a_run_with_no_model_says_how_to_set_one():
    assert "SURESTEP_MODEL" in reason(None)


def test_a_wrong_key_fails_the_run_and_is_stored_nowhere(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    serve(lambda _: error(401, f"Incorrect API key provided: {KEY}"))
    assert "Check OPENAI_API_KEY" in reason("openai:house")
    stored = b"".join(file.read_bytes() for file in Path(".surestep").rglob("*") if file.is_file())
    assert b"Incorrect API key" in stored
    assert KEY.encode() not in stored


def test_a_dead_endpoint_fails_the_run_with_its_address(desk, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://{place}/v1")
        assert f"Cannot reach openai:house at {place}" in reason("openai:house")


def test_options_of_the_wrong_type_are_refused():
    wrong = {"model": "openai:house", "model_options": {"timeout": 5}}
    for kind, more in (
        (Agent, {}),
        (Team, {"workers": {Agent(): "All."}}),
        (Workflow, {"state": Case}),
    ):
        with pytest.raises(UsageError, match="model_options must be a ModelOptions, not dict"):
            kind(**wrong, **more)
