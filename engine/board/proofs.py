"""Why a fact is true, or which premise keeps it from being so. A proof is plain JSON."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, TypedDict

from engine.board.facts import Facts
from engine.board.planning import Match, Stage, start
from engine.board.relations import HOLE, Declaration, Fault, Gaps, Relation, Stated, Unread
from engine.board.search import Counted, Exhausted, Search, advance, walk
from engine.board.syntax import Aggregate, Atom, Binding, Negation, Rule, variables_in, write
from engine.board.values import Incomputable, Row, Value, clipped, show, show_atom

MAX_STEPS = 400  # In one proof. A fact that is cut short can be asked about in turn.
MAX_DEPTH = 20
MAX_ROWS = 20  # Of one aggregate, and of the rules for one name.
MAX_TEXT = 400

Truth = Literal["true", "false", "unknown"]


class Proof(TypedDict):
    says: str
    truth: Truth
    party: str  # Who states the fact: "agent" marks a claim. Empty for a step that is not a fact.
    origin: str  # Of the log entry that it rests on.
    line: int  # Of the rule that it rests on, or 0.
    note: str
    because: list["Proof"]


def truth_of(facts: Facts, name: str, fields: dict[str, Value]) -> Truth:
    fact, relation = facts.program.declarations[name], facts[name]
    if _first(relation, fact, fields) is not None:
        return "true"
    return "unknown" if _gaps(relation, fact, fields) else "false"


def explain(facts: Facts, name: str, fields: dict[str, Value]) -> Proof:
    """Whether there is a fact of that name with those fields, and why."""
    return _Prover(facts).pattern(name, fields, 0)


def _first(relation: Relation, fact: Declaration, fields: dict[str, Value]) -> Row | None:
    return next(iter(relation.index(fact.columns(list(fields))).get(tuple(fields.values()), ())), None)


def _gaps(relation: Relation, fact: Declaration, fields: dict[str, Value]) -> Gaps:
    if isinstance(relation, Stated):
        gap = None if fact.per is None else relation.gap(Unread(fact.name, _group(fact, fields)))
        return (gap,) if gap else ()
    maybes = relation.maybes_matching(fact.columns(list(fields)), tuple(fields.values()))
    return next((relation.maybes[row] for row in maybes), ())


def _group(fact: Declaration, fields: dict[str, Value]) -> Row:
    return tuple(fields.get(each, HOLE) for each in fact.group_fields)


def _step(says: str, truth: Truth, note: str = "", because: list[Proof] | None = None) -> Proof:
    says, note = clipped(says, MAX_TEXT), clipped(note, MAX_TEXT)
    return Proof(says=says, truth=truth, party="", origin="", line=0, note=note, because=because or [])


def _says(fact: Declaration, fields: dict[str, Value]) -> str:
    shown = {name.removeprefix("$"): value for name, value in fields.items()}
    if fact.name.isidentifier():
        return show_atom(fact.name, shown)
    return f"{fact.name} {show_atom('', shown)}" if shown else fact.name


def _faults(gaps: Gaps) -> str:
    return " ".join(str(gap) for gap in gaps if isinstance(gap, Fault))


@dataclass
class _Prover:
    facts: Facts
    steps: int = 0
    searches: list[Search] = field(default_factory=list)

    def new_search(self, rule: Rule) -> Search:
        """A proof searches again to say why not, and all of its searches share one limit."""
        work = sum(each.work for each in self.searches)
        self.searches.append(Search(self.facts.below(rule.head.name), work_elsewhere=work))
        return self.searches[-1]

    def is_spent(self, depth: int) -> bool:
        self.steps += 1
        return depth >= MAX_DEPTH or self.steps > MAX_STEPS

    def fact(self, name: str, row: Row, depth: int) -> Proof:
        fact, support = self.facts.program.declarations[name], self.facts[name].rows[row]
        proof = _step(_says(fact, fact.named(row)), "true")
        proof["party"] = fact.party
        if self.is_spent(depth) and fact.party == "rules":
            proof["note"] = "ask why for more"
        elif fact.party == "rules":
            stage, match = support
            proof["line"], proof["because"] = stage.rule.head.at[0], list(self.premises(stage, match, depth + 1))
        else:
            proof["origin"] = support
            proof["note"] = {"agent": "only the agent's claim", "call": "the call", "engine": ""}.get(
                fact.party, f"from {fact.source or fact.party}"
            )
        return proof

    def pattern(self, name: str, fields: dict[str, Value], depth: int) -> Proof:
        fact, relation = self.facts.program.declarations[name], self.facts[name]
        if (row := _first(relation, fact, fields)) is not None:
            return self.fact(name, row, depth)
        gaps = _gaps(relation, fact, fields)
        proof = _step(_says(fact, fields), "unknown" if gaps else "false")
        proof["party"], is_spent = fact.party, self.is_spent(depth)
        if isinstance(relation, Stated):
            group = None if fact.per is None else relation.evidence.get(_group(fact, fields))
            proof["origin"] = group.origin if group else ""
            unknown = {"person": "nobody has answered", "engine": "not given"}.get(fact.party, "not read")
            absent = {"source": f"{fact.source} has none", "call": "not this call"}.get(fact.party, "not stated")
            proof["note"] = clipped(_faults(gaps) or (unknown if gaps else absent), MAX_TEXT)
        elif is_spent:
            proof["note"] = "ask why for more"
        else:
            attempts = [self.attempt(rule, fields, depth + 1) for rule in self.facts.program.rules[name][:MAX_ROWS]]
            if len(attempts) == 1:
                only = attempts[0]
                proof["line"], proof["note"], proof["because"] = only["line"], only["note"], only["because"]
            else:
                proof["because"] = attempts
        return proof

    def attempt(self, rule: Rule, fields: dict[str, Value], depth: int) -> Proof:
        """The match that came closest: one that might hold, or else the one that got furthest."""
        proof = _step("by the rule", "false")
        proof["line"], given = rule.head.at[0], dict[str, Value]()
        for name, value in fields.items():
            if given.setdefault(rule.outputs[name].name, value) != value:
                proof["note"] = "its head repeats a variable"
                return proof
        search = self.new_search(rule)
        try:
            reached = list(walk(search, start(rule, self.facts.program.declarations, given), tuple(given.values())))
        except Exhausted as exhausted:
            proof["truth"], proof["note"] = "unknown", str(exhausted.fault)
            return proof
        stage, found = max(reached, key=lambda each: (each[0].condition is None, -len(each[0].remaining)))
        proof["because"] = list(self.premises(stage, found[0], depth))
        if stage.condition is None:
            proof["truth"], proof["note"] = "unknown", clipped(_faults(found[0][0]), MAX_TEXT)
        else:
            proof["because"].append(self.failure(search, stage, found[0], depth))
        return proof

    def failure(self, search: Search, stage: Stage, match: Match, depth: int) -> Proof:
        proof = self.condition(stage, stage, match, "false", depth)
        again = Search(search.relations)  # This repeats a step that was within the limit, so it must not run out.
        # It gave a value, but not the one that its variable already has.
        if isinstance(stage.condition, Aggregate | Binding) and (gave := advance(again, stage, [match])[-1][1]):
            proof["note"] = (
                f"it is {show(gave[0][stage.width])}, not {show(match[stage.slots[stage.condition.variable.name]])}"
            )
        return proof

    def premises(self, last: Stage, match: Match, depth: int) -> Iterator[Proof]:
        for stage, undecided in last.lineage():
            condition = stage.condition
            is_plain = isinstance(condition, Binding) and not any(variables_in(condition.term))
            if undecided or not is_plain:
                yield self.condition(stage, last, match, "unknown" if undecided else "true", depth)

    def condition(self, stage: Stage, last: Stage, match: Match, truth: Truth, depth: int) -> Proof:
        condition, row = stage.condition, match[stage.width : stage.width + len(stage.outputs)]
        assert condition is not None
        if isinstance(condition, Atom) and truth == "true":
            return self.fact(condition.name, row, depth)
        if isinstance(condition, Atom | Negation) and (proof := self.lookup(stage, match, row, truth, depth)):
            return proof if isinstance(condition, Atom) else _step(f"not {proof['says']}", truth, because=[proof])
        self.steps += 1
        names = dict.fromkeys(each.name for each in variables_in(condition) if each.name in last.slots)
        note = ", ".join(f"{name} = {show(match[last.slots[name]], 60)}" for name in names)
        proof = _step(write(condition), truth, note)
        if isinstance(condition, Aggregate) and truth == "true":
            proof["note"] = f"it is {show(row[0])}"
            proof["because"] = self.counted(row[1], depth + 1) or self.empty(stage, match, depth + 1)
        elif isinstance(condition, Aggregate):
            proof["because"] = self.empty(stage, match, depth + 1)
        return proof

    def lookup(self, stage: Stage, match: Match, row: Row, truth: Truth, depth: int) -> Proof | None:
        """What the board says of the atom as this match asked it. None if that is not why the match stopped."""
        columns, key_of = stage.lookup
        fact = stage.declarations[stage.atom.name]
        names = list(fact.fields)
        if fact.party == "context" and truth == "unknown":
            return _step(write(stage.atom), truth, "not given")
        try:
            fields = dict(zip((names[column] for column in columns), key_of(match), strict=True))
        except Incomputable:
            return None
        if isinstance(stage.condition, Negation):
            return self.pattern(fact.name, fields, depth)
        maybe = fact.named(row) if row else {}
        proof = self.pattern(fact.name, fields | maybe, depth)
        if proof["truth"] != "true":
            return proof
        return _step(write(stage.atom), truth, "there may be more than is known") if truth == "unknown" else None

    def counted(self, counted: Counted, depth: int) -> list[Proof]:
        rows: list[Proof] = []
        for match in islice(counted.matches, MAX_ROWS):
            if self.is_spent(depth):
                break
            first, *rest = self.premises(counted.stage, match, depth + 1)
            rows.append(_step(f"row {len(rows) + 1}", "true", because=[first, *rest]) if rest else first)
        left_out = len(counted.matches) - len(rows)
        return [*rows, _step(f"and {left_out:,} more rows", "true")] if left_out else rows

    def empty(self, stage: Stage, match: Match, depth: int) -> list[Proof]:
        """Why an aggregate has no rows, or which of them is in doubt."""
        assert isinstance(stage.condition, Aggregate)
        if self.is_spent(depth):
            return []
        search = self.new_search(stage.rule)
        try:
            reached = list(walk(search, stage.inner, stage.reader(stage.condition.group)(match)))
        except Exhausted:
            return []
        last, found = max(reached, key=lambda each: (not each[0].condition, bool(each[1][0][0]), each[0].width))
        premises = list(self.premises(last, found[0], depth))
        return [*premises, self.failure(search, last, found[0], depth)] if last.condition else premises


def lines(proof: Proof, indent: str = "", branch: str = "") -> Iterator[str]:
    """The proof as a tree, for a terminal or a model."""
    notes = [proof["note"], proof["origin"], f"line {proof['line']}" if proof["line"] else ""]
    mark, aside = {"true": "✓", "false": "✗", "unknown": "?"}[proof["truth"]], "; ".join(filter(None, notes))
    yield f"{indent}{branch}{mark} {proof['says']}{f'  [{aside}]' if aside else ''}"
    indent += {"": "", "├─ ": "│  ", "└─ ": "   "}[branch]
    for number, premise in enumerate(proof["because"], 1):
        yield from lines(premise, indent, "└─ " if number == len(proof["because"]) else "├─ ")
