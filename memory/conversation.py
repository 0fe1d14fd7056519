"""The state's messages as turns, held against the journal.

A message that the journal holds is shown as the journal has it. Any other is shown as it is given,
and is free text.
"""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

from langchain_core.messages import BaseMessage

from surestep.memory.history import OWN_ID, History
from surestep.memory.turns import Turn
from surestep.state.events import Folded

REFUSAL_ID = f"{OWN_ID}refusal-"
"""Starts the id of the reply to input that was not taken."""
WAITING_ID = f"{OWN_ID}waiting"
"""The id of the message under which a chat client shows a request. No model reads it."""


class Conversation:
    def __init__(self, history: History, messages: Sequence[BaseMessage]) -> None:
        self._history = history
        self._branch = history.branch()
        self.unseen: list[tuple[str, BaseMessage]] = []
        """The given messages that the journal has not seen yet, each with its fingerprint."""
        known = history.known_start(messages)
        groups = _with_their_results(messages[len(known.contents) :])
        if any(group[0].type == "tool" for group in groups):  # Its call may be among the known.
            known, groups = history.known_start(()), _with_their_results(messages)
        self.held: list[Turn] = list(known.turns)
        """The turns of the messages, without the notes between them."""
        for group in groups:
            if str(group[0].id).startswith(REFUSAL_ID):
                self._drop_unseen()
                continue
            if (turn := self._turn(group)) not in self.held[-1:]:
                self.held.append(turn)
            is_next = list(messages[(count := len(known.contents)) : count + len(group)]) == group
            if is_next and not turn.given and group is not groups[-1]:  # That may still grow.
                history.add_known(group, turn)

    @cached_property
    def turns(self) -> list[Turn]:
        """With each note after the last turn that the journal had when the note was made."""
        notes = [note for note in reversed(self._history.notes) if not self._counts(note.until)]
        keys = {turn.key for turn in self.held} if notes else ()
        notes = [note for note in notes if note.after in keys and self._counts(note.position)]
        earliest = list(accumulate([turn.position for turn in reversed(self.held)], min))[::-1]
        turns = list(self.held)
        for note in notes:
            turns.insert(bisect_right(earliest, note.position), note)
        return [turn for turn in turns if not turn.is_empty]

    @cached_property
    def goal(self) -> int:
        """The place of the latest user's message."""
        return next((n for n in reversed(range(len(self.turns))) if self.turns[n].is_users), 0)

    @cached_property
    def folded(self) -> Folded:
        """The last fold, with its places among these turns. One whose turns are gone is void."""
        folded = self._fold[0]
        if (start := self._place(folded.first)) is None:
            return Folded(limit=folded.limit)
        summarized = max(start - folded.start + folded.summarized, 0)
        return folded.model_copy(update={"start": start, "summarized": summarized})

    @property
    def goal_at_fold(self) -> int:
        """The place of the message that the window keeps from before its start."""
        return self._place(self._fold[1].key) or 0

    @property
    def today(self) -> str:
        """The date at the top of the prompt. Until the next fold, a later one is a note."""
        return self._fold[1].today

    @cached_property
    def _fold(self) -> tuple[Folded, Turn]:
        folds = (fold[1:] for fold in reversed(self._history.folds) if self._counts(fold[0]))
        return next(folds, (Folded(), self._history.turns[0]))

    def _place(self, key: str) -> int | None:
        places = (place for place, turn in enumerate(self.turns) if turn.key == key)
        return next(places, None) if key else None

    def _counts(self, position: int | None) -> bool:
        return position is not None and any(position in span for span in self._branch)

    def _turn(self, messages: list[BaseMessage]) -> Turn:
        history = self._history
        found = list(map(history.find, messages))
        if found[0] and all(found):
            return found[0][1]
        given = [
            (history.fingerprint(m), m) for m, at in zip(messages, found, strict=True) if not at
        ]
        self.unseen += [(key, message) for key, message in given if key not in history.seen]
        position = max(history.seen.get(key, self._branch[-1].stop) for key, _ in given)
        return Turn(str(messages[0].id), position, given=messages)

    def _drop_unseen(self) -> None:
        while self.held and self.held[-1].position >= self._branch[-1].stop:
            gone = {message.id for message in self.held.pop().given}
            self.unseen = [pair for pair in self.unseen if pair[1].id not in gone]


def _with_their_results(messages: Sequence[BaseMessage]) -> list[list[BaseMessage]]:
    groups: list[list[BaseMessage]] = []
    callers: dict[str | None, list[BaseMessage]] = {}
    for message in messages:
        if (fields := vars(message))["id"] == WAITING_ID:
            continue
        if message.type == "tool" and fields["tool_call_id"] in callers:
            callers[fields["tool_call_id"]].append(message)
            continue
        groups.append([message])
        for call in fields.get("tool_calls", ()):
            callers[call["id"]] = groups[-1]
    return groups
