import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from langchain_core.messages import HumanMessage, SystemMessage

from surestep.models import local
from surestep.state.errors import ModelError

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"
COLOUR = {
    "type": "object",
    "properties": {"colour": {"enum": ["红", "blue"]}},
    "required": ["colour"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module", autouse=True)
def no_server_is_left():
    yield
    while local._servers:
        process = local._servers.popitem()[1].process
        process.stdin.close()
        process.wait()


@pytest.fixture(scope="module")
def weights():
    try:
        local.serve(TINY)
    except ModelError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    from surestep.models.local.weights import find_weights

    return find_weights(TINY)[0]


@pytest.fixture
def tiny(weights, desk, monkeypatch):
    monkeypatch.setenv("SURESTEP_SEED", "7")
    return desk(f"local:{TINY}")


def test_a_converted_model_answers_with_no_key_and_for_free(tiny):
    reply = tiny.chat(HumanMessage("What is the capital of France? One word."), tools=())
    assert "Paris" in reply.text
    assert (reply.usage.cost, reply.model) == (0, "smollm2-135m-q8")


def test_a_seed_makes_sampling_repeatable(weights, desk, monkeypatch):
    def name(seed):
        monkeypatch.setenv("SURESTEP_SEED", str(seed))
        asked = HumanMessage("Write one short sentence about a cat.")
        return desk(f"local:{TINY}", temperature=1).chat(asked, tools=()).text

    assert name(1) != name(2) == name(2)


def test_structured_output_is_held_to_the_schema(tiny):
    reply = tiny.structured(COLOUR)
    assert (reply.data["colour"] in ("红", "blue"), reply.usage.model_calls) == (True, 1)


def test_a_prompt_is_not_read_again_after_another_roles(tiny):
    def ask(word):
        prompt = [SystemMessage(f"{word} is the word. " * 15), HumanMessage("A colour?")]
        return asyncio.run(tiny.models.structured("plan", prompt, COLOUR)).usage

    *_, again = map(ask, ("Decide", "Plan", "Decide"))
    assert again.cached_tokens > 0.9 * again.input_tokens


def test_a_prompt_over_the_window_is_an_overflow(tiny):
    assert tiny.failure(HumanMessage("word " * 9000)).kind == "overflow"
    assert tiny.models.window() == local.WINDOW


def test_a_server_that_died_is_started_again(tiny):
    assert tiny.structured({"enum": [1]}).data == 1
    process = local._servers[TINY].process
    process.kill()
    process.wait()
    assert tiny.structured({"enum": [2]}).data == 2


def test_a_server_for_a_file_ends_when_its_parent_is_killed(weights):
    program = (
        "import sys; from surestep.models.local import serve; print(serve(sys.argv[1])[0]); input()"
    )
    command = [sys.executable, "-uc", program, str(weights)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        address = ("127.0.0.1", urlsplit(parent.stdout.readline().decode()).port)
        socket.create_connection(address).close()
        parent.send_signal(signal.SIGKILL)
    with pytest.raises(ConnectionError):
        for _ in range(200):
            socket.create_connection(address).close()
            time.sleep(0.05)


@pytest.mark.parametrize(
    ("source", "cause"),
    [("gone/model.gguf", "there is no file"), ("notes.gguf", "cannot load notes.gguf")],
)
def test_a_missing_or_damaged_file_is_one_clear_line(desk, source, cause):
    Path("notes.gguf").write_text("not a model")
    fault = desk(f"local:{source}").failure()
    assert (fault.kind, cause in str(fault)) == ("setup", True)


def test_a_hub_repository_gives_its_4_bit_file(weights, desk, monkeypatch, tmp_path):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            names = ("README.md", "mmproj-Q4_K_M.gguf", "m-F16.gguf", "m-Q4_K_M.gguf")
            files = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in names]
            body = json.dumps(files).encode() if "/tree/" in self.path else b"{}"
            if self.path.endswith("/m-Q4_K_M.gguf"):
                body = weights.read_bytes()
            self.send_response(404 if body == b"{}" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", "b" * 40)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.delenv("HF_HUB_CACHE", raising=False)
        try:
            assert desk("local:maker/m-GGUF").structured(COLOUR).model == "m-Q4_K_M"
        finally:
            hub.shutdown()


def test_the_quick_quantizer_gives_the_reference_bytes():
    import gguf
    import numpy as np

    from surestep.models.local.convert import _quantize

    rows = np.random.default_rng(0).integers(-254, 255, (64, 256)).astype(np.float32)
    rows[0] = 0
    assert np.array_equal(_quantize(rows), gguf.quantize(rows, gguf.GGMLQuantizationType.Q8_0))
