import asyncio
import os
from contextlib import ExitStack

import pytest
from endpoint import Endpoint
from langchain_core.messages import HumanMessage, ToolMessage

from surestep.models.replies import as_message
from surestep.models.roles import ModelOptions, Models
from surestep.state.calls import Reply
from surestep.state.errors import ModelError
from surestep.state.settings import load_settings


class Desk:
    """An agent's models, called without `await`."""

    def __init__(self, model, endpoint=None, hosted=(), **options):
        self.endpoint = endpoint
        self.models = Models(model, load_settings(), ModelOptions(**options), hosted)

    @property
    def requests(self):
        return self.endpoint.requests

    def turn(self, reply, *before):
        """A prompt that goes on from a reply, as it comes back from the database."""
        stored = Reply.model_validate_json(reply.model_dump_json())
        results = [ToolMessage("ok", tool_call_id=each.id) for each in stored.calls]
        return [*(before or [HumanMessage("Hi")]), as_message(stored), *results]

    def chat(self, *messages, role="decide", tools=("refund",), **more):
        schemas = [
            {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
            for name in tools
        ]
        return asyncio.run(
            self.models.chat(role, messages or [HumanMessage("Hi")], schemas, **more)
        )

    def structured(self, schema, role="plan"):
        return asyncio.run(self.models.structured(role, [HumanMessage("Make a plan")], schema))

    def failure(self, *messages, **more):
        with pytest.raises(ModelError) as caught:
            self.chat(*messages, **more)
        assert str(caught.value).isprintable()
        return caught.value


@pytest.fixture
def desk(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("DEEPSEEK_", "DASHSCOPE_", "OLLAMA_")):
            monkeypatch.delenv(name)
    monkeypatch.setattr("surestep.models.model._FIRST_WAIT", 0.02)
    return Desk


@pytest.fixture
def serve(desk, monkeypatch):
    """Points every provider at one scripted endpoint. `model` may be a function of its URL."""
    with ExitStack() as stack:

        def start(script, model="openai:house", **options):
            endpoint = stack.enter_context(Endpoint(script))
            for prefix in ("OPENAI", "DEEPSEEK", "DASHSCOPE", "OLLAMA"):
                monkeypatch.setenv(f"{prefix}_BASE_URL", endpoint.url)
            return desk(model(endpoint.url) if callable(model) else model, endpoint, **options)

        yield start


@pytest.fixture
def host(desk, monkeypatch):
    """Starts one of the servers in `apis`, and points its provider at it."""
    with ExitStack() as stack:

        def start(api, script):
            server = stack.enter_context(api(script))
            for name, value in server.env.items():
                monkeypatch.setenv(name, value)
            return server

        yield start
