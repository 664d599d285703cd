"""Projects, and who has which roles in them."""

import re
from typing import Annotated
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from pydantic import Field

from engine.access import audit
from engine.access.models import Member, Principal, Project, Role
from engine.access.permissions import May, authorize, group_name
from engine.protocol.errors import Conflict, InvalidRequest, NotFound
from engine.protocol.wire import Label, Message

MAX_PROJECTS, MAX_MEMBERS = 1000, 1000


class Membership(Message):
    """For a `person` or for a `group`. With no roles, it is taken away."""

    person: Label | None = None
    group: Label | None = None
    roles: Annotated[list[Role], Field(max_length=20)] = []
    task_groups: Annotated[list[Label], Field(max_length=100)] = []


@transaction.atomic
def create(actor: Principal, name: str) -> Project:
    authorize(actor, May.CONFIGURE)
    if not re.fullmatch(r"\w[\w .-]{0,63}", name := name.strip()):
        raise InvalidRequest("A project's name has 1 to 64 letters, digits, spaces and . - _.")
    if Project.objects.count() >= MAX_PROJECTS:
        raise InvalidRequest(f"An installation has up to {MAX_PROJECTS} projects.")
    project, is_new = Project.objects.get_or_create(name__iexact=name, defaults={"name": name})
    if not is_new:
        raise Conflict(f"There is a project called '{project.name}' already. Choose another name.")
    audit.record(actor, "PROJECT_CREATED", project.id, name)
    return project


def members(actor: Principal, project_id: UUID) -> QuerySet[Member]:
    authorize(actor, May.MANAGE, project_id)
    return Member.objects.filter(project=project_id).select_related("principal").order_by("group", "principal__name")


@transaction.atomic
def set_member(actor: Principal, project_id: UUID, wanted: Membership) -> None:
    authorize(actor, May.MANAGE, project_id)
    if bool(wanted.person) == bool(wanted.group):
        raise InvalidRequest("Name either a person or a group.")
    principal = Principal.objects.filter(name=wanted.person).first() if wanted.person else None
    if wanted.person and principal is None:
        raise NotFound(f"Nobody is called '{wanted.person}'. Have them sign in once, or name one of their groups.")
    Project.objects.select_for_update(no_key=True).get(id=project_id)
    who = {"project_id": project_id, "principal": principal, "group": wanted.group and group_name(wanted.group)}
    Member.objects.filter(**who).delete()
    roles, task_groups = sorted(set(wanted.roles)), sorted(set(map(group_name, wanted.task_groups)))
    if roles and Member.objects.filter(project=project_id).count() >= MAX_MEMBERS:
        raise InvalidRequest(f"A project has up to {MAX_MEMBERS} members. Give roles to groups instead.")
    if roles:
        Member.objects.create(**who, roles=roles, task_groups=task_groups)
    action, subject = "ROLES_GRANTED" if roles else "ROLES_REVOKED", wanted.person or f"group {wanted.group}"
    audit.record(actor, action, project_id, subject, roles=roles or None, taskGroups=task_groups or None)
