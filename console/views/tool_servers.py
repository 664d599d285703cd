"""Tool servers: their tools, their clauses and limits with what those have said, and how an outside agent connects."""

from collections import Counter

from django.http import HttpResponse

from console import documents, snippets
from console.pages import Request, page, show
from console.paging import paged
from engine import library
from engine.access.models import ToolCredential
from engine.access.permissions import May, allowed
from engine.analysis import verdicts
from engine.apl.tool_servers import ToolServer, check_tool_server
from engine.gate.governed import check_governed
from engine.library import Version
from engine.protocol.documents.kinds import TOOL_SERVER
from engine.protocol.exact import Json

VERDICTS_PER_PAGE = 20


def _server(version: Version) -> ToolServer:
    return library.loaded(version.id, check_tool_server)[1]


def _saved_credentials(request: Request) -> set[str]:
    return set(ToolCredential.objects.filter(project_id=request.project_id).values_list("name", flat=True))


@page(May.READ_DEFINITIONS)
def servers(request: Request) -> HttpResponse:
    return documents.show_list(request, TOOL_SERVER, _server, saved=_saved_credentials(request))


@page(May.READ_DEFINITIONS, **documents.actions(TOOL_SERVER))
def server(request: Request, key: str) -> HttpResponse:
    history = documents.context(request, TOOL_SERVER, key)
    rules = library.loaded(history["version"].id, check_governed)[1]
    endpoint = snippets.endpoint(request, "mcp", key)
    may_view = allowed(request.user, May.VIEW, request.project_id)
    said = verdicts.objections(request.project_id, key) if may_view else {}
    objector = {kind: request.GET[kind] for kind in ("clause", "limit") if request.GET.get(kind)}
    recent = verdicts.recent(request.project_id, key, objector).select_related("run", "job").defer("request", "result")
    return show(
        request,
        "tool_server",
        **history,
        server=rules.server,
        saved=_saved_credentials(request),
        clauses=[
            (shape, rules.recipe.clauses[shape.id].reviewers, _counts(said.get(("clause", shape.id))))
            for shape in rules.server.constitution
        ],
        limits=[(limit, _counts(said.get(("limit", limit.id)))) for limit in rules.server.limits],
        days=verdicts.DAYS,
        objector=next(iter(objector.values()), ""),
        recent=paged(request, recent, VERDICTS_PER_PAGE) if may_view else None,
        endpoint=endpoint,
        snippets=snippets.of(
            key, endpoint, with_context=bool(rules.server.gateway and rules.server.gateway.context_from)
        ),
        needs_names=rules.needs_named_sessions,
    )


def _counts(counted: Counter[tuple[str, bool]] | None) -> list[Json]:
    return [
        {"effect": effect, "observed": observed, "count": count}
        for (effect, observed), count in sorted((counted or Counter()).items())
    ]
