"""A Job's running totals, kept on its row so that a step never reads the whole journal."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any
from uuid import UUID

from engine.runs.models import Call, Job
from engine.runs.unit import Unit

IMAGE_TOKENS = 5000  # Providers scale a picture down, and count it by its pixels and not by its bytes.


@dataclass(frozen=True)
class Progress:
    # Over all attempts.
    calls: int = 0
    tokens: int = 0
    cost: str = "0"
    # Of one attempt, which is one conversation.
    attempt: int = 1
    sequence: int = 0
    last_call: str | None = None
    turns: int = 0
    context: int = 0  # At least as many tokens as the conversation holds.
    max_tokens: int | None = None  # Of the latest model call, if the engine chose that.
    file_tokens: int = 0  # An estimate, until the first answer has counted them.
    definitions: dict[str, str] = field(default_factory=dict)  # Digest of each tool as the model read it.
    notices: dict[str, str] = field(default_factory=dict)  # The digests of changed tools that its next turn is told of.
    judged_under: str | None = None  # The pin of the last call's tool, when the gate last judged that call.
    manifest: str | None = None  # For an Action: the digest of its Tool's entry in the Tool Worker's manifest.
    rereads: list[str] = field(default_factory=list)  # The Calls that read again what its approved call rests on.
    reread_for: str | None = None  # For one of those: the Job that waits for it.

    @property
    def cost_usd(self) -> Decimal:
        return Decimal(self.cost)


def of(job: Job) -> Progress:
    saved = Progress(**job.progress or {})
    return saved if saved.attempt == job.attempt else Progress(saved.calls, saved.tokens, saved.cost, job.attempt)


def update(job: Job, **changes: Any) -> None:
    job.progress = vars(Progress(**vars(of(job)) | changes))


def last_call(unit: Unit, job: Job) -> Call | None:
    """Calls run one after another, so only this one can be unfinished."""
    call_id = of(job).last_call if job.progress else None
    return unit.get(Call, UUID(call_id)) if call_id else None
