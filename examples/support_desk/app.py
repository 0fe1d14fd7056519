"""The support desk inside FastAPI, for a browser that speaks AG-UI.

From this folder: uvicorn app:app
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

import people
from ag_ui.core import RunAgentInput, RunErrorEvent
from ag_ui.encoder import EventEncoder
from ag_ui_langgraph import LangGraphAgent
from fastapi import FastAPI, Header, HTTPException
from fastapi.responses import FileResponse, StreamingResponse
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph_sdk import Auth
from support import DATABASE, agent

running: set[asyncio.Task[None]] = set()


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with AsyncSqliteSaver.from_conn_string(str(DATABASE.with_name("chats.db"))) as saver:
        app.state.graph = agent.graph.copy({"checkpointer": saver})
        yield
        await asyncio.gather(*running)


app = FastAPI(lifespan=lifespan)


@app.get("/")
def page() -> FileResponse:
    return FileResponse(Path(__file__).with_name("index.html"))


@app.post("/chat")
async def chat(
    given: RunAgentInput, authorization: Annotated[str, Header()] = ""
) -> StreamingResponse:
    try:
        person = people.signed_in(authorization)
    except Auth.exceptions.HTTPException as error:
        raise HTTPException(401, error.detail) from None
    # The adapter shows a thread to whoever names it, so its id says whose it is.
    own = f"{person.tenant}." if person.permissions else f"{person.tenant}.{person.identity}."
    if not given.thread_id.startswith(own):
        raise HTTPException(403, f"The ids of your threads start with {own}")
    config = {"configurable": {"langgraph_auth_user": person}}
    adapter = LangGraphAgent(
        name="support",
        graph=app.state.graph,
        config=config,
        emit_raw_events=False,
        emit_interrupt_outcome=True,
    )
    return StreamingResponse(detached(adapter, given), media_type="text/event-stream")


async def detached(adapter: LangGraphAgent, given: RunAgentInput) -> AsyncIterator[str]:
    """Streams a run that is a task of its own, so that it goes on if the client disconnects."""
    events, encoder = asyncio.Queue[str](), EventEncoder()

    async def run() -> None:
        try:
            async for event in adapter.run(given):
                events.put_nowait(encoder.encode(event))
        except Exception:
            events.put_nowait(encoder.encode(RunErrorEvent(message="The desk is not available.")))
            raise
        finally:
            events.put_nowait("")

    running.add(task := asyncio.create_task(run()))
    task.add_done_callback(running.discard)
    while event := await events.get():
        yield event
