"""Agents: their recipes, slots and queue, their Connections, and opening a Case."""

from django import forms as fields
from django.db.models import Count, Exists, OuterRef, Q
from django.http import HttpResponse
from django.urls import reverse

from console import documents, forms, reading, snippets
from console.pages import Request, done, once, page, show
from console.paging import count
from engine import library
from engine.access.permissions import May, allowed, authorize
from engine.apl.variables import Variable
from engine.board.recipe import Recipe
from engine.cases import commands, connections, recipes, slots
from engine.cases.models import Agent, Case
from engine.library import Version
from engine.protocol.documents.kinds import AGENT
from engine.protocol.errors import InvalidRequest
from engine.runs import workers
from engine.runs.models import OPEN_TASK, Incident, Task

SHOWN = 10
_INPUT_TYPES = {"text": "string", "time": "string", "record": "object"}


class SlotsForm(fields.Form):
    limit = fields.IntegerField()
    waiting = fields.ChoiceField(choices=[("release", ""), ("keep", "")], required=False)


@page(May.READ_DEFINITIONS)
def agents(request: Request) -> HttpResponse:
    limits = dict(Agent.objects.filter(project_id=request.project_id).values_list("key", "max_concurrency"))
    live = Case.objects.filter(project_id=request.project_id, state__in=[Case.State.ACTIVE, Case.State.QUEUED])
    counts = {
        (key, state): number for key, state, number in live.values_list("agent__key", "state").annotate(Count("id"))
    }

    def slots_of(version: Version) -> dict[str, int]:
        active, queued = (counts.get((version.key, state), 0) for state in (Case.State.ACTIVE, Case.State.QUEUED))
        return {"limit": limits[version.key], "active": active, "queued": queued}

    return documents.show_list(request, AGENT, slots_of)


def _opening(request: Request, recipe: Recipe, name: str) -> forms.StartForm:
    declared = []
    for field, kind in recipe.program.declarations[recipe.cases[name].spec.opens].fields.items():
        plain = kind.removesuffix("?")
        declared.append(
            Variable.model_validate(
                {"name": field, "type": _INPUT_TYPES.get(plain, plain), "required": kind == plain != "any"}
            )
        )
    form = forms.StartForm(declared, forms.posted(request, "open") if request.POST.get("type") == name else None)
    form.prefix = name
    return form


def _open(request: Request, key: str) -> HttpResponse:
    authorize(request.user, May.CONTROL, request.project_id)
    recipe, name = recipes.recipe(library.live_id(request.project_id, AGENT, key)), request.POST.get("type", "")
    if name not in recipe.cases:
        raise InvalidRequest("This Agent no longer has that case type. Reload the page.")
    given = _opening(request, recipe, name).variables()
    run = commands.open_case(request.user, request.project_id, key, name, given, request.POST.get("business_key"))
    return done(
        request,
        "The Case is open.",
        reverse("case", args=[run.id]) if allowed(request.user, May.VIEW, request.project_id) else "",
    )


def _set_limit(request: Request, key: str) -> HttpResponse:
    given = forms.cleaned(SlotsForm(request.POST))
    release = given["waiting"] == "release" if given["waiting"] else None
    slots.set_limit(request.user, request.project_id, key, given["limit"], release)
    return done(request, "The maximum concurrency is set.")


@once
def _issue(request: Request, key: str) -> HttpResponse:
    name, sources = request.POST.get("name", "").strip(), request.POST.getlist("sources")
    return _show(
        request,
        key,
        (name, connections.issue(request.user, request.project_id, key, name, sources, "exclusive" in request.POST)),
    )


@once
def _reissue(request: Request, key: str) -> HttpResponse:
    name = request.POST.get("name", "")
    return _show(request, key, (name, connections.reissue(request.user, request.project_id, key, name)))


def _revoke(request: Request, key: str) -> HttpResponse:
    connections.revoke(request.user, request.project_id, key, request.POST.get("name", ""))
    return done(request, "The Connection is revoked. Its Actions wait until it is reissued.")


def _bind(request: Request, key: str) -> HttpResponse:
    connections.bind(
        request.user, request.project_id, key, request.POST.get("name", ""), request.POST.getlist("sources")
    )
    return done(request, "The Sources are bound. Open Cases keep the Connections that they have.")


@page(
    May.READ_DEFINITIONS,
    open=_open,
    set_limit=_set_limit,
    issue=_issue,
    reissue=_reissue,
    revoke=_revoke,
    bind=_bind,
    **documents.actions(AGENT),
)
def agent(request: Request, key: str) -> HttpResponse:
    return _show(request, key, None)


def _show(request: Request, key: str, issued: tuple[str, str] | None) -> HttpResponse:
    """A new key is in this one answer, and never in a session or a redirect."""
    owner, versions = slots.agent_of(request.project_id, key), documents.context(request, AGENT, key)
    live, shown = recipes.recipe(versions["latest"].id), recipes.recipe(versions["version"].id)
    active, queued = slots.holding(owner), owner.case_set.filter(state=Case.State.QUEUED)
    asks_someone = Exists(Task.objects.filter(run=OuterRef("id"), status__in=OPEN_TASK)) | Exists(
        Incident.objects.filter(run=OuterRef("id"), resolved_at=None)
    )
    served = {row["topic"] for row in workers.health(request.project_id) if row["status"] == workers.ONLINE}
    runs = (
        reading.runs(request.project_id)
        if allowed(request.user, May.VIEW, request.project_id)
        else reading.runs(request.project_id).none()
    )
    return show(
        request,
        "agent",
        agent=owner,
        spec=recipes.loaded(versions["version"].id)[1].spec,
        recipe=shown,
        openings=[(case, _opening(request, live, case.name)) for case in live.cases.values()],
        active=active.count(),
        is_exclusive=slots.has_exclusive_connection(owner),
        released=count(owner.case_set.filter(state=Case.State.ACTIVE, has_released_slot=True)),
        idle=active.filter(asks_someone | Q(awaits_input=True)).count(),
        queued=count(queued),
        holding=runs.filter(id__in=active.values("id"))[:SHOWN],
        queue=runs.filter(id__in=queued.order_by("queued_at").values("id")[:SHOWN]).order_by("started_at"),
        connections=[reading.connection(each, served) for each in owner.connection_set.order_by("name")],
        sources=list(live.sources),
        unbound=sorted(live.sources.keys() - connections.bound(owner.id).keys()),
        issued=issued,
        endpoints=[snippets.endpoint(request, "mcp-agent", key, name) for name in shown.cases],
        **versions,
    )
