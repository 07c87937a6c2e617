"""The OTLP receiver, fed by the official OpenTelemetry exporters over gRPC and HTTP."""

import json
import logging
import time
import urllib.error
import urllib.request
from pathlib import Path

import grpc
import pytest
from opentelemetry.exporter.otlp.proto import http
from opentelemetry.exporter.otlp.proto.grpc import log_exporter as grpc_logs
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_traces
from opentelemetry.exporter.otlp.proto.http import log_exporter as http_logs
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_traces
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

pytestmark = pytest.mark.parametrize("protocol", ["grpc", "http"])


@pytest.fixture(autouse=True)
def every_log_line(monkeypatch):
    """The gRPC exporter drops a line that it has logged lately, and the tests read its log."""
    log = logging.getLogger("opentelemetry.exporter.otlp.proto.grpc.exporter")
    monkeypatch.setattr(log, "filters", [])


def write_token(ledger, options=""):
    return ledger(f"token new otel --write {options}").strip()


def exporter(ledger, protocol, token, signal="traces", gzip=False):
    options = {"headers": {"authorization": f"Bearer {token}"} if token else {}, "timeout": 30}
    if protocol == "grpc":
        make = grpc_traces.OTLPSpanExporter if signal == "traces" else grpc_logs.OTLPLogExporter
        return make(ledger.url, compression=grpc.Compression.Gzip if gzip else None, **options)
    make = http_traces.OTLPSpanExporter if signal == "traces" else http_logs.OTLPLogExporter
    compression = http.Compression.Gzip if gzip else None
    return make(f"{ledger.url}/v1/{signal}", compression=compression, **options)


