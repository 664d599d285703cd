from django.http import HttpResponse

from console.pages import Request, page, show
from engine.access.permissions import May


@page(May.DO_TASKS)
def inbox(request: Request) -> HttpResponse:
    return show(request, "base")
