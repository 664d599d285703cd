"""The audit log: sign-ins, grants, settings, deploys, decisions and reads of payloads."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from engine.access.models import AuditEntry, Principal
from engine.access.permissions import May, allowed, authorize
from engine.db import clock
from engine.protocol import exact

P = ParamSpec("P")
T = TypeVar("T")

NOBODY = Principal(id=UUID(int=2), name="(anonymous)")


def record(actor: Principal, action: str, project_id: UUID | None, subject: object = "", **details: Any) -> None:
    AuditEntry.objects.create(
        at=clock.Now(),
        project_id=project_id,
        actor=actor.name,
        action=action,
        subject=exact.printable(str(subject))[:500],
        details={name: _text(value) for name, value in details.items() if value is not None},
    )


def _text(value: Any) -> str:
    return exact.printable(", ".join(map(str, value)) if isinstance(value, list) else str(value))[:2000]


def audited(action: str, subject: str, *details: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Runs a command and records it in one transaction. The names are those of its parameters."""

    def decorate(command: Callable[P, T]) -> Callable[P, T]:
        signature = inspect.signature(command)

        @wraps(command)
        def recorded(*arguments: P.args, **options: P.kwargs) -> T:
            given = signature.bind(*arguments, **options).arguments
            with transaction.atomic():
                answer = command(*arguments, **options)
                about = {name: given.get(name) for name in details}
                record(given["actor"], action, given.get("project_id"), given[subject] or "", **about)
            return answer

        return recorded

    return decorate


def entries(
    actor: Principal, project_id: UUID, *, by: str = "", action: str = "", about: str = "", runs: Collection[str] = ()
) -> QuerySet[AuditEntry]:
    """A project's, newest first. An admin also sees those of the installation.

    `action` is a code such as TASK_DECIDED, or some of its words. `about` is any part of a subject or its details.
    `runs` are the ids of the Runs that it names in other ways, such as by their business key.
    """
    authorize(actor, May.MANAGE, project_id)
    whose = Q(project_id=project_id) | (Q(project_id=None) if allowed(actor, May.CONFIGURE) else Q())
    found, action = AuditEntry.objects.filter(whose), action.strip()
    found = found.filter(actor__iexact=by.strip()) if by.strip() else found
    found = (
        found.filter(action=action.upper())
        if "_" in action
        else found.filter(action__contains="_".join(action.upper().split()))
    )
    return found.filter(
        Q(subject__icontains=about.strip()) | Q(details__icontains=about.strip()) | Q(subject__in=runs)
    ).order_by("-id")
