"""Worker protocol v1: the in-process Engine, over HTTP."""

import time
from typing import Annotated
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Query
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from engine.api.handover import Handover, in_thread, wait
from engine.api.local import POLL_SECONDS, LocalEngine
from engine.api.plumbing import actor, error_response, json_response, router, secret_response
from engine.protocol import exact
from engine.protocol.errors import InvalidRequest
from engine.protocol.wire import (
    LEASE_HEADER,
    VERSION_HEADER,
    BusinessFailure,
    Completion,
    Failure,
    Fetch,
    Label,
    Lease,
    LockedJob,
    Message,
    Step,
    StepReport,
)
from engine.runs import listener

leasing = router("Worker protocol", replayable=False)
reporting = router("Worker protocol")


class FromWorker(Message):
    worker_id: Label


class Heartbeat(FromWorker):
    lock_duration: int


class CompletionBody(FromWorker, Completion):
    then: Fetch | None = None  # Our addition: answer as a fetch would, with the Run's next Job if this can take it.


class FailureBody(FromWorker, Failure):
    pass


class BusinessFailureBody(FromWorker, BusinessFailure):
    pass


class StepBody(FromWorker, StepReport):
    pass


def _engine(request: HttpRequest) -> LocalEngine:
    return LocalEngine(actor(request))


def _lease(request: HttpRequest, id: UUID, worker_id: str) -> Lease:
    number = request.headers.get(LEASE_HEADER)
    if number is not None and exact.whole_number(number) is None:
        raise InvalidRequest(f"{LEASE_HEADER} must be the number that fetch-and-lock gave.")
    return Lease(job_id=id, worker_id=worker_id, number=int(number) if number else None)


@leasing.post("/external-tasks/fetch-and-lock", response=list[LockedJob])
def fetch_and_lock(request: HttpRequest, body: Fetch) -> HttpResponse:
    """Waits up to `asyncResponseTimeout` ms for work. X-Rulith-Lease gives each task's lease number, in order."""
    engine, deadline = _engine(request), time.monotonic() + body.async_response_timeout / 1000
    fetch = engine.introduce(body)
    if (jobs := engine.claim(fetch)) or not fetch.async_response_timeout:
        return _handed_out(jobs)

    async def long_poll(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = _handed_out(await _claim_until(engine, fetch, deadline))
        except Exception as error:
            response = error_response(request, error)
        await Response(response.content, response.status_code, dict(response.items()))(scope, receive, send)

    return Handover(long_poll)


async def _claim_until(engine: LocalEngine, fetch: Fetch, deadline: float) -> list[LockedJob]:
    with listener.listening_on_loop(fetch.topics) as notified:
        while not (jobs := await in_thread(engine.claim, fetch)) and (remaining := deadline - time.monotonic()) > 0:
            await wait(notified, min(remaining, POLL_SECONDS))
    return jobs


def _handed_out(jobs: list[LockedJob]) -> HttpResponse:
    headers = {VERSION_HEADER: "1", LEASE_HEADER: ",".join(str(job.lease_number) for job in jobs)}
    return json_response([job.to_wire() for job in jobs], headers=headers)


@reporting.post("/external-tasks/{uuid:id}/heartbeat", response={204: None})
@reporting.post("/external-tasks/{uuid:id}/extend-lock", response={204: None})
def heartbeat(request: HttpRequest, id: UUID, body: Heartbeat) -> None:
    _engine(request).heartbeat(_lease(request, id, body.worker_id), body.lock_duration)


@reporting.post("/external-tasks/{uuid:id}/complete", response={200: None})
def complete(request: HttpRequest, id: UUID, body: CompletionBody) -> HttpResponse | None:
    following = _engine(request).report(_lease(request, id, body.worker_id), body, body.then)
    return _handed_out([following]) if following else None


@reporting.post("/external-tasks/{uuid:id}/failure", response={200: None})
def failure(request: HttpRequest, id: UUID, body: FailureBody) -> None:
    _engine(request).report(_lease(request, id, body.worker_id), body)


@reporting.post("/external-tasks/{uuid:id}/bpmn-error", response={204: None})
def business_error(request: HttpRequest, id: UUID, body: BusinessFailureBody) -> None:
    _engine(request).report(_lease(request, id, body.worker_id), body)


@leasing.post("/external-tasks/{uuid:id}/steps", response=Step)
def step(request: HttpRequest, id: UUID, body: StepBody) -> HttpResponse:
    """Journal a model turn or a tool call. An identical resend gets the same step."""
    return json_response(_engine(request).step(_lease(request, id, body.worker_id), body).to_wire())


@leasing.get("/external-tasks/{uuid:id}/steps", response=list[Step])
def earlier_steps(
    request: HttpRequest,
    id: UUID,
    worker_id: Annotated[str, Query(alias="workerId")],
    after: Annotated[int, Query(ge=0, le=1_000_000)] = 0,
) -> HttpResponse:
    """The steps that a fetch with `keepsSteps` has left out, apart from the first so many."""
    return json_response([step.to_wire() for step in _engine(request).steps(_lease(request, id, worker_id), after)])


@leasing.get("/external-tasks/{uuid:id}/tool-credentials/{server}")
def tool_credential(
    request: HttpRequest,
    id: UUID,
    server: str,
    worker_id: Annotated[str, Query(alias="workerId")],
    credential: str = "",
) -> HttpResponse:
    name, secret = _engine(request).named_tool_credential(_lease(request, id, worker_id), server, credential)
    return secret_response({"server": server, "credential": name, "secret": secret})


@leasing.get("/external-tasks/{uuid:id}/files/{uuid:file_id}")
def file(
    request: HttpRequest, id: UUID, file_id: UUID, worker_id: Annotated[str, Query(alias="workerId")]
) -> HttpResponse:
    content = _engine(request).file(_lease(request, id, worker_id), file_id)
    return HttpResponse(content, content_type="application/octet-stream", headers={"Cache-Control": "no-store"})
