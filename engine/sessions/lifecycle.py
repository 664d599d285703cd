"""A Session's beginning and its end."""

import time
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import QuerySet

from engine.access import audit
from engine.access.models import Principal
from engine.access.permissions import May, allowed, starter
from engine.db import prepared
from engine.protocol import config, exact
from engine.protocol.documents.kinds import SESSION
from engine.protocol.errors import InvalidRequest, NotFound, TooMany
from engine.protocol.exact import Json
from engine.runs import ending, starts
from engine.runs.models import UNFINISHED_JOB, Job, Run, Status, Timer
from engine.runs.unit import Command, Unit, command
from engine.sessions import state
from engine.sessions.models import Session
from engine.sessions.served import Access
from engine.sessions.state import State

NAMED_IDLE, UNNAMED_IDLE = timedelta(days=1), timedelta(minutes=30)
MAX_CALLS = 20_000
IDLE = "idle"  # The key of its Timer.
RECOUNT_SECONDS = 10

_at_address = prepared.query(lambda address: Session.objects.filter(address=address).values_list("id"))
_open_counts: dict[UUID, tuple[int, float]] = {}  # By caller: as far as this process knows, and when it last counted.


def enter(tx: Command, access: Access, address: str, name: str, context: Json) -> Unit:
    """The open Session at this address, or a new one. The caller holds the lock on the address."""
    for (run_id,) in _at_address(address):
        unit, session = tx.lock_owner(Session, run_id)
        if session.address is None:  # It has just ended.
            break
        if name or not _is_worn_out(unit, access):
            _check_fits(unit, context)
            return unit
        # Written at once, since the new Session needs the address. This one ends when it has been idle, as any does.
        session.address = None
        Session.objects.filter(id=run_id).update(address=None)
    return _open(tx, access, address, name, context)


def _is_worn_out(unit: Unit, access: Access) -> bool:
    """A caller that names no Session has no way to begin another, and would never get a newly deployed version."""
    is_behind = unit.run.definition_id != access.version.id and not access.rules.remembers
    return is_behind or unit.run.calls >= MAX_CALLS


def _check_fits(unit: Unit, context: Json) -> None:
    if exact.meaning(context) != exact.meaning(unit.variables["context"]):
        raise InvalidRequest("this Session began with another Rulith-Context. Send that one, or name a new Session.")
    if unit.run.calls >= MAX_CALLS:
        raise TooMany(f"a Session takes {MAX_CALLS:,} calls. Name a new one.")


def _open(tx: Command, access: Access, address: str, name: str, context: Json) -> Unit:
    _count_one_more(access.caller)
    version = access.version
    run = Run(
        project_id=version.project_id, driver=SESSION, started_by=access.caller.name, starter_groups=access.groups
    )
    run.definition_id, run.definition_version = version.id, version.version
    run.definition_key = run.definition_name = version.key
    unit = tx.create(run)
    if name:
        run.business_key, run.business_digest = unit.payloads.seal(name), starts.business_digest(run.project_id, name)
    unit.variables, run.state = {"context": context}, vars(State(unit.now.isoformat()))
    unit.add(Session, "", "", id=run.id, caller_id=access.caller.id, address=address)
    unit.add(Timer, IDLE, "", name=IDLE, due_at=unit.now + idle_limit(run))
    unit.record("PROCESS_STARTED", version=version.version)
    return unit


def _count_one_more(caller: Principal) -> None:
    """Counting costs what is open, so it is done only now and then, and whenever the limit is near."""
    most, (count, counted_at) = config.settings.gateway_max_sessions, _open_counts.get(caller.id, (0, float("-inf")))
    if count >= most or time.monotonic() > counted_at + RECOUNT_SECONDS:
        count, counted_at = Session.objects.filter(caller_id=caller.id, address__isnull=False).count(), time.monotonic()
    if count >= most:
        raise TooMany(f"'{caller.name}' has {count:,} Sessions open. End some, or raise RULITH_GATEWAY_MAX_SESSIONS.")
    _open_counts[caller.id] = count + 1, counted_at


def idle_limit(run: Run) -> timedelta:
    return NAMED_IDLE if run.business_digest else UNNAMED_IDLE


def end_if_idle(unit: Unit) -> None:
    """Its Timer has fired. Calls do not move that, so it is set again from the last of them."""
    idle_at = datetime.fromisoformat(state.of(unit).active_at) + idle_limit(unit.run)
    if idle_at <= unit.now and not has_pending(unit):
        end(unit)
    else:
        [timer] = unit.find(Timer, key=IDLE)
        timer.due_at = idle_at if idle_at > unit.now else unit.now + idle_limit(unit.run)


def has_pending(unit: Unit) -> bool:
    return bool(unit.find(Job, state=UNFINISHED_JOB))


def end(unit: Unit) -> None:
    ending.withdraw(unit, key=IDLE)
    ending.end(unit, Status.COMPLETED)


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
        if not (unit.run.ended_at or state.of(unit).is_closed):
            session.address = None
            state.update(unit, is_closed=True)
            unit.record("SESSION_CLOSED")
            if not is_own:
                audit.record(actor, "SESSION_CLOSED", project_id, run_id)
