"""Random stratified programs over small integers: as a Capability, for clingo, and for a naive evaluator."""

import operator
from itertools import product

from engine.protocol import exact

VALUES = range(4)
SOURCED = ["e", "f"]
LEVELS = [["p", "q"], ["r"], ["s", "t"]]  # Names of one level may derive each other.
DERIVED = [name for level in LEVELS for name in level]
COMPARISONS = {"<": operator.lt, "<=": operator.le, "!=": operator.ne, "==": operator.eq}
FOLDS = {"sum": sum, "count": len, "min": min, "max": max}


def random_rules(random):
    """Each is (name, a, b, conditions), with the conditions in an order that can run from left to right."""
    rules, lower = [], list(SOURCED)
    for level in LEVELS:
        rules += [_rule(random, name, lower, level) for name in level for _ in range(random.randint(1, 3))]
        lower = lower + level
    return rules


def _rule(random, name, lower, level):
    bound, conditions = ["X"], [("in", "X")]

    def term():
        return random.choice([*bound, *bound, *bound, random.choice(VALUES)])

    for fresh in random.sample("YZW", random.randint(1, 3)):
        kind = random.choice(["atom"] * 5 + ["not", "not", "test", "add", "fold", "fold"])
        if kind == "atom":
            conditions.append((kind, random.choice(lower + level), term(), random.choice([fresh] * 3 + [term()])))
        elif kind == "not":
            conditions.append((kind, random.choice(lower), term(), random.choice([term(), None])))
        elif kind == "test":
            conditions.append((kind, random.choice(list(COMPARISONS)), term(), term()))
        elif kind == "add":
            conditions += [(kind, fresh, term(), term()), ("test", "<", fresh, 5)]
        else:
            conditions.append((kind, fresh, random.choice(list(FOLDS)), random.choice(lower), term()))
        bound += [fresh] if any(fresh in each for each in conditions) else []
    return name, term(), term(), conditions


def _written(condition):
    match condition:
        case "in", variable:
            return f"given(a: {variable})", f"given({variable})"
        case "atom", name, a, b:
            return f"{name}(a: {a}, b: {b})", f"{name}({a},{b})"
        case "not", name, a, None:
            return f"not {name}(a: {a})", f"not {name}({a},_)"
        case "not", name, a, b:
            return f"not {name}(a: {a}, b: {b})", f"not {name}({a},{b})"
        case "test", sign, a, b:
            return f"{a} {sign} {b}", f"{a} {sign} {b}"
        case "add", variable, a, b:
            return f"{variable} = {a} + {b}", f"{variable} = {a} + {b}"
        case "fold", variable, fold, name, a:
            ours = f"{variable} = {fold}({'' if fold == 'count' else 'B '}for {name}(a: {a}, b: B))"
            return ours, f"{variable} = #{fold}{{B : {name}({a},B)}}, {variable} != #sup, {variable} != #inf"


def as_capability(rules, random):
    """One rule a line, from line 2. The conditions are shuffled, since their order must not matter."""
    lines = [
        f"  {name}(a: {a}, b: {b}) if {', '.join(_written(each)[0] for each in random.sample(body, len(body)))}."
        for name, a, b, body in rules
    ]
    pair = {"from": "db", "key": ["a", "b"], "per": ["a"], "fields": {"a": "number", "b": "number"}}
    read = {"tool": "db.read@1", "source": "db", "effect": "read", "choose": {"a": {}}}
    rest = {
        "format": "rulith.capability/v1",
        "name": "generated",
        "version": 1,
        "sources": {"db": {"type": "db", "access": "write"}},
        "facts": {"given": {"from": "input", "fields": {"a": "number"}}} | dict.fromkeys(SOURCED, pair),
        "actions": {f"read_{name}": read | {"returns": f"{name}(a: args.a, b: B) if B in result."} for name in SOURCED}
        | {"act": read | {"effect": "write"}},
        "constitution": [
            {"id": "has", "text": "", "action": "act", "require": "act(a: A), s(a: A)"},
            {"id": "lacks", "text": "", "action": "act", "require": "act(a: A), not t(a: A)", "else": {"review": "g"}},
        ],
    }
    return "\n".join(["rules: |", *lines, *(f"{key}: {exact.dumps(value)}" for key, value in rest.items())])


def for_clingo(rules, stated):
    facts = [f"{name}({','.join(map(str, row))})." for name, rows in stated.items() for row in rows]
    written = [f"{name}({a},{b}) :- {', '.join(_written(each)[1] for each in body)}." for name, a, b, body in rules]
    return "\n".join(facts + written)


def random_facts(random):
    pairs = {name: {pair for pair in product(VALUES, VALUES) if random.random() < 0.35} for name in SOURCED}
    return pairs | {"given": {(value,) for value in VALUES if random.random() < 0.8}}


def _extended(env, condition, positive, model):
    def value(term):
        return env.get(term, term)

    match condition:
        case "in", variable:
            return [env | {variable: a} for (a,) in positive.get("given", ())]
        case "atom", name, a, b:
            is_fresh = isinstance(value(b), str)
            rows = [y for x, y in positive.get(name, ()) if x == value(a) and (is_fresh or y == value(b))]
            return [env | {b: y} if is_fresh else env for y in rows]
        case "not", name, a, b:
            return [] if any(x == value(a) and value(b) in (None, y) for x, y in model[name]) else [env]
        case "test", sign, a, b:
            return [env] if COMPARISONS[sign](value(a), value(b)) else []
        case "add", variable, a, b:
            return [env | {variable: value(a) + value(b)}]
        case "fold", variable, fold, name, a:
            terms = [y for x, y in model[name] if x == value(a)]
            return [env | {variable: FOLDS[fold](terms)}] if terms or fold in ("sum", "count") else []


def fire(rule, positive, model):
    """What one rule gives, with its atoms matched in `positive`, and its absences and totals in `model`."""
    _, a, b, body = rule
    envs = [{}]
    for condition in body:
        envs = [more for env in envs for more in _extended(env, condition, positive, model)]
    return {(env.get(a, a), env.get(b, b)) for env in envs}


def naive(rules, stated):
    model = stated | {name: set() for name in DERIVED}
    for level in LEVELS:
        before = None
        while before != (before := {name: set(model[name]) for name in level}):
            for rule in rules:
                if rule[0] in level:
                    model[rule[0]] |= fire(rule, model, model)
    return model
