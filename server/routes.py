"""The routes that Surestep adds to the LangGraph API, and the console among them."""

import uuid
from typing import Any

from aegra_api.core import orm
from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, Gauge, generate_latest
from pydantic import ValidationError
from sqlalchemy import Connection, func, select
from standardwebhooks import Webhook, WebhookVerificationError
from starlette.applications import Starlette

from surestep.explain.search import find_requests
from surestep.memory.conversation import REFUSAL_ID
from surestep.server.console import Identity, Job, console_app
from surestep.server.console.backend import Setback
from surestep.server.console.run_list import LARGEST_PAGE
from surestep.server.events import Event
from surestep.server.guard import WEBHOOK, person_of
from surestep.server.service import Service
from surestep.server.settings import Person
from surestep.state.base import problems
from surestep.state.errors import UsageError
from surestep.state.owners import Owner
from surestep.state.search import Search
from surestep.storage import search, tables

_SECRET_BYTES = 24
_THREADS = Gauge("surestep_threads", "Threads, by the status of their latest run.", ["status"])
_WAITING = Gauge("surestep_requests_waiting", "Requests that wait for a person.")


def routes(service: Service) -> APIRouter:
    router, webhook = APIRouter(), _webhook(service)

    @router.get("/requests")
    def waiting(request: Request) -> list[dict[str, Any]]:
        """The requests that wait: their tenant's for an approver, and anyone else's own.

        The query has the fields of a `Search`. A page after the last is empty.
        """
        person = person_of(request, service.settings)
        assert person
        try:
            asked = Search.model_validate({**request.query_params, "size": LARGEST_PAGE})
        except ValidationError as error:
            raise HTTPException(422, f"Bad search: {problems(error)}.") from None
        found = find_requests(service.database, person.sees, asked, patience=None)
        return [
            each.model_dump(mode="json")
            | {"choices": each.choices, "agent": service.agent_at(at.agent), "user": at.owner}
            for each, at in (found.items if found.page == asked.page else ())
        ]

    @router.post(WEBHOOK, status_code=202)
    async def event(request: Request) -> dict[str, list[str]]:
        """Takes an event that is signed as Standard Webhooks describes."""
        if not webhook:
            raise HTTPException(401, "No events are taken: SURESTEP_WEBHOOK_SECRET is not set.")
        try:
            webhook.verify(await request.body(), dict(request.headers), json_parse=False)
        except (WebhookVerificationError, ValueError) as error:
            raise HTTPException(401, f"The signature does not hold: {error}.") from None
        try:
            body = await request.json()
            given = {name: body[name] for name in ("type", "data", "tenant") if name in body}
        except (ValueError, TypeError, RecursionError):
            raise HTTPException(422, 'Send JSON such as {"type": "a.b", "data": {}}.') from None
        try:
            taken = Event.parse(given | {"id": request.headers["webhook-id"]})
            return {"threads": await service.deliver(taken)}
        except UsageError as error:
            raise HTTPException(422, str(error)) from None

    @router.get("/metrics")
    def metrics(request: Request) -> Response:
        """For Prometheus. Surestep's own figures are the same on every instance."""
        if (person := person_of(request, service.settings)) and person.tenant:
            raise HTTPException(403, "Metrics count all tenants, so they take a token with none.")
        service.database.read(_measure)
        return Response(generate_latest(REGISTRY), media_type=CONTENT_TYPE_LATEST)

    return router


def _webhook(service: Service) -> Webhook | None:
    if not (secret := service.settings.webhook_secret):
        return None
    text = secret.get_secret_value()
    try:
        if len(text.removeprefix("whsec_")) >= _SECRET_BYTES * 4 // 3:
            return Webhook(text)
    except ValueError:
        pass
    how = "such as `openssl rand -base64 32` prints"
    raise UsageError(f"SURESTEP_WEBHOOK_SECRET must be {_SECRET_BYTES} bytes in base64, {how}.")


def _measure(connection: Connection) -> None:
    status = tables.threads.c.status
    counts = dict(connection.execute(select(status, func.count()).group_by(status)).tuples().all())
    for name in ("running", "paused", "done", "stopped", "failed"):
        _THREADS.labels(name).set(counts.get(name, 0))
    _WAITING.set(search.count_waiting(connection, None))


def console(service: Service) -> Starlette:
    names = {runner: name for name, runner in service.runners.items()}

    def identify(request: Request) -> Identity | None:
        if person := person_of(request, service.settings):
            return Identity(
                user=person.name,
                may_approve=person.may_approve,
                roles=person.roles,
                tenant=person.tenant,
            )
        return None

    async def launch(job: Job) -> object:
        if job.user is None:  # A script's thread. Aegra takes no run without a user.
            return NotImplemented
        person = Person(name=job.user, roles=job.roles, tenant=job.tenant)
        given, once = {"goal": job.goal}, uuid.uuid4().hex
        return await service.start(
            names[job.runner],
            person,
            given,
            once=once,
            thread=job.thread_id,
            if_idle=job.goal is None,
        )

    return console_app(service.runners, identify, launch=launch, why_failed=_why_failed)


async def _why_failed(thread_id: str) -> Setback | None:
    """The error of Aegra's last run on a thread, if that ended in one or was refused."""
    query = select(orm.Run).filter_by(thread_id=thread_id).order_by(orm.Run.created_at.desc())
    async with orm.get_session_maker()() as session:
        last = await session.scalar(query.limit(1))
    if not (why := last and (last.error_message or _refusal(last.output or {}))):
        return None
    return Setback(Owner.of_key(last.user_id), why, last.updated_at)


def _refusal(state: dict[str, Any]) -> str:
    """A graph that cannot go on, as when its context fails, ends well and says why in any chat."""
    ids = (str(message.get("id")) for message in state.get("messages", [])[-1:])
    return str(state.get("error") or "") if all(id.startswith(REFUSAL_ID) for id in ids) else ""
