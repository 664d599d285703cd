"""What is deployed: processes, which can be started here, and tool servers."""

from django.http import HttpResponse
from django.urls import reverse

from console import forms, reading
from console.pages import Request, done, page, paged, show
from engine.access.models import ToolCredential
from engine.access.permissions import May, allowed, authorize
from engine.calls import tool_servers
from engine.processes import driver, versions
from engine.processes.models import ProcessVersion
from engine.protocol.errors import NotFound
from engine.providers.directory import Directory

PAGE_SIZE, RECENT = 50, 8


@page(May.READ_DEFINITIONS)
def processes(request: Request) -> HttpResponse:
    live = versions.live_versions(request.project_id).defer("source")
    return show(request, "processes", listed=paged(request, live, PAGE_SIZE))


def _start_form(request: Request, live: versions.Definition) -> forms.StartForm:
    return forms.StartForm(live.process.metadata.variables or [], forms.posted(request, "start"))


def _start(request: Request, key: str) -> HttpResponse:
    authorize(request.user, May.CONTROL, request.project_id)
    form = _start_form(request, versions.live(request.project_id, key))
    variables = form.variables() if form.fields else forms.posted_variables(request)
    run = driver.start(request.user, request.project_id, key, variables)
    if allowed(request.user, May.OPERATE):
        return done(request, "Started.", reverse("instance", args=[run.id]))
    return done(request, f"Started the instance {run.id}.")


@page(May.READ_DEFINITIONS, start=_start)
def process(request: Request, key: str) -> HttpResponse:
    shown = live = versions.live(request.project_id, key)
    if number := request.GET.get("version"):
        every = ProcessVersion.objects.filter(project_id=request.project_id, key=key)
        ids = {str(version): id for version, id in every.values_list("version", "id")}
        if number not in ids:
            raise NotFound(f"'{key}' has versions 1 to {live.version.version}.")
        shown = versions.definition(ids[number])
    form = _start_form(request, live)
    for name, fault in request.refusal.details.get("variables", {}).items() if request.refusal else ():
        form.add_error(name, fault)
    recent = reading.runs(request.project_id).filter(definition_key=key)[:RECENT]
    return show(
        request,
        "process",
        version=shown.version,
        latest=live.version.version,
        agents=list(shown.agents.items()),
        default_model=Directory().default_model,
        form=form,
        declared=bool(form.fields),
        recent=recent if allowed(request.user, May.OPERATE) else [],
    )


@page(May.READ_DEFINITIONS)
def servers(request: Request) -> HttpResponse:
    live = [
        (each, tool_servers.definition(each.id)) for each in tool_servers.live_versions(request.project_id).values()
    ]
    return show(
        request,
        "tool_servers",
        servers=[(version, server, list(server.tools.items())) for version, server in live],
        saved=set(ToolCredential.objects.filter(project_id=request.project_id).values_list("name", flat=True)),
    )
