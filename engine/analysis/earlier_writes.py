"""The writes that retrying an Incident could repeat, because it starts a child afresh."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from engine.access.models import Principal
from engine.access.permissions import May, allowed
from engine.evidence import disclosure
from engine.processes import retries
from engine.protocol import recorded
from engine.protocol.outcomes import WORK_FAILED
from engine.protocol.wire import CallKind, Policy
from engine.runs.models import Call, Incident, Job, Run
from engine.runs.payloads import Payloads

MOST_SHOWN = 100


@dataclass(frozen=True)
class Write:
    run: Run
    activity: str
    target: str  # A tool, or the topic of a Job.
    state: str
    at: datetime
    arguments: Any = None


@dataclass(frozen=True)
class EarlierWrites:
    count: int
    shown: list[Write]  # The oldest first.


def of(actor: Principal, incident: Incident) -> EarlierWrites:
    """Arguments are for those who may correct a Run, and only as far as the evidence policy shows them."""
    run_ids = _runs_that_would_start_afresh(incident)
    if not run_ids:
        return EarlierWrites(0, [])
    # A write that failed after it left may still have taken effect, so every one that left is listed.
    calls = Call.objects.filter(run__in=run_ids, kind=CallKind.TOOL, started_at__isnull=False, reused=False)
    calls = calls.exclude(policy=Policy.READ).select_related("run__project").order_by("started_at", "number")
    # Rulith cannot see what somebody's own worker does, so every Job that one has claimed counts as a write.
    jobs = Job.objects.filter(run__in=run_ids, kind=Job.Kind.HANDLER, lease__gt=0)
    jobs = jobs.select_related("run").order_by("created_at")

    with_arguments = allowed(actor, May.CORRECT, incident.project_id)
    writes = [_of_call(call, with_arguments) for call in calls[:MOST_SHOWN]]
    writes += [Write(job.run, job.activity, job.topic, job.state, job.created_at) for job in jobs[:MOST_SHOWN]]
    return EarlierWrites(calls.count() + jobs.count(), sorted(writes, key=lambda write: write.at)[:MOST_SHOWN])


def _of_call(call: Call, with_arguments: bool) -> Write:
    assert call.started_at is not None
    request = disclosure.shown(call.run.project, call.run, call)["request"] if with_arguments else None
    return Write(call.run, call.activity, call.tool_ref, call.state, call.started_at, recorded.arguments_of(request))


def _runs_that_would_start_afresh(incident: Incident) -> list[UUID]:
    """The node's children that did not succeed, with all their descendants."""
    goes_on_where_it_stopped = incident.job_id is not None and incident.type != WORK_FAILED
    if incident.resolved_at or goes_on_where_it_stopped:
        return []
    payloads, children = Payloads(incident.run), retries.children_so_far(incident.run, incident.key, incident.activity)
    found, generation = [], [child.id for child in children if not retries.has_succeeded(payloads, child)]
    while generation:
        found += generation
        generation = list(Run.objects.filter(parent__in=generation).values_list("id", flat=True))
    return found
