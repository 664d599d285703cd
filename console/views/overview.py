"""How the project is doing: outcomes, spend, and how long approvals wait."""

from collections import defaultdict
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from django.db.models import Aggregate, Count, DurationField, F, Sum
from django.db.models.functions import TruncDate
from django.http import HttpResponse

from console import charts
from console.pages import Request, page, show
from console.paging import count
from console.templatetags.console import lasting
from engine.access.permissions import May
from engine.db import clock
from engine.protocol.documents.kinds import CASE, PROCESS, SESSION
from engine.protocol.wire import CallKind
from engine.runs.models import LIVE, OPEN_TASK, Call, Run, Task, TaskStatus

RANGES = {"7": 7, "30": 30, "90": 90}
OUTCOMES = {
    "COMPLETED": "completed",
    "FAILED": "failed",
    "CANCELLED": "cancelled",
    "ACTIVE": "live",
    "SUSPENDED": "live",
}


class Percentile(Aggregate):
    template, output_field = "percentile_cont(%(share)s) WITHIN GROUP (ORDER BY %(expressions)s)", DurationField()


def _dollars(amount: float | Decimal) -> str:
    """Rounded for a chart, but never to nothing."""
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${Decimal(f'{amount:.2g}'):f}"


@page(May.VIEW)
def overview(request: Request) -> HttpResponse:
    length = RANGES.get(request.GET.get("days", ""), 7)
    since = clock.now().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=length - 1)
    days = [since.date() + timedelta(days=each) for each in range(length)]
    runs = Run.objects.filter(project_id=request.project_id, driver__in=[PROCESS, CASE, SESSION])
    outcomes: dict[str, dict[date, int]] = {name: defaultdict(int) for name in OUTCOMES.values()}
    for day, status, number in (
        runs.filter(started_at__gte=since).values_list(TruncDate("started_at"), "status").annotate(number=Count("*"))
    ):
        outcomes[OUTCOMES[status]][day] += number

    spend: list[dict[Any, Decimal]] = [defaultdict(Decimal) for _ in range(3)]
    turns = Call.objects.filter(project_id=request.project_id, kind=CallKind.MODEL.value, created_at__gte=since)
    for *keys, cost in turns.values_list(TruncDate("created_at"), "model", "run__definition_name").annotate(
        Sum("cost_usd")
    ):
        for totals, key in zip(spend, keys, strict=True):
            totals[key] += cost or 0

    approvals = Task.objects.filter(project_id=request.project_id, kind=Task.Kind.TOOL_APPROVAL)
    decided, waited = (
        approvals.filter(status=TaskStatus.COMPLETED, ended_at__gte=since),
        F("ended_at") - F("created_at"),
    )
    medians = decided.values_list(TruncDate("ended_at")).annotate(median=Percentile(waited, share=0.5))
    return show(
        request,
        "overview",
        ranges=RANGES.values(),
        length=length,
        live=count(runs.filter(status__in=LIVE)),
        waiting=count(approvals.filter(status__in=OPEN_TASK)),
        spent=_dollars(sum(spend[0].values(), Decimal(0))),
        unpriced=turns.filter(cost_usd=None, state="COMPLETED").exists(),
        outcomes=charts.by_day(days, outcomes, lambda number: f"{number:,.0f}"),
        totals=[(name, sum(values.values())) for name, values in outcomes.items()],
        daily=charts.by_day(days, {"spent": spend[0]}, _dollars),
        shares=[
            ("Spend by model", charts.ranked(spend[1].items())),
            ("Spend by process", charts.ranked(spend[2].items())),
        ],
        waits=charts.by_day(
            days,
            {"waited": {day: each.total_seconds() for day, each in medians}},
            lambda each: lasting(timedelta(seconds=each)),
        ),
        typical=decided.aggregate(
            median=Percentile(waited, share=0.5), slow=Percentile(waited, share=0.9), count=Count("id")
        ),
    )
