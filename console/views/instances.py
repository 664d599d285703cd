"""The list of Instances. Its filters live in the address."""

from django.db.models import Count, Q
from django.http import HttpResponse

from console import reading
from console.pages import Request, page, paged, show
from engine.access.permissions import May
from engine.runs import starts
from engine.runs.models import Run, Status

PAGE_SIZE = 50


@page(May.OPERATE)
def instances(request: Request) -> HttpResponse:
    filters = {"all": Q(), "incident": Q(reading.open_incident())}
    filters |= {status.lower(): Q(status=status) for status in Status.values}
    chosen = request.GET.get("status", "").lower()
    chosen = chosen if chosen in filters else "all"
    key = request.GET.get("process", "")
    scope = Q(definition_key=key) if key else Q()
    if business_key := request.GET.get("key", "").strip():
        scope &= starts.with_business_key(request.project_id, business_key)
    totals = Run.objects.filter(scope, project_id=request.project_id).aggregate(
        **{name: Count("id", filter=condition) for name, condition in filters.items()}
    )
    listed = paged(request, reading.runs(request.project_id).filter(scope, filters[chosen]), PAGE_SIZE)
    return show(request, "instances", listed=listed, totals=totals.items(), chosen=chosen, key=key)
