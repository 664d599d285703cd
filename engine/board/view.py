"""What a model sees of a board: all of it once, and then what has changed. Whatever is left out, the text says so."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from engine.board import calls, memory, questions, results
from engine.board.board import Board
from engine.board.log import Rejected, Result
from engine.board.proofs import truth_of
from engine.board.relations import Declaration
from engine.board.syntax import NOW
from engine.board.values import Row, show_atom
from engine.protocol import exact
from engine.protocol.suggest import did_you_mean

MAX_PAGE = 32_000  # Characters.
MANY, SAMPLE = 200, 10  # Of a topic with more lines than a model could use, it gets only a few.
_FOOTER = 200


class Topic(NamedTuple):
    name: str
    heading: str
    size: int
    lines: Iterable[str]


def view(board: Board, case_type: str, topic: str = "", page: int = 1) -> str:
    """The overview, or all of one topic: Eligible, Missing, Faults or the name of a fact."""
    topics = {name: _listed(name, f"{name}: {len(lines) or 'none'}", lines) for name, lines in _lists(board, case_type)}
    topics |= {fact.name: _fact_topic(board, fact) for fact in shown_facts(board)}
    if topic and topic not in topics:
        repair = did_you_mean(topic, topics, "Leave it out to see every topic.")
        raise Rejected("The view", f"there is no topic '{topic[:80]}'", repair)
    if topic:
        lines = [topics[topic].heading, *topics[topic].lines]
    else:
        lines = [f"Goal: {board.recipe.cases[case_type].spec.goal}", _outcomes(board, case_type)]
        lines += _fitted(list(topics.values()), MAX_PAGE - sum(map(len, lines)))
    pages = list(_pages(lines))
    if not 1 <= page <= len(pages):
        raise Rejected("The view", f"there is no page {page}", f"Ask for one from 1 to {len(pages)}.")
    return pages[page - 1] + (f"Page {page} of {len(pages)}." if len(pages) > 1 else "")


def changes(old: Board, new: Board, case_type: str, *, repeat: Collection[str] = ()) -> str:
    """Empty if there are none. The facts that came from the origins in `repeat` are told even if they are not new."""
    topics = [topic for fact in shown_facts(new) for topic in _fact_changes(old, new, fact, repeat)]
    for (name, before), (_, now) in zip(_lists(old, case_type), _lists(new, case_type), strict=True):
        heading = {"Eligible": "Now eligible:", "Missing": "Now missing:", "Faults": "New faults:"}[name]
        topics.append(_listed(name, heading, _without(now, before)))
        if name == "Eligible":
            topics.append(_listed(name, "No longer eligible:", _without(before, now)))
    lines = list(_fitted([topic for topic in topics if topic.size], MAX_PAGE))
    if (outcomes := _outcomes(new, case_type)) != _outcomes(old, case_type):
        lines.append(outcomes)
    return "\n".join(lines)


def of_result(board: Board, entry: Result) -> Iterator[str]:
    """What the changes on the board would not tell of a result that it has just taken."""
    action = board.recipe.actions[entry.call.action]
    if action.spec.show_result:
        text = exact.printable(entry.result["text"] if entry.is_text else exact.readable(entry.result))
        yield text[:MAX_PAGE]
        if entry.truncated or len(text) > MAX_PAGE:
            yield "[The rest of this result is left out.]"
    declarations = board.recipe.program.declarations
    if not any(declarations[rule.head.name].once for rule in action.returns):
        return
    for name, groups in results.groups_in(board.recipe, action, entry).items():
        for key, group in groups.items() if declarations[name].once else ():
            first = board.facts.evidence(name).get(key)
            if group.rows and first and first.rows and first.rows[0] != group.rows[0]:
                standing = show_atom(name, declarations[name].named(first.rows[0]))
                yield f"It found another {name}, which does not count: {standing} stands for the whole case."


def shown_facts(board: Board) -> list[Declaration]:
    """Not the engine's own bookkeeping, and nothing that exists only while a call is judged."""
    program = board.recipe.program
    hidden = {NOW, *(name for name in (memory.EARLIER, memory.LATEST) if memory.is_built_in(program, name))}
    return [
        fact
        for name, fact in program.declarations.items()
        if name.isidentifier() and name not in hidden and not program.reached(name, "call")
    ]


def _outcomes(board: Board, case_type: str) -> str:
    outcomes = board.recipe.cases[case_type].outcomes
    return "Outcomes: " + ", ".join(f"{name} is {truth_of(board.facts, each, {})}" for name, each in outcomes.items())


