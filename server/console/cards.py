"""Requests and batches as the cards that one person sees. Values are real, and sent as text."""

import asyncio
from collections.abc import Sequence
from typing import Any

from surestep.explain.language import t
from surestep.explain.outcomes import Fate
from surestep.explain.reasons import retold
from surestep.runtime.runner import Runner
from surestep.server.console.backend import Backend, Identity
from surestep.server.console.edit_form import form_for, form_for_answer, text_of
from surestep.server.console.tallies import Span, Tally, ends_of
from surestep.state.approvers import Approver, Grant
from surestep.state.base import as_number, shorten, to_json
from surestep.state.batches import Batch
from surestep.state.errors import UsageError
from surestep.state.requests import Choice, Outcome, Request
from surestep.storage.threads import ThreadRow

Card = dict[str, Any]
_CHANGES_CHARS = 300


class Cards:
    """Makes the cards of one answer, for which each agent is looked for once."""

    def __init__(self, backend: Backend, who: Identity) -> None:
        self.backend, self.who = backend, who
        self._runners: dict[str, tuple[Runner | None, str]] = {}
        self._waiting: dict[str, ThreadRow] = {}
        self._due: dict[str, ThreadRow] = {}
        """The threads of the cards so far whose decision has not been acted on."""

    def runner(self, thread: ThreadRow) -> tuple[Runner | None, str]:
        """A thread's agent, or else why it is not to be had."""
        if thread.agent not in self._runners:
            try:
                self._runners[thread.agent] = self.backend.runner(thread), ""
            except UsageError as error:
                self._runners[thread.agent] = None, t(str(error))
        return self._runners[thread.agent]

    async def standstills(self) -> list[tuple[str, str]]:
        """For the threads of the cards so far that cannot go on: why, and what to do."""
        found = {}
        for id, thread in (self._waiting | self._due).items():
            why = (await asyncio.to_thread(self.runner, thread))[1]
            found[id] = why or await self.backend.hindrance(thread)
            if not found[id] and id in self._due:
                found[id] = await self.backend.setback(self.who, id, thread)
        return [(id, why) for id, why in found.items() if why]

    def may_decide(self, request: Request, thread: ThreadRow) -> bool:
        own_question = request.is_for_the_user and thread.owner == self.who.user
        return self.who.may_approve or own_question

    def of_requests(self, found: Sequence[tuple[Request, ThreadRow]]) -> list[Card]:
        """A card for each, which has a `decision` and its `fate` if it no longer waits."""
        ends = self.backend.database.read(ends_of, [request for request, _ in found])
        return [self._card(request, thread, ends.get(request.id)) for request, thread in found]

    def of_batch(self, batch: Batch, thread: ThreadRow) -> Card:
        self._waiting[thread.id] = thread
        allowed = [self._choices(request, thread) for request in batch.requests]
        usual = next((r for r in batch.requests if r.id not in batch.outliers), batch.requests[0])
        return self._about(usual, thread) | {
            "id": batch.id,
            "span": batch.span,
            "requests": [request.id for request in batch.requests],
            "arguments": [{"name": k, "text": retold(v)} for k, v in batch.summary.items()],
            "outliers": {id: retold(why) for id, why in batch.outliers.items()},
            "waits_for": retold(usual.waits_for),
            "choices": [c for c in ("approve", "reject") if all(c in each for each in allowed)],
        }

    def tally(self, span: Span) -> Tally | None:
        tally = self.backend.tallies.of(span)
        if tally and tally["stages"]["due"]:
            self._due[span.thread.id] = span.thread
        return tally

    def _about(self, request: Request, thread: ThreadRow) -> Card:
        runner = self.runner(thread)[0]
        tool = runner and runner.setup.tools.get(request.tool or "")
        return request.model_dump(include={"id", "thread_id", "kind", "tool", "at", "expires"}) | {
            "why": _why(request),
            "preview": None if request.preview is None else text_of(request.preview),
            "tenant": thread.tenant,
            "user": thread.owner,
            "task": thread.task,
            "status": thread.status,
            "summary": tool.summary if tool else "",
        }

    def _card(self, request: Request, thread: ThreadRow, end: tuple[Outcome, Fate] | None) -> Card:
        card = self._about(request, thread) | {"arguments": _arguments(request, end)}
        card["edited_by"] = list(dict.fromkeys(request.edited_by))
        if not end or end[1].stage == "due":
            (self._due if end else self._waiting)[thread.id] = thread
        return card | (_ended(request, *end) if end else self._offered(request, thread))

    def _offered(self, request: Request, thread: ThreadRow) -> Card:
        """What this person may do about a request that waits."""
        runner, choices = self.runner(thread)[0], self._choices(request, thread)
        tool = runner and runner.setup.tools.get(request.tool or "")
        card: Card = {
            "choices": [choice for choice in choices if tool or choice != "edit"],
            "grants": "approve" in choices and not request.against(Grant(calls=1)),
            "waits_for": retold(request.waits_for),
            "approved_by": [each.name for each in request.approved_by],
            # The model tries again if it is told what is wrong with its plan or its answer.
            "revisable": "approve" in choices and not (request.tool or request.subject),
        }
        if refused := request.refused_edit:
            changes = ", ".join(f"{name} = {to_json(new)}" for name, new in refused.args.items())
            why, changes = retold(refused.why), shorten(changes, _CHANGES_CHARS)
            card["refused_edit"] = {"by": refused.by, "why": why, "changes": changes}
        if tool and "edit" in choices:
            form = form_for(tool.parameters.schema, request.args)
            card["form"] = form.shown()
            card["values"] = form.draft_of(request.args)
            card["refused_values"] = form.draft_of(refused.args if refused else {})
        elif request.form is not None:
            form = form_for_answer(request.form)
            card |= {"form": form.shown(), "values": form.draft_of(form.default)}
        return card

    def _choices(self, request: Request, thread: ThreadRow) -> list[Choice]:
        if not self.may_decide(request, thread):
            return []
        may_approve = request.may_be_approved_by(Approver(name=self.who.user, roles=self.who.roles))
        return [choice for choice in request.choices if may_approve or choice == "reject"]


