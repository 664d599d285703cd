"""The `Engine` over HTTP, for workers on another host."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote
from uuid import UUID

import httpx

from engine.protocol import errors, exact
from engine.protocol.providers import Credentials
from engine.protocol.wire import LEASE_HEADER, VERSION_HEADER, Fetch, Lease, LockedJob, Report, Step, StepReport
from workers.network import tls

TIMEOUT_SECONDS = 30


class Api:
    """Requests to a Rulith server, with its refusals raised as `Refused`."""

    def __init__(self, url: str, token: str | httpx.Auth) -> None:
        self.url = url.rstrip("/").removesuffix("/api")
        self.client = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {token}"} if isinstance(token, str) else {},
            auth=None if isinstance(token, str) else token,
            timeout=TIMEOUT_SECONDS,
            verify=tls(),
            # Few connections: each request is short, and the engine has few to its database.
            limits=httpx.Limits(max_connections=16),
        )

    def send(self, method: str, path: str, body: Any = None, **options: Any) -> httpx.Response:
        if body is not None:
            options["content"] = exact.dumps(body)
            options["headers"] = {"Content-Type": "application/json", **options.get("headers", {})}
        with self._reaching():
            return self._checked(self.client.request(method, path, **options))

    def lines(self, path: str, **options: Any) -> Iterator[str]:
        """Of a stream, each as it comes."""
        with self._reaching(), self.client.stream("GET", path, **options) as response:
            yield from self._checked(response).iter_lines()

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            raise errors.EngineUnavailable(f"{self.url} did not answer ({type(error).__name__}).") from None

    def _checked(self, response: httpx.Response) -> httpx.Response:
        if response.status_code in (408, 429) or response.is_server_error:
            raise errors.EngineUnavailable(f"{self.url} answered {response.status_code}.")
        if response.is_success:
            return response
        try:
            refusal = exact.loads(response.read())
            raise errors.from_wire(refusal["code"], refusal["message"], refusal.get("details", {}))
        except (ValueError, KeyError, TypeError):
            # This answer comes from a proxy. A report that is too large must cost an attempt, or it would be sent for
            # ever.
            kind = errors.InvalidRequest if response.status_code in (400, 413) else errors.Refused
            raise kind(f"{self.url} answered {response.status_code}, and not as Rulith would.") from None

    def json(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        return exact.loads(self.send(method, path, body, **options).content or "null")


class HttpEngine:
    def __init__(self, url: str, token: str | httpx.Auth) -> None:
        self.api = Api(url, token)

    def register(self, topics: list[str], models: list[str]) -> None:
        self.api.send("PUT", "/workers/me", {"topics": topics, "models": models})

    def fetch(self, fetch: Fetch) -> list[LockedJob]:
        timeout = TIMEOUT_SECONDS + fetch.async_response_timeout / 1000
        response = self.api.send("POST", "/external-tasks/fetch-and-lock", fetch.to_wire(nulls=False), timeout=timeout)
        if response.headers.get(VERSION_HEADER) != "1":
            raise errors.Refused(f"{self.api.url} does not speak worker protocol v1.")
        return _jobs_in(response)

    def heartbeat(self, lease: Lease, lock_duration: int) -> None:
        self._under(lease, "heartbeat", {"lockDuration": lock_duration})

    def report(self, lease: Lease, report: Report, then: Fetch | None = None) -> LockedJob | None:
        # A Tool Worker's fetch carries its whole manifest, which is too much to send with every report.
        wanted = {"then": then.to_wire(nulls=False)} if then and then.tools is None else {}
        response = self._under(lease, report.operation, report.to_wire() | wanted)
        return _jobs_in(response)[0] if LEASE_HEADER in response.headers else None

    def step(self, lease: Lease, step: StepReport) -> Step:
        return Step.model_validate(exact.loads(self._under(lease, "steps", step.to_wire()).content))

    def steps(self, lease: Lease, after: int) -> list[Step]:
        path, query = f"/external-tasks/{lease.job_id}/steps", {"workerId": lease.worker_id, "after": after}
        return [Step.model_validate(each) for each in self.api.json("GET", path, params=query, headers=_number(lease))]

    def tool_credential(self, lease: Lease, server: str, name: str | None = None) -> str:
        path = f"/external-tasks/{lease.job_id}/tool-credentials/{quote(server, safe='')}"
        query = {"workerId": lease.worker_id} | ({"credential": name} if name else {})
        return str(self.api.json("GET", path, params=query, headers=_number(lease))["secret"])

    def file(self, lease: Lease, file_id: UUID) -> bytes:
        path = f"/external-tasks/{lease.job_id}/files/{file_id}"
        return self.api.send("GET", path, params={"workerId": lease.worker_id}, headers=_number(lease)).content

    def ai_credentials(self) -> Credentials:
        return Credentials.model_validate(self.api.json("GET", "/workers/me/ai-credentials"))

    def _under(self, lease: Lease, operation: str, body: exact.Json) -> httpx.Response:
        path = f"/external-tasks/{lease.job_id}/{operation}"
        return self.api.send("POST", path, body | {"workerId": lease.worker_id}, headers=_number(lease))


def _jobs_in(response: httpx.Response) -> list[LockedJob]:
    jobs = [LockedJob.model_validate(job) for job in exact.loads(response.content)]
    for job, number in zip(jobs, response.headers.get(LEASE_HEADER, "").split(","), strict=False):
        job.lease_number = int(number) if number else None
    return jobs


def _number(lease: Lease) -> dict[str, str]:
    return {} if lease.number is None else {LEASE_HEADER: str(lease.number)}
