"""Tokens, sign-in links, people, projects, members, the audit log and tool credentials."""

from typing import Annotated
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from ninja import Query
from pydantic import Field

from engine.access import audit, credentials, identities, oidc, projects, tokens
from engine.access.models import ToolCredential
from engine.access.permissions import ADMIN, May, authorize, group_warning, projects_of
from engine.api.plumbing import Page, actor, project, router, secret_response
from engine.protocol.exact import Json
from engine.protocol.wire import Label, Message

routes = router("Access", replayable=False)
scoped = router("Access")


class Grant(Message):
    name: Label
    groups: Annotated[list[Label], Field(max_length=100)] = []


class Invitation(Grant):
    new: bool = False  # Add the person, although no group is given.


class NewToken(Grant):
    scopes: Annotated[list[Label], Field(max_length=100)] = []
    expires_in_days: int = tokens.DEFAULT_DAYS


class NewProject(Message):
    name: Label


class Secret(Message):
    secret: str = Field(repr=False)


def _warned(grant: Grant) -> Json:
    return {"warning": warning} if (warning := group_warning(grant.groups)) else {}


@routes.post("/tokens")
def create_token(request: HttpRequest, body: NewToken) -> HttpResponse:
    """The token is shown this once. With no groups, it is an admin's. Scopes narrow what its groups allow."""
    secret = tokens.create_token(actor(request), body.name, body.groups or [ADMIN], body.scopes, body.expires_in_days)
    return secret_response({"token": secret} | _warned(body))


@routes.get("/tokens")
def list_tokens(request: HttpRequest, response: HttpResponse, page: Query[Page]) -> list[Json]:
    return [
        {"id": each.id, "name": each.principal.name, "groups": each.principal.groups, "scopes": each.scopes}
        | {"createdAt": each.created_at, "expiresAt": each.expires_at}
        for each in page.of(tokens.api_tokens(actor(request)), response)
    ]


@routes.delete("/tokens/{name}")
def revoke_tokens(request: HttpRequest, name: str, id: UUID | None = None) -> Json:
    """With `id`, that one token. Without, all of the name's, and it is signed out of the Console."""
    return {"revoked": tokens.revoke_tokens(actor(request), name, id)}


@routes.post("/sign-in-links")
def create_sign_in_link(request: HttpRequest, body: Invitation) -> HttpResponse:
    """A link that signs a person in to the Console, once."""
    secret = tokens.create_sign_in(actor(request), body.name, body.groups, is_new=body.new)
    return secret_response({"url": request.build_absolute_uri(reverse("sign-in-link", args=[secret]))} | _warned(body))


@routes.get("/people")
def list_people(request: HttpRequest, response: HttpResponse, page: Query[Page], search: str = "") -> list[Json]:
    """Those who have come through single sign-on. `groups` has all of theirs, and `email` is a verified one."""
    return [
        {"name": each.name, "email": each.email or None}
        | {"groups": identities.all_groups(oidc.provider(), each), "givenGroups": each.given_groups}
        for each in page.of(identities.people(actor(request), search), response)
    ]


@routes.put("/people", response={204: None})
def give_groups(request: HttpRequest, body: Grant) -> None:
    """Sets the groups that a person has beside those from the identity provider."""
    identities.give_groups(actor(request), body.name, body.groups)


@routes.get("/projects")
def list_projects(request: HttpRequest) -> list[Json]:
    """Those in which the caller has a role."""
    return [{"id": each.id, "name": each.name} for each in projects_of(actor(request))]


@routes.post("/projects")
def create_project(request: HttpRequest, body: NewProject) -> Json:
    created = projects.create(actor(request), body.name)
    return {"id": created.id, "name": created.name}


@scoped.get("/members")
def list_members(request: HttpRequest, response: HttpResponse, page: Query[Page]) -> list[Json]:
    return [
        {"person": each.principal and each.principal.name, "group": each.group}
        | {"roles": each.roles, "taskGroups": each.task_groups}
        for each in page.of(projects.members(actor(request), project(request)), response)
    ]


@scoped.put("/members", response={204: None})
def set_member(request: HttpRequest, body: projects.Membership) -> None:
    projects.set_member(actor(request), project(request), body)


@scoped.get("/audit")
def audit_log(
    request: HttpRequest, response: HttpResponse, page: Query[Page], by: str = "", action: str = "", about: str = ""
) -> list[Json]:
    """Newest first. An admin also gets the entries of the installation, whose `projectId` is null."""
    return [
        {"id": each.id, "at": each.at, "projectId": each.project_id, "actor": each.actor}
        | {"action": each.action, "subject": each.subject, "details": each.details}
        for each in page.of(
            audit.entries(actor(request), project(request), by=by, action=action, about=about), response
        )
    ]


@scoped.get("/tool-credentials")
def list_credentials(request: HttpRequest) -> list[Json]:
    """Names only; a secret is never shown again."""
    authorize(actor(request), May.SAVE_CREDENTIALS, project(request))
    saved = ToolCredential.objects.filter(project_id=project(request)).order_by("name")
    return [{"name": each.name, "savedAt": each.saved_at} for each in saved]


@scoped.put("/tool-credentials/{name}", response={204: None})
def save_credential(request: HttpRequest, name: str, body: Secret) -> None:
    credentials.save(actor(request), project(request), name, body.secret)


@scoped.delete("/tool-credentials/{name}", response={204: None})
def delete_credential(request: HttpRequest, name: str) -> None:
    credentials.delete(actor(request), project(request), name)
