"""The Django side of the MCP endpoint: the checks that need no MCP, and the metadata that a 401 points to."""

import re
import time
from collections import Counter
from urllib.parse import urlsplit
from uuid import UUID

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port, validate_host
from django.urls import path, re_path
from django.utils.encoding import iri_to_uri
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_GET

from engine import served_agents
from engine.access import oidc
from engine.access.models import DEFAULT_PROJECT, Principal
from engine.api.handover import Handover
from engine.api.mcp.server import Exchange
from engine.api.plumbing import NO_TOKEN, error_response, json_response, principal_of
from engine.protocol import config
from engine.protocol.errors import Denied, TooMany, Unauthenticated
from engine.sessions import servers

METADATA = "/.well-known/oauth-protected-resource"  # RFC 9728. The endpoint's own path follows it.

_requests: dict[int, Counter[UUID]] = {}  # Of each caller, in this second.


@csrf_exempt  # Cookies count for nothing here.
def endpoint(request: HttpRequest, name: str, project: UUID = DEFAULT_PROJECT, case_type: str = "") -> HttpResponse:
    try:
        _check_origin(request)
        caller = _caller(request)
        _count(caller)
        access = (
            served_agents.admit(caller, project, name, case_type) if case_type else servers.admit(caller, project, name)
        )
        if request.method != "POST":  # With no session of MCP's own, there is nothing to listen to or to delete.
            return HttpResponse(status=405, headers={"Allow": "POST"})
        return Handover(Exchange(access, request))
    except Exception as error:
        response = error_response(request, error)
    if response.status_code == 401:
        response["WWW-Authenticate"] = f'Bearer resource_metadata="{address(request, METADATA + request.path)}"'
    if response.status_code == 429:
        response["Retry-After"] = "1"
    return response


def address(request: HttpRequest, own_path: str) -> str:
    return settings.PUBLIC_URL + iri_to_uri(own_path) if settings.PUBLIC_URL else request.build_absolute_uri(own_path)


def _check_origin(request: HttpRequest) -> None:
    """The protocol demands this, against a web page that rebinds its name to this host."""
    origin = request.headers.get("Origin")
    try:
        host = origin and urlsplit(origin).netloc
    except ValueError:
        host = ""
    if origin and not validate_host(split_domain_port(host or "")[0], settings.ALLOWED_HOSTS):
        raise Denied("A web page of another origin may not call this endpoint.")


def _caller(request: HttpRequest) -> Principal:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    # An MCP client that signs in by itself asks for a token whose audience is the endpoint.
    caller = principal_of(token.strip(), address(request, request.path)) if scheme.lower() == "bearer" else None
    if caller is None:
        raise Unauthenticated(NO_TOKEN)
    return caller


def _count(caller: Principal) -> None:
    second, most = int(time.monotonic()), config.settings.api_rate_limit
    if second not in _requests:
        _requests.clear()
    counts = _requests.setdefault(second, Counter())
    counts[caller.id] += 1
    if counts[caller.id] > most:
        raise TooMany(f"A caller may make {most:,} requests a second. Slow down, or raise RULITH_API_RATE_LIMIT.")


@require_GET
def metadata(request: HttpRequest, own_path: str) -> HttpResponse:
    """The same for any name, so that it shows nobody what is served."""
    provider = oidc.provider()
    about = {"resource": address(request, own_path), "bearer_methods_supported": ["header"]}
    return json_response(about | ({"authorization_servers": [provider.issuer]} if provider else {}))


urlpatterns = [
    *(
        path(f"api/v1/{project}mcp/{served}{slash}", endpoint, name=f"{prefix}{kind}{slash}")
        for project, prefix in (("", ""), ("projects/<uuid:project>/", "project-"))
        for served, kind in (("<str:name>", "mcp"), ("agents/<str:name>/<str:case_type>", "mcp-agent"))
        for slash in ("", "/")  # People paste addresses with a last slash, and clients do not all follow a redirect.
    ),
    re_path(rf"^{re.escape(METADATA[1:])}(?P<own_path>/api/v1/(?:projects/[0-9a-f-]{{36}}/)?mcp/[\w/-]+)$", metadata),
]
