"""Seconds from the start of a process to its first model request, and for `surestep --help`."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from endpoint import Endpoint

from peers.job import LANGCHAIN, OPENAI, PYDANTIC, SURESTEP
from peers.tables import Options, Table

ROUNDS = 9
COMMAND = Path(sys.executable).with_name("surestep")
FUNCTION = 'def get_stock(shelf: int) -> int:\n    "Count what is on a shelf."\n    return 7\n'
SCRIPTS = {
    SURESTEP.name: """
from surestep import Agent, tool
agent = Agent("openai:gpt-4.1", [tool(get_stock, effect="read")])
""",
    LANGCHAIN.name: """
from langchain.agents import create_agent
create_agent("openai:gpt-4.1", [get_stock]).invoke({"messages": ["Count shelf 3"]})
""",
    PYDANTIC.name: """
from pydantic_ai import Agent
Agent("openai-chat:gpt-4.1", tools=[get_stock]).run_sync("Count shelf 3")
""",
    OPENAI.name: """
import agents
agents.set_tracing_disabled(True)
agents.set_default_openai_api("chat_completions")
agent = agents.Agent("agent", model="gpt-4.1", tools=[agents.function_tool(get_stock)])
agents.Runner.run_sync(agent, "Count shelf 3")
""",
}


def first_request(name: str) -> float:
    """In a new folder, so Surestep creates its database too."""
    with Endpoint(lambda _: {"steps": []}) as endpoint, tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "stock.py")).write_text(FUNCTION + SCRIPTS[name])
        ours = [COMMAND, "run", script, "Count shelf 3"]
        began = time.monotonic()
        subprocess.run(
            ours if name == SURESTEP.name else [sys.executable, script],
            cwd=folder,
            env=os.environ | endpoint.env,
            check=True,
            capture_output=True,
        )
        return endpoint.times[0] - began


def showing_help() -> float:
    began = time.monotonic()
    subprocess.run([COMMAND, "--help"], check=True, capture_output=True)
    return time.monotonic() - began


def measure(options: Options) -> Table:
    names = [name for name in SCRIPTS if not options.only or name in options.only]
    rounds = [
        {name: first_request(name) for name in names} | {"surestep --help": showing_help()}
        for _ in range(ROUNDS)
    ]
    return {name: {"seconds": statistics.median(r[name] for r in rounds)} for name in rounds[0]}
