"""OpenTelemetry spans for Jobs, model turns and tool calls. They hold names, ids and counts, and never content."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from engine.protocol.wire import LockedJob
from workers.held import LetGo


@cache
def _tracer() -> trace.Tracer | None:
    if not (os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        return None
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    # Not the global provider: libraries would then add spans of their own, and those quote prompts.
    provider = TracerProvider(resource=Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "rulith")}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider.get_tracer("rulith")


@contextmanager
def span(name: str, attributes: dict[str, Any], parent: Context | None = None) -> Iterator[trace.Span]:
    if (tracer := _tracer()) is None:
        yield trace.INVALID_SPAN
        return
    # An exception's message may quote anything, so only its type is kept.
    with tracer.start_as_current_span(
        name, parent, attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield current
        except Exception as error:
            if not isinstance(error, LetGo):  # Waiting for a person is no fault.
                mark_failed(current, type(error).__name__)
            raise


def mark_failed(current: trace.Span, error_type: str) -> None:
    current.set_attribute("error.type", error_type)
    current.set_status(trace.StatusCode.ERROR)


def job_span(job: LockedJob) -> AbstractContextManager[object]:
    """All the Jobs of a Run are in one trace: that of whoever started it, or else one with the Run's id."""
    if _tracer() is None:
        return nullcontext()
    run = job.process_instance_id.hex
    parent = TraceContextTextMapPropagator().extract({"traceparent": job.trace_parent or f"00-{run}-{run[16:]}-01"})
    attributes = {
        "rulith.run.id": str(job.process_instance_id),
        "rulith.job.id": str(job.id),
        "rulith.topic": job.topic_name,
    }
    if job.agent_work:
        attributes |= {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": job.activity_id}
    return span(f"{'invoke_agent' if job.agent_work else 'job'} {job.activity_id}", attributes, parent)
