"""The console on the server: the server's tokens open it, and the server's queue does its work."""

import asyncio
import uuid

from starlette.applications import Starlette
from starlette.requests import Request

from surestep.server.console import Identity, Job, console_app
from surestep.server.guard import person_of
from surestep.server.service import Service
from surestep.server.settings import Person


def console(service: Service) -> Starlette:
    names = {runner: name for name, runner in service.runners.items()}
    in_process: set[asyncio.Task[object]] = set()

    def identify(request: Request) -> Identity | None:
        if person := person_of(request, service.settings):
            return Identity(
                user=person.name,
                may_approve=person.may_approve,
                roles=person.roles,
                tenant=person.tenant,
            )
        return None

    async def launch(job: Job) -> None:
        if job.user is None:  # A script's thread. Aegra takes no run without a user.
            in_process.add(task := asyncio.create_task(job.runner.aresume(job.thread_id)))
            task.add_done_callback(in_process.discard)
            return
        person = Person(name=job.user, roles=job.roles, tenant=job.tenant)
        given, once = {"goal": job.goal}, uuid.uuid4().hex
        await service.start(names[job.runner], person, given, once=once, thread=job.thread_id)

    return console_app(service.runners, identify, launch=launch)
