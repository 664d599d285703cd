"""The server scenarios of the protocol's own suite. docs/gateway.md says why the others do not apply."""

import json
import subprocess
import time

import pytest
from mcp_types import CallToolResult

from engine.access.models import Principal
from engine.api.mcp import route
from tests.support import mcp_servers
from tests.support.tool_server import text_result

pytestmark = pytest.mark.thorough

OLD, NEW = "2025-11-25", "2026-07-28"
TEXT = {"type": "text", "text": "Hello"}
IMAGE, AUDIO = ({"type": kind[:5], "data": "AAAA", "mimeType": kind} for kind in ("image/png", "audio/wav"))
RESOURCE = {"type": "resource", "resource": {"uri": "test://a", "mimeType": "text/plain", "text": "Hello"}}
CALLS = ("simple-text", "image", "audio", "embedded-resource", "mixed-content", "error")
SCENARIOS = [
    ("server-initialize", OLD),
    ("ping", OLD),
    *((name, version) for name in ("tools-list", "dns-rebinding-protection") for version in (OLD, NEW)),
    *((f"tools-call-{name}", version) for name in CALLS for version in (OLD, NEW)),
    ("server-stateless", NEW),
    ("http-header-validation", NEW),
    ("http-custom-header-server-validation", NEW),
    ("caching", NEW),
    *(
        (f"tasks-{name}", None)
        for name in (
            "lifecycle",
            "capability-negotiation",
            "wire-fields",
            "request-state-removal",
            "request-headers",
            "dispatch-and-envelope",
        )
    ),
]
NOT_APPLICABLE = {
    # Only tools are served.
    *(f"sep-2549-{what}-list-caching-hints" for what in ("prompts", "resources", "resources-templates")),
    # No tool here asks its client for sampling.
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    # A server's protocol error is passed on as a tool's error, which an agent survives.
    "sep-2663-tasks-get-status-failed",
}


def blocks(*content):
    return lambda call: CallToolResult.model_validate({"content": content})


def slowly(answer):
    def answer_later(call):
        time.sleep(min(3, max(1.5, call.arguments.get("seconds", 0))))
        return answer

    return answer_later


# The tools that the suite expects a server to have.
ANSWERS = {
    "test_simple_text": blocks(TEXT),
    "test_image_content": blocks(IMAGE),
    "test_audio_content": blocks(AUDIO),
    "test_embedded_resource": blocks(RESOURCE),
    "test_multiple_content_types": blocks(TEXT, IMAGE, RESOURCE),
    "test_error_handling": lambda call: text_result("It failed.", is_error=True),
    "test_custom_headers": blocks(TEXT),
    "greet": lambda call: f"Hello, {call.arguments['name']}!",
    "slow_compute": slowly("Computed."),
    "failing_job": slowly(text_result("It failed.", is_error=True)),
}


@pytest.fixture
def url(gateway, monkeypatch):
    for name, answer in ANSWERS.items():
        gateway.shop.define(name, "For the suite.", {"type": "object"})
        gateway.shop.answers[name] = answer
    mirrored = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    gateway.shop.define("test_custom_headers", schema=mirrored)
    gateway.serve(tools={name: {"policy": "read"} for name in ANSWERS}, gateway={"hold": 1}).tools()
    # The suite cannot send a token.
    monkeypatch.setattr(route, "_caller", lambda request: Principal.objects.get(name="bot"))
    return f"{gateway.world.url}/api/v1/mcp/shop"


@pytest.mark.parametrize(("scenario", "version"), SCENARIOS)
def test_a_server_scenario_passes(url, scenario, version, tmp_path):
    options = ["--url", url, "--scenario", scenario, *(["--spec-version", version] if version else [])]

    subprocess.run([*mcp_servers.conformance(), "server", *options, "--output-dir", tmp_path], capture_output=True)

    checks = json.loads(next(tmp_path.rglob("checks.json")).read_text())
    failed = {each["id"]: each.get("errorMessage") for each in checks if each["status"] == "FAILURE"}
    assert {id: why for id, why in failed.items() if id not in NOT_APPLICABLE} == {}
    assert any(each["status"] == "SUCCESS" and each["id"] != "wire-schema-valid" for each in checks)
