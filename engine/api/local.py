"""The in-process `Engine`. Local workers call it directly, and the worker routes wrap it."""

import time
from contextlib import suppress
from uuid import UUID

from engine.access import credentials
from engine.access.models import Principal
from engine.access.permissions import CONNECTION, May, authorize
from engine.cases import connections
from engine.db.pool import borrowed_connection
from engine.gate import claims, controls, steps
from engine.protocol.errors import Denied, LeaseExpired, NotFound, Refused
from engine.protocol.providers import Credentials
from engine.protocol.wire import AGENT_TOPIC, CASE_TOPIC, Fetch, Lease, LockedJob, Report, Step, StepReport
from engine.providers.directory import Directory
from engine.runs import files, hooks, leases, listener, rows, workers
from engine.runs.models import File, Job, Registration
from engine.runs.unit import Command, Unit, command

POLL_SECONDS = 0.5  # Delays and leases run out without any notification.


def _held(tx: Command, lease: Lease) -> tuple[Unit, Job]:
    unit, job = tx.lock_owner(Job, lease.job_id)
    if not (leases.is_live(unit, job) and leases.is_latest_holder(unit, job, lease)):
        raise LeaseExpired(f"Only the holder of job {job.id}'s live lease gets its credentials and files.")
    return unit, job


class LocalEngine:
    def __init__(self, actor: Principal) -> None:
        self.actor, self._is_connection = actor, CONNECTION in actor.groups
        self._grants: dict[UUID | None, leases.Grants] = {}  # As of the last fetch, by project.

    def register(self, topics: list[str], models: list[str]) -> None:
        with borrowed_connection():
            workers.register(self.actor, topics, models)

    def fetch(self, fetch: Fetch) -> list[LockedJob]:
        deadline, fetch = time.monotonic() + fetch.async_response_timeout / 1000, self.introduce(fetch)
        with listener.listening(fetch.topics) as notified:
            while True:
                notified.clear()
                jobs, remaining = self.claim(fetch), deadline - time.monotonic()
                if jobs or remaining <= 0:
                    return jobs
                notified.wait(min(remaining, POLL_SECONDS))

    def introduce(self, fetch: Fetch) -> Fetch:
        """The first part of a fetch. A Tool Worker's comes back with its Connection's topic."""
        with borrowed_connection():
            return connections.pin(self.actor, fetch) if self._is_connection else fetch

    def claim(self, fetch: Fetch) -> list[LockedJob]:
        """The part of a fetch that is repeated until it finds something."""
        granted = connections.grants if self._is_connection else workers.grants
        with borrowed_connection():
            grants = self._grants[fetch.project_id] = granted(self.actor, fetch)
            return claims.claim(self.actor, fetch, grants)

    def heartbeat(self, lease: Lease, lock_duration: int) -> None:
        with borrowed_connection():
            leases.heartbeat(self.actor, lease, lock_duration)

    def report(self, lease: Lease, report: Report, then: Fetch | None = None) -> LockedJob | None:
        with borrowed_connection():
            grants = self._grants_for(then) if then else None
            return claims.report(self.actor, lease, report, (then, grants) if then and grants else None)

    def _grants_for(self, fetch: Fetch) -> leases.Grants | None:
        """Over HTTP there has been no fetch on this object. A worker that may not fetch can still report."""
        if fetch.project_id not in self._grants and not self._is_connection:
            with suppress(Refused):
                self._grants[fetch.project_id] = workers.grants(self.actor, fetch)
        return self._grants.get(fetch.project_id)

    def step(self, lease: Lease, step: StepReport) -> Step:
        with borrowed_connection():
            return steps.record_step(self.actor, lease, step)

    def steps(self, lease: Lease, after: int) -> list[Step]:
        with borrowed_connection(), command(self.actor, May.WORK, settle=False) as tx:
            return claims.steps_after(*_held(tx, lease), after)

    def tool_credential(self, lease: Lease, server: str, name: str | None = None) -> str:
        return self.named_tool_credential(lease, server, name)[1]

    def named_tool_credential(self, lease: Lease, server: str, name: str | None) -> tuple[str, str]:
        with borrowed_connection(), command(self.actor, May.READ_SECRETS) as tx:
            unit, job = _held(tx, lease)
            bindings = controls.of(unit.run).bindings(unit.run, job.activity)
            binding = next((binding for binding in bindings if binding.server == server), None)
            if binding is None:
                raise Denied(f"This job binds no tool of the server '{server}'.", reason="TOOL_NOT_BOUND")
            if (name := name or binding.credential) is None:
                raise NotFound(f"The tool server '{server}' names no credential.")
            if name not in binding.credentials:
                raise Denied(f"The tool server '{server}' does not name that credential.", reason="TOOL_NOT_BOUND")
            return name, credentials.reveal(job.project_id, name)

    def file(self, lease: Lease, file_id: UUID) -> bytes:
        with borrowed_connection(), command(self.actor, May.WORK) as tx:
            unit, job = _held(tx, lease)
            found = unit.find(File, id=file_id, attached=True)
            try:
                declared = job.kind == Job.Kind.HANDLER or file_id in [
                    each.file_id for each in hooks.driver(unit.run).job_files(unit, job)
                ]
            except files.Unusable:
                declared = False
            if not (found and declared):
                raise NotFound(f"Job {job.id} has no file {file_id}.")
            found[0].run = unit.run
        return files.read(found[0])[1]

    def ai_credentials(self) -> Credentials:
        with borrowed_connection():
            authorize(self.actor, May.READ_SECRETS)
            if not rows.find(Registration, {"principal_id": self.actor.id, "topic": [AGENT_TOPIC, CASE_TOPIC]}):
                raise Denied(f"Provider keys go only to workers that are registered for {AGENT_TOPIC}.")
            return Directory().credentials()
