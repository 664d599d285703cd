"""A recipe with a log applied to it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from engine.board import memory, results
from engine.board.capability import BY
from engine.board.facts import Facts
from engine.board.log import Call, Clock, Entry, Outdating, Refusal, Rejected, Result, Retraction, Snapshot, Statement
from engine.board.program import REFUSED
from engine.board.recipe import Recipe
from engine.board.relations import HOLE, MAX_FACTS, Declaration, Evidence, Fault, Group, matches
from engine.board.syntax import NOW, Rule
from engine.board.values import Incomputable, Row, as_time, conform, from_json, identity, show_atom
from engine.protocol.exact import Json
from engine.protocol.suggest import did_you_mean

Asked = tuple[str, str]  # An Action, and the identity of a call's arguments.


@dataclass(frozen=True)
class Board:
    """Never changes, so a refused batch leaves no trace and a cached board is safe to share."""

    recipe: Recipe
    facts: Facts
    answered: frozenset[Asked] = frozenset()  # The calls whose results nothing has outdated.
    calls: int = 0  # How many have been made.

    @classmethod
    def of(cls, recipe: Recipe, log: Iterable[Entry] = ()) -> "Board":
        return cls(recipe, Facts(recipe.program)).apply(log)

    def apply(self, entries: Iterable[Entry]) -> "Board":
        """The board after all of the entries, or `Rejected`. Only what depends on them is derived again."""
        batch = _Batch(self, set(self.answered), self.calls)
        for number, entry in enumerate(entries, 1):
            try:
                batch.add(entry)
            except _Unfit as unfit:
                subject = f" of '{entry.fact[:80]}'" if isinstance(entry, Statement | Retraction | Snapshot) else ""
                raise Rejected(f"Operation {number} ({entry.kind}{subject})", *unfit.args) from None
        return Board(self.recipe, self.facts.changed(batch.changes), frozenset(batch.answered), batch.calls)

    def key_of(self, name: str, party: str, fields: Json) -> Row:
        """The key that these fields give a fact of that party, or `Rejected`."""
        try:
            fact = _Batch(self, set()).declaration(name, party)
            return _row(fact, fields, fact.key)
        except _Unfit as unfit:
            raise Rejected(f"The question about '{name[:80]}'", *unfit.args) from None

    def at(self, now: datetime) -> "Board":
        return self.apply([Clock(now=now.isoformat())])


def asked(call: Call) -> Asked:
    return call.action, identity(from_json(call.arguments))


class _Unfit(Exception):
    """Holds the cause and the repair."""


@dataclass
class _Batch:
    board: Board
    answered: set[Asked]
    calls: int = 0
    changes: dict[str, Evidence] = field(default_factory=dict)

    def evidence(self, name: str) -> Evidence:
        if name not in self.changes:
            self.changes[name] = self.board.facts.evidence(name).copy()
        return self.changes[name]

    def add(self, entry: Entry) -> None:
        declarations = self.board.recipe.program.declarations
        match entry:
            case Statement():
                fact = self.declaration(entry.fact, entry.party)
                self.state(fact, entry.fields | ({BY: entry.by} if fact.party == "person" else {}), entry.origin)
            case Retraction():
                self.retract(self.declaration(entry.fact, entry.party), entry.fields)
            case Result():
                self.record(entry)
                self.remember(entry, entry.result["text"] if entry.is_text else entry.result)
                self.outdate(entry.call, self.board.recipe.actions[entry.call.action].outdates)
            case Outdating():  # The result that would have replaced some groups is not to be had.
                action = self.board.recipe.actions[entry.call.action]
                self.outdate(entry.call, (*action.outdates, *action.returns))
                self.remember(entry, None)
            case Refusal():
                self.state(declarations[REFUSED], entry.model_dump(exclude={"kind", "origin"}), entry.origin)
            case Clock():
                self.state(declarations[NOW], {"time": entry.now}, entry.origin)
            case Snapshot():
                self.replace_all(self.declaration(entry.fact, "input", "agent", "person", "source"), entry)

    def declaration(self, name: str, *parties: str) -> Declaration:
        declarations = self.board.recipe.program.declarations
        fact = declarations.get(name)
        if fact and fact.party in parties:
            return fact
        own = [each.name for each in declarations.values() if each.party in parties]
        options = f"The facts that can be stated here are: {', '.join(own) or 'none'}."
        if fact is None:
            raise _Unfit("there is no such fact", did_you_mean(name, own, options))
        if readers := self.board.recipe.readers(name):
            raise _Unfit(f"only the Source '{fact.source}' states it", f"Call {' or '.join(readers)} to read it.")
        party = {"rules": "the rules", "call": "a call", "person": "a person"}.get(fact.party, f"the {fact.party}")
        raise _Unfit(f"it comes only from {party}", options)

    def state(self, fact: Declaration, fields: Json, origin: str) -> None:
        row, groups = _row(fact, fields, list(fact.fields)), self.evidence(fact.name).groups
        if fact.once and (first := groups.get(fact.group_of(row))) and first.rows[0] != row:
            standing = show_atom(fact.name, fact.named(first.rows[0]))
            raise _Unfit(f"it is written once, and {standing} stands", "Go on from that.")
        groups[fact.group_of(row)] = Group((row,), origin)
        _check_count(len(groups))

    def retract(self, fact: Declaration, fields: Json) -> None:
        key = _row(fact, fields, fact.key)
        if fact.once:
            raise _Unfit("it is written once, and cannot be taken back", "Go on from what it says.")
        if self.evidence(fact.name).groups.pop(key, None) is None:
            wanted = show_atom(fact.name, dict(zip(fact.key, key, strict=True)))
            raise _Unfit(f"{wanted} is not on the board", "Give the key of a fact that was stated.")

    def replace_all(self, fact: Declaration, snapshot: Snapshot) -> None:
        _check_count(len(snapshot.rows))
        origins, faults = dict[Row, str](), dict[Row, Fault]()
        for origin, fields in snapshot.rows.items():
            try:
                origins.setdefault(_row(fact, fields, list(fact.fields)), origin)
            except _Unfit as unfit:
                raise _Unfit(f"in {origin}, {unfit.args[0]}", unfit.args[1]) from None
        rows = results.grouped(fact, origins, faults, snapshot.origin)
        for fault in faults.values():
            raise _Unfit(fault.cause.rpartition(";")[0], "Keep one of the two.")
        groups = {
            key: Group(each, origins[each[0]] if len(each) == 1 else snapshot.origin) for key, each in rows.items()
        }
        self.changes[fact.name] = Evidence(groups, snapshot.origin)

    def record(self, entry: Result) -> None:
        """A result that does not fit is never refused, since the call has happened. Its groups are faulty."""
        action = self.board.recipe.actions[entry.call.action]
        for name, groups in results.groups_in(self.board.recipe, action, entry).items():
            known = self.evidence(name).groups
            if self.board.recipe.program.declarations[name].once:
                # A lookup that finds nothing leaves it open for the next.
                open_still = (key for key in groups if not (key in known and known[key].rows))
                known |= {key: groups[key] for key in open_still if groups[key].rows or groups[key].gap}
                continue
            for pattern, vague in groups.items():
                if HOLE in pattern and action.spec.effect == "write":  # It changed something, and did not say what.
                    known |= {group: vague for group in known if matches(pattern, group)}
            known |= groups
        self.answered.add(asked(entry.call))

    def remember(self, entry: Result | Outdating, result: Any) -> None:
        self.calls += 1
        for name, key in ((memory.EARLIER, (self.calls,)), (memory.LATEST, asked(entry.call))):
            if memory.is_built_in(self.board.recipe.program, name):
                made = (entry.call.action, from_json(entry.call.arguments), from_json(result))
                row = (self.calls, *made, as_time(entry.at) if entry.at else None)
                self.evidence(name).groups[key] = Group((row,), entry.origin)

    def outdate(self, call: Call, rules: Iterable[Rule]) -> None:
        recipe = self.board.recipe
        for rule in (each for each in rules if not recipe.program.declarations[each.head.name].once):
            name = rule.head.name
            pattern = results.named_group(rule, recipe.program.declarations[name], results.given_by(recipe, call))
            evidence, readers = self.evidence(name), recipe.readers(name)
            evidence.groups = {key: group for key, group in evidence.groups.items() if not matches(pattern, key)}
            evidence.outdated += (pattern,) if evidence.complete else ()
            self.answered = {each for each in self.answered if each[0] not in readers}


def _check_count(count: int) -> None:
    if count > MAX_FACTS:
        raise _Unfit(f"a board holds at most {MAX_FACTS:,} facts of one name", "Split the work.")


def _row(fact: Declaration, fields: Json, wanted: Sequence[str]) -> Row:
    if not fields.keys() <= fact.fields.keys():
        name = min(fields.keys() - fact.fields.keys())
        repair = did_you_mean(name, fact.fields, f"Its fields are: {', '.join(fact.fields) or 'none'}.")
        raise _Unfit(f"'{fact.name}' has no field '{name[:80]}'", repair)
    row = []
    for name in wanted:
        try:
            row.append(conform(from_json(fields.get(name)), fact.fields[name]))
        except Incomputable as problem:
            cause, _, repair = str(problem).rpartition("; ")
            raise _Unfit(f"the field '{name}' does not fit: {cause}", f"{repair[0].upper()}{repair[1:]}.") from None
    return tuple(row)
