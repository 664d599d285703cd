"""The one place that decides what an actor may do."""

from enum import Enum
from uuid import UUID

from engine.access.models import DEFAULT_PROJECT, Principal, Project
from engine.protocol.errors import Denied, NotFound

ADMIN, WORKER, EVIDENCE_READER = "rulith-admin", "rulith-worker", "rulith-evidence-reader"

CONNECTION = "rulith-connection"  # Of the principal behind a Connection's key.

# The actor of what the engine does by itself. It is never saved, so nobody can sign in as it.
ENGINE = Principal(id=UUID(int=0), name="engine", groups=[ADMIN])


class May(Enum):
    """Each permission in words, and the groups that hold it."""

    DEPLOY = "deploy documents", ("rulith-deployer", ADMIN)
    READ_DEFINITIONS = ("read processes", ("rulith-deployer", "rulith-process-controller", "rulith-operator", ADMIN))
    CONTROL = "start or fail instances", ("rulith-process-controller", ADMIN)
    DO_TASKS = "work on tasks", ("rulith-task-user", ADMIN)
    OPERATE = "read or operate instances", ("rulith-operator", ADMIN)
    WORK = "act as a worker", (WORKER, ADMIN, CONNECTION)
    CONFIGURE = "change settings", (ADMIN,)
    # Not implied by admin.
    READ_SECRETS = "receive keys and credentials", (WORKER,)
    READ_PAYLOADS = "read the payloads of calls", (EVIDENCE_READER,)


def group_name(name: str) -> str:
    return "rulith-" + name.removeprefix("abada-") if name.startswith("abada-") else name


def groups_of(actor: Principal) -> set[str]:
    return {group_name(name) for name in actor.groups}


def allowed(actor: Principal, permission: May) -> bool:
    return not groups_of(actor).isdisjoint(permission.value[1])


def authorize(actor: Principal, permission: May, project_id: UUID | None = None) -> None:
    """Groups hold in every project, so `project_id` only has to exist."""
    if not allowed(actor, permission):
        action, groups = permission.value
        raise Denied(f"'{actor.name}' may not {action}. That needs the group {' or '.join(groups)}.")
    if project_id not in (None, DEFAULT_PROJECT) and not Project.objects.filter(id=project_id).exists():
        raise NotFound(f"There is no project {project_id}.")
