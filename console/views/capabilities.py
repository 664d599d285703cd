"""The Capabilities that are deployed, whether or not an Agent uses them."""

from django.http import HttpResponse

from console import documents
from console.pages import Request, page, show
from engine import library
from engine.access.permissions import May
from engine.board.capability import check_capability
from engine.board.recipe import Recipe
from engine.library import Version
from engine.protocol.documents.kinds import CAPABILITY


def _recipe(version: Version) -> Recipe:
    return library.loaded(version.id, check_capability)[1].recipe


@page(May.READ_DEFINITIONS)
def capabilities(request: Request) -> HttpResponse:
    return documents.show_list(request, CAPABILITY, _recipe)


@page(May.READ_DEFINITIONS, **documents.actions(CAPABILITY))
def capability(request: Request, key: str) -> HttpResponse:
    about = documents.context(request, CAPABILITY, key)
    return show(request, "capability", **about, recipe=_recipe(about["version"]))
