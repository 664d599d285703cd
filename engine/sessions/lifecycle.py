"""A Session's beginning and its end."""

import time
from uuid import UUID

from django.db.models import QuerySet

from engine.access import audit
from engine.access.models import Principal
from engine.access.permissions import May, allowed, starter
from engine.db import prepared
from engine.db.clock import Now
from engine.protocol import config, exact
from engine.protocol.errors import InvalidRequest, NotFound, TooMany
from engine.protocol.exact import Json
from engine.runs import idle
from engine.runs.models import Run
from engine.runs.unit import Command, Unit, command
from engine.sessions.models import Session
from engine.sessions.served import Access

MAX_CALLS = 20_000
RECOUNT_SECONDS = 10

_at_address = prepared.query(lambda address: Session.objects.filter(address=address).values_list("id"))
_open_counts: dict[UUID, tuple[int, float]] = {}  # By caller: as far as this process knows, and when it last counted.


def enter(tx: Command, access: Access, address: str, name: str, context: Json) -> Unit:
    """The open Session at this address, or a new one. The caller holds the lock on the address."""
    for (run_id,) in _at_address(address):
        unit, session = tx.lock_owner(Session, run_id)
        if session.address is None:  # It has just ended.
            break
        if not _makes_way(unit, access, name):
            _check_fits(unit, access, context)
            return unit
        # Written at once, since the new Session needs the address. This one ends when it has been idle, as any does.
        session.address = None
        Session.objects.filter(id=run_id).update(address=None)
    return _open(tx, access, address, name, context)


def _makes_way(unit: Unit, access: Access, name: str) -> bool:
    if unit.run.ended_at:  # A model that ends its Case must not get a new one, with a clean board, by calling again.
        return idle.is_closed(unit.run) or idle.idle_at(unit.run) <= unit.now or unit.run.erased_at is not None
    # A caller that names no Session has no way to begin another, and would never get a newly deployed version.
    return not name and (access.is_outdated(unit) or unit.run.calls >= MAX_CALLS)


def _check_fits(unit: Unit, access: Access, context: Json) -> None:
    if exact.meaning(context) != exact.meaning(access.context_of(unit)):
        raise InvalidRequest("this Session began with another Rulith-Context. Send that one, or name a new Session.")
    if unit.run.calls >= MAX_CALLS:
        raise TooMany(f"a Session takes {MAX_CALLS:,} calls. Name a new one.")


def _open(tx: Command, access: Access, address: str, name: str, context: Json) -> Unit:
    _count_one_more(access.caller)
    run = Run(project_id=access.project_id, definition_id=access.version.id)
    run.started_by, run.starter_groups = access.caller.name, access.groups
    unit = access.begin(tx, run, name, context)
    unit.add(Session, "", "", id=run.id, caller_id=access.caller.id, address=address)
    idle.begin(unit)
    return unit


def _count_one_more(caller: Principal) -> None:
    """Counting costs what is open, so it is done only now and then, and whenever the limit is near."""
    most, (count, counted_at) = config.settings.gateway_max_sessions, _open_counts.get(caller.id, (0, float("-inf")))
    if count >= most or time.monotonic() > counted_at + RECOUNT_SECONDS:
        count, counted_at = Session.objects.filter(caller_id=caller.id, address__isnull=False).count(), time.monotonic()
    if count >= most:
        raise TooMany(f"'{caller.name}' has {count:,} Sessions open. End some, or raise RULITH_GATEWAY_MAX_SESSIONS.")
    _open_counts[caller.id] = count + 1, counted_at


def free_old_names() -> None:
    """Of Cases that ended by themselves, and whose callers never came back."""
    Session.objects.filter(address__isnull=False, run__ended_at__lt=Now() - idle.NAMED_LIMIT).update(address=None)


def visible_to(actor: Principal, project_id: UUID) -> QuerySet[Session]:
    """Whoever may read the project's Runs sees them all, and anybody else their own."""
    sessions = Session.objects.filter(project=project_id).select_related("run")
    return sessions if allowed(actor, May.VIEW, project_id) else sessions.filter(caller_id=actor.id)


def find(actor: Principal, project_id: UUID, run_id: UUID) -> Session:
    session = visible_to(actor, project_id).filter(id=run_id).first()
    if session is None:
        raise NotFound(f"There is no Session {run_id}.")
    return session


def close(actor: Principal, project_id: UUID, run_id: UUID) -> None:
    """It takes no more calls, and ends once nothing is pending. Its caller may do this, and so may an operator."""
    is_own = find(actor, project_id, run_id).caller_id == actor.id
    acting, permission = (starter(actor.name, actor.id, project_id), May.CONTROL) if is_own else (actor, May.OPERATE)
    with command(acting, permission, project_id) as tx:
        unit, session = tx.lock_owner(Session, run_id)
        session.address = None
        if not (unit.run.ended_at or idle.is_closed(unit.run)):
            idle.close(unit)
            unit.record("SESSION_CLOSED")
            if not is_own:
                audit.record(actor, "SESSION_CLOSED", project_id, run_id)
