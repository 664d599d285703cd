"""Reads that several pages share. The page has checked the permission."""

from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet, Subquery, Sum

from console import diffs
from console.pages import Request
from engine import library, readers
from engine.access.models import Principal
from engine.access.permissions import May, allowed
from engine.apl.tool_servers import ToolServer, check_tool_server
from engine.cases import connections
from engine.cases.models import Case, Connection
from engine.library import Version
from engine.protocol import exact, recorded, redaction
from engine.protocol.documents.kinds import TOOL_SERVER
from engine.protocol.errors import NotFound
from engine.protocol.exact import Json
from engine.runs.models import OPEN_TASK, Call, Child, Incident, Run, Task
from engine.runs.payloads import Payloads


def open_incident() -> Exists:
    return Exists(Incident.objects.filter(run=OuterRef("id"), resolved_at=None))


def runs(project_id: UUID) -> QuerySet[Run]:
    """Newest first, with what a row shows about each, in one query."""
    rows = Run.objects.filter(project_id=project_id).defer("variables", "note")
    return rows.annotate(
        has_incident=open_incident(),
        has_task=Exists(Task.objects.filter(run=OuterRef("id"), status__in=OPEN_TASK)),
        has_estimate=Exists(Call.objects.filter(run=OuterRef("id"), estimated=True)),
        has_children=Exists(Child.objects.filter(run=OuterRef("id"))),
        case_state=Subquery(Case.objects.filter(id=OuterRef("id")).values("state")),
        outcome=Subquery(Case.objects.filter(id=OuterRef("id")).values("outcome")),
    ).order_by("-started_at")


def spent_below(run: Run) -> Json:
    """By the Runs that it has started, and by theirs."""
    spent, generation = {"cost_usd": 0, "unpriced_calls": 0}, Run.objects.filter(id__in=run.child_set.values("id"))
    while (sums := generation.aggregate(Sum("cost_usd"), Sum("unpriced_calls")))["cost_usd__sum"] is not None:
        spent = {name: each + sums[f"{name}__sum"] for name, each in spent.items()}
        generation = Run.objects.filter(id__in=Child.objects.filter(run__in=generation).values("id"))
    return spent


def variables(run: Run) -> Json:
    """For the `values` tag: a Run's variables, and the names of those that are declared sensitive."""
    reader, values = readers.of(run), Payloads(run).open(run.variables)
    return {"variables": values, "masked": reader.sensitive_names(run), "subject": reader.subject(values)}


def write_in_question(reader: Principal, incident: Incident) -> Json:
    """Whoever must look for a write in another system has to know what it was, apart from its sensitive values."""
    call_id = incident.details.get("earlierCall") or (incident.call_id if incident.outlives_work else None)
    if call_id is None:
        return {}
    call = Call.objects.select_related("run").get(id=call_id)
    payloads = Payloads(call.run)
    hidden = [] if allowed(reader, May.READ_PAYLOADS) else payloads.open(call.run.sensitive) or []
    return {"call": call, "arguments": redaction.redact(recorded.arguments_of(payloads.open(call.request)), hidden)}


def tool_servers(project_id: UUID) -> list[tuple[Version, ToolServer]]:
    return [
        library.loaded(id, check_tool_server)
        for id in library.live(project_id, TOOL_SERVER).values_list("id", flat=True)
    ]


def connection(row: Connection, served: set[str]) -> Json:
    """`served` holds the topics that a worker is polling."""
    changes = connections.changes(row)
    polled = "ONLINE" if row.topic in served else "OFFLINE"
    state = "REVOKED" if row.revoked_at else "DRIFT" if changes else "UNPINNED" if row.pinned is None else polled
    return {"row": row, "state": state, "changes": list(changes.items()), "tools": sorted((row.pinned or {}).items())}


def versions_of(request: Request, kind: str, key: str) -> Json:
    """The version that the address asks for, with its neighbours and its difference from the one before."""
    latest, every = (
        Version.objects.get(id=library.live_id(request.project_id, kind, key)),
        library.every(request.project_id, kind, key),
    )
    number = request.GET.get("version") or str(latest.version)
    shown = every.filter(version=number).first() if exact.whole_number(number) else None
    if shown is None:
        raise NotFound(f"'{key}' has versions 1 to {latest.version}.")
    before = every.filter(version=shown.version - 1).first()
    return {
        "version": shown,
        "latest": latest,
        "versions": every.defer("source").filter(version__lte=shown.version + 5)[:12],
        "diff": diffs.between(before.source, shown.source) if before else None,
    }
