"""What a node asks of a recording when its run is a replay. See `evals/replay.py`."""

from typing import Protocol

from surestep.state.calls import Reply
from surestep.state.events import Halted, Recalled
from surestep.state.flow import Stepped
from surestep.state.memories import Memory
from surestep.state.record import CallState
from surestep.tools.contract import Hook, Tool

OFF_THE_RECORD = Halted(rule="replay", reason="The recording has nothing for what came next.")


class Recording(Protocol):
    """It stands in for all that a run learns from outside. Workers have threads of their own."""

    live: bool
    """Models are really called."""

    async def reply(self, thread_id: str, role: str, purpose: str) -> Reply: ...

    def perform(self, thread_id: str, tool: Tool, state: CallState) -> Hook: ...

    def recalled(self, thread_id: str) -> list[Recalled]: ...

    def remembers(self, thread_id: str) -> bool:
        """Whether the model was offered `remember`."""

    def recipe(self, thread_id: str) -> Memory | None: ...

    def cached(self, thread_id: str, turn: int) -> Reply | None: ...

    def failed_checks(self, thread_id: str, judgement: int) -> dict[str, str]: ...

    def step(self, name: str) -> Stepped:
        """How the next try at a workflow's function ended."""
