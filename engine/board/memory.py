"""Rules that remember: the facts `earlier`, `latest`, `context` and `caller`. docs/gateway.md describes them.

The gate, a backtest and a receipt's verifier each find a Run's earlier calls in their own way. All of them turn those
into facts here, which is why they agree.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from engine.board.facts import Facts
from engine.board.program import Program
from engine.board.proofs import Proof
from engine.board.relations import HOLE, Declaration, Evidence, Group
from engine.board.syntax import Atom, Constant, Rule, atoms_in
from engine.board.values import ContextRecord, Row, from_json
from engine.protocol import exact
from engine.protocol.documents.checking import Checker
from engine.protocol.exact import Json
from engine.protocol.suggest import did_you_mean

EARLIER, LATEST, CONTEXT, CALLER = "earlier", "latest", "context", "caller"
_OF_A_CALL = {"n": "number", "tool": "text", "args": "record", "result": "any", "at": "time"}
_ORIGIN = "call "


@dataclass(frozen=True)
class PastCall:
    """A call that succeeded, or a write that is under way or unknown, whose result is None."""

    number: int  # Its place in the journal.
    tool: str
    arguments: Any
    result: Any
    # For a read, when it was sent, and for a write, when its result came. A read that overlaps a write may show the
    # state before it, and so never counts as the later of the two.
    at: datetime


@dataclass(frozen=True)
class Memory:
    calls: Sequence[PastCall] = ()  # At least those that are `Wanted`.
    context: Json = field(default_factory=dict)
    caller: Json = field(default_factory=dict)  # Its name and groups.


@dataclass(frozen=True)
class Wanted:
    """What some clauses can look at, so that nothing else need be loaded."""

    earlier: frozenset[str]  # Tools.
    latest: frozenset[str]
    sees_caller: bool  # Or the context.


def declarations(rules: Sequence[Rule], taken: Collection[str]) -> dict[str, Declaration]:
    """Of those that the rules ask about. A name that the document uses for something of its own keeps that meaning."""
    atoms = [atom for rule in rules for atom, _ in atoms_in(rule.conditions)]
    context_fields = {name: "any" for atom in atoms if atom.name == CONTEXT for name in atom.fields}
    offered = [
        Declaration(EARLIER, "engine", _OF_A_CALL),
        Declaration(LATEST, "engine", _OF_A_CALL),
        Declaration(CONTEXT, "context", context_fields),
        Declaration(CALLER, "engine", {"name": "text", "groups": "list"}),
    ]
    asked = {atom.name for atom in atoms} - {rule.head.name for rule in rules} - set(taken)
    return {each.name: each for each in offered if each.name in asked}


def declarations_for_a_case(rules: Sequence[Rule], taken: Collection[str]) -> dict[str, Declaration]:
    """A Case has its input in place of a context and a caller. Its board keeps these two facts itself."""
    return declarations(rules, [*taken, CONTEXT, CALLER])


def is_built_in(program: Program, name: str) -> bool:
    return name in program.declarations and program.declarations[name].party in ("engine", "context")


def _atoms(program: Program, derived: Iterable[str], name: str) -> list[Atom]:
    """Where the rules for those names ask about the built-in fact of this name."""
    rules = (rule for each in derived for rule in program.rules.get(each, ()))
    found = [atom for rule in rules for atom, _ in atoms_in(rule.conditions) if atom.name == name]
    return found if is_built_in(program, name) else []


def check_tools(check: Checker, program: Program, tools: Collection[str]) -> None:
    """Under `not`, a misspelt tool would let every call by."""
    for atom in [*_atoms(program, program.rules, EARLIER), *_atoms(program, program.rules, LATEST)]:
        term = atom.fields.get("tool")
        if isinstance(term, Constant) and isinstance(term.value, str) and term.value not in tools:
            remedy = did_you_mean(term.value, tools, f"Name one of: {', '.join(tools)}.")
            check.within(term.at).error(f"There is no tool '{term.value[:80]}'.", remedy)


def wanted(program: Program, names: Iterable[str], tools: Collection[str]) -> Wanted:
    reached = {each for name in names for each in program.reach[name]}

    def tools_of(name: str) -> frozenset[str]:
        terms = [atom.fields.get("tool") for atom in _atoms(program, reached, name)]
        named = [term.value for term in terms if isinstance(term, Constant)]
        return frozenset(named if len(named) == len(terms) else tools)

    sees_caller = any(name in reached and is_built_in(program, name) for name in (CONTEXT, CALLER))
    return Wanted(tools_of(EARLIER), tools_of(LATEST), sees_caller)


def recalled(facts: Facts, memory: Memory, asked: Wanted) -> Facts:
    """The same facts, with the four that remember."""
    in_order = sorted(memory.calls, key=lambda call: (call.at, call.number))
    earlier = [call for call in in_order if call.tool in asked.earlier]
    latest = {(call.tool, exact.meaning(call.arguments)): call for call in in_order if call.tool in asked.latest}

    # `n` must say which call came later, and an approved write is made long after it got its number. So the numbers
    # are dealt out again by time. Calls that were made one after another keep their own.
    shown = {call.number for call in [*earlier, *latest.values()]}
    places = dict(zip((call.number for call in in_order if call.number in shown), sorted(shown), strict=True))

    def of_calls(calls: Iterable[PastCall]) -> dict[str, Row]:
        return {
            f"{_ORIGIN}{call.number}": (
                places[call.number],
                call.tool,
                from_json(call.arguments),
                from_json(call.result),
                call.at,
            )
            for call in calls
        }

    context = facts.program.declarations.get(CONTEXT)
    given = [memory.context.get(name) for name in (context.fields if context else ())]
    rows = {
        EARLIER: of_calls(earlier),
        LATEST: of_calls(latest.values()),
        CONTEXT: {"": tuple(HOLE if value is None else from_json(value, ContextRecord) for value in given)},
        CALLER: {"": (memory.caller.get("name"), from_json(memory.caller.get("groups")))},
    }
    return facts.changed(
        {
            name: Evidence({(origin,): Group([row], origin) for origin, row in by_origin.items()})
            for name, by_origin in rows.items()
            if is_built_in(facts.program, name)
        }
    )


def latest_in(proof: Proof) -> Iterator[str]:
    """The origins of the `latest` facts that a proof rests on."""
    if proof["party"] == "engine" and proof["origin"] and proof["says"].startswith(f"{LATEST}("):
        yield proof["origin"]
    for premise in proof["because"]:
        yield from latest_in(premise)


def calls_in(proof: Proof) -> Iterator[int]:
    """The journal's numbers of the calls that a proof rests on."""
    if proof["party"] == "engine" and proof["origin"].startswith(_ORIGIN):
        yield int(proof["origin"].removeprefix(_ORIGIN))
    for premise in proof["because"]:
        yield from calls_in(premise)
