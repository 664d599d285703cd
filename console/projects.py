"""Which project a request is about."""

from typing import Any
from urllib.parse import parse_qs
from uuid import UUID

from django.http import HttpRequest

from engine.access.models import DEFAULT_PROJECT, Principal
from engine.access.permissions import projects_of
from engine.library import Draft
from engine.runs.models import File, Owned, Run, Task

CHOSEN = "project"
NO_PROJECT = UUID(int=0)
_ROWS: dict[str, type[Run | Owned | Draft]] = {"run_id": Run, "task_id": Task, "file_id": File, "draft_id": Draft}


def of_request(request: HttpRequest, person: Principal, parameters: dict[str, Any]) -> UUID:
    """That of the row in the address, so that links work; else the one that this tab was showing; else the last."""
    mine = {str(id): id for id in projects_of(person).values_list("id", flat=True)}
    # A form, a refresh and an address name their project, since another tab may have moved on to a different one.
    named = request.POST.get(CHOSEN) or request.headers.get("X-Project") or request.GET.get(CHOSEN)
    if rows := parameters.keys() & _ROWS.keys():
        for name in rows if len(mine) > 1 else ():
            row = _ROWS[name]._default_manager.filter(id=parameters[name])
            named = str(row.values_list("project", flat=True).first())
    elif named and named not in mine:  # It is refused, and never done or shown in another project.
        return DEFAULT_PROJECT if named == str(DEFAULT_PROJECT) else NO_PROJECT
    candidates = [named, _of_referrer(request), request.session.get(CHOSEN), *mine]
    project_id = next((mine[each] for each in candidates if each in mine), DEFAULT_PROJECT)
    if "HX-Request" not in request.headers and request.session.get(CHOSEN, str(DEFAULT_PROJECT)) != str(project_id):
        request.session[CHOSEN] = str(project_id)
    return project_id


def _of_referrer(request: HttpRequest) -> str:
    """console.js writes the project into each tab's address, so every link that is followed from there names it."""
    query = request.headers.get("Referer", "").partition("?")[2]
    return parse_qs(query).get(CHOSEN, [""])[0]


def within(address: str, project_id: UUID) -> str:
    return f"{address}?{CHOSEN}={project_id}"