def _why(request: Request) -> str:
    if request.question:  # Its fields are not spelt out, since the card has their form.
        return retold(request.question.text)
    return request.why if request.kind == "question" else retold(request.reasons)


def _ended(request: Request, outcome: Outcome, fate: Fate) -> Card:
    decision, message = outcome.decision, outcome.decision.message
    if request.form is not None and isinstance(decision.value, dict):
        message = form_for_answer(request.form).in_words(decision.value)
    said = {
        "type": outcome.lapsed or decision.type,
        "by": t("the ledger") if outcome.by == "the ledger" else outcome.by,
        "at": outcome.at,
        "message": retold(message) if outcome.lapsed else message,
        "grant": decision.grant,
    }
    return {"decision": said, "fate": fate.model_dump(exclude={"ran"}) | {"why": retold(fate.why)}}


def _arguments(request: Request, end: tuple[Outcome, Fate] | None) -> list[Card]:
    """The arguments as they ran, or else as they stand. One that was edited says what it `was`."""
    decision, ran = (end[0].decision, end[1].ran) if end else (None, None)
    proposed, now = request.proposed or request.args, request.args_after(decision)
    is_edit = bool(decision and decision.type == "edit")
    if is_edit and ran is not None:
        now = ran
    typed, rows = request.call_args(decision), []
    for name in proposed | now:
        row: Card = _value(name, now[name]) if name in now else {"name": name}
        is_changed = (name in now, now.get(name)) != (name in proposed, proposed.get(name))
        if is_changed:
            row["was"] = _value(name, proposed[name]) if name in proposed else {}
        if (number := as_number(now.get(name))) is not None:
            row["number"] = True
            if is_changed and number == as_number(typed.get(name)) and not row["quoted"]:
                row["text"] = text_of(typed[name])  # 30.50, as it was typed.
        if not request.tool and isinstance(now[name], list):
            row["items"] = list(map(text_of, now[name]))
        rows.append(row | {"origins": [] if is_edit and is_changed else _origins(request, name)})
    return rows


def _origins(request: Request, name: str) -> list[Card]:
    return [
        o.model_dump(include={"source", "concern"})
        | {"part": o.argument.removeprefix(name).lstrip("."), "detail": retold(o.detail)}
        | ({"source": "edit", "detail": ""} if (o.source, o.detail) == ("user", "an edit") else {})
        for o in request.origins
        if o.value is not None and (o.argument == name or o.argument.startswith(f"{name}."))
    ]


def _value(name: str, value: Any) -> Card:
    return {"name": name, "text": text_of(value), "quoted": isinstance(value, str)}