def said(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def run_agent(destination, output="3 files"):
    """Each span is exported as it ends, so children come before their parent."""
    resource = Resource({"service.name": "janitor", "host.name": "laptop", "process.owner": "ada"})
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(SimpleSpanProcessor(destination))
    tracer = provider.get_tracer("test")

    def span(operation, attributes):
        attributes = {f"gen_ai.{name}": value for name, value in attributes.items()}
        attributes["gen_ai.operation.name"] = operation
        return tracer.start_as_current_span(operation, attributes=attributes)

    def tool(name, call_id, arguments):
        call = {"tool.call.id": call_id, "tool.call.arguments": json.dumps(arguments)}
        return span("execute_tool", {"tool.name": name, **call})

    with span("invoke_agent", {"conversation.id": "c1"}):
        chat = {
            "conversation.id": "c1",
            "request.model": "m-1",
            "input.messages": said("user", "clean up"),
            "output.messages": said("assistant", "list, then write"),
        }
        with span("chat", chat):
            pass
        with tool("bash", "list", {"command": "DB_PASSWORD=Canary1x ls"}) as listing:
            listing.set_attribute("gen_ai.tool.call.result", output)
        with pytest.raises(OSError), tool("write_file", "write", {"path": "/etc/motd"}):
            raise OSError("read-only file system")


def finished_spans(**options):
    memory = InMemorySpanExporter()
    run_agent(memory, **options)
    return memory.get_finished_spans()


def outcomes(ledger):
    return [(row["action"], row["status"]) for row in ledger.rows("actions")]


BOTH_CALLS = [("list", "succeeded"), ("write", "failed")]


@pytest.mark.parametrize("gzip", [False, True])
def test_a_trace_becomes_imported_actions(ledger, protocol, gzip):
    run_agent(exporter(ledger, protocol, write_token(ledger), gzip=gzip))
    assert outcomes(ledger) == BOTH_CALLS
    story = ledger.why("janitor/c1/list")
    assert (story["goal"], story["rationale"]) == ("clean up", "list, then write")
    assert (story["grade"], story["class"]) == ("imported", "shell")
    assert story["commands"][0]["script"] == "DB_PASSWORD=[REDACTED:password] ls"
    assert "read-only file system" in ledger.why("write")["results"][0]["output"]
    touched = [(row["resource"], row["succeeded"]) for row in ledger.rows("touched")]
    assert ("file:///etc/motd", False) in touched
    assert [(run["person"], run["machine"]) for run in ledger.rows("runs")] == [("ada", "laptop")]
    assert ledger.rows("verify")[0]["ok"]


def test_an_export_sent_again_after_a_restart_adds_nothing(ledger, protocol):
    token, spans, sizes = write_token(ledger), finished_spans(), []
    for _ in range(2):
        assert exporter(ledger, protocol, token).export(spans) == SpanExportResult.SUCCESS
        sizes.append(ledger.rows("checkpoint")[0]["size"])
        ledger.stop()
        ledger.start()
    assert sizes[0] == sizes[1]
    assert outcomes(ledger) == BOTH_CALLS


def test_tool_decisions_become_approvals(ledger, protocol):
    provider = LoggerProvider()
    destination = exporter(ledger, protocol, write_token(ledger), "logs")
    provider.add_log_record_processor(BatchLogRecordProcessor(destination))

    def emit(event, call_id, **attributes):
        attributes |= {"session.id": "s", "tool_name": "Bash", "tool_use_id": call_id}
        provider.get_logger("test").emit(
            timestamp=time.time_ns(),
            body=f"claude_code.{event}",
            attributes={"event.name": event, **attributes},
        )

    for call_id, source in [("asked", "user_temporary"), ("ruled", "config")]:
        emit("tool_decision", call_id, decision="accept", source=source)
        emit("tool_result", call_id, success="true", tool_input='{"command": "make"}')
    emit("tool_result", "unasked", success="false", error="boom")
    emit("tool_decision", "refused", decision="reject", source="user_reject")
    emit("api_request", "no action")
    provider.shutdown()

    def told(row):
        approvals = ledger.why(row["ref"])["approvals"]
        return row["tool"], row["status"], [(it["decision"], it["automatic"]) for it in approvals]

    assert {row["action"]: told(row) for row in ledger.rows("actions")} == {
        "asked": ("Bash", "succeeded", [("granted", False)]),
        "ruled": ("Bash", "succeeded", [("waived", True)]),
        "unasked": ("Bash", "failed", []),
        "refused": ("Bash", "denied", [("denied", False)]),
    }


def assert_refused_for_good(destination, spans, caplog, statuses):
    caplog.clear()
    assert destination.export(spans) == SpanExportResult.FAILURE
    assert any(status in caplog.text for status in statuses), caplog.text
    assert "retrying" not in caplog.text.lower()


def test_only_a_live_write_token_is_let_in(ledger, protocol, caplog):
    revoked = ledger("token new old --write").strip()
    ledger("token revoke old")
    unknown, forbidden = ["UNAUTHENTICATED", "401"], ["PERMISSION_DENIED", "403"]
    for token, statuses in [
        ("", unknown),
        (revoked, unknown),
        (ledger("token new reader").strip(), forbidden),
        (write_token(ledger, "--agent another"), forbidden),
    ]:
        destination = exporter(ledger, protocol, token)
        assert_refused_for_good(destination, finished_spans(), caplog, statuses)
    assert outcomes(ledger) == []


@pytest.mark.parametrize("gzip", [False, True])
def test_an_oversized_export_is_not_sent_again(ledger, protocol, gzip, caplog):
    Path("server.toml").write_text("otlp_bytes = 8192")
    ledger.stop()
    ledger.start("--config server.toml")
    destination = exporter(ledger, protocol, write_token(ledger), gzip=gzip)
    spans = finished_spans(output="x" * 10_000)
    assert_refused_for_good(destination, spans, caplog, ["INVALID_ARGUMENT", "413"])
    assert outcomes(ledger) == []


def test_a_fault_of_the_server_makes_the_exporter_retry(ledger, protocol):
    destination = exporter(ledger, protocol, write_token(ledger))
    # Without it, the receiver cannot enrol its own key.
    key = Path("ledger/keys/admin.key")
    hidden = key.rename("hidden.key")

    class Repair(logging.Handler):
        def emit(self, record):
            if "retrying" in record.getMessage().lower() and hidden.exists():
                hidden.rename(key)

    log, repair = logging.getLogger("opentelemetry"), Repair()
    log.addHandler(repair)
    try:
        assert destination.export(finished_spans()) == SpanExportResult.SUCCESS
    finally:
        log.removeHandler(repair)
    assert key.exists()
    assert outcomes(ledger) == BOTH_CALLS


def test_an_export_that_is_small_only_as_sent_is_refused(ledger, protocol):
    spans = b"\x12\x00" * (2 << 20)
    scope = b"\x12\x80\x80\x80\x02" + spans
    export = b"\x0a\x85\x80\x80\x02" + scope
    headers = {"authorization": f"Bearer {write_token(ledger)}"}
    with pytest.raises((grpc.RpcError, urllib.error.HTTPError)) as refusal:
        if protocol == "grpc":
            with grpc.insecure_channel(ledger.url.removeprefix("http://")) as channel:
                path = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
                channel.unary_unary(path)(export, metadata=list(headers.items()))
        else:
            headers["content-type"] = "application/x-protobuf"
            request = urllib.request.Request(f"{ledger.url}/v1/traces", export, headers)
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    assert "INVALID_ARGUMENT" in str(refusal.value) or "413" in str(refusal.value)
