"""What a tool server's clauses and limits have said lately, and what those that only observe would have said."""

from collections import Counter, defaultdict
from datetime import timedelta
from uuid import UUID

from django.db.models import Count, Q, QuerySet

from engine.db.clock import Now
from engine.runs.models import Call
from engine.runs.models.journal import JUDGED, OBJECTED_TO

DAYS = 7


def _calls(project_id: UUID, server: str, which: Q) -> QuerySet[Call]:
    lately = Call.objects.filter(which, project=project_id, created_at__gte=Now() - timedelta(days=DAYS))
    return lately.filter(tool_ref__startswith=f"{server}/")


def objections(project_id: UUID, server: str) -> dict[tuple[str, str], Counter[tuple[str, bool]]]:
    """For each ("clause", id) and ("limit", id): how often it had each effect, and whether it was only observing."""
    found: dict[tuple[str, str], Counter[tuple[str, bool]]] = defaultdict(Counter)
    for raised, count in (
        _calls(project_id, server, OBJECTED_TO).values_list("verdict__objections").annotate(Count("id"))
    ):
        for each in raised:
            kind = "clause" if "clause" in each else "limit"
            found[kind, each[kind]][each["effect"], each["observed"]] += count
    return found


def recent(project_id: UUID, server: str, objector: dict[str, str]) -> QuerySet[Call]:
    """Newest first. With an `objector` such as {"clause": id}, only the calls that it objected to."""
    which = OBJECTED_TO & Q(verdict__objections__contains=[objector]) if objector else JUDGED
    return _calls(project_id, server, which).order_by("-created_at")
