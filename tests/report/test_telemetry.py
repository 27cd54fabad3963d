import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.cli import Cli
from support.model_server import ModelServer

from foreplan import Failed, Plan, Project, telemetry, tool
from foreplan.core.protocols import Outcome, Usage
from foreplan.testing import ScriptedApprover, ScriptedPlanner

PLAN = "# Greet\n\n## Steps\n\n### hello: Say it\n- run: `echo hello`\n"


@pytest.fixture
def spans(monkeypatch):
    """The finished spans by name. A global provider can be set only once, so the look-up is patched."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return lambda: {span.name: span for span in exporter.get_finished_spans()}


@tool(undo=lambda output, **args: None)
def look(text: str) -> str:
    return f"PRIVATE {text}"


@tool
def fall(text: str) -> None:
    raise Failed("PRIVATE reason")


@tool
def vanish() -> None:
    raise ConnectionError("PRIVATE")


def run(folder, steps, project=None, **fields):
    project = Project(folder, tools=[look, fall, vanish], **(project or {}))
    plan = Plan.from_dict({"title": "Trial", "steps": steps, **fields})
    project.approve(plan)
    return project.run(plan, id="r")


def test_spans_nest_under_the_caller_s_and_hold_no_content(tmp_path, spans):
    steps = [
        {"id": "a", "tool": "look", "args": {"text": "PRIVATE"}, "check": ["echo PRIVATE"]},
        {"id": "b", "role": "researcher", "instructions": "PRIVATE", "needs": ["a"]},
        {"id": "c", "tool": "fall", "args": {"text": "{{ steps.b }}"}},
        {"id": "d", "tool": "vanish", "when": "false"},
    ]
    with ModelServer(["PRIVATE reply"]) as server, trace.get_tracer("app").start_as_current_span("caller"):
        (tmp_path / "foreplan.toml").write_text(server.toml())
        assert run(tmp_path, steps, on_failure="stop", goal="PRIVATE").state == "failed"
    found = spans()
    names = {span.context.span_id: name for name, span in found.items()}
    assert {name: span.parent and names[span.parent.span_id] for name, span in found.items()} == {
        "caller": None,
        "invoke_workflow Trial": "caller",
        "execute_tool look": "invoke_workflow Trial",
        "invoke_agent researcher": "invoke_workflow Trial",
        "execute_tool fall": "invoke_workflow Trial",
        "step d": "invoke_workflow Trial",
        "chat scripted": "invoke_agent researcher",
    }
    call, step = found["chat scripted"], found["invoke_agent researcher"]
    assert call.kind == trace.SpanKind.CLIENT and step.start_time <= call.start_time < call.end_time
    assert dict(call.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "scripted",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.cache_read.input_tokens": 40,
        "gen_ai.usage.output_tokens": 10,
        "foreplan.role": "researcher",
    }
    errors = {name: span.attributes["error.type"] for name, span in found.items() if not span.status.is_ok}
    assert errors == {"execute_tool fall": "failed", "invoke_workflow Trial": "failed"}
    assert [event.attributes["phase"] for event in found["execute_tool look"].events] == ["act", "verify"]
    assert "PRIVATE" not in "".join(span.to_json() for span in found.values())


def test_a_provider_has_its_conventional_name(tmp_path, spans):
    class Spender:
        async def execute(self, attempt):
            attempt.trace.spend(Usage(model="bedrock:m"))
            return Outcome()

    run(tmp_path, [{"id": "a"}], {"executor": Spender()})
    assert spans()["chat m"].attributes["gen_ai.provider.name"] == "aws.bedrock"


def test_a_step_left_in_doubt_ends_its_span(tmp_path, spans):
    run(tmp_path, [{"id": "a", "tool": "vanish"}])
    states = {name: span.attributes["foreplan.state"] for name, span in spans().items()}
    assert states == {"execute_tool vanish": "in_doubt", "invoke_workflow Trial": "waiting"}


def test_a_child_plan_and_an_undo_have_spans(tmp_path, spans):
    fails = {"id": "y", "run": "false", "effect": "read", "retries": 0, "needs": ["x"]}
    child = [{"id": "x", "tool": "look", "args": {"text": ""}}, fails]
    parts = {"planner": ScriptedPlanner({"title": "Child", "steps": child}), "approver": ScriptedApprover()}
    assert run(tmp_path, [{"id": "p", "role": "planner"}], parts, on_failure="undo").state == "undone"
    found = spans()
    assert found["execute_tool look"].parent.span_id == found["invoke_agent planner"].context.span_id
    assert found["undo x"].attributes["foreplan.state"] == "undone"
    assert not found["invoke_workflow Trial"].status.is_ok


def test_without_a_provider_the_library_is_not_imported(tmp_path):
    (tmp_path / "p.md").write_text(PLAN)
    code = """
import sys, foreplan.telemetry
project = foreplan.Project()
project.approve("p.md")
print(foreplan.telemetry.export(), project.run("p.md").state, "opentelemetry" in sys.modules)
"""
    said = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert said.stdout == "None done False\n", said.stderr
    with telemetry.observers(None) as observers:  # here it is imported, but has no provider
        assert observers == []


def test_the_command_line_exports_over_otlp(tmp_path):
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.append((self.path, ExportTraceServiceRequest.FromString(body)))
            self.send_response(200)
            self.end_headers()

    (tmp_path / "p.md").write_text(PLAN)
    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cli = Cli(tmp_path, OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{server.server_port}")
        try:
            cli("run", "p.md", "--yes", OTEL_SDK_DISABLED="true")
            assert received == []
            assert json.loads(cli("run", "p.md", "--again", "--json").out)["state"] == "done"
        finally:
            server.shutdown()
    assert {path for path, _ in received} == {"/v1/traces"}
    groups = [group for _, request in received for group in request.resource_spans]
    names = {span.name for group in groups for scope in group.scope_spans for span in scope.spans}
    assert names == {"invoke_workflow Greet", "step hello"}
    assert {a.key: a.value.string_value for a in groups[0].resource.attributes}["service.name"] == "foreplan"


def test_export_says_why_it_cannot(monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "zipkin")
    assert "OTEL_TRACES_EXPORTER" in telemetry.export()
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "console")
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.resources", None)
    assert "foreplan[otel]" in telemetry.export()
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "otlp")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    assert "http/protobuf" in telemetry.export()
