"""A team's workers and limits, and the messages between them."""

from dataclasses import dataclass

from surestep.nodes.delegation import Worker
from surestep.nodes.hosting.context import Context
from surestep.state import events as e
from surestep.state.messages import Message, Sent
from surestep.state.record import Record

SUMMARY_CHARS = 1_500
RESULTS = "task-"
"""The start of the workspace's keys for tasks' results, which only the team itself writes."""


@dataclass(frozen=True)
class Crew:
    workers: dict[str, Worker]
    skills: dict[str, str]
    deadline: float | None
    questions: int
    at_once: int

    def menu(self, but: str = "") -> str:
        return "\n".join(f"{name}: {skills}" for name, skills in self.skills.items() if name != but)


class Mail:
    """A view of a record: the messages of its latest run, oldest first."""

    def __init__(self) -> None:
        self.messages: dict[str, Message] = {}

    def apply(self, event: e.Event, record: Record) -> None:
        if isinstance(event, e.Started):
            self.messages = {}
        elif isinstance(event, Sent):
            self.messages[event.message.id] = event.message


def sent(ctx: Context, *types: str, task: int | None = None) -> list[Message]:
    messages = ctx.record.view(Mail).messages.values()
    return [m for m in messages if m.type in types and task in (None, m.task)]


def send(ctx: Context, message: Message) -> Message:
    """Once only, however often the work that sends it is taken up again."""
    known = ctx.record.view(Mail).messages.get(message.id)
    if known is None:
        ctx.add(Sent(message=message))
    return known or message


def reply_to(message: Message, type: str, text: str, **more: object) -> Message:
    about = {"id": f"{message.id}.{type}", "type": type, "task": message.task, "instruction": text}
    back = {"sender": message.receiver, "receiver": message.sender}
    return Message.model_validate(about | back | more)
