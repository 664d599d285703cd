"""A Run that an outside agent drives has no last step. It is closed, by request or for being idle.

Its driver then ends it, once nothing is pending.
"""

from datetime import datetime, timedelta

from engine.runs.models import Run, Timer
from engine.runs.unit import Unit

NAMED_LIMIT, UNNAMED_LIMIT = timedelta(days=1), timedelta(minutes=30)
IDLE = "idle"  # The key of its Timer.


def limit(run: Run) -> timedelta:
    return NAMED_LIMIT if run.business_digest else UNNAMED_LIMIT


def begin(unit: Unit) -> None:
    note_activity(unit)
    unit.add(Timer, IDLE, "", name=IDLE, due_at=unit.now + limit(unit.run))


def note_activity(unit: Unit) -> None:
    unit.run.state = (unit.run.state or {}) | {"active_at": unit.now.isoformat()}


def idle_at(run: Run) -> datetime:
    return datetime.fromisoformat(run.state["active_at"]) + limit(run)


def close(unit: Unit) -> None:
    unit.run.state = unit.run.state | {"is_closed": True}


def is_closed(run: Run) -> bool:
    return bool(run.state.get("is_closed"))


def close_if_idle(unit: Unit, *, has_pending: bool) -> None:
    """Its Timer has fired. Calls do not move that, so it is set again from the last of them."""
    due_at = idle_at(unit.run)
    if due_at <= unit.now and not has_pending:
        close(unit)
    else:
        [timer] = unit.find(Timer, key=IDLE)
        timer.due_at = due_at if due_at > unit.now else unit.now + limit(unit.run)


def sentence(run: Run) -> str:
    if is_closed(run):
        return "It is closed, and ends once nothing is pending."
    span = "a day" if limit(run) == NAMED_LIMIT else "30 minutes"
    return f"Open for its agent's calls, until it is closed or has been idle for {span}."
