"""The messages of worker protocol v1. Python names are snake_case, wire names camelCase."""

from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from engine.protocol.exact import Json

AGENT_TOPIC = "abada:agent"
CASE_TOPIC = "rulith:case"
RELAY_TOPIC = "rulith:relay"  # See relays.py.
STDIO = "stdio"  # A tool server's transport.
AGENT_PROFILE = "abada.agent/v1"
VERSION_HEADER = "X-Abada-Worker-Protocol-Version"
# Old v1 workers fail on unknown fields, so lease numbers travel in a header.
LEASE_HEADER = "X-Rulith-Lease"
MAX_PAYLOAD_BYTES = 1 << 20
MAX_MILLISECONDS = 3_600_000
MAX_NOTE = 4000  # Characters in any comment or reason that a person gives.
ERROR_CODE = r"^[A-Za-z0-9_.:-]{1,128}$"

# Safe to keep in history and logs: short, and free of control characters.
Label = Annotated[str, Field(min_length=1, max_length=255, pattern=r"^[^\x00-\x1f]+$")]
ErrorCode = Annotated[str, Field(pattern=ERROR_CODE)]
Count = Annotated[int, Field(ge=0, le=1_000_000_000)]
ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh"]


class Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, defer_build=True)

    def to_wire(self, *, nulls: bool = True) -> Json:
        return self.model_dump(by_alias=True, exclude_none=not nulls)


def _empty(value: object) -> bool:
    return not value


class Policy(StrEnum):
    READ = "read"
    WRITE = "write"
    APPROVAL_REQUIRED = "approval_required"


class OAuthClient(Message):
    token_url: str
    client_id: str
    credential: str  # The name of the tool credential that holds the client's secret.
    scope: str | None = None
    audience: str | None = None
    resource: str | None = None


class ToolBinding(Message):
    server: str
    tool: str
    policy: Policy
    idempotency: Literal["key", "none"] | None = None
    approvers: list[str] = []
    url: str  # What its pins are kept under. For a stdio server, which has no address, it is `stdio:NAME`.
    transport: str = "streamable-http"
    credential: str | None = None
    resource_id: str
    resource_revision: int
    input_schema_sha256: str | None = None
    headers: dict[str, str] = Field(default={}, exclude_if=_empty)
    header_credentials: dict[str, str] = Field(default={}, exclude_if=_empty)  # A tool credential's name, by header.
    oauth: OAuthClient | None = Field(default=None, exclude_if=_empty)
    # For the gate alone; v1 has no place for them.
    description: str = Field(default="", exclude=True)
    approval_sla_hours: Decimal | None = Field(default=None, exclude=True)
    idempotency_window_seconds: Decimal = Field(default=Decimal(0), exclude=True)

    @property
    def ref(self) -> str:
        return f"{self.server}/{self.tool}"

    @property
    def credentials(self) -> set[str | None]:
        return {self.credential, self.oauth.credential if self.oauth else None, *self.header_credentials.values()}


class Delegate(Message):
    process: str
    tool: str
    description: str
    input_schema: Json
    approval: str
    outputs: list[str]
    # For the gate alone.
    approvers: list[str] = Field(default=[], exclude=True)
    definition_id: str = Field(default="", exclude=True)
    max_depth: int | None = Field(default=None, exclude=True)

    server: ClassVar[str] = "delegate"
    idempotency: ClassVar[str] = "none"
    idempotency_window_seconds: ClassVar[int] = 0
    approval_sla_hours: ClassVar[None] = None

    @property
    def ref(self) -> str:
        return self.tool

    @property
    def policy(self) -> Policy:
        return Policy.APPROVAL_REQUIRED if self.approval == "required" else Policy.WRITE


class ResolvedFile(Message):
    name: str
    file_id: UUID
    file_name: str
    content_type: str
    size_bytes: int
    sha256: str


class Limits(Message):
    max_turns: int | None = None
    max_tokens_total: int | None = None
    budget_usd: Decimal | None = None


class AgentWork(Message):
    profile_version: str = AGENT_PROFILE
    model: str | None
    prompt: str
    inputs: dict[str, str]
    result_variable: str
    output_schema: Json
    tools: list[str]
    confidence_threshold: Decimal
    temperature: Decimal
    max_tokens: int
    timeout_ms: int
    max_attempts: int
    retry_backoff_ms: int
    fallback_models: list[str] = Field(default=[], exclude_if=_empty)
    tool_bindings: list[ToolBinding] = Field(default=[], exclude_if=_empty)
    tool_policies: dict[str, Policy] = Field(default={}, exclude_if=_empty)
    prices: dict[str, dict[str, Decimal]] = Field(default={}, exclude_if=_empty)
    limits: Limits = Limits()
    delegates: list[Delegate] = Field(default=[], exclude_if=_empty)
    board_tools: list[Json] = Field(default=[], exclude_if=_empty)  # Of a Case: name, description and inputSchema.
    files: dict[str, str] = Field(default={}, exclude_if=_empty)
    max_files: int | None = Field(default=None, exclude_if=_empty)
    resolved_files: list[ResolvedFile] = Field(default=[], exclude_if=_empty)
    reasoning_effort: ReasoningEffort | None = Field(default=None, exclude_if=_empty)
    # For the gate alone: the author set no `max_tokens`, so the engine may choose one for each call.
    max_tokens_is_default: bool = Field(default=False, exclude=True)

    def callable(self, ref: str) -> "ToolBinding | Delegate | None":
        return self.binding(ref) or next((delegate for delegate in self.delegates if delegate.ref == ref), None)

    def binding(self, ref: str) -> ToolBinding | None:
        return next((binding for binding in self.tool_bindings if binding.ref == ref), None)


