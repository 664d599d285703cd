"""The processes that are deployed, which can be started here."""

from django.http import HttpResponse
from django.urls import reverse

from console import documents, forms, reading
from console.canvas import canvas
from console.pages import Request, done, page, show
from engine.access.permissions import May, allowed, authorize
from engine.processes import driver, triggers, versions
from engine.protocol.documents.kinds import PROCESS
from engine.providers.directory import Directory

RECENT = 8


@page(May.READ_DEFINITIONS)
def processes(request: Request) -> HttpResponse:
    return documents.show_list(request, PROCESS)


def _start_form(request: Request, live: versions.ProcessVersion) -> forms.StartForm:
    return forms.StartForm(live.process.metadata.variables or [], forms.posted(request, "start"))


def _start(request: Request, key: str) -> HttpResponse:
    authorize(request.user, May.CONTROL, request.project_id)
    form = _start_form(request, versions.live(request.project_id, key))
    variables = form.variables() if form.fields else forms.posted_variables(request)
    run = driver.start(request.user, request.project_id, key, variables, business_key=request.POST.get("business_key"))
    if allowed(request.user, May.VIEW, request.project_id):
        return done(request, "Started.", reverse("instance", args=[run.id]))
    return done(request, f"Started the instance {run.id}.")


@page(May.READ_DEFINITIONS, start=_start, **documents.actions(PROCESS))
def process(request: Request, key: str) -> HttpResponse:
    live, history = versions.live(request.project_id, key), documents.context(request, PROCESS, key)
    shown = versions.definition(history["version"].id)
    form = _start_form(request, live)
    for name, fault in request.refusal.details.get("variables", {}).items() if request.refusal else ():
        form.add_error(name, fault)
    recent = reading.runs(request.project_id).filter(definition_key=key)[:RECENT]
    return show(
        request,
        "process",
        **history,
        canvas=canvas(shown.process),
        agents=list(shown.agents.items()),
        default_model=Directory().default_model,
        trigger=triggers.of(request.project_id, key),
        keyed=bool(live.process.metadata.business_key),
        form=form,
        declared=bool(form.fields),
        recent=recent if allowed(request.user, May.VIEW, request.project_id) else [],
    )
