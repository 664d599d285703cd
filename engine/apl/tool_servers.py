"""The tool-server document: which MCP tools exist, and how dangerous each is."""

from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import Field

from engine.protocol.documents.checking import Checker
from engine.protocol.documents.governance import Arguments, Clauses, Limits, RuleText, Terms
from engine.protocol.documents.shapes import Duration, Hours, Matching, Name, Shape

PolicyName = Literal["read", "write", "approval_required"]
Approvers = Annotated[list[Name], Field(max_length=20)]
Description = Annotated[str, Field(max_length=1000)]
ToolName = Annotated[str, Matching(r"[A-Za-z0-9_.-]{1,128}", "Use up to 128 letters, digits, _, . and -.")]
CREDENTIAL_NAME = Matching(r"[a-z][a-z0-9_.-]{0,127}", "Use lowercase letters, digits, _, . and -.")
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


class Tool(Shape):
    policy: PolicyName
    idempotency: Literal["key", "none"] | None = None
    idempotency_window: Duration = timedelta(hours=23)
    approvers: Approvers = []
    approval_sla_hours: Hours | None = None
    approval: Terms = Field(default_factory=Terms)
    once_per: Arguments | None = None
    input_schema_sha256: Annotated[str, Matching(r"[0-9a-fA-F]{64}", "Write 64 hex digits.")] | None = None
    description: Description = ""


class ToolServer(Shape):
    name: Annotated[
        str, Matching(r"(?!delegate$)[a-z][a-z0-9_-]{0,63}", "Use lowercase letters, digits, _ and -; not 'delegate'.")
    ]
    transport: Literal["streamable-http"]
    url: Annotated[str, Field(max_length=2048)]
    credential: Annotated[str, CREDENTIAL_NAME] | None = None
    description: Description = ""
    tools: Annotated[dict[ToolName, Tool], Field(min_length=1, max_length=100)]
    rules: RuleText = ""
    constitution: Clauses = []
    limits: Limits = []

    @property
    def key(self) -> str:
        return self.name


def check_tool_server(check: Checker) -> ToolServer | None:
    check = replace(check, unknown_fields="ERROR")
    server = check.shape(ToolServer, check.tree.value)
    if server is None:
        return None
    if fault := url_fault(server.url, check.surroundings.allow_insecure_http):
        check.at("url").error(*fault)
    for name, tool in server.tools.items():
        here = check.at("tools", name)
        if tool.policy != "read" and tool.idempotency is None:
            here.error(
                f"'{name}' writes, so Rulith must know whether it may be sent again after a crash.",
                "Add 'idempotency: key' if the server deduplicates by key, else 'idempotency: none'.",
            )
        if tool.once_per is not None and tool.policy == "read":
            here.at("once_per").error("'once_per' is for writes.", "Remove it, or set 'policy: write'.")
        if tool.approvers and tool.policy != "approval_required":
            here.at("approvers").error(
                f"'{name}' has approvers, but its policy never asks them.",
                "Set 'policy: approval_required', or remove 'approvers'.",
            )
    return server


def url_fault(url: str, allow_insecure_http: bool) -> tuple[str, str] | None:
    """The cause and the remedy, if Rulith should not call this address."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url or not url.isprintable():
        return "'url' is not a web address.", "Write it as https://host/path."
    if "@" in parts.netloc:
        return "'url' holds a credential.", "Take it out. A tool server names a saved one under 'credential'."
    if parts.scheme == "http" and not (parts.hostname in LOOPBACK_HOSTS or allow_insecure_http):
        remedy = "Use https, or set RULITH_TOOLS_ALLOW_INSECURE_HTTP=true on a network that you trust."
        return "'url' uses plain http beyond this machine.", remedy
    return None
