"""Writing a document in the Console, and deploying it."""

from uuid import UUID

from django.http import HttpResponse
from django.urls import reverse

from console import forms
from console.pages import Request, done, page, show
from engine.access.models import Version
from engine.access.permissions import May
from engine.processes import driver
from engine.protocol.documents.kinds import AGENT, PROCESS
from engine.service import deploy


def _deploy(request: Request) -> HttpResponse:
    variables = forms.posted_variables(request)
    version, _ = deploy.deploy(request.user, request.project_id, request.POST.get("source", ""))
    if "start" in request.POST and version.kind == PROCESS:
        run = driver.start(request.user, request.project_id, version.key, variables)
        return done(request, f"Deployed version {version.version}, and started it.", reverse("instance", args=[run.id]))
    address = reverse(version.kind, args=[version.key]) if version.kind in (PROCESS, AGENT) else ""
    return done(request, f"Deployed {version.key}, version {version.version}.", address)


@page(May.DEPLOY, deploy=_deploy)
def designer(request: Request) -> HttpResponse:
    origin = (
        Version.objects.filter(project_id=request.project_id, id=UUID(request.GET["from"])).first()
        if "from" in request.GET
        else None
    )
    return show(request, "designer", source=request.POST.get("source", origin.source if origin else ""))
