"""Adding a model call's cost to its Run, its Job and the project's totals."""

from decimal import Decimal

from engine.runs.journal import progress, totals
from engine.runs.models import Call, Job
from engine.runs.unit import Unit


def charge(unit: Unit, job: Job, call: Call | None, cost: Decimal | None) -> None:
    """A cost of None means that the model has no price."""
    if cost is None:
        unit.run.unpriced_calls += 1
        return
    if call:
        call.cost_usd = (call.cost_usd or 0) + cost
    unit.run.cost_usd += cost
    period = call.reserved_at if call and call.reserved_at else unit.now
    totals.add(unit, {each.key: cost for each in totals.of_spend(unit.project, cost, period)})
    progress.update(job, cost=str(progress.of(job).cost_usd + cost))


def forfeit(unit: Unit, job: Job, call: Call) -> None:
    """The provider may have billed a call whose usage never arrived, so its worst case is charged."""
    call.estimated = True
    totals.count(unit, call, False)
    charge(unit, job, call, call.reserved_usd)
