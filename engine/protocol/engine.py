"""The engine as a worker calls it: in-process (`engine.api.local`) or over HTTP (`workers.http`).

Every method raises a `Refused` when the engine says no, and `EngineUnavailable` when it says nothing.
"""

from typing import Protocol
from uuid import UUID

from engine.protocol.providers import Credentials
from engine.protocol.wire import Fetch, Lease, LockedJob, Report, Step, StepReport


class Engine(Protocol):
    def register(self, topics: list[str], models: list[str]) -> None:
        """Say which topics this worker serves, and which models; no models means all."""

    def fetch(self, fetch: Fetch) -> list[LockedJob]:
        """Claim due Jobs, waiting up to `async_response_timeout` for the first."""

    def heartbeat(self, lease: Lease, lock_duration: int) -> None:
        """Make the lease end `lock_duration` milliseconds from now."""

    def report(self, lease: Lease, report: Report, then: Fetch | None = None) -> LockedJob | None:
        """End the lease with a result. With `then`, the Run's next Job may come back already claimed."""

    def step(self, lease: Lease, step: StepReport) -> Step:
        """Journal a Call. Nothing may leave the worker before this has returned."""

    def steps(self, lease: Lease, after: int) -> list[Step]:
        """Those of the Job's present attempt that follow the first so many, with their payloads."""

    def tool_credential(self, lease: Lease, server: str, name: str | None = None) -> str:
        """The secret of the server's `credential`, or of another one that its document names."""

    def file(self, lease: Lease, file_id: UUID) -> bytes:
        """A file of the Job's Run. An agent gets only those that its node declares."""

    def ai_credentials(self) -> Credentials: ...
