"""What the routes for Agents and Cases answer."""

from datetime import datetime
from decimal import Decimal
from uuid import UUID

from pydantic import Field

from engine.protocol.exact import Json
from engine.protocol.wire import Message


class ConnectionOut(Message):
    name: str
    sources: list[str]
    exclusive: bool
    issued_at: datetime
    revoked_at: datetime | None
    pinned: Json | None  # Each Tool's digest and Source, once a Tool Worker has polled.
    drift: dict[str, str]


class KeyOut(Message):
    name: str
    key: str


class AgentOut(Message):
    key: str
    version: int
    description: str
    capabilities: list[str]
    case_types: list[str]
    sources: list[str]
    max_concurrency: int
    release_while_waiting: bool
    cases: dict[str, int]  # By state, of those that have not ended.
    connections: list[ConnectionOut]


class Opened(Message):
    case_id: UUID


class CaseCost(Message):
    usd: Decimal | None
    unpriced_calls: int


class CaseOut(Message):
    id: UUID
    agent: str
    recipe_version: int
    type: str
    status: str
    state: str
    holds_slot: bool
    stop_code: str | None
    outcome: str | None
    result: Json | None
    input: Json | None
    revision: int
    business_key: str | None
    parent_instance_id: UUID | None
    start_date: datetime
    end_date: datetime | None
    agent_cost: CaseCost


class WaitOut(Message):
    kind: str
    activity_id: str
    message: str


class CaseDetail(CaseOut):
    waiting_for: list[WaitOut]


class ProofOut(Message):
    says: str
    truth: str
    party: str
    origin: str
    line: int
    note: str
    because: list["ProofOut"]


class FactsOut(Message):
    name: str
    source: str = Field(alias="from")
    party: str
    count: int
    complete: bool
    rows: list[Json]


class BoardOut(Message):
    goal: str
    outcomes: dict[str, ProofOut]
    eligible: list[str]
    missing: list[str]
    faults: list[str]
    facts: list[FactsOut]
