"""How many of an Agent's Cases are active at once. The rest wait in the order in which they came.

Giving a slot up needs no lock on the Agent, since it only lowers the count. Taking one is the sweeper's command.
"""

from uuid import UUID

from django.db.models import QuerySet

from engine.access import audit
from engine.access.models import Principal
from engine.access.permissions import ENGINE, May, authorize
from engine.cases import boards
from engine.cases.models import Agent, Case
from engine.db import prepared
from engine.db.clock import Now
from engine.protocol.errors import Conflict, NotFound, check_range
from engine.runs import control
from engine.runs.faults import blaming, postponing
from engine.runs.models import Status
from engine.runs.unit import SWEEPER_TOPIC, Unit, command

MAX_CONCURRENCY = 10_000
BATCH = 50


def agent_of(project_id: UUID, key: str) -> Agent:
    agent = Agent.objects.filter(project_id=project_id, key=key).first()
    if agent is None:
        raise NotFound(f"There is no Agent '{key[:200]}'. Deploy it first.")
    return agent


@audit.audited("CONCURRENCY_SET", "key", "limit", "release_while_waiting")
def set_limit(
    actor: Principal, project_id: UUID, key: str, limit: int, release_while_waiting: bool | None = None
) -> None:
    """A lower limit stops no Case: it only admits none until enough have ended."""
    authorize(actor, May.MANAGE, project_id)
    check_range("The maximum concurrency", limit, 1, MAX_CONCURRENCY)
    agent = agent_of(project_id, key)
    if release_while_waiting and has_exclusive_connection(agent):
        raise Conflict("An exclusive Connection stays with a Case for as long as that has its slot, so slots are kept.")
    chosen = {} if release_while_waiting is None else {"release_while_waiting": release_while_waiting}
    Agent.objects.filter(id=agent.id).update(max_concurrency=limit, **chosen)
    if release_while_waiting and not agent.release_while_waiting:
        with command(actor, May.MANAGE, project_id) as tx:  # Settling them frees the slots of those that wait already.
            for case_id in holding(agent).order_by("id").values_list("id", flat=True):
                tx.lock(case_id)


def has_exclusive_connection(agent: Agent) -> bool:
    return agent.connection_set.filter(exclusive=True, revoked_at=None).exists()


def releases_while_waiting(agent: Agent) -> bool:
    return agent.release_while_waiting and not has_exclusive_connection(agent)


def holding(agent: Agent) -> QuerySet[Case]:
    return Case.objects.filter(agent=agent, state=Case.State.ACTIVE, has_released_slot=False)


def release_while_waiting(unit: Unit) -> None:
    """The Case stays active, so that what a person approves is carried out at once. Only its model needs a slot."""
    case = boards.case_of(unit)
    if not case.has_released_slot and releases_while_waiting(Agent.objects.get(id=case.agent_id)):
        case.has_released_slot = True
        unit.record("CASE_SLOT_RELEASED")
        unit.notifies.add(SWEEPER_TOPIC)


def queue_again(unit: Unit) -> None:
    """After a wait. It keeps its old place, ahead of the Cases that came later."""
    case = boards.case_of(unit)
    place = case.queued_at
    move(unit, Case.State.QUEUED)
    case.queued_at = place


def move(unit: Unit, state: Case.State) -> None:
    case = boards.case_of(unit)
    if case.state == Case.State.ACTIVE and not case.has_released_slot:
        unit.record("CASE_SLOT_RELEASED")
    case.has_released_slot = False
    if state == Case.State.QUEUED:
        case.queued_at = unit.now
        unit.record("CASE_QUEUED")
    case.state = state
    unit.notifies.add(SWEEPER_TOPIC)


def allows(unit: Unit, status: Status) -> bool:
    """Note the change of status. False for a paused Case that is resumed: it stays suspended until it has a slot."""
    state = boards.case_of(unit).state
    if status == Status.ACTIVE:
        if state == Case.State.PAUSED:
            move(unit, Case.State.QUEUED)
        return state == Case.State.STOPPED
    if status != Status.SUSPENDED:
        move(unit, Case.State.ENDED)
    elif state in (Case.State.QUEUED, Case.State.ACTIVE):
        move(unit, Case.State.PAUSED)
    return True


def _free(agent: Agent) -> int:
    return max(0, agent.max_concurrency - holding(agent).count())


_QUEUED = Case.objects.filter(state=Case.State.QUEUED, queued_at__lte=Now())
_agents_with_a_queue = prepared.query(lambda: Agent.objects.filter(id__in=_QUEUED.values("agent")))


def sweep() -> int:
    admitted = 0
    for agent in _agents_with_a_queue():
        first = _QUEUED.filter(agent=agent).order_by("queued_at", "id").values_list("id", flat=True)
        for case_id in first[:BATCH] if _free(agent) else ():  # More than there are slots, since one may be locked.
            with postponing(), blaming(Case, case_id, "queued_at"), command(ENGINE, May.OPERATE) as tx:
                locked = Agent.objects.select_for_update(no_key=True, skip_locked=True).filter(id=agent.id).first()
                if not (locked and _free(locked)):
                    break
                admitted += _admit(tx.lock(case_id))
    return admitted


def _admit(unit: Unit) -> bool:
    if is_queued := boards.case_of(unit).state == Case.State.QUEUED:
        boards.case_of(unit).state = Case.State.ACTIVE
        unit.record("CASE_SLOT_TAKEN")
        control.switch(unit, Status.ACTIVE)
    return is_queued
