from dataclasses import dataclass, field

from engine.protocol import config
from engine.protocol.wire import MAX_MILLISECONDS, MAX_PAYLOAD_BYTES


@dataclass(frozen=True)
class AgentOptions:
    allowed_tools: list[str] = field(default_factory=list)
    tool_timeout_ms: int = 30_000
    max_tool_result_bytes: int = 65_536
    max_timeout_ms: int = 120_000
    credentials_ttl_ms: int = 60_000
    structured_output: str = "json_object"

    @classmethod
    def from_environment(cls) -> "AgentOptions":
        return cls(
            allowed_tools=config.names("AGENT_ALLOWED_TOOLS"),
            tool_timeout_ms=config.integer("AGENT_TOOL_TIMEOUT_MS", cls.tool_timeout_ms, 1000, 600_000),
            max_tool_result_bytes=config.integer(
                "AGENT_MAX_TOOL_RESULT_BYTES", cls.max_tool_result_bytes, 1024, MAX_PAYLOAD_BYTES
            ),
            max_timeout_ms=config.integer("AGENT_MAX_TIMEOUT_MS", cls.max_timeout_ms, 1000, MAX_MILLISECONDS),
            credentials_ttl_ms=config.integer("AGENT_CREDENTIALS_TTL_MS", cls.credentials_ttl_ms, 0, MAX_MILLISECONDS),
            structured_output=config.choice("AGENT_STRUCTURED_OUTPUT", cls.structured_output, "json_schema", "off"),
        )
