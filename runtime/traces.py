"""Masks what LangSmith is sent of a graph's runs, whoever calls the graph."""

import asyncio
from typing import Any

from langchain_core.callbacks import AsyncCallbackManager, BaseCallbackHandler
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tracers import LangChainTracer

from surestep.state import marks
from surestep.state.mask import Mask, plain
from surestep.storage import journal
from surestep.storage.database import Database

_MASKED = ("name", "inputs", "outputs", "error", "extra", "events", "tags", "serialized")


async def masking(
    config: RunnableConfig | None, database: Database, learner: marks.Learner
) -> RunnableConfig | None:
    """The config with each tracer masked. LangChain adds its own only where there is none."""
    given = (config or {}).get("callbacks") or ensure_config().get("callbacks")
    manager = AsyncCallbackManager.configure(given)
    tracers = [each for each in manager.handlers if isinstance(each, LangChainTracer)]
    if all(isinstance(tracer.client, _Client) for tracer in tracers):
        return config
    mask = await asyncio.to_thread(lambda: database.mask)
    if thread_id := ensure_config(config).get("configurable", {}).get("thread_id"):
        # Its state is traced before any node holds it.
        learner.learn(await database.aread(journal.events_of, str(thread_id), marks.KINDS))
    twins: dict[int, BaseCallbackHandler] = {}
    for tracer in tracers:
        twins[id(tracer)] = twin = tracer.copy_with_metadata_defaults()
        twin.client = _Client(tracer.client, mask, learner)  # type: ignore[assignment]
    for handlers in (manager.handlers, manager.inheritable_handlers):
        handlers[:] = [twins.get(id(each), each) for each in handlers]
    return {**(config or {}), "callbacks": manager}


class _Client:
    """In front of the user's client, which keeps its endpoint, its queue and its own hiding."""

    def __init__(self, client: Any, mask: Mask, learner: marks.Learner) -> None:
        self._client, self._mask, self._learner = client, mask, learner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    def __deepcopy__(self, _: Any) -> "_Client":
        return self

    def create_run(self, **run: Any) -> None:
        self._client.create_run(**self._masked(run))

    def update_run(self, **run: Any) -> None:
        self._client.update_run(**self._masked(run))

    def _masked(self, run: dict[str, Any]) -> dict[str, Any]:
        parts = [name for name in _MASKED if run.get(name)]
        data = plain([run[name] for name in parts])
        mask = self._mask.knowing(self._learner.notice(data))
        return run | dict(zip(parts, mask(data), strict=True))
