"""How much of each result the model was shown."""

from collections.abc import Iterator
from typing import Any

from surestep.state import events as e
from surestep.state.calls import SAMPLED
from surestep.state.record import Record
from surestep.tools.values import text
from surestep.tools.values.arguments import parsed


class Shown:
    """A view of a record. Code, such as a workflow's, sees every result whole."""

    def __init__(self) -> None:
        self.excerpts: dict[str, Any] = {}
        """By call: the sample or the shorter form that stood in for its result."""
        self._forms: dict[str, Any] = {}
        self._keys: dict[str, frozenset[text.Key]] = {}
        self._unsent: set[str] = set()

    def apply(self, event: e.Event, record: Record) -> None:
        match event:
            case e.Answered(result=result) if not result.error:
                self._unsent.add(event.call)
                self.add(event.call, result.data, None if record.run.by_code else result.shown)
            case e.ModelCalled(role="decide"):
                for message in event.added:
                    self._sent(message.get("tool_call_id", ""), str(message["content"]))
            case e.Proposed(reply=reply):  # A reference hands a value over unread, but unaltered.
                for call in (call for call in reply.calls if call.written):
                    given = [v for k, v in call.args.items() if v != (call.written or {}).get(k)]
                    self.add(f"{call.id}:references", given)

    def add(self, call: str, data: Any, excerpt: Any = None) -> None:
        if excerpt is not None:
            self.excerpts[call] = excerpt
        self._forms[call] = self.excerpts.get(call, data)
        self._keys.pop(call, None)

    def hides(self, call: str, key: text.Key) -> bool:
        """Whether a value of this call's result was left out of it, and shown nowhere else."""
        return call in self.excerpts and not any(
            key in self._keys_in(each) for each in (call, *self._forms)
        )

    def _sent(self, call: str, content: str) -> None:
        """The first prompt that holds a result settles it. Later ones only hold less."""
        if call in self._unsent and SAMPLED in content:
            self.add(call, None, content)
        self._unsent.discard(call)

    def _keys_in(self, call: str) -> frozenset[text.Key]:
        if call not in self._keys:
            self._keys[call] = frozenset(_keys(self._forms[call]))
        return self._keys[call]


def _keys(value: Any) -> Iterator[text.Key]:
    value = parsed(value)
    if isinstance(value, dict | list | tuple):
        for part in value.items() if isinstance(value, dict) else value:
            yield from _keys(part)
    elif value is not None:
        yield from text.keys(text.fold(str(value)))
