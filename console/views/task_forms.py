"""The forms that are deployed, which people fill in to finish a Task."""

from django.http import HttpResponse

from console import documents
from console.pages import Request, page, show
from engine import library
from engine.access.permissions import May
from engine.apl.forms import Form, check_form
from engine.library import Version
from engine.protocol.documents.kinds import FORM


def _form(version: Version) -> Form:
    return library.loaded(version.id, check_form)[1]


@page(May.READ_DEFINITIONS)
def task_forms(request: Request) -> HttpResponse:
    return documents.show_list(request, FORM, _form)


@page(May.READ_DEFINITIONS, **documents.actions(FORM))
def task_form(request: Request, key: str) -> HttpResponse:
    about = documents.context(request, FORM, key)
    return show(request, "form", **about, form=_form(about["version"]))
