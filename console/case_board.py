"""A Case's board for its page: facts by their origin, each with a proof that is fetched when it is opened."""

from itertools import islice

from console.pages import Request
from engine.board import proofs
from engine.board.values import Row, identity, plain
from engine.cases import report
from engine.cases.models import Case
from engine.protocol import exact
from engine.protocol.errors import NotFound
from engine.runs.models import Run

PREVIEW = 12
_ORIGINS = {
    "input": "Input",
    "source": "From {}",
    "person": "From people",
    "agent": "The agent's claims",
    "engine": "Refusals",
    "rules": "Concluded by the rules",
}


def _digest(row: Row) -> str:
    return exact.digest(identity(row))[:16]


def of(request: Request, run: Run) -> exact.Json:
    case, board = Case.objects.get(id=run.id), report.board_of(run)
    chosen, skipped = request.GET.get("fact"), exact.whole_number(request.GET.get("rows", "")) or 0
    facts = [board.recipe.program.declarations[name] for name in report.names(board)]
    origins: dict[str, list[exact.Json]] = {}
    for fact in sorted(facts, key=lambda fact: list(_ORIGINS).index(fact.party)):
        rows = board.facts[fact.name].rows
        first, last = (skipped, skipped + report.MAX_ROWS) if fact.name == chosen else (0, PREVIEW)
        shown = [
            ([plain(value) for value in fact.named(row).values()], _digest(row)) for row in islice(rows, first, last)
        ]
        if shown:
            more = {"left": max(0, len(rows) - last), "next": last if fact.name == chosen else 0}
            origins.setdefault(_ORIGINS[fact.party].format(fact.source), []).append(
                {"fact": fact, "rows": shown, **more}
            )
    return {
        "case": case,
        "agent": run.document_key,
        "board": (summary := report.summary(board, case.activity)),
        "outcomes": list(summary["outcomes"].items()),  # A template would take one called `items` for this.
        "origins": list(origins.items()),
    }


def proof(run: Run, name: str, digest: str) -> proofs.Proof:
    board = report.board_of(run) if Case.objects.filter(id=run.id).exists() else None
    for row in board.facts[name].rows if board and name in report.names(board) else ():
        if board and _digest(row) == digest:
            return proofs.explain(board.facts, name, board.recipe.program.declarations[name].named(row))
    raise NotFound("This fact is no longer on the board.")
