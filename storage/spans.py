"""The journal as OpenTelemetry spans in the GenAI conventions, masked, sent to an OTLP collector.

A span's id follows from its place in the journal, so a run that passes between processes is
still one trace.
"""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from surestep.state import events as e
from surestep.state import marks
from surestep.state.base import digest, shorten, to_json
from surestep.state.calls import Reply
from surestep.state.mask import Mask
from surestep.state.record import Record
from surestep.state.usage import Usage
from surestep.storage import journal
from surestep.storage.database import Database
from surestep.storage.journal import Entry

_CONTENT_CHARS = 16_000
_ROLES = {"human": "user", "ai": "assistant"}
Json = dict[str, Any]
log = logging.getLogger("surestep")
_WAIT_SECONDS = 3
"""At exit, for a collector that does not answer."""


class Span(NamedTuple):
    name: str
    trace: int
    id: int
    parent: int | None
    start: datetime
    end: datetime
    attributes: Json


class _Told(NamedTuple):
    """What one event says."""

    name: str
    seconds: float
    attributes: Json
    content: Json = {}


def export(database: Database, record: Record, entries: Sequence[Entry], agent: str) -> None:
    """Spans leave in the background. No fault here reaches the run."""
    off = os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true" or database.is_replay
    if not (endpoint := _option("ENDPOINT")) or off or os.getenv("OTEL_TRACES_EXPORTER") == "none":
        return
    try:
        if send := _sender(endpoint):
            for span in _spans(database, record, entries, agent):
                send(span)
    except Exception:
        log.warning("Spans could not be exported.", exc_info=True)


def _spans(
    database: Database, record: Record, entries: Sequence[journal.Entry], agent: str
) -> Iterator[Span]:
    """A span ends with its event, so the run's own comes last."""
    for entry in entries:
        event, run = entry.event, record.runs[entry.run - 1]
        ends = isinstance(event, e.Finished)
        if not (told := _run(record, entry, agent) if ends else _part(record, entry)):
            continue
        first, trace = _beginning(record, entry.seq), run.started.trace_id
        start = entry.at - timedelta(seconds=told.seconds)
        if ends:
            start = database.read(journal.time_of, record.thread_id, first)
        root, own = (int(digest(trace, seq)[:16], 16) for seq in (first, entry.seq))
        own, parent = (root, None) if ends else (own, root)
        shared = {"gen_ai.conversation.id": record.thread_id, "user.id": run.started.user}
        shared |= {"surestep.tenant": run.started.tenant}
        attributes = _masked(told.attributes | shared, told.content, database.mask)
        name = database.mask(told.name)
        yield Span(name, int(trace, 16), own, parent, start, entry.at, attributes)


def _beginning(record: Record, seq: int) -> int:
    """A failed run that is resumed ends a second time, so it begins a second time too."""
    while not isinstance(record.events[seq], e.Started | e.Resumed):
        seq -= 1
    return seq


def _run(record: Record, entry: journal.Entry, agent: str) -> _Told:
    run, finished = record.runs[entry.run - 1], entry.event
    assert isinstance(finished, e.Finished)
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.provider.name": "surestep",
        "gen_ai.agent.name": agent,
        "surestep.status": finished.status,
        "error.type": run.halted.rule if run.halted and finished.status == "failed" else None,
    }
    content = {
        "gen_ai.input.messages": [_message({"role": "user", "content": run.goal.task})],
        "gen_ai.output.messages": [_output(Reply(text=finished.answer))],
        "surestep.reason": finished.reason,
    }
    return _Told(f"invoke_agent {agent}".strip(), 0, attributes | _spent(run.usage), content)


def _part(record: Record, entry: journal.Entry) -> _Told | None:
    match event := entry.event:
        case e.ModelCalled():
            return _chat(event)
        case e.Answered():
            return _tool(record, event)
        case e.Moved():
            return _Told(event.node, event.seconds, {"surestep.next": event.next})
        case e.Gated():
            verdict = {"surestep.action": event.action, "surestep.rule": event.rule}
            name = f"gate {record.calls[event.call].call.tool}"
            return _Told(name, 0, verdict | {"gen_ai.tool.call.id": event.call})
        case e.Decided(outcome=outcome):
            request = record.requests[event.request]
            said: Json = {"surestep.decision": outcome.lapsed or outcome.decision.type}
            said |= {"surestep.by": outcome.by or "", "gen_ai.tool.call.id": request.call or ""}
            waited = max((entry.at - request.at).total_seconds(), 0)
            return _Told(f"request {request.kind}", waited, said)
    return None


