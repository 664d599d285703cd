"""What people and programs ask of a Case. Pausing and cancelling are the kernel's own commands."""

from uuid import UUID

from engine import library
from engine.access.models import Principal
from engine.access.permissions import May
from engine.cases import boards, driver, operations
from engine.gate import incidents
from engine.protocol.documents.kinds import AGENT
from engine.protocol.errors import NotFound
from engine.protocol.exact import Json
from engine.runs import control, ending
from engine.runs.models import Incident, Run
from engine.runs.unit import command


def open_case(actor: Principal, project_id: UUID, agent: str, type: str, given: Json, business_key: str | None) -> Run:
    with command(actor, May.CONTROL, project_id) as tx:
        run = Run(project_id=project_id, definition_id=library.live_id(project_id, AGENT, agent))
        driver.begin(tx, run, {"type": type, "input": given}, business_key)
    return run


def add_input(actor: Principal, project_id: UUID, run_id: UUID, stated: Json | None, retracted: Json | None) -> None:
    with command(actor, May.CONTROL, project_id) as tx:
        unit = tx.lock(run_id)
        if unit.run.driver != driver.NAME:
            raise NotFound(f"There is no Case {run_id}.")
        unit.require_live()
        entries = boards.batch(stated, retracted, "input", f"added by {actor.name}")
        boards.append(unit, entries)
        unit.record("CASE_INPUT_ADDED", count=len(entries))
        case = boards.case_of(unit)
        case.awaits_input, case.has_unread_input = False, True
        ending.withdraw(unit, key=operations.WAITING)


def resume(actor: Principal, project_id: UUID, run_id: UUID, note: str | None) -> None:
    """After a pause or a stop. The agent of a stopped Case starts afresh from the board, and reads the note."""
    control.check_note(note)
    control.set_suspended(actor, project_id, run_id, False)
    for stop in Incident.objects.filter(run=run_id, type=operations.CASE_STOPPED, resolved_at=None):
        incidents.retry(actor, project_id, run_id, stop.id, incidents.Retry(reason=note))
