"""What the Constitution says to a call. It fails closed: only a clause that is known to hold lets a call by."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from engine.board import memory
from engine.board.board import Board
from engine.board.calls import bound_arguments, explain_call
from engine.board.facts import Facts
from engine.board.log import Call, Refusal
from engine.board.proofs import Proof, Truth, explain, lines
from engine.board.questions import Missing, missing_in
from engine.board.recipe import Clause, call_fact
from engine.board.relations import Evidence, Fault, Group
from engine.board.syntax import NOW
from engine.board.values import from_json, show_atom, to_json
from engine.protocol.exact import Json

Decision = Literal["allow", "review", "deny", "evidence_missing"]


@dataclass(frozen=True)
class Ruling:
    clause: str
    text: str
    truth: Truth
    reviewers: list[str]
    proof: Proof


@dataclass(frozen=True)
class Verdict:
    """Plain data: `dataclasses.asdict` gives JSON."""

    decision: Decision
    clauses: list[Ruling]  # Those that made the decision. For `review`, each needs its own approval.
    rulings: list[Ruling]  # Of every clause on the Action that is enforced.
    missing: list[Missing]
    faults: list[str]
    claims: list[str]  # All of the agent's claims that the call's `when` can rest on.
    reads: list[str]  # The origin of every result that `when` or a clause looked at, even to find nothing.
    now: str | None
    observed: list[Ruling]  # Of the clauses that only observe, those that would have held the call back.

    def objection(self, *, with_proofs: bool = True) -> str:
        """Why the call is not made, for the model. Empty if it is allowed, or goes to review."""
        reasons = []
        for each in self.clauses:
            reasons += [f"{each.clause}: {each.text}", *(lines(each.proof) if with_proofs else ())]
        if self.decision == "deny":
            return "\n".join(["The Constitution denies this call.", *reasons])
        missing = [*(f"Missing: {each.text}." for each in self.missing), *self.faults]
        return (
            "\n".join(["This call cannot be judged yet.", *missing, *reasons])
            if self.decision == "evidence_missing"
            else ""
        )


def judge(board: Board, call: Call) -> Verdict:
    """Judges the arguments as given. Whether the call is eligible is for `resolve` to say."""
    clauses = [clause for clause in board.recipe.clauses.values() if call.action in clause.actions]
    facts = _with_call(board, call, [clause.require for clause in clauses])
    names = [clause.require for clause in clauses if not clause.observe]
    rulings, observed = list[Ruling](), list[Ruling]()
    for clause in clauses:
        proof = explain(facts, clause.require, {})
        ruling = Ruling(clause.id, clause.text, proof["truth"], list(clause.reviewers), proof)
        (observed if clause.observe else rulings).append(ruling)
    action, gaps = board.recipe.actions.get(call.action), facts.gaps(names)
    when = [action.when] if action else []
    return Verdict(
        *_decide(rulings),
        rulings,
        missing_in(board, gaps),
        [str(gap) for gap in gaps if isinstance(gap, Fault)],
        _claims(facts, when),
        sorted({*_reads(facts, [*when, *names]), *_remembered(board, call, rulings)}),
        next((to_json(row[0]) for row in facts[NOW].rows), None),
        [each for each in observed if each.truth != "true"],
    )


def objections(verdicts: Iterable[Verdict]) -> list[Json]:
    """What is kept of one call's verdicts: each clause that held it back, or would have. It has names and no values."""
    found = {
        (ruling.clause, _decide([ruling])[0], is_observed): None
        for verdict in verdicts
        for rulings, is_observed in ((verdict.clauses, False), (verdict.observed, True))
        for ruling in rulings
    }
    return [{"clause": clause, "effect": effect, "observed": is_observed} for clause, effect, is_observed in found]


def refusals(origin: str, call: Call, denying: Iterable[Clause]) -> list[Refusal]:
    return [Refusal(origin=origin, action=call.action, clause=each.id, reason=each.text) for each in denying]


def _decide(rulings: list[Ruling]) -> tuple[Decision, list[Ruling]]:
    broken = [each for each in rulings if each.truth == "false"]
    if denying := [each for each in broken if not each.reviewers]:
        return "deny", denying
    if unknown := [each for each in rulings if each.truth == "unknown"]:
        return "evidence_missing", unknown
    return ("review" if broken else "allow"), broken


def _with_call(board: Board, call: Call, names: list[str]) -> Facts:
    program = board.recipe.program
    fact = program.declarations[call_fact(call.action)]
    # Derived on the board itself, what does not depend on the call serves the next verdict too.
    for each in set().union(*(program.reach[name] for name in names)):
        if fact.name not in program.reach[each]:
            board.facts[each]
    arguments = {name: from_json(call.arguments.get(name)) for name in fact.fields}
    if call.action in board.recipe.actions:
        arguments |= bound_arguments(board.recipe, call)
    return board.facts.changed({fact.name: Evidence({(): Group([tuple(arguments.values())], "")})})


def _remembered(board: Board, call: Call, rulings: list[Ruling]) -> list[str]:
    if call.action not in board.recipe.actions or not memory.is_built_in(board.recipe.program, memory.LATEST):
        return []
    shown = [explain_call(board, call), *(each.proof for each in rulings)]
    return [origin for proof in shown for origin in memory.latest_in(proof)]


def _claims(facts: Facts, names: list[str]) -> list[str]:
    claims = (facts.program.declarations[each] for name in names for each in facts.program.reached(name, "agent"))
    return [show_atom(claim.name, claim.named(row)) for claim in claims for row in facts[claim.name].rows]


def _reads(facts: Facts, names: list[str]) -> list[str]:
    consulted = {each for name in names for relation in facts.below(name).values() for each in relation.consulted}
    declared = facts.program.declarations  # Reading a fact again that is written once could change nothing.
    sourced = (each for each in consulted if declared[each.fact].party == "source" and not declared[each.fact].once)
    return sorted({group.origin for each in sourced if (group := facts.evidence(each.fact).get(each.group))})
