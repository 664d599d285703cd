"""A Case's board as a reader gets it."""

from engine.board import calls, proofs, questions, view
from engine.board.board import Board
from engine.board.values import plain
from engine.cases import boards
from engine.protocol.exact import Json
from engine.runs.models import Run
from engine.runs.unit import reading

MAX_ROWS = 100  # Of one name, on a page.


def board_of(run: Run) -> Board:
    return boards.current(reading(run))


def facts(board: Board, name: str, page: int = 0) -> Json:
    fact, rows = board.recipe.program.declarations[name], board.facts[name].rows
    shown = list(rows)[page * MAX_ROWS : (page + 1) * MAX_ROWS]
    return {
        "name": name,
        "from": fact.source or fact.party,
        "party": fact.party,
        "count": len(rows),
        "complete": not board.facts.gaps([name]),
        "rows": [{field: plain(value) for field, value in fact.named(row).items()} for row in shown],
    }


def names(board: Board) -> list[str]:
    return [fact.name for fact in view.shown_facts(board)]


def summary(board: Board, case_type: str) -> Json:
    eligible = [
        call
        for action in board.recipe.actions.values()
        if not action.spec.auto
        for call in calls.eligible_calls(board, action.name)[0]
    ]
    outcomes: dict[str, proofs.Proof] = questions.explain_outcomes(board, case_type)
    return {
        "goal": board.recipe.cases[case_type].spec.goal,
        "outcomes": outcomes,
        "eligible": [calls.show_call(call) for call in eligible[:MAX_ROWS]],
        "missing": [each.text for each in questions.missing(board, case_type)[:MAX_ROWS]],
        "faults": [str(fault) for fault in board.facts.faults()[:MAX_ROWS]],
    }
