"""What every route shares: the caller, exact JSON, paging, errors and Idempotency-Key."""

import logging
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import wraps
from math import ceil
from typing import Annotated, Any, TypeVar, cast
from uuid import UUID

from django.core.exceptions import SuspiciousOperation
from django.db import InterfaceError, OperationalError
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.http.multipartparser import MultiPartParserError
from ninja import Query, Router
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.parser import Parser
from ninja.renderers import BaseRenderer
from ninja.security import HttpBearer
from pydantic import Field

from engine.access import identities, oidc, tokens
from engine.access.models import DEFAULT_PROJECT, Principal
from engine.db import disk, time_limits
from engine.protocol import errors, exact
from engine.protocol.wire import Message
from engine.runs import replies

log = logging.getLogger(__name__)

M = TypeVar("M", bound=Model)
View = Callable[..., HttpResponse]
BusinessKey = Annotated[str | None, Query(alias="businessKey")]
UpdateDependants = Annotated[bool, Query(alias="updateDependants")]


class Bearer(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Principal | None:
        return principal_of(token)


def principal_of(token: str, *other_audiences: str) -> Principal | None:
    """Of a Rulith token, or of the identity provider's JWT."""
    if token.count(".") == 2 and (provider := oidc.provider()):
        return identities.of_bearer(provider, token, *other_audiences)
    return tokens.principal_of_token(token)


def actor(request: HttpRequest) -> Principal:
    return cast(Principal, request.auth)  # type: ignore[attr-defined]


def project(request: HttpRequest) -> UUID:
    """The project in the path, or the default one."""
    assert request.resolver_match is not None
    return cast(UUID, request.resolver_match.kwargs.get("project", DEFAULT_PROJECT))


class ExactParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        return exact.parse(request.body)


class ExactRenderer(BaseRenderer):
    media_type = "application/json"

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> str:
        return exact.dumps(data)


def json_response(data: Any, status: int = 200, headers: dict[str, str] | None = None) -> HttpResponse:
    return HttpResponse(exact.dumps(data), status=status, content_type="application/json", headers=headers)


def secret_response(data: Any) -> HttpResponse:
    return json_response(data, headers={"Cache-Control": "no-store"})


class Page(Message):
    page: Annotated[int, Field(ge=0, le=10_000_000)] = 0
    size: Annotated[int, Field(ge=1, le=100)] = 50

    def of(self, rows: QuerySet[M], response: HttpResponse) -> Sequence[M]:
        total = rows.count()
        counts = {
            "Page": self.page,
            "Page-Size": self.size,
            "Total-Count": total,
            "Total-Pages": ceil(total / self.size),
        }
        for name, count in counts.items():
            response[f"X-{name}"] = count
        return list(rows[self.page * self.size : (self.page + 1) * self.size])


def router(tag: str, *, replayable: bool = True) -> Router:
    """Routes that wait, call out or hand over a secret are not `replayable`, and ignore Idempotency-Key."""
    routes = Router(tags=[tag], by_alias=True)
    if replayable:
        routes.add_decorator(_idempotent, mode="view")
    return routes


def _idempotent(view: View) -> View:
    @wraps(view)
    def guarded(request: HttpRequest, **parameters: Any) -> HttpResponse:
        key = request.headers.get("Idempotency-Key")
        if not key or request.method == "GET":
            return view(request, **parameters)

        def run() -> tuple[int, bytes]:
            response = view(request, **parameters)
            return response.status_code, response.content

        try:
            caller = Bearer()(request)
            if caller is None:
                raise errors.Unauthenticated(NO_TOKEN)
            status, body = replies.once(caller, key, _identity(request), run)
        except Exception as error:
            return error_response(request, error)
        return HttpResponse(body, status=status, content_type="application/json")

    return guarded


def _identity(request: HttpRequest) -> bytes:
    content = [f"{request.method} {request.get_full_path()}\n".encode()]
    if request.content_type != "multipart/form-data":
        return content[0] + request.body
    # Its wrapping differs each time it is sent, so what it wraps stands for it.
    uploads = [upload for _, files in request.FILES.lists() for upload in files]
    content.append(exact.canonical([dict(request.POST.lists()), [(upload.name, upload.size) for upload in uploads]]))
    for upload in uploads:
        content += upload.chunks()
        upload.seek(0)
    return b"".join(content)


NO_TOKEN = "Send a valid token as 'Authorization: Bearer TOKEN'. Make one with `rulith token create NAME`."


def error_response(request: HttpRequest, error: Exception) -> HttpResponse:
    status, code, message, details = _describe(
        error.__cause__ if isinstance(error, HttpError) and error.__cause__ else error
    )
    body = {"timestamp": datetime.now(UTC), "status": status, "code": code, "message": message, "path": request.path}
    return json_response(body | ({"details": details} if details else {}), status)


def _describe(error: BaseException) -> tuple[int, str, str, exact.Json]:
    match error:
        case errors.Refused():
            return error.status, error.code, error.message, error.details
        case AuthenticationError():
            return 401, errors.Unauthenticated.code, NO_TOKEN, {}
        case ValidationError():
            return 400, errors.InvalidRequest.code, " ".join(map(_field_fault, error.errors[:10])), {}
        case exact.InvalidJson():
            return 400, errors.InvalidRequest.code, f"The body is not usable JSON: {error}.", {}
        case MultiPartParserError() | SuspiciousOperation():
            return 400, errors.InvalidRequest.code, "The form in the body cannot be read.", {}
        case HttpError():
            return error.status_code, errors.InvalidRequest.code, str(error), {}
        case oidc.ProviderUnavailable():
            return 503, "INTERNAL_ERROR", str(error), {}
        case _ if full_disk := disk.explain(error):
            return 503, "INTERNAL_ERROR", full_disk, {}
        case _ if time_limits.is_lock_timeout(error):
            return 503, "INTERNAL_ERROR", "Something else has held a lock on this for too long. Try again shortly.", {}
        case OperationalError() | InterfaceError() | errors.EngineUnavailable():
            return 503, "INTERNAL_ERROR", "The database is not answering. Try again shortly.", {}
    log.error("a request failed", exc_info=error)
    return 500, "INTERNAL_ERROR", "Rulith failed on this request. Its log has the place.", {}


def _field_fault(fault: dict[str, Any]) -> str:
    # The first parts are where ninja looked and, for a body, our name for it.
    source, *place = fault["loc"]
    name = ".".join(map(str, place[1:] if source == "body" else place[-1:]))
    return f"{name or 'The body'}: {fault['msg']}."
