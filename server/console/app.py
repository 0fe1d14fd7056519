"""The console as an ASGI application, and what every request to it passes first."""

import asyncio
import inspect
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any
from urllib.parse import unquote

from pydantic import ValidationError, validate_call
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from surestep.explain.language import speaking, t
from surestep.explain.reasons import retold
from surestep.runtime.runner import Runner
from surestep.server.bodies import read_body
from surestep.server.console import (
    inbox,
    memory,
    reviews,
    run_list,
    run_page,
    runs,
    timeline,
    undoing,
)
from surestep.server.console.backend import Backend, Identity, Launch, WhyFailed, fit_to_show
from surestep.state import limits
from surestep.state.base import clean, depth, problems
from surestep.state.errors import SurestepError, ThreadBusy, UsageError
from surestep.storage.database import Database

log = logging.getLogger("surestep")
Identify = Callable[[Request], Identity | None]
QUERY_BYTES = 8_000
READS: list[Callable[..., Any]] = [runs.me, inbox.inbox, run_list.runs, runs.metrics]
READS += [run_list.waiting, memory.memories, memory.memory_owners, memory.memory_versions]
READS += [run_page.run, run_page.point, timeline.span, reviews.own_note, reviews.case]
CHANGES: list[Callable[..., Any]] = [inbox.decide, runs.start, runs.resume, runs.stop]
CHANGES += [runs.reply, undoing.undo, reviews.rate, memory.review, memory.forget, memory.restore]
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def console_app(
    agents: Mapping[str, Runner],
    identify: Identify,
    *,
    launch: Launch | None = None,
    database: Database | None = None,
    load: Callable[[str], Runner] | None = None,
    why_failed: WhyFailed | None = None,
) -> Starlette:
    """It can be mounted at any path. All data is under `api/`, and the rest is the empty page.

    Args:
        agents: By name. They share one database.
        identify: Who sent a request, or `None` to refuse it. The page sends the token that it was
            given as `Authorization: Bearer TOKEN`. The page itself must be served without one.
        launch: Hands a `Job` to a server's queue. By default, or if this returns
            `NotImplemented`, it runs in this process.
        database: By default the agents'.
        load: Finds the agent of a thread that none of `agents` ran, from its source.
        why_failed: Says why the last job that `launch` took for a thread failed, if it did.
    """
    database = database or next((agent.setup.database for agent in agents.values()), None)
    if database is None or any(a.setup.database.url != database.url for a in agents.values()):
        raise UsageError("The console needs one database, which all of its agents use.")
    backend = Backend(database, agents, load, launch, why_failed)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        yield
        await backend.close()

    api = [
        Route(f"/api/{work.__name__}", _endpoint(backend, identify, work), methods=[method])
        for method, works in (("GET", READS), ("POST", CHANGES))
        for work in works
    ]
    return Starlette(routes=[*api, *_files()], lifespan=lifespan)


def _endpoint(
    backend: Backend, identify: Identify, work: Callable[..., Any]
) -> Callable[[Request], Awaitable[Response]]:
    """Calls `work(backend, who, **fields)`, with the fields checked against its annotations."""
    checked = validate_call(config={"arbitrary_types_allowed": True})(work)

    async def endpoint(request: Request) -> Response:
        with speaking(request.headers.get("accept-language", "")):
            return await answer(request)

    async def answer(request: Request) -> Response:
        try:
            _require_same_origin(request)
            if (who := identify(request)) is None:
                raise HTTPException(401, "The token is missing or not known.")
            _require_same_person(request, who)
            fields = await _fields(request)
            if inspect.iscoroutinefunction(work):
                return _reply(await checked(backend, who, **fields))
            return await asyncio.to_thread(lambda: _reply(checked(backend, who, **fields)))
        except HTTPException as error:
            return _reply({"message": t(error.detail)}, error.status_code)
        except ValidationError as error:
            return _reply({"message": f"Bad request: {problems(error)}."}, 422)
        except (UsageError, ThreadBusy) as error:
            status = 409 if isinstance(error, ThreadBusy) else 422
            said = retold(t(str(error)))
            return _reply({"message": said} | getattr(error, "details", {}), status)
        except ClientDisconnect:
            return Response(status_code=400)
        except Exception as error:
            is_ours = isinstance(error, SurestepError)
            log.warning("The console's %s failed: %s", work.__name__, error, exc_info=not is_ours)
            return _reply({"message": t(fit_to_show(error))}, 503 if is_ours else 500)

    return endpoint


def _require_same_origin(request: Request) -> None:
    """No other page can know the token. This holds even if `identify` goes by a cookie."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    own = origin is None or origin.partition("://")[2] == request.headers.get("host")
    if not (site in ("same-origin", "none") if site else own):
        raise HTTPException(403, "Requests from other sites are refused.")


def _require_same_person(request: Request, who: Identity) -> None:
    """A page says whose name it shows, and acts for nobody else, whatever `identify` goes by."""
    shown = request.headers.get("surestep-shown-as")
    if shown and [*map(unquote, shown.split("/"))] != [who.tenant or "", who.user]:
        raise HTTPException(401, "Someone else has signed in since this page was opened.")


async def _fields(request: Request) -> dict[str, Any]:
    if request.method != "POST":
        if len(request.scope["query_string"]) > QUERY_BYTES:
            raise HTTPException(414, f"A query may have {QUERY_BYTES:,} bytes at most.")
        return {name: text.replace("\0", "") for name, text in request.query_params.items()}
    if request.headers.get("content-type", "").partition(";")[0] != "application/json":
        raise HTTPException(415, "Send application/json.")
    body = await read_body(request)
    try:
        fields = json.loads(clean(json.dumps(json.loads(body), ensure_ascii=False)))
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or depth(fields, limits.NESTING) > limits.NESTING:
        raise HTTPException(422, f"Send a JSON object that nests {limits.NESTING} levels at most.")
    return fields


def _reply(value: Any, status: int = 200) -> Response:
    body = to_json(value, fallback=str, inf_nan_mode="null")
    return Response(body, status, _HEADERS, "application/json")


def _files() -> list[Route]:
    def served(body: bytes, kind: str) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            return Response(body, headers=_HEADERS, media_type=kind)

        return endpoint

    return [
        Route(
            "/" if path == "/static/index.html" else path, served(file.read_bytes(), _TYPES[ending])
        )
        for path, file in _walk("", files(__package__) / "static")
        if (ending := file.name.rpartition(".")[2]) in _TYPES
    ]


def _walk(above: str, folder: Traversable) -> Iterator[tuple[str, Traversable]]:
    path = f"{above}/{folder.name}"
    for file in folder.iterdir():
        yield from _walk(path, file) if file.is_dir() else [(f"{path}/{file.name}", file)]
