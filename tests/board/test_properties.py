"""Generated programs, against a naive evaluator and clingo."""

import re
from functools import cache
from itertools import product
from random import Random

import clingo

from engine.board import proofs, verdicts
from engine.board.board import Board
from engine.board.capability import check_capability
from engine.board.log import Call, Result, Retraction, Statement
from engine.protocol.documents.checking import load
from tests.board import programs
from tests.board.programs import DERIVED, SOURCED, VALUES

SEEDS = range(40)
GROUPS = range(40)  # More than any total can reach.


@cache
def generated(seed):
    random = Random(seed)
    rules, stated = programs.random_rules(random), programs.random_facts(random)
    return rules, stated, load(programs.as_capability(rules, random), check_capability).recipe


def read(name, a, rows):
    return Result(origin=f"{name} {a}", call=Call(action=f"read_{name}", arguments={"a": a}), result=rows)


def give(a, kind=Statement):
    return kind(origin="input", party="input", fact="given", fields={"a": a})


def reads(stated):
    return [read(name, a, [y for x, y in stated[name] if x == a]) for name in SOURCED for a in GROUPS]


def board_of(recipe, stated, results):
    return Board.of(recipe, [*(give(a) for (a,) in stated["given"]), *results])


@cache
def complete(seed):
    _, stated, recipe = generated(seed)
    return board_of(recipe, stated, reads(stated))


def rows(board):
    return {name: set(board.facts[name].rows) for name in DERIVED}


def test_the_evaluator_agrees_with_a_naive_one_and_with_clingo():
    derived = 0
    for seed in SEEDS:
        rules, stated, _ = generated(seed)
        control = clingo.Control(["--warn=none"])
        control.add("base", [], programs.for_clingo(rules, stated))
        control.ground([("base", [])])
        with control.solve(yield_=True) as models:
            [atoms] = [model.symbols(atoms=True) for model in models]
        solved = {
            name: {tuple(n.number for n in atom.arguments) for atom in atoms if atom.name == name} for name in DERIVED
        }
        naive = programs.naive(rules, stated)

        assert rows(complete(seed)) == solved == {name: naive[name] for name in DERIVED}, seed
        assert complete(seed).facts.gaps(DERIVED) == []
        derived += sum(map(len, solved.values()))
    assert derived > 10 * len(SEEDS)


def test_any_sequence_of_additions_and_retractions_equals_evaluation_from_scratch():
    for seed in SEEDS:
        (rules, stated, _), board, random = generated(seed), complete(seed), Random(seed)
        for _ in range(8):
            name, a = random.choice([*SOURCED, "given"]), random.choice(VALUES)
            if name == "given":
                entry = give(a, Retraction if (a,) in stated[name] else Statement)
                stated = stated | {name: stated[name] ^ {(a,)}}
            else:
                entry = read(name, a, random.sample(VALUES, random.randint(0, 2)))
                stated = stated | {name: {row for row in stated[name] if row[0] != a} | {(a, b) for b in entry.result}}
            board, naive = board.apply([entry]), programs.naive(rules, stated)
            asked = random.choice(DERIVED)  # Only some, so that what is kept and what is stale keep varying.
            assert set(board.facts[asked].rows) == naive[asked], seed
        assert rows(board) == {name: naive[name] for name in DERIVED}, seed


def check(proof, rules, model, above=()):
    """The fact that a proof proves, once its rule has given it again from the premises that it shows."""
    name, row = proof["says"].partition("(")[0], tuple(map(int, re.findall(r"\d+", proof["says"])))
    assert (proof["truth"], row in model[name], (name, row) in above) == ("true", True, False)
    if name not in DERIVED:
        assert proof["origin"] == ("input" if name == "given" else f"{name} {row[0]}")
        return name, row
    premises = {}
    for premise in proof["because"]:
        assert premise["truth"] == "true"
        if premise["party"]:
            fact, values = check(premise, rules, model, (*above, (name, row)))
            premises.setdefault(fact, set()).add(values)
    assert row in programs.fire(rules[proof["line"] - 2], premises, model)
    return name, row


def test_every_proof_checks_and_every_absence_names_a_failing_premise():
    for seed in SEEDS:
        rules, stated, _ = generated(seed)
        model, facts = programs.naive(rules, stated), complete(seed).facts
        for name in DERIVED:
            for a, b in model[name]:
                check(proofs.explain(facts, name, {"a": a, "b": b}), rules, model)
        for a, b in sorted(set(product(VALUES, VALUES)) - model["r"])[:2]:
            proof = proofs.explain(facts, "r", {"a": a, "b": b})
            for attempt in proof["because"] if sum(rule[0] == "r" for rule in rules) > 1 else [proof]:
                failing = [each["truth"] for each in attempt["because"][-1:]] or attempt["note"]
                assert (attempt["truth"], failing in (["false"], "its head repeats a variable")) == ("false", True), (
                    seed
                )


def test_withholding_reads_only_ever_makes_things_unknown_and_never_turns_a_refusal_into_an_allow():
    seen = set()
    for seed in SEEDS:
        (_, stated, recipe), whole, random = generated(seed), complete(seed), Random(seed)
        part = board_of(recipe, stated, [each for each in reads(stated) if random.random() < 0.7])
        for name, a, b in product(DERIVED, VALUES, VALUES):
            truths = [proofs.truth_of(each.facts, name, {"a": a, "b": b}) for each in (part, whole)]
            assert truths[0] in (truths[1], "unknown"), seed
        for a in VALUES:
            seen.add(
                tuple(verdicts.judge(each, Call(action="act", arguments={"a": a})).decision for each in (whole, part))
            )

    decisions = ["allow", "review", "deny"]
    assert seen == {(full, partial) for full in decisions for partial in (full, "evidence_missing")}
