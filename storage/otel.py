"""Sends each saved part of the journal to an OTLP collector, if the environment names one."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module

from surestep.state.record import Record
from surestep.storage.database import Database
from surestep.storage.journal import Entry
from surestep.storage.spans import Span, spans

log = logging.getLogger("surestep")
_WAIT_SECONDS = 3
"""At exit, for a collector that does not answer."""


def export(database: Database, record: Record, entries: Sequence[Entry], agent: str) -> None:
    """Spans leave in the background. No fault here reaches the run."""
    off = os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true" or database.is_replay
    if not (endpoint := _option("ENDPOINT")) or off or os.getenv("OTEL_TRACES_EXPORTER") == "none":
        return
    try:
        if send := _sender(endpoint):
            for span in spans(database, record, entries, agent):
                send(span)
    except Exception:
        log.warning("Spans could not be exported.", exc_info=True)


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