class CallKind(StrEnum):
    MODEL = "MODEL_CALL"
    TOOL = "TOOL_CALL"
    DELEGATION = "DELEGATION"
    BOARD = "BOARD_CALL"  # Only in a Case. The worker journals it as STARTED, and the engine answers.


class CallState(StrEnum):
    PROPOSED = "PROPOSED"
    APPROVED = "APPROVED"
    REJECTED = "REJECTED"
    STARTED = "STARTED"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    OUTCOME_UNKNOWN = "OUTCOME_UNKNOWN"

    @property
    def finished(self) -> bool:
        return self in (CallState.COMPLETED, CallState.FAILED, CallState.REJECTED)


FINISH = "board_finish"  # The board tool that asks for acceptance.

# Values of a step's `errorType` that the engine acts on.
NOT_SENT = "NOT_SENT"
NO_CREDIT = "NO_CREDIT"
NO_ANSWER = "NO_ANSWER"  # The provider got the request, and may bill it, but no usable answer came.


class Step(Message):
    """A Call as v1 shows it."""

    attempt: int
    sequence: int
    kind: CallKind
    state: CallState
    tool_ref: str | None = None
    policy: Policy | None = None
    idempotency_key: str | None = None
    request_digest: str | None = None
    result_digest: str | None = None
    request: Any = None
    result: Any = None
    error_type: str | None = None
    model: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    reused: bool = False
    max_tokens: int | None = Field(default=None, exclude_if=_empty)  # Only for a worker that asked for it.


class ToolDefinition(Message):
    description: str = ""
    input_schema: Json

    def tidied(self) -> "ToolDefinition":
        """Go writes an empty member as null, and PHP an empty object as []. Providers refuse a request with either."""
        kinds = {"properties": dict, "required": list}
        schema = {name: part for name, part in self.input_schema.items() if isinstance(part, kinds.get(name, object))}
        return ToolDefinition(description=self.description, input_schema=schema)


class StepReport(Message):
    attempt: Count
    sequence: Count
    kind: CallKind
    state: CallState
    tool_ref: Label | None = None
    request: Any
    result: Any = None
    error_type: Label | None = None
    model: Label | None = None
    prompt_version: Label | None = None
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    # Our additions. Both counts are parts of `prompt_tokens`.
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    tool_definitions: dict[str, ToolDefinition] | None = None
    # With a model call that starts: the worker will keep to the `max_tokens` of the engine's answer.
    ask_max_tokens: bool = Field(default=False, exclude_if=_empty)
    # The ending of the step before, which is recorded first and in the same commit, even if this one is refused.
    after: "StepReport | None" = Field(default=None, exclude_if=_empty)


class AttemptMetadata(Message):
    model: Label | None = None
    provider: Label | None = None
    attempt: Count | None = None
    duration_ms: Count | None = None
    tools: Annotated[list[Label], Field(max_length=1000)] | None = None
    result_variable: Label | None = None
    prompt_hash: Label | None = None
    error_type: Label | None = None
    confidence: Annotated[float, Field(ge=0, le=100)] | None = None
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    requested_model: Label | None = None


class Lease(Message):
    """Who reports, and under which claim. Without a number, the worker's id alone must match."""

    job_id: UUID
    worker_id: str
    number: int | None = None


class LockedJob(Message):
    id: UUID
    topic_name: str
    variables: Json
    process_instance_id: UUID
    activity_id: str
    retries: int
    lock_expiration_time: datetime
    trace_parent: str | None = None
    protocol_version: str = "1"
    agent_work: AgentWork | None = None
    project_id: UUID
    attempt: int | None = Field(default=None, exclude_if=_empty)
    steps: list[Step] | None = Field(default=None, exclude_if=lambda steps: steps is None)
    prior_writes: list[Step] | None = Field(default=None, exclude_if=lambda steps: steps is None)
    # Ours, and no part of protocol v1: earlier attempts' writes that ended in an error, and may have taken effect.
    prior_failed_writes: list[Step] = Field(default=[], exclude_if=lambda steps: not steps)
    steps_left_out: int = Field(default=0, exclude_if=_empty)  # Ours too: before `steps`, after a `keeps_steps` fetch.
    lease_number: int | None = Field(default=None, exclude=True)


class PinnedTool(Message):
    """All that the engine learns of a Tool Worker's manifest entry."""

    id: Label
    digest: Label
    source: Label
    # What an MCP Source says of the Tool. A worker sends it once, so that a change before the first call is noticed.
    definition: ToolDefinition | None = Field(default=None, exclude_if=_empty)


class Fetch(Message):
    worker_id: Label
    topics: list[Label]
    lock_duration: int
    max_tasks: int = 1
    project_id: UUID | None = None
    async_response_timeout: int = 0
    tools: Annotated[list[PinnedTool], Field(max_length=128)] | None = None
    # Our addition: send only a Job's last step. The worker has the others from earlier leases, or asks for them.
    keeps_steps: bool = Field(default=False, exclude_if=_empty)


class Completion(Message):
    operation: ClassVar[str] = "complete"

    variables: Json | None = None
    agent: AttemptMetadata | None = None


class Failure(Message):
    operation: ClassVar[str] = "failure"

    error_message: str | None = None
    error_details: str | None = None
    retries: Count | None = None
    retry_timeout: Count | None = None
    agent: AttemptMetadata | None = None
    deferred: bool | None = None
    error_code: ErrorCode | None = None
    # Our addition: the next try goes on from this attempt's steps, and does not start a new conversation.
    keep_conversation: bool = Field(default=False, exclude_if=_empty)


class BusinessFailure(Message):
    operation: ClassVar[str] = "bpmn-error"

    error_code: ErrorCode
    error_message: str | None = None
    variables: Json | None = None


Report = Completion | Failure | BusinessFailure
