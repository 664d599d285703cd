"""What passes between the engine and a Tool Worker. No address, credential or Adapter ever does.

A Tool Worker uses the ordinary `Engine`, on ACTION_TOPIC, with its Connection's key as the token:

1. Each fetch carries the manifest's `PinnedTool`s. A Job's variables are an `ActionRequest`.
2. `step` with STARTED asks for the right to send, and the gate answers it. It carries an MCP Tool's live definition.
3. `step` with COMPLETED and an `ActionResult`, or with FAILED if the Action was not sent or failed, ends the Job.
   It is kept even when the lease is gone.
4. If the outcome is unknown, the worker reports a deferred `Failure` instead, and the engine decides what follows.
"""

from typing import Annotated, Any, Literal, get_args
from uuid import UUID

from pydantic import Field

from engine.protocol import exact
from engine.protocol.exact import Json
from engine.protocol.wire import Message

ACTION_TOPIC = "rulith:action"
TOOL_ID = r"[a-z][a-z0-9_.-]{1,95}@[1-9][0-9]{0,8}"
MANIFEST_DRIFT = "MANIFEST_DRIFT"  # The `details.reason` of a refused fetch.
# The `errorType` of a FAILED step that did reach its Source. From an MCP server, it means only `isError`.
TOOL_ERROR = "TOOL_ERROR"

SourceType = Literal["db", "http", "mcp", "file", "compute", "device"]
ImageType = Literal["image/png", "image/jpeg", "image/gif", "image/webp"]  # Those that every provider takes.
IMAGE_TYPES = get_args(ImageType)


class SourcePolicy(Message):
    """The portable part of a Source, from the Capability. The Worker enforces it, and may be stricter."""

    type: SourceType
    access: Literal["read", "write"]
    max_rows: Annotated[int, Field(ge=1)] | None = None  # Returned by a read, or changed by a write.
    max_bytes: Annotated[int, Field(ge=1)] | None = None
    timeout_ms: Annotated[int, Field(ge=1)] | None = None


class SignedApproval(Message):
    by: list[str]
    arguments_digest: str  # `exact.digest` of the arguments that they saw.


class ActionRequest(Message):
    call_id: UUID
    tool: str
    digest: str  # As pinned.
    source: str
    effect: Literal["read", "write"]
    arguments: Json
    policy: SourcePolicy
    idempotency_key: str  # The same for every sending of this call.
    review: SignedApproval | None = None
    fencing_number: int | None = None  # On an exclusive Connection; it only rises.


class Image(Message):
    media_type: ImageType
    data: str  # Base64.


class ActionResult(Message):
    result: Any = None  # What the Action's `returns` calls `result`.
    truncated: bool = False
    error: str | None = None
    is_text: bool = Field(default=False, exclude_if=lambda is_text: not is_text)  # `result` is {"text": ...}.
    # For the model, and not for the board: images, and a line on each of them and on whatever was left out.
    images: list[Image] = Field(default=[], exclude_if=lambda images: not images)
    notes: list[str] = Field(default=[], exclude_if=lambda notes: not notes)

    @classmethod
    def of_text(cls, text: str) -> "ActionResult":
        """As an Adapter gives an answer that is only text, which may be JSON."""
        try:
            return cls(result=exact.parse(text))
        except exact.InvalidJson:
            return cls(result={"text": text}, is_text=True)
