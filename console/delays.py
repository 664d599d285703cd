"""Jobs that are put off, as cards that offer to try them now: on one Run's page, and by cause in Operations."""

from uuid import UUID

from django.db.models import Count, Min, QuerySet
from django.http import HttpResponse

from console.pages import Request, done
from engine.gate import delays
from engine.protocol.exact import Json
from engine.providers.directory import Directory
from engine.runs.models import Job

MOST_SHOWN = 30


def _delayed(request: Request, run_id: UUID | None) -> QuerySet[Job]:
    every = delays.delayed(request.project_id)
    return every.filter(run=run_id) if run_id else every


def cards(request: Request, run_id: UUID | None = None) -> Json:
    groups = _delayed(request, run_id).values("topic", "model").annotate(count=Count("id"), next=Min("due_at"))
    shown = list(groups.order_by("topic", "model")[:MOST_SHOWN])
    has_agents = any(each["model"] for each in shown)
    return {"delayed": shown, "other_models": Directory().choices() if has_agents else []}


def try_now(request: Request, run_id: UUID | None = None) -> HttpResponse:
    model, _, topic = request.POST.get("about", "").partition("|")
    alike = _delayed(request, run_id).filter(topic=topic, model=model).order_by("due_at")
    ids, other = list(alike.values_list("id", flat=True)[: delays.MOST_AT_ONCE]), request.POST.get("model") or None
    tried = delays.try_now(request.user, request.project_id, ids, other)
    if not tried:
        return done(request, "Nothing was waiting any more.")
    return done(
        request, f"{tried} job{' is' if tried == 1 else 's are'} being tried now{f', with {other}' if other else ''}."
    )
