"""Tokens, sign-in links, projects and tool credentials."""

from typing import Annotated

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from pydantic import Field

from engine.access import credentials, tokens
from engine.access.models import Project, ToolCredential
from engine.access.permissions import ADMIN, May, authorize
from engine.api.plumbing import actor, project, router, secret_response
from engine.protocol.exact import Json
from engine.protocol.wire import Label, Message

routes = router("Access", replayable=False)
scoped = router("Access")


class Grant(Message):
    name: Label
    groups: Annotated[list[Label], Field(max_length=100)] = []


class Secret(Message):
    secret: str = Field(repr=False)


@routes.post("/tokens")
def create_token(request: HttpRequest, body: Grant) -> HttpResponse:
    """The token is shown this once. With no groups, it is an admin's."""
    return secret_response({"token": tokens.create_token(actor(request), body.name, body.groups or [ADMIN])})


@routes.delete("/tokens/{name}")
def revoke_tokens(request: HttpRequest, name: str) -> Json:
    return {"revoked": tokens.revoke_tokens(actor(request), name)}


@routes.post("/sign-in-links")
def create_sign_in_link(request: HttpRequest, body: Grant) -> HttpResponse:
    """A link that signs a person in to the Console, once."""
    secret = tokens.create_sign_in(actor(request), body.name, body.groups)
    return secret_response({"url": request.build_absolute_uri(reverse("sign-in-link", args=[secret]))})


@routes.get("/projects")
def list_projects(request: HttpRequest) -> list[Json]:
    authorize(actor(request), May.READ_DEFINITIONS)
    return [{"id": each.id, "name": each.name} for each in Project.objects.order_by("name")]


@scoped.get("/tool-credentials")
def list_credentials(request: HttpRequest) -> list[Json]:
    """Names only; a secret is never shown again."""
    authorize(actor(request), May.CONFIGURE, project(request))
    saved = ToolCredential.objects.filter(project_id=project(request)).order_by("name")
    return [{"name": each.name, "savedAt": each.saved_at} for each in saved]


@scoped.put("/tool-credentials/{name}", response={204: None})
def save_credential(request: HttpRequest, name: str, body: Secret) -> None:
    credentials.save(actor(request), project(request), name, body.secret)


@scoped.delete("/tool-credentials/{name}", response={204: None})
def delete_credential(request: HttpRequest, name: str) -> None:
    credentials.delete(actor(request), project(request), name)
