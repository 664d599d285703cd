"""The lists of Instances, Cases and Sessions, with what can be done to all that a search finds."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from io import StringIO

from django.db.models import QuerySet
from django.http import HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase

from console import reading
from console.pages import Request, done, page, show
from console.paging import MOST_COUNTED, count, paged
from console.search import Search
from engine import readers
from engine.access.permissions import May, authorize
from engine.protocol import exact
from engine.protocol.errors import Conflict, InvalidRequest, Refused
from engine.providers import prices
from engine.runs import control
from engine.runs.models import LIVE, Run
from engine.runs.payloads import Payloads

PAGE_SIZE, MOST_EXPORTED, MOST_OFFERED = 50, 100_000, 500
COLUMNS = [
    "id",
    "definition",
    "version",
    "status",
    "outcome",
    "business_key",
    "started_by",
    "started_at",
    "ended_at",
    "cost_usd",
    "unpriced_calls",
]


def _live(search: Search) -> QuerySet[Run]:
    return search.narrow(Run.objects.filter(status__in=LIVE))


def _cancel_all(request: Request, driver: str) -> HttpResponse:
    authorize(request.user, May.OPERATE, request.project_id)
    found = _live(Search(request.GET, request.project_id, driver)).order_by("id")
    ids = list(found.values_list("id", flat=True)[: MOST_COUNTED + 1])
    if len(ids) > MOST_COUNTED:
        raise InvalidRequest(f"Up to {MOST_COUNTED} are cancelled at once. Narrow the search.")
    if request.POST.get("count", "").strip() != str(len(ids)):
        raise Conflict(f"Nothing was cancelled: {len(ids)} match now, and you confirmed another number.")
    cancelled = 0
    for run_id in ids:
        with suppress(Refused):  # It has ended meanwhile, perhaps with its parent.
            control.cancel(request.user, request.project_id, run_id, request.POST.get("note", "").strip() or None)
            cancelled += 1
    return done(
        request,
        f"Cancelled {cancelled}{f'; the other {len(ids) - cancelled} had ended' if cancelled < len(ids) else ''}.",
    )


@page(May.VIEW, cancel_all=_cancel_all)
def runs(request: Request, driver: str) -> HttpResponseBase:
    search = Search(request.GET, request.project_id, driver)
    found = search.narrow(reading.runs(request.project_id))
    if request.GET.get("format") == "csv":
        if found.order_by().values("id")[MOST_EXPORTED : MOST_EXPORTED + 1].exists():
            raise InvalidRequest(f"An export holds up to {MOST_EXPORTED:,} rows. Narrow the dates.")
        headers = {"Content-Disposition": 'attachment; filename="runs.csv"'}
        return StreamingHttpResponse(_as_csv(found), content_type="text/csv; charset=utf-8", headers=headers)
    kinds = [readers.BY_DRIVER[each] for each in search.drivers]
    return show(
        request,
        "runs",
        title=f"{kinds[0].NOUN}s".capitalize() if driver else "All Runs",
        search=search,
        definitions=[key for each in kinds for key in each.definition_keys(request.project_id, MOST_OFFERED)],
        listed=paged(request, found, PAGE_SIZE),
        totals=[(state, count(search.narrow(Run.objects.all(), state))) for state in search.states],
        live=count(_live(search)),
    )


def _cell(value: object) -> str:
    """A spreadsheet runs a cell that starts like a formula."""
    text = exact.printable("" if value is None else str(value))
    return f"'{text}" if text.lstrip()[:1] in ("=", "+", "-", "@") or text[:1] in ("\t", "\r") else text


def _as_csv(found: QuerySet[Run]) -> Iterator[str]:
    def line(cells: list[object]) -> str:
        csv.writer(text := StringIO()).writerow(map(_cell, cells))
        return text.getvalue()

    yield "\ufeff" + line([*COLUMNS])  # The mark tells Excel that it is UTF-8.
    for run in found.iterator(2000):
        key = Payloads(run).open(run.business_key) if run.business_key else None
        times = [moment and moment.isoformat(timespec="seconds") for moment in (run.started_at, run.ended_at)]
        about = [
            run.id,
            run.definition_key,
            run.definition_version,
            run.status,
            vars(run)["outcome"],
            key,
            run.started_by,
        ]
        cost = None if run.unpriced_calls and not run.cost_usd else prices.plain(run.cost_usd)  # Unknown is not free.
        yield line([*about, *times, cost, run.unpriced_calls])
