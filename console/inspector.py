"""What a node of an Instance, or a whole Case or Session, has done: its Jobs, its Calls, and its children."""

from collections.abc import Iterable
from datetime import timedelta

from django.db.models import F, Q, Sum

from console import reading
from console.pages import Request
from console.paging import paged
from engine.apl.nodes.base import Node
from engine.protocol.exact import Json
from engine.protocol.wire import CallKind
from engine.providers.directory import Directory
from engine.runs import hooks
from engine.runs.models import Call, Event, Job, Run
from engine.runs.payloads import Payloads

CALLS_PER_PAGE, JOBS_PER_PAGE, CHILDREN_PER_PAGE = 50, 3, 10
FAILURES = (
    "EXTERNAL_TASK_FAILED",
    "EXTERNAL_TASK_OUTPUT_REJECTED",
    "EXTERNAL_TASK_DEFERRED",
    "EXTERNAL_TASK_BPMN_ERROR",
)


def of(request: Request, run: Run, node: Node | None) -> Json:
    here = Q(run=run, activity=node.id) if node else Q(run=run)
    journal, payloads = Call.objects.filter(here), Payloads(run)
    calls = paged(
        request,
        journal.defer("request", "result", "late_result", "grounds").order_by("-number"),
        CALLS_PER_PAGE,
        "calls",
    )
    shown = Job.objects.filter(here, Q() if node else ~Q(model="") | Q(error__isnull=False)).order_by(
        "-created_at", "id"
    )
    jobs = paged(request, shown, JOBS_PER_PAGE, "jobs")
    for job in jobs:
        _add_model_time(job)
    visits = list(Job.objects.filter(here).order_by("created_at", "id").values_list("id", flat=True)) if node else []
    is_agent = {job.id: job.kind == Job.Kind.AGENT for job in jobs}
    children = reading.runs(run.project_id).filter(id__in=run.child_set.filter(here).values("id"))
    return {
        "selected": node,
        "calls": calls,
        "timeline": _timeline(list(reversed(calls))),
        "spent": journal.aggregate(cost=Sum("cost_usd"), sent=Sum("prompt_tokens"), received=Sum("completion_tokens")),
        "jobs": jobs,
        "passes": {id: number for number, id in enumerate(visits, 1)} if len(visits) > 1 else {},
        "attempts": [
            (
                job,
                hooks.driver(run).agent_work(run, job.activity) if is_agent[job.id] else None,
                payloads.open(job.error),
            )
            for job in jobs
        ],
        "children": paged(request, children, CHILDREN_PER_PAGE, "children"),
    }


def _add_model_time(job: Job) -> None:
    """A worker's report covers only its own lease, so the time and the provider are taken from the journal."""
    turns = Call.objects.filter(job=job, kind=CallKind.MODEL, finished_at__isnull=False)
    provider = turns.order_by("number").values_list("provider", flat=True).last()
    vars(job)["provider"] = known.display_name if provider and (known := Directory().get(provider)) else provider
    journaled = turns.aggregate(time=Sum(F("finished_at") - F("started_at")))["time"] or timedelta()
    vars(job)["latency_ms"] = max(journaled / timedelta(milliseconds=1), (job.agent or {}).get("durationMs", 0))


def _timeline(calls: list[Call]) -> list[tuple[Call, float, float]]:
    """Each call with its bar, in hundredths. Waits between calls are left out, or one approval would fill it."""
    spans = [
        (call.finished_at - call.started_at).total_seconds()
        if call.started_at and call.finished_at and call.kind != "BOARD_CALL"
        else 0
        for call in calls
    ]
    total, start, bars = sum(spans) or 1, 0.0, []
    for call, span in zip(calls, spans, strict=True):
        bars.append((call, round(min(99, start / total * 100), 1), round(max(1, span / total * 100), 1)))
        start += span
    return bars


def failures(run: Run, events: Iterable[Event]) -> list[Json]:
    """For each failed attempt on a page of history, what its Details dialog shows."""
    failed = [event for event in events if event.type in FAILURES]
    jobs, payloads = Job.objects.in_bulk({event.details["jobId"] for event in failed}), Payloads(run)
    newest = run.history.filter(type__in=FAILURES).order_by("details__jobId", "-number").distinct("details__jobId")
    latest, by_id = (
        set(newest.values_list("number", flat=True)) if failed else set(),
        {str(id): job for id, job in jobs.items()},
    )
    return [
        {"event": event, "job": job, "error": payloads.open(job.error) if event.number in latest else None}
        for event, job in ((event, by_id[event.details["jobId"]]) for event in failed)
    ]
