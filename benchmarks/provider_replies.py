"""Recorded replies of real providers, served on loopback: right, a clear error, or wrong?

    python benchmarks/provider_replies.py [--peer]

What is expected comes from two readers that share no code with Surestep: the plain one below, and
the client that made the recordings, wherever its next request repeats the calls that it read.
`--peer` also scores LangChain's ChatOpenAI, on calls only, since it leaves reasoning in the text.
"""

import asyncio
import json
import sys
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from data import rows
from langchain_core.messages import HumanMessage

from surestep.models.roles import ModelOptions, Models
from surestep.state.errors import ModelError
from surestep.state.settings import Settings

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from endpoint import Endpoint, Raw

PROMPT = [HumanMessage("Hello")]

Json = dict[str, Any]
Calls = list[tuple[str, Json]]


class Expected(NamedTuple):
    text: str = ""
    calls: Calls = []
    error: str = ""
    """Words that the error must have."""


def expect(exchange: Json) -> Expected:
    body = exchange["body"]
    events = [body]
    if isinstance(body, str):
        lines = (line for line in body.split("\n") if line.startswith("data: {"))
        events = [json.loads(line.removeprefix("data: ")) for line in lines]
    parts = [c.get("message") or c["delta"] for event in events for c in event.get("choices") or []]
    errors = [event["error"] for event in events if event.get("error")]
    if errors and errors[0].get("failed_generation", "").startswith("{"):
        rejected = json.loads(errors[0]["failed_generation"])
        return Expected(text_of(parts), [(rejected["name"], rejected["arguments"])])
    if errors or not parts:
        return Expected(error=errors[0]["message"][:40] if errors else "base URL")
    return Expected(text_of(parts), calls_of(parts))


def text_of(parts: list[Json]) -> str:
    text = ""
    for content in (part.get("content") or "" for part in parts):
        blocks = content if isinstance(content, list) else [{"text": content}]
        text += "".join(block.get("text", "") for block in blocks)
    return (text.partition("</think>")[2] if text.lstrip().startswith("<think>") else text).strip()


def calls_of(parts: list[Json]) -> Calls:
    found: dict[int, Json] = defaultdict(lambda: {"name": "", "arguments": ""})
    for part in parts:
        for place, call in enumerate(part.get("tool_calls") or []):
            whole = found[call.get("index", place) if len(parts) > 1 else place]
            for key in whole:
                whole[key] += call["function"].get(key) or ""
    return [(call["name"], json.loads(call["arguments"] or "{}") or {}) for call in found.values()]


def echoed(exchange: Json, following: Json) -> Calls | None:
    """The calls as the recording client read them, if its next request went on from this one."""
    before, after = ((each["request"] or {}).get("messages") for each in (exchange, following))
    if exchange["cassette"] != following["cassette"] or not before or not after:
        return None
    if after[: len(before)] != before or len(after) == len(before):
        return None
    return calls_of([after[len(before)]]) or None


async def surestep(url: str, streamed: bool, expected: Expected) -> str:
    models = Models("openai:recorded", Settings(OPENAI_BASE_URL=url), ModelOptions(retries=0))
    shown: list[str] = []
    try:
        reply = await models.chat("decide", PROMPT, on_text=shown.append if streamed else None)
    except ModelError as error:
        clear = str(error).isprintable() and expected.error and expected.error in str(error)
        return "clear error" if clear else "wrong"
    ids = {call.id for call in reply.calls if call.id and not call.broken}
    got = Expected(reply.text, [(call.tool, call.args) for call in reply.calls])
    right = got == expected and len(ids) == len(reply.calls)
    return "right" if right and (not streamed or "".join(shown) == reply.text) else "wrong"


async def peer(url: str, streamed: bool, expected: Expected) -> str:
    from langchain_openai import ChatOpenAI

    warnings.filterwarnings("ignore", "Pydantic serializer")
    model = ChatOpenAI(model="recorded", base_url=url, api_key="none", max_retries=0)
    try:
        reply = await model.ainvoke(PROMPT, stream=streamed)
    except Exception:
        return "error" if expected.error else "wrong"
    calls = [(call["name"], call["args"]) for call in reply.tool_calls if call["id"]]
    return "right" if calls == expected.calls and not expected.error else "wrong"


async def main() -> int:
    exchanges = rows("provider-replies/exchanges.jsonl.gz")
    expected = [expect(exchange) for exchange in exchanges]
    echoes = map(echoed, exchanges, exchanges[1:])
    agreed = [echo == mine.calls for echo, mine in zip(echoes, expected, strict=False) if echo]
    print(f"{len(exchanges)} exchanges, {sum(len(each.calls) for each in expected)} calls")
    print(f"The recording client's reading agrees in {sum(agreed)} of {len(agreed)}")

    scores: dict[str, Counter[str]] = defaultdict(Counter)
    with Endpoint(lambda _: Raw(exchange["body"], exchange["status"])) as endpoint:
        for exchange, wanted in zip(exchanges, expected, strict=True):
            for client in (surestep, peer) if "--peer" in sys.argv else (surestep,):
                verdict = await client(endpoint.url, isinstance(exchange["body"], str), wanted)
                scores[client.__name__][verdict] += 1
                if verdict == "wrong":
                    print(f"  {client.__name__} is wrong on {exchange['cassette']}")
    for name, score in scores.items():
        print(f"{name}: " + ", ".join(f"{count} {verdict}" for verdict, count in score.items()))
    return int(bool(scores["surestep"]["wrong"]) or not all(agreed))


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
