"""An agent node's use of tools, joined with what their servers declare."""

from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator

from engine.apl.tool_servers import Approvers, PolicyName, Tool, ToolServer
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.kinds import TOOL_SERVER
from engine.protocol.documents.problems import BARE_TOOL, NO_APPROVERS, UNKNOWN_TOOL
from engine.protocol.documents.shapes import Name, Shape
from engine.protocol.suggest import did_you_mean
from engine.protocol.wire import OAuthClient, Policy, ToolBinding

_STRICTNESS = list(Policy)


class _ToolUse(Shape):
    ref: Name
    policy: PolicyName | None = None
    approvers: Approvers = []

    @property
    def server(self) -> str | None:
        """None for a bare name, which is never executed."""
        return self.ref.partition("/")[0] if "/" in self.ref else None

    @property
    def tool(self) -> str:
        return self.ref.partition("/")[2]


def _as_use(value: Any) -> Any:
    return {"ref": value} if isinstance(value, str) else value


ToolUse = Annotated[_ToolUse, BeforeValidator(_as_use, json_schema_input_type=_ToolUse | str)]


def check_tools(uses: list[ToolUse], check: Checker) -> None:
    servers = check.known(TOOL_SERVER)
    seen = set()
    for index, use in enumerate(uses):
        here = check.at(index)
        if use.ref in seen:
            here.error(f"'{use.ref}' is listed twice.", "Keep one of the two.")
        elif use.server is None:
            here.warn(f"'{use.ref}' names no server, so it will never run.", "Write it as SERVER/TOOL.", BARE_TOOL)
        elif use.server not in servers:
            remedy = did_you_mean(use.server, servers, "Deploy its tool-server document with or before this one.")
            here.missing(f"The tool server '{use.server}' is not known here.", remedy, UNKNOWN_TOOL)
        elif use.tool not in (tools := servers[use.server].tools):
            remedy = did_you_mean(use.tool, tools, "Add it to the tool server's document.")
            here.error(f"The tool server '{use.server}' lists no tool '{use.tool}'.", remedy, UNKNOWN_TOOL)
        else:
            _check_policy(use, tools[use.tool], here)
        seen.add(use.ref)


def _check_policy(use: ToolUse, tool: Tool, check: Checker) -> None:
    policy = Policy(use.policy or tool.policy)
    if _STRICTNESS.index(policy) < _STRICTNESS.index(Policy(tool.policy)):
        cause = f"'{use.ref}' is {tool.policy} on its server, and a node may only tighten that."
        check.at("policy").error(cause, "Remove 'policy' here.", UNKNOWN_TOOL)
    elif policy == Policy.APPROVAL_REQUIRED and not (use.approvers or tool.approvers):
        check.error(f"'{use.ref}' needs approval, but nobody is named.", "Add 'approvers: [GROUP]'.", NO_APPROVERS)
    elif policy != Policy.APPROVAL_REQUIRED and use.approvers:
        cause = f"'{use.ref}' has approvers, but its policy never asks them."
        check.at("approvers").error(cause, "Add 'policy: approval_required'.", NO_APPROVERS)


def bind_as_declared(tool: str, server: ToolServer, resource_id: str, revision: int) -> ToolBinding:
    return bind(_ToolUse(ref=f"{server.name}/{tool}"), server, resource_id, revision)


def bind(use: ToolUse, server: ToolServer, resource_id: str, revision: int) -> ToolBinding:
    tool = server.tools[use.tool]
    policy = Policy(use.policy or tool.policy)
    return ToolBinding(
        server=server.name,
        tool=use.tool,
        policy=policy,
        # A read that a node has tightened to a write has no idempotency key, so it is never sent twice.
        idempotency=None if policy == Policy.READ else tool.idempotency or "none",
        approvers=use.approvers or tool.approvers,
        url=server.address,
        transport=server.transport,
        credential=server.credential,
        headers={name: header.value for name, header in server.headers.items() if header.value},
        header_credentials={name: header.credential for name, header in server.headers.items() if header.credential},
        oauth=OAuthClient(**server.oauth.model_dump()) if server.oauth else None,
        resource_id=resource_id,
        resource_revision=revision,
        input_schema_sha256=tool.input_schema_sha256 and tool.input_schema_sha256.lower(),
        description=tool.description,
        approval_sla_hours=tool.approval_sla_hours,
        idempotency_window_seconds=Decimal(tool.idempotency_window.total_seconds()),
    )
