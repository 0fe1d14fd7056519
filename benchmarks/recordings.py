"""Plays a recorded conversation again: a model that gives its decisions, tools its results."""

import json
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from data import DATA, rows
from langchain_core.messages import AIMessage, BaseMessage
from scripts import Json, Spec, calling, sent_back

from surestep import ToolError

ENDED = "The recording ends here."


class Recording(NamedTuple):
    id: str
    success: bool
    policy: str
    messages: list[Json]
    specs: list[Spec]


class Turn(NamedTuple):
    text: str
    calls: list[Json]
    """Each with its `name`, its `arguments` and the `result` message that it got."""


def recordings() -> list[Recording]:
    """Those in which the model answered the user at all."""
    runs = rows("transcripts/runs.jsonl.gz")
    menus = json.loads((DATA / "transcripts" / "tools.json").read_text(encoding="utf-8"))
    specs = {domain: [Spec(**spec) for spec in menu] for domain, menu in menus.items()}
    return [
        Recording(run["id"], run["success"], run["policy"], run["messages"], specs[run["domain"]])
        for run in runs
        if any(turns for _, turns in exchanges(run["messages"]))
    ]


class Replay:
    """Give `decide` to a scripted model and `serve` to the tools, then send each of `messages`."""

    def __init__(self, recording: Recording) -> None:
        self._exchanges = exchanges(recording.messages)
        self._turns: deque[Turn] = deque()
        self._turn = Turn(ENDED, [])
        self.insisted: list[Json] = []
        """The calls that were proposed a second time, having been sent back."""
        self.cut_short = False
        """A run ended before its recorded turns did."""

    def messages(self) -> Iterator[str]:
        """The user's messages that were answered."""
        for message, turns in self._exchanges:
            if turns:
                self._turns, self._turn = deque(turns), Turn(ENDED, [])
                yield message
                self.cut_short |= bool(self._turns)

    def decide(self, messages: list[BaseMessage]) -> AIMessage:
        """The next recorded turn. The recording cannot be corrected, so it insists once."""
        back = sent_back(messages, self._turn.calls)
        if again := [call for call in back if not any(call is c for c in self.insisted)]:
            self.insisted += again
            self._turn = Turn("", again)
        elif self._turns:
            self._turn = self._turns.popleft()
        elif self._turn.calls:
            self._turn = Turn(ENDED, [])
        return calling(self._turn.calls, self._turn.text)

    def serve(self, name: str) -> Callable[..., Any]:
        def recorded(**args: Any) -> str:
            alike = (c for c in self._turn.calls if (c["name"], c["arguments"]) == (name, args))
            result = next(alike, {}).get("result") or {"content": f"Error: {ENDED}", "error": True}
            if result["error"] or result["content"].startswith("Error"):
                raise ToolError(result["content"].removeprefix("Error: "))
            return str(result["content"])

        return recorded


def exchanges(messages: list[Json]) -> list[tuple[str, list[Turn]]]:
    found: list[tuple[str, list[Turn]]] = []
    unanswered: deque[Json] = deque()
    for message in messages:
        if message["role"] == "user":
            found.append((message["content"].strip() or "(nothing)", []))
        elif message["role"] == "tool":
            unanswered.popleft()["result"] = message
        elif found:
            unanswered = deque(map(dict, message.get("tool_calls") or ()))
            found[-1][1].append(Turn(message["content"] or "", list(unanswered)))
    return found
