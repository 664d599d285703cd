"""The processes that are deployed, which can be started here."""

from django import forms as fields
from django.db import transaction
from django.http import HttpResponse
from django.urls import reverse

from console import forms, reading
from console.canvas import canvas
from console.pages import Request, done, page, show
from console.paging import paged
from engine import library
from engine.access.permissions import May, allowed, authorize
from engine.definitions import deploy
from engine.processes import driver, triggers, versions
from engine.protocol.documents.kinds import PROCESS
from engine.providers.directory import Directory

PAGE_SIZE, RECENT = 50, 8


class RollbackForm(fields.Form):
    number, latest, comment = fields.IntegerField(), fields.IntegerField(), fields.CharField(required=False)


@page(May.READ_DEFINITIONS)
def processes(request: Request) -> HttpResponse:
    live = library.live(request.project_id, PROCESS).defer("source")
    return show(request, "processes", listed=paged(request, live, PAGE_SIZE))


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


@transaction.atomic
def _roll_back(request: Request, key: str) -> HttpResponse:
    given = forms.cleaned(RollbackForm(request.POST))
    version, _ = deploy.roll_back(
        request.user, request.project_id, key, given["number"], given["comment"], given["latest"]
    )
    update = "update_dependants" in request.POST
    left_behind = deploy.follow_up(request.user, request.project_id, [version], update=update).summary
    return done(
        request, " ".join([f"New instances now start on version {version.version}.", *left_behind]), request.path
    )


@page(May.READ_DEFINITIONS, start=_start, roll_back=_roll_back)
def process(request: Request, key: str) -> HttpResponse:
    live, history = versions.live(request.project_id, key), reading.versions_of(request, PROCESS, key)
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