def _chat(event: e.ModelCalled) -> _Told:
    provider, _, model = event.model.partition(":") if ":" in event.model else ("", "", event.model)
    attributes: Json = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider or "langchain",
        "gen_ai.request.model": model,
        "gen_ai.response.model": event.reply and event.reply.model,
        "surestep.role": event.role,
        "surestep.messages_kept": event.kept,
        "error.type": "model" if event.error else None,
    }
    content: Json = {"gen_ai.input.messages": list(map(_message, event.added))}
    if event.reply and not event.error:
        content["gen_ai.output.messages"] = [output := _output(event.reply)]
        attributes["gen_ai.response.finish_reasons"] = [output["finish_reason"]]
    spent = _spent(event.reply.usage) if event.reply else {}
    content["surestep.reason"] = event.error
    return _Told(f"chat {model}".strip(), event.seconds, attributes | spent, content)


def _tool(record: Record, event: e.Answered) -> _Told:
    call, error = record.calls[event.call].call, event.result.error
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.tool,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call.id,
        "surestep.ran": event.ran,
        "surestep.write": event.state,
        "error.type": error and error.kind,
    }
    content = {
        "gen_ai.tool.call.arguments": call.args,
        "gen_ai.tool.call.result": event.result.data,
        "surestep.reason": error and error.message,
    }
    return _Told(f"execute_tool {call.tool}", event.seconds, attributes, content)


def _spent(usage: Usage) -> Json:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "surestep.cost": usage.cost,
    }


def _message(message: Json) -> Json:
    text = message["content"]
    parts = [{"type": "text", "content": text}] if text else []
    if answered := message.get("tool_call_id"):
        parts = [{"type": "tool_call_response", "id": answered, "response": text}]
    for call in message.get("tool_calls", ()):
        named = {"id": call["id"], "name": call["name"], "arguments": call["args"]}
        parts.append({"type": "tool_call", **named})
    return {"role": _ROLES.get(message["role"], message["role"]), "parts": parts}


def _output(reply: Reply) -> Json:
    calls = [{"id": call.id, "name": call.tool, "args": call.args} for call in reply.calls]
    text = reply.text or ("" if reply.data is None else to_json(reply.data))
    ended = "length" if reply.cut_off else "tool_call" if calls else "stop"
    return _message({"role": "ai", "content": text, "tool_calls": calls}) | {"finish_reason": ended}


def _wants_content() -> bool:
    """Whether the user opted in. `true` is how instrumentations said it before the modes."""
    mode = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return mode.strip().lower() in ("span_only", "span_and_event", "true")


def _masked(attributes: Json, content: Json, mask: Mask) -> Json:
    if _wants_content():
        mask = mask.knowing(marks.current().values)
    else:
        content = {}
    attributes, content = mask([attributes, content])
    for name, value in content.items():
        text = "" if value is None else value if isinstance(value, str) else to_json(value)
        attributes[name] = shorten(text, _CONTENT_CHARS)
    return {name: value for name, value in attributes.items() if value not in (None, "")}


def _option(name: str) -> str:
    prefix = "OTEL_EXPORTER_OTLP"
    return os.environ.get(f"{prefix}_TRACES_{name}") or os.environ.get(f"{prefix}_{name}", "")


@cache
def _sender(endpoint: str) -> Callable[[Span], None] | None:
    """The exporter reads the endpoint, headers and certificates from the environment itself."""
    protocol = "grpc" if _option("PROTOCOL") == "grpc" else "http"
    try:
        otlp = import_module(f"opentelemetry.exporter.otlp.proto.{protocol}.trace_exporter")
    except ImportError:
        log.warning("An OTLP endpoint is set, but spans need the `otel` extra of surestep.")
        return None
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.sdk.trace.sampling import Decision
    from opentelemetry.sdk.util.instrumentation import InstrumentationScope
    from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

    exporter = otlp.OTLPSpanExporter(timeout=None if _option("TIMEOUT") else _WAIT_SECONDS)
    processor, resource = BatchSpanProcessor(exporter), Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "surestep"}))
    provider = TracerProvider(resource=resource)  # It sends what is left at exit.
    provider.add_span_processor(processor)

    def context(trace: int, span: int) -> SpanContext:
        return SpanContext(trace, span, False, TraceFlags(TraceFlags.SAMPLED))

    def send(span: Span) -> None:
        is_chat = span.attributes.get("gen_ai.operation.name") == "chat"
        made = ReadableSpan(
            span.name,
            context(span.trace, span.id),
            context(span.trace, span.parent) if span.parent else None,
            resource,
            span.attributes,
            kind=SpanKind.CLIENT if is_chat else SpanKind.INTERNAL,
            status=Status(
                StatusCode.ERROR if "error.type" in span.attributes else StatusCode.UNSET
            ),
            start_time=int(span.start.timestamp() * 1e9),
            end_time=int(span.end.timestamp() * 1e9),
            instrumentation_scope=InstrumentationScope("surestep"),
        )
        sampled = provider.sampler.should_sample(None, span.trace, span.name)
        if sampled.decision is Decision.RECORD_AND_SAMPLE:
            processor.on_end(made)

    return send
