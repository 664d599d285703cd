"""What an operator watches: open Incidents, and the health of workers."""

from django.http import HttpResponse

from console.pages import Request, page, paged, show
from engine.access.permissions import May
from engine.runs import workers
from engine.runs.models import Incident
from engine.runs.payloads import Payloads

PAGE_SIZE = 25


@page(May.OPERATE)
def operations(request: Request) -> HttpResponse:
    rows = Incident.objects.filter(project_id=request.project_id, resolved_at=None).select_related("run")
    listed = paged(request, rows.defer("run__variables").order_by("-id"), PAGE_SIZE)
    incidents = [(incident, Payloads(incident.run).open(incident.message)) for incident in listed]
    return show(request, "operations", listed=listed, incidents=incidents, workers=workers.health(request.project_id))
