"""What a thread has been told and has read, kept up from its journal."""

from collections.abc import Mapping
from typing import Any

from surestep.kernel.origins import answers
from surestep.kernel.origins.index import NOWHERE, Place
from surestep.kernel.origins.sightings import Sightings
from surestep.kernel.origins.tracing import Tracer
from surestep.state import events as e
from surestep.state.calls import ATTACHED, HOSTED, Call, Origin, Result, Source
from surestep.state.delegation import SharedEvidence, SharedText
from surestep.state.flow import Stepped
from surestep.state.images import images_of, lifted
from surestep.state.record import Record
from surestep.state.requests import Decision, Request
from surestep.tools.contract import Tool
from surestep.tools.values import text
from surestep.tools.values.arguments import Leaf, kind_of, leaves, sends_out


class Evidence:
    """A view of a record: `record.view(Evidence, tools)`."""

    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self._read_unseen = ""
        """Where the model may have read what the record lacks, such as in an image."""
        self._improvised: set[text.Key] | None = None
        """In a workflow: the values that its models have written."""
        self._tools = tools
        self._seen = Sightings(tools)
        self._calls: dict[str, Call] = {}
        self._instructions = ""

    @property
    def exposed(self) -> bool:
        """Free text has been read on this thread."""
        return self._seen.exposed

    def apply(self, event: e.Event, record: Record) -> None:
        self._seen.index.shown.apply(event, record)
        match event:
            case e.Started():
                self._started(event)
            case e.EvidenceShared() | e.Returned():
                for item in event.known:
                    self._learn(item)
            case e.Seen():
                self.add(event.text, "free_text", event.detail)
            case e.Recalled():
                for memory in event.memories:  # A lesson's values are those of calls that failed.
                    told = "" if memory.kind == "lesson" else memory.text
                    self.add(told, "free_text" if memory.free_text else "result", "memory")
            case e.Proposed(reply=reply):
                self._calls.update({call.id: call for call in reply.calls})
                if reply.found is not None:
                    self.add(reply.found, "free_text", HOSTED)
                self._seen.check_workings(reply.text)
            case Stepped(improvised=True):
                written = (text.keys(text.fold(str(leaf.value))) for leaf in leaves(event.update))
                self._improvised = (self._improvised or set()).union(*written)
            case e.Requested(request=asked) if asked.refused_edit:
                if call := self._calls.get(asked.call or ""):
                    self._calls[call.id] = call.model_copy(update={"args": asked.call_args()})
            case e.Decided():
                self._decided(record.requests[event.request], event.outcome.decision)
            case e.Answered() if (call := self._calls.pop(event.call, None)) and event.ran:
                if tool := self._tools.get(call.tool):
                    self._read(tool, call, event.result)
                else:
                    self.add(str(event.result.data), "free_text", call.tool)

    def add(self, words: str, source: Source, detail: str = "") -> None:
        """Take in text from outside the journal's calls, such as a memory or a worker's report."""
        if source == "free_text" and detail in (HOSTED, ATTACHED):
            self._read_unseen = detail
        self._seen.hear(words, Place(source, detail))

    def trace(self, tool: Tool, args: dict[str, Any]) -> tuple[Origin, ...]:
        """Where each leaf of a call's validated arguments came from."""
        found = Tracer(self._seen, tool, args).origins()
        traced = [(leaf, self._reconsidered(leaf, origin)) for leaf, origin in found]
        if self.exposed and (tool.writes or sends_out(tool, args)):
            return tuple(self._seen.dictation.mark(tool, traced))
        return tuple(origin for _, origin in traced)

    def unfounded(self, answer: str) -> list[str]:
        """The identifiers, mail addresses and links in an answer that were found nowhere."""
        return [] if self._read_unseen else answers.unfounded(answer, self._seen.index.seen)

    def _started(self, event: e.Started) -> None:
        if event.instructions != self._instructions:
            self._instructions = event.instructions
            self.add(event.instructions, "instructions")
        self._seen.trusted_hosts = event.trusted_hosts
        self.add(event.today, "instructions", "today")
        self.add(event.user or "", "user", "the user's name")
        if event.parent:
            task = "\n".join([event.goal.task, event.goal.scope, *event.goal.criteria])
            self._seen.index.add(text.keys(text.fold(task)), NOWHERE)
        else:
            self.add(event.words, "user")
        if event.occasion.event:
            self.add(event.occasion.text, "free_text", "the event")

    def _learn(self, item: SharedEvidence) -> None:
        if isinstance(item, SharedText):
            self.add(item.text, item.source, item.detail)
            return
        if not item.result.error:
            self._seen.index.shown.add(item.id, item.result.data, item.excerpt)
        if item.ran and item.tool:
            tool = Tool.model_construct(name=item.call.tool, **item.tool)
            self._read(tool, item.call.model_copy(update={"id": item.id}), item.result)
        elif item.ran:
            self.add(str(item.result.data), "free_text", item.call.tool)

    def _read(self, tool: Tool, call: Call, result: Result) -> None:
        """A result's image is free text that the record cannot read, whatever its tool returns."""
        if (data := lifted(result.data)[0]) is not result.data:
            self._seen.read(tool, call, result.model_copy(update={"data": data}))
        else:
            self._seen.read(tool, call, result)
        if images_of(result):
            self.add("", "free_text", ATTACHED)

    def _reconsidered(self, leaf: Leaf, origin: Origin) -> Origin:
        if origin.concern and self._is_the_codes_own(leaf):
            return origin.model_copy(update={"concern": None})
        if self._read_unseen and origin.concern == "invented":
            unseen = {"source": "free_text", "detail": f"perhaps {self._read_unseen}"}
            return origin.model_copy(update=unseen | {"concern": "planted"})
        return origin

    def _is_the_codes_own(self, leaf: Leaf) -> bool:
        """Whether a workflow's plain word or count is a constant, which no model wrote."""
        is_plain = kind_of(leaf) in ("word", "count") or leaf.meaning == "measure"
        if self._improvised is None or not is_plain:
            return False
        return self._improvised.isdisjoint(text.keys(text.fold(str(leaf.value))))

    def _decided(self, request: Request, decision: Decision) -> None:
        if decision.type == "answer":
            self.add(decision.message, "user", "an answer")
        elif decision.type == "reject":
            # A reason may give the right amount. An address in it may well be the wrong one.
            said = (key for key in text.keys(text.fold(decision.message)) if key[0] == "number")
            self._seen.index.add(said, Place("user", "a reason"))
        elif (changes := decision.args) is not None:
            # Only what the person changed is theirs; a client may send the rest back as it was.
            before = {str(leaf.value) for leaf in leaves(request.args)}
            for value in {str(leaf.value) for leaf in leaves(changes)} - before:
                self.add(value, "user", "an edit")
            if call := self._calls.get(request.call or ""):
                self._calls[call.id] = call.model_copy(
                    update={"args": request.args_after(decision)}
                )
