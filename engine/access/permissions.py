"""The one place that decides what an actor may do."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from uuid import UUID

from django.db.models import QuerySet

from engine.access.models import DEFAULT_PROJECT, Member, Principal, Project, Role
from engine.protocol.errors import Denied, NotFound
from engine.protocol.suggest import did_you_mean

ADMIN, WORKER, EVIDENCE_READER = "rulith-admin", "rulith-worker", "rulith-evidence-reader"
SUPPORT, MONITOR = "rulith-support", "rulith-monitor"
DEPLOYER, CONTROLLER = "rulith-deployer", "rulith-process-controller"
OPERATOR, TASK_USER = "rulith-operator", "rulith-task-user"
CONNECTION = "rulith-connection"  # Of the principal behind a Connection's key.

# These groups act as project roles, and apply in the default project only. Other groups apply in every project.
ROLE_GROUPS = frozenset({DEPLOYER, CONTROLLER, OPERATOR, TASK_USER})

# The actor of what the engine does by itself. It is never saved, so nobody can sign in as it.
ENGINE = Principal(id=UUID(int=0), name="engine", groups=[ADMIN])


@dataclass(frozen=True)
class Rule:
    action: str
    groups: tuple[str, ...]
    roles: tuple[Role, ...]
    scopes: tuple[str, ...]  # A token that has scopes needs one of these as well.


_OPERATORS, _MAINTAINERS = (Role.OPERATOR, Role.OWNER), (Role.MAINTAINER, Role.OWNER)
_READERS = (Role.VIEWER, Role.OPERATOR, *_MAINTAINERS)


class May(Enum):
    DEPLOY = Rule("deploy documents", (DEPLOYER, ADMIN), _MAINTAINERS, ("process:deploy",))
    READ_DEFINITIONS = Rule(
        "read processes",
        (DEPLOYER, CONTROLLER, OPERATOR, ADMIN),
        _READERS,
        ("process:deploy", "process:control", "operations:read"),
    )
    CONTROL = Rule("start or fail instances", (CONTROLLER, ADMIN), _OPERATORS, ("process:control",))
    READ_TASKS = Rule("read tasks", (TASK_USER, ADMIN), (Role.REVIEWER, Role.OWNER), ("task:read", "task:write"))
    DO_TASKS = Rule("work on tasks", (TASK_USER, ADMIN), (Role.REVIEWER, Role.OWNER), ("task:write",))
    VIEW = Rule("read instances", (OPERATOR, ADMIN), _READERS, ("operations:read", "operations:write"))
    OPERATE = Rule("retry, suspend or cancel", (OPERATOR, SUPPORT, ADMIN), _OPERATORS, ("operations:write",))
    CORRECT = Rule("correct instances", (OPERATOR, ADMIN), _OPERATORS, ("operations:write",))
    SAVE_CREDENTIALS = Rule("change tool credentials", (ADMIN,), _MAINTAINERS, ("admin",))
    MANAGE = Rule("manage this project", (ADMIN,), (Role.OWNER,), ("admin",))
    WORK = Rule("act as a worker", (WORKER, ADMIN, CONNECTION), (), ("worker:execute",))
    CONFIGURE = Rule("change settings", (ADMIN,), (), ("admin",))
    SUPPORT = Rule("use the support pages", (SUPPORT, ADMIN), (), ("admin",))
    MONITOR = Rule("read metrics", (MONITOR, ADMIN), (), ("metrics:read",))
    # Not implied by admin.
    CALL_TOOLS = Rule("call tools through the gateway", (), (), ("tools:call",))  # Each document names its callers.
    READ_SECRETS = Rule("receive keys and credentials", (WORKER,), (), ("worker:execute",))
    READ_PAYLOADS = Rule("read the payloads of calls", (EVIDENCE_READER,), (), ("evidence:read",))


SCOPES = sorted({scope for permission in May for scope in permission.value.scopes})


def group_name(name: str) -> str:
    return "rulith-" + name.removeprefix("abada-") if name.startswith("abada-") else name


def group_warning(groups: Iterable[str]) -> str:
    """Any name may be a task group, so a slip in one of ours would pass unnoticed. Empty if there is none."""
    ours = sorted({group for permission in May for group in permission.value.groups})
    odd = [name for name in map(group_name, groups) if name.lower().startswith("rulith") and name not in ours]
    return " ".join(
        f"'{name}' is none of Rulith's groups, and allows nothing. {did_you_mean(name, ours)}" for name in odd
    ).strip()


def task_groups(actor: Principal, project_id: UUID) -> set[str]:
    """Whose Tasks this person gets in a project."""
    given = [group for member in actor.memberships if member.project_id == project_id for group in member.task_groups]
    return {*actor.groups, *given}


def starter(name: str, actor_id: UUID, project_id: UUID) -> Principal:
    """The actor of a schedule, a webhook or the gateway: it may start Runs in one project, and nothing else."""
    actor = Principal(id=actor_id, name=name)
    actor.memberships, actor.scopes = [Member(project_id=project_id, roles=[Role.OPERATOR])], ["process:control"]
    return actor


def _holds(actor: Principal, rule: Rule, project_id: UUID | None) -> bool:
    groups = set(actor.groups) if project_id in (None, DEFAULT_PROJECT) else set(actor.groups) - ROLE_GROUPS
    if not groups.isdisjoint(rule.groups):
        return True
    members = actor.memberships if rule.roles and project_id else []
    return any(role in member.roles for member in members if member.project_id == project_id for role in rule.roles)


def allowed(actor: Principal, permission: May, project_id: UUID | None = None) -> bool:
    """With no project, roles do not count."""
    return is_in_scope(actor, permission) and _holds(actor, permission.value, project_id)


def is_in_scope(actor: Principal, permission: May) -> bool:
    return actor.scopes is None or not set(actor.scopes).isdisjoint(permission.value.scopes)


def authorize(actor: Principal, permission: May, project_id: UUID | None = None) -> None:
    rule, granted = permission.value, allowed(actor, permission, project_id)
    # To a stranger, a project that exists looks like one that does not.
    if project_id and project_id != DEFAULT_PROJECT:
        known = Project.objects.all() if granted else projects_of(actor)
        if not known.filter(id=project_id).exists():
            raise NotFound(f"There is no project {project_id} for '{actor.name}'.")
    if granted:
        return
    if _holds(actor, rule, project_id):
        raise Denied(f"This token may not {rule.action}. That needs the scope {' or '.join(rule.scopes)}.")
    groups = [group for group in rule.groups if project_id in (None, DEFAULT_PROJECT) or group not in ROLE_GROUPS]
    roles = f", or the role {rule.roles[0]} in this project" if rule.roles and project_id else ""
    message = f"'{actor.name}' may not {rule.action}. That needs the group {' or '.join(groups)}{roles}."
    raise Denied(f"{message} {actor.notice}".strip())


def projects_of(actor: Principal) -> QuerySet[Project]:
    """Those in which the actor has any part, the default one first."""
    every = Project.objects.order_by("id")
    if ADMIN in actor.groups:
        return every
    by_group = [] if ROLE_GROUPS.isdisjoint(actor.groups) else [DEFAULT_PROJECT]
    return every.filter(id__in=[*by_group, *(member.project_id for member in actor.memberships)])
