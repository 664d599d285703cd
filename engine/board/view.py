"""What a model sees of a board: one page of bounded size, which says what it left out."""

from collections.abc import Iterable, Iterator
from itertools import islice

from engine.board import calls, questions
from engine.board.board import Board
from engine.board.log import Rejected
from engine.board.proofs import truth_of
from engine.board.relations import Declaration
from engine.board.syntax import NOW
from engine.board.values import clipped, show_atom
from engine.protocol import exact
from engine.protocol.suggest import did_you_mean

MAX_PAGE = 12_000  # Characters.
_PREVIEW = 10  # Lines of each topic in the overview.
_PREVIEW_LINE = 1000
_FOOTER = 200

Topic = tuple[str, int, Iterable[str]]  # Its heading, how many lines it has, and the lines.


def view(board: Board, case_type: str, topic: str = "", page: int = 1) -> str:
    """The overview, or all of one topic: Eligible, Missing, Faults or the name of a fact."""
    topics = _topics(board, case_type, exact.MAX_BYTES if topic else _PREVIEW_LINE)
    if topic and topic not in topics:
        repair = did_you_mean(topic, topics, "Leave it out to see every topic.")
        raise Rejected("The view", f"there is no topic '{topic[:80]}'", repair)
    lines = [topics[topic][0], *topics[topic][2]] if topic else _overview(board, case_type, topics)
    pages = list(_pages(lines))
    if not 1 <= page <= len(pages):
        raise Rejected("The view", f"there is no page {page}", f"Ask for one from 1 to {len(pages)}.")
    return pages[page - 1] + (f"Page {page} of {len(pages)}." if len(pages) > 1 else "")


def _overview(board: Board, case_type: str, topics: dict[str, Topic]) -> Iterator[str]:
    case = board.recipe.cases[case_type]
    yield f"Goal: {case.spec.goal}"
    yield "Outcomes: " + ", ".join(f"{k} is {truth_of(board.facts, v, {})}" for k, v in case.outcomes.items())
    for name, (heading, count, lines) in topics.items():
        yield heading
        yield from (f"  {clipped(line, _PREVIEW_LINE)}" for line in islice(lines, _PREVIEW))
        if count > _PREVIEW:
            yield f"  … and {count - _PREVIEW:,} more; view the topic '{name}'."


def _topics(board: Board, case_type: str, length: int) -> dict[str, Topic]:
    eligible, faults = list[str](), [str(fault) for fault in board.facts.faults()]
    for action in board.recipe.actions.values():
        found, unfit = calls.eligible_calls(board, action.name)
        eligible += [] if action.spec.auto else map(calls.show_call, found)
        faults += unfit
    lists = {"Eligible": eligible, "Missing": [each.text for each in questions.missing(board, case_type)]}
    topics: dict[str, Topic] = {
        name: (f"{name}: {len(lines) or 'none'}", len(lines), lines)
        for name, lines in (lists | {"Faults": faults}).items()
    }
    for fact in board.recipe.program.declarations.values():
        if fact.name.isidentifier() and fact.name != NOW and not board.recipe.program.reached(fact.name, "call"):
            topics[fact.name] = _fact_topic(board, fact, length)
    return topics


def _fact_topic(board: Board, fact: Declaration, length: int) -> Topic:
    relation = board.facts[fact.name]
    fields = ", ".join(f"{name}: {kind}" for name, kind in fact.fields.items())
    party = (
        "yours to state" if fact.party == "agent" else f"from {fact.source or ' or '.join(fact.asked_of) or fact.party}"
    )
    doubt = ", others unknown" if board.facts.gaps([fact.name]) else ""
    heading = f"{fact.name}({fields}), {party}: {len(relation.rows):,} known{doubt}. {fact.description}".strip()
    return heading, len(relation.rows), (show_atom(fact.name, fact.named(row), length) for row in relation.rows)


def _pages(lines: Iterable[str]) -> Iterator[str]:
    room, page = MAX_PAGE - _FOOTER, ""
    for line in lines:
        for start in range(0, len(line), room):
            part = line[start : start + room]
            if page and len(page) + len(part) > room:
                yield page
                page = ""
            page += part + "\n"
    yield page
