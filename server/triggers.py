"""`triggers.yaml`: which event starts which run, and which finished runs become events."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from surestep.runtime.runner import Runner
from surestep.runtime.workflow import Workflow
from surestep.server.events import Event, Name
from surestep.server.settings import ServerSettings
from surestep.state.base import Frozen, as_usage_error, to_json
from surestep.state.documents import load_document
from surestep.state.errors import UsageError
from surestep.state.events import TriggerInput
from surestep.state.goal import Goal
from surestep.state.owners import Owner

FILE = Path("triggers.yaml")


class Trigger(Frozen):
    event: Name
    agent: str
    """A name in `langgraph.json`."""
    user: str
    """A name among the tokens. The run is this user's, with this user's roles."""
    tenant: Name | None = None
    """The user's. Only that tenant's events are taken."""
    goal: str | dict[str, Any] | None = None
    """For an agent or a team. A workflow takes its input from the event's data."""

    @property
    def owner(self) -> Owner:
        return Owner(self.tenant, self.user)

    def start(self, event: Event, runner: Runner) -> tuple[dict[str, Any], TriggerInput]:
        """The run's input. Raises `UsageError` for data that a workflow cannot take."""
        shown = to_json({"type": event.type, "data": event.data})
        if self.goal is not None:
            return {"goal": self.goal}, TriggerInput(event=shown)
        given = event.data
        if isinstance(given, dict) and isinstance(runner, Workflow):
            given = {name: given[name] for name in runner.inputs if name in given}
        runner.check(given)
        return {"goal": given}, TriggerInput(event=shown, is_input=True)


class Triggers(Frozen):
    triggers: tuple[Trigger, ...] = ()
    publish: dict[str, Name] = {}
    """By agent, the type of event that each of its runs becomes when it is done."""

    @classmethod
    def load(cls, runners: Mapping[str, Runner], settings: ServerSettings) -> Self:
        if not FILE.exists():
            return cls()
        with as_usage_error(str(FILE)):
            found = cls.model_validate(load_document(FILE) or {})
        for name in (*found.publish, *(trigger.agent for trigger in found.triggers)):
            if name not in runners:
                raise UsageError(f"{FILE} names {name}, not one of: {', '.join(runners)}.")
        places = [(trigger.event, trigger.agent, trigger.owner) for trigger in found.triggers]
        for number, trigger in enumerate(found.triggers, 1):
            try:
                if places.index(places[number - 1]) < number - 1:
                    raise UsageError("An earlier one has the same event, agent and user.")
                _check(trigger, runners[trigger.agent], settings)
            except UsageError as error:
                raise UsageError(f"{FILE}, trigger {number}: {error}") from None
        return found


def _check(trigger: Trigger, runner: Runner, settings: ServerSettings) -> None:
    if not settings.named(trigger.owner):
        of = f" of {trigger.tenant}" if trigger.tenant else ""
        raise UsageError(f"{trigger.user}{of} is not among SURESTEP_TOKENS.")
    if isinstance(runner, Workflow):
        if trigger.goal is not None:
            raise UsageError("A workflow takes the event's data, and no goal.")
    elif trigger.goal is None:
        raise UsageError("It needs a goal, which says what to do about the event.")
    elif (goal := Goal.parse(trigger.goal)).checks or isinstance(goal.output, str):
        raise UsageError("Its goal cannot name Python code. Give output as a JSON schema.")
    else:
        runner.check(goal)
