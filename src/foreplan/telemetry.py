"""OpenTelemetry spans, made from a run's events and named by the GenAI conventions.

They hold names, states and counts. Instructions, arguments, outputs and reasons stay in the journal.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from foreplan.core import events as ev

if TYPE_CHECKING:
    from opentelemetry.trace import Span

    from foreplan.core.node import Node
    from foreplan.core.state import Run

_CODING_AGENTS = {"claude": "anthropic", "codex": "openai", "opencode": "opencode"}  # and their providers
_PROVIDERS = {  # where OpenTelemetry's name is not pydantic-ai's
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "google": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "google-interactions": "gcp.gemini",
    "mistral": "mistral_ai",
    "openai-chat": "openai",
    "openai-responses": "openai",
    "xai": "x_ai",
}
_QUEUE = 2**17  # a fast run ends more spans between two exports than the SDK's default has room for


def export() -> str | None:
    """For the command line: export spans if the OTEL_ variables ask for it. Gives why not, if it cannot."""
    get = os.environ.get
    endpoint = get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or get("OTEL_EXPORTER_OTLP_ENDPOINT")
    wanted = (get("OTEL_TRACES_EXPORTER") or ("otlp" if endpoint else "none")).strip().lower()
    if wanted == "none" or get("OTEL_SDK_DISABLED", "").strip().lower() == "true" or _tracing():
        return None
    protocol = get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or get("OTEL_EXPORTER_OTLP_PROTOCOL")
    if wanted not in ("otlp", "console"):
        return "no spans are exported: OTEL_TRACES_EXPORTER must be otlp, console or none"
    if wanted == "otlp" and protocol not in (None, "", "http/protobuf"):
        return "no spans are exported: OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf"
    try:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

        resource = Resource.create({"service.name": "foreplan"}).merge(OTELResourceDetector().detect())
        exporter = OTLPSpanExporter() if wanted == "otlp" else ConsoleSpanExporter(out=sys.stderr)
        processor = BatchSpanProcessor(exporter, None if get("OTEL_BSP_MAX_QUEUE_SIZE") else _QUEUE)
        provider = TracerProvider(resource=resource)  # it flushes as the process exits
    except ImportError:
        return "no spans are exported: install the extra with pip install 'foreplan[otel]'"
    except ValueError as error:
        return f"no spans are exported: an OTEL_ variable is invalid ({error})"
    provider.add_span_processor(processor)
    trace.set_tracer_provider(provider)
    return None


def _tracing() -> bool:
    """Whether a tracer provider is set. Whoever set one has imported the library."""
    if "opentelemetry.trace" not in sys.modules:
        return False
    from opentelemetry import trace

    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


@contextmanager
def observers(run: Run) -> Iterator[list[Callable[[Run, Sequence[ev.Event]], None]]]:
    """For as long as an engine holds the run. There are none unless a tracer provider is set."""
    if not _tracing():
        yield []
        return
    spans = _Spans(run)
    try:
        yield [spans.observe]
    finally:
        spans.close()


class _Spans:
    def __init__(self, run: Run) -> None:
        from opentelemetry import trace

        self._api, self._tracer, self._run = trace, trace.get_tracer("foreplan"), run
        self._steps: dict[str, Span] = {}
        name = run.root.plan.title
        attributes = {
            "gen_ai.operation.name": "invoke_workflow",
            "gen_ai.workflow.name": name,
            "gen_ai.agent.name": name,  # what later versions of the conventions call it
            "foreplan.run": run.id,
            "foreplan.digest": run.root.digest or "",
        }
        self._root = self._tracer.start_span(f"invoke_workflow {name}", attributes=attributes)

    def observe(self, run: Run, events: Sequence[ev.Event]) -> None:
        for event in events:
            if not isinstance(event, ev.StepEvent) or (node := run.nodes.get(event.step)) is None:
                continue
            at = _nanoseconds(event.at)
            match event:
                case ev.AttemptStarted():
                    span = self._step(node, at, undo=event.phase == "undo")
                    span.add_event("foreplan.attempt", {"phase": event.phase, "number": event.number}, at)
                case ev.AttemptEnded() if node.kind.chore:
                    error = None if event.result in ("ok", "stopped") else event.result
                    self._end_step(node, at, "failed" if error else "done", error)
                case ev.StepEnded():
                    cause = (event.cause or "failed") if event.state == "failed" else None
                    self._end_step(node, at, event.state, cause)
                case ev.UndoFailed():
                    self._end_step(node, at, "failed", "undo_failed")
                case ev.ModelCalled():
                    self._call(node, at, event.usage)

    def close(self) -> None:
        for id, span in self._steps.items():
            state = self._run.nodes[id].state
            self._end(span, None, state, state if state == "in_doubt" else None)
        outcome = self._run.stop.state if self._run.stop else "interrupted"
        rolled_back = outcome == "undone" and self._run.undo is not None and self._run.undo.automatic
        self._root.set_attribute("foreplan.version", self._run.version)
        self._end(self._root, None, outcome, outcome if outcome == "failed" or rolled_back else None)

    def _step(self, node: Node, at: int, undo: bool = False) -> Span:
        if node.id in self._steps:
            return self._steps[node.id]
        step, attributes = node.step, {"foreplan.run": self._run.id, "foreplan.step": node.id}
        name = f"{'undo' if undo else 'step'} {step.id}"
        works = not undo and node.attempts.last is not None  # a skipped or refused step calls nothing
        if works and step.tool is not None:
            name = f"execute_tool {step.tool}"
            attributes |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": step.tool}
        elif works and step.agent_role and (step.role or node.kind.written):
            name = f"invoke_agent {step.agent_role}"
            attributes |= {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": step.agent_role}
        parent = self._api.set_span_in_context(self._steps.get(node.stream.id, self._root))
        span = self._steps[node.id] = self._tracer.start_span(
            name, parent, attributes=attributes, start_time=at
        )
        return span

    def _end_step(self, node: Node, at: int, state: str, error: str | None) -> None:
        span = self._step(node, at)
        del self._steps[node.id]
        span.set_attribute("foreplan.attempts", node.attempts.count)
        self._end(span, at, state, error)

    def _call(self, node: Node, at: int, usage: dict[str, Any]) -> None:
        """A call of a model, or a whole session of an agent that is a program."""
        source, _, model = usage["model"].partition(":")
        program = source in _CODING_AGENTS or not model
        operation = "invoke_agent" if program else "chat"
        attributes = {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": (_CODING_AGENTS | _PROVIDERS).get(source, source),
            "gen_ai.agent.name": source if program else None,
            "gen_ai.request.model": model or None,
            "foreplan.role": usage["role"],
            "foreplan.usd": usage["usd"],
        }
        if usage["input_tokens"] or usage["output_tokens"]:  # a command reports none, which is not zero
            attributes["gen_ai.usage.input_tokens"] = usage["input_tokens"]
            attributes["gen_ai.usage.cache_read.input_tokens"] = usage["cached_tokens"]
            attributes["gen_ai.usage.output_tokens"] = usage["output_tokens"]
        start = at - _nanoseconds(usage["seconds"])
        self._tracer.start_span(
            f"{operation} {source if program else model}",
            self._api.set_span_in_context(self._step(node, start)),
            self._api.SpanKind.CLIENT,
            {name: value for name, value in attributes.items() if value is not None},
            start_time=start,
        ).end(at)

    def _end(self, span: Span, at: int | None, state: str, error: str | None) -> None:
        span.set_attribute("foreplan.state", state)
        if error is not None:
            span.set_attribute("error.type", error)
            span.set_status(self._api.StatusCode.ERROR)
        span.end(at)


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)