def _lists(board: Board, case_type: str) -> list[tuple[str, list[str]]]:
    eligible, faults = list[str](), [str(fault) for fault in board.facts.faults()]
    for action in board.recipe.actions.values():
        found, unfit = calls.eligible_calls(board, action.name)
        eligible += [] if action.spec.auto else [calls.show_call(call, exact.MAX_BYTES) for call in found]
        faults += unfit
    missing = [each.text for each in questions.missing(board, case_type)]
    return [("Eligible", eligible), ("Missing", missing), ("Faults", faults)]


def _listed(name: str, heading: str, lines: list[str]) -> Topic:
    return Topic(name, heading, len(lines), lines)


def _without(lines: list[str], others: list[str]) -> list[str]:
    known = set(others)
    return [line for line in lines if line not in known]


def _of_rows(fact: Declaration, heading: str, rows: Collection[Row]) -> Topic:
    return Topic(
        fact.name, heading, len(rows), (show_atom(fact.name, fact.named(row), exact.MAX_BYTES) for row in rows)
    )


def _fact_topic(board: Board, fact: Declaration) -> Topic:
    rows = board.facts[fact.name].rows
    fields = ", ".join(f"{name}: {kind}" for name, kind in fact.fields.items())
    party = (
        "yours to state" if fact.party == "agent" else f"from {fact.source or ' or '.join(fact.asked_of) or fact.party}"
    )
    doubt = ", others unknown" if board.facts.gaps([fact.name]) else ""
    return _of_rows(
        fact, f"{fact.name}({fields}), {party}: {len(rows):,} known{doubt}. {fact.description}".strip(), rows
    )


def _fact_changes(old: Board, new: Board, fact: Declaration, repeat: Collection[str]) -> Iterator[Topic]:
    before, now = old.facts[fact.name].rows, new.facts[fact.name].rows
    is_stated = fact.party != "rules"
    if before is now and not repeat:
        return
    added = [row for row in now if row not in before or (is_stated and now[row] in repeat)]
    gone = [row for row in before if row not in now]
    if is_stated:  # A fact replaces the one with its key, and one that is gone is named by its key.
        keys = dict.fromkeys(map(fact.key_of, gone)).keys() - set(map(fact.key_of, added))
        yield _listed(fact.name, "Gone:", sorted(_named(fact, fact.key, key) for key in keys))
    else:
        yield _of_rows(fact, "Gone:", gone)
    yield _of_rows(fact, "New:", added)
    if fact.party == "source":
        known = old.facts.evidence(fact.name)
        empty = [
            _named(fact, fact.group_fields, values)
            for values, group in new.facts.evidence(fact.name).groups.items()
            if not (group.rows or group.gap) and (known.get(values) is None or group.origin in repeat)
        ]
        yield _listed(fact.name, "There is none of:", empty)


def _named(fact: Declaration, fields: Iterable[str], values: Row) -> str:
    return show_atom(fact.name, dict(zip(fields, values, strict=True)), exact.MAX_BYTES)


def _fitted(topics: list[Topic], room: int) -> Iterator[str]:
    """The room is shared out fairly, and a topic that needs less than its share leaves the rest to the others."""
    room -= sum(len(topic.heading) + _FOOTER for topic in topics)
    wanted = [list(_up_to(islice(topic.lines, SAMPLE if topic.size > MANY else None), room)) for topic in topics]
    needs, shares = [sum(len(line) + 3 for line in lines) for lines in wanted], dict[int, int]()
    for place in sorted(range(len(topics)), key=needs.__getitem__):
        shares[place] = min(needs[place], max(0, room) // (len(topics) - len(shares)))
        room -= shares[place]
    for place, topic in enumerate(topics):
        if place == 0 or topic.heading != topics[place - 1].heading:
            yield topic.heading
        yield from _within(topic, wanted[place], shares[place])


def _up_to(lines: Iterable[str], room: int) -> Iterator[str]:
    for line in lines:
        yield line
        if (room := room - len(line)) < 0:
            return


def _within(topic: Topic, lines: list[str], room: int) -> Iterator[str]:
    shown = 0
    for line in lines:
        if len(line) + 3 <= room:
            yield f"  {line}"
        elif shown:
            break
        else:
            yield f"  {line[:room]} [{len(line) - room:,} characters are left out; view the topic '{topic.name}'.]"
        shown, room = shown + 1, room - len(line) - 3
    if shown < topic.size:
        yield f"  … and {topic.size - shown:,} more; view the topic '{topic.name}'."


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
