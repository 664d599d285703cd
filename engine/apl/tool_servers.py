"""The tool-server document: which MCP tools exist, and how dangerous each is."""

import re
from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field

from engine.protocol.documents.checking import Checker
from engine.protocol.documents.governance import Arguments, Clauses, ErrorMeans, Gateway, Limits, Match, RuleText, Terms
from engine.protocol.documents.shapes import Delay, Duration, Hours, Matching, Name, Shape
from engine.protocol.documents.titles import Title
from engine.protocol.headers import CUSTOM_HEADER
from engine.protocol.wire import STDIO

PolicyName = Literal["read", "write", "approval_required"]
Approvers = Annotated[list[Name], Field(max_length=20)]
Description = Annotated[str, Field(max_length=1000)]
TOOL_NAME, SERVER_NAME, MAX_TOOLS = r"[A-Za-z0-9_.-]{1,128}", r"(?!delegate$)[a-z][a-z0-9_-]{0,63}", 100
ToolName = Annotated[str, Matching(TOOL_NAME, "Use up to 128 letters, digits, _, . and -.")]
CREDENTIAL_NAME = Matching(r"[a-z][a-z0-9_.-]{0,127}", "Use lowercase letters, digits, _, . and -.")
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
CredentialName = Annotated[str, CREDENTIAL_NAME]
Url = Annotated[str, Field(max_length=2048)]

_SECRET_HEADER = re.compile(r"(?i)(^|[-_])(authorization|cookie|api[-_]?key|token|secret|password)$")
_HTTP_FIELDS = ("url", "credential", "headers", "oauth")


class Tool(Shape):
    policy: PolicyName
    idempotency: Literal["key", "none"] | None = None
    idempotency_window: Duration = timedelta(hours=23)
    approvers: Approvers = []
    approval_sla_hours: Hours | None = None
    approval: Terms = Field(default_factory=Terms)
    once_per: Arguments | None = None
    match: Match = "folded"
    repeat_window: Delay = timedelta(minutes=1)  # In a Session, how long a fetched outcome answers an equal write.
    error_means: ErrorMeans = "unknown"
    input_schema_sha256: Annotated[str, Matching(r"[0-9a-fA-F]{64}", "Write 64 hex digits.")] | None = None
    title: Title = ""
    editable: Arguments = []
    description: Description = ""


class _Header(Shape):
    value: Annotated[str, Matching(r"[!-~]([ -~]{0,2046}[!-~])?", "Use up to 2,048 ASCII characters.")] | None = None
    credential: CredentialName | None = None


def _as_header(given: Any) -> Any:
    return given if isinstance(given, dict) else {"value": given}


Header = Annotated[_Header, BeforeValidator(_as_header, json_schema_input_type=_Header | str)]


class OAuth(Shape):
    token_url: Url
    client_id: Name
    credential: CredentialName
    scope: Description | None = None
    audience: Description | None = None
    resource: Url | None = None


class ToolServer(Shape):
    name: Annotated[str, Matching(SERVER_NAME, "Use lowercase letters, digits, _ and -; not 'delegate'.")]
    transport: Literal["streamable-http", "stdio"]
    url: Url = ""
    credential: CredentialName | None = None
    headers: Annotated[dict[str, Header], Field(max_length=32)] = {}
    oauth: OAuth | None = None
    description: Description = ""
    gateway: Gateway | None = None
    tools: Annotated[dict[ToolName, Tool], Field(min_length=1, max_length=MAX_TOOLS)]
    rules: RuleText = ""
    constitution: Clauses = []
    limits: Limits = []

    @property
    def key(self) -> str:
        return self.name

    @property
    def address(self) -> str:
        return f"{STDIO}:{self.name}" if self.transport == STDIO else self.url

    @property
    def credentials(self) -> list[str]:
        named = [self, self.oauth, *self.headers.values()]
        return sorted({each.credential for each in named if each and each.credential})


def check_tool_server(check: Checker) -> ToolServer | None:
    check = replace(check, unknown_fields="ERROR")
    server = check.shape(ToolServer, check.tree.value)
    if server is None:
        return None
    if server.transport == STDIO:
        for name in server.model_fields_set.intersection(_HTTP_FIELDS):
            remedy = "Remove it. The command and its secrets go in the worker's RULITH_AGENT_MCP_CONFIG file."
            check.at(name).error(f"A stdio server has no '{name}'.", remedy)
    else:
        _check_http(server, check)
    for name, tool in server.tools.items():
        here = check.at("tools", name)
        if tool.policy != "read" and tool.idempotency is None:
            here.error(
                f"'{name}' writes, so Rulith must know whether it may be sent again after a crash.",
                "Add 'idempotency: key' if the server deduplicates by key, else 'idempotency: none'.",
            )
        if tool.once_per is not None and tool.policy == "read":
            here.at("once_per").error("'once_per' is for writes.", "Remove it, or set 'policy: write'.")
        if "match" in tool.model_fields_set and tool.once_per is None:
            here.at("match").error(
                "'match' says how 'once_per' compares.", "Add 'once_per'. A limit has its own 'match'."
            )
        if tool.approvers and tool.policy != "approval_required":
            here.at("approvers").error(
                f"'{name}' has approvers, but its policy never asks them.",
                "Set 'policy: approval_required', or remove 'approvers'.",
            )
        if server.gateway and tool.policy == "approval_required" and not tool.approvers:
            here.error(
                f"'{name}' is served through the gateway and needs approval, but nobody is named.",
                "Add 'approvers: [GROUP]'.",
            )
    return server


def _check_http(server: ToolServer, check: Checker) -> None:
    insecure = check.surroundings.allow_insecure_http
    if not server.url:
        check.error("'url' is missing.", "Add the server's address, or set 'transport: stdio'.")
    elif fault := url_fault(server.url, insecure):
        check.at("url").error(*fault)
    if server.oauth and (fault := url_fault(server.oauth.token_url, insecure, "token_url")):
        check.at("oauth", "token_url").error(*fault)
    if server.oauth and server.credential:
        check.at("credential").error("'credential' and 'oauth' both give the bearer token.", "Keep one of the two.")
    taken = {"authorization"} if server.credential or server.oauth else set()
    for name, header in server.headers.items():
        here = check.at("headers", name)
        if not re.fullmatch(CUSTOM_HEADER, name):
            here.error("This is not a header that a tool server may set.", "Remove it.")
        elif name.lower() in taken:
            here.error(f"'{name}' is set already, by another header, 'credential' or 'oauth'.", "Keep one of the two.")
        elif (header.value is None) == (header.credential is None):
            here.error(f"'{name}' needs one value.", "Write text, or {credential: NAME}.")
        elif header.value and _SECRET_HEADER.search(name):
            remedy = "Save it as a tool credential, and write {credential: NAME}."
            here.error(f"'{name}' is a secret, and a document is not kept secret.", remedy)
        taken.add(name.lower())


def url_fault(url: str, allow_insecure_http: bool, field: str = "url") -> tuple[str, str] | None:
    """The cause and the remedy, if Rulith should not call this address."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url or not url.isprintable():
        return f"'{field}' is not a web address.", "Write it as https://host/path."
    if "@" in parts.netloc:
        return f"'{field}' holds a credential.", "Take it out. A tool server names a saved one under 'credential'."
    if parts.scheme == "http" and not (parts.hostname in LOOPBACK_HOSTS or allow_insecure_http):
        remedy = "Use https, or set RULITH_TOOLS_ALLOW_INSECURE_HTTP=true on a network that you trust."
        return f"'{field}' uses plain http beyond this machine.", remedy
    return None
