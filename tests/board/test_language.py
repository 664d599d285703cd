"""The rule language, through `rulith board`."""

import json

import pytest

LINES = """{"line": {"n": 1, "price": 0.1, "qty": 1}}
{"line": {"n": 2, "price": 0.1, "qty": 2}}
{"line": {"n": 3, "price": 0.1, "qty": 0}}
"""
TOTAL = "total(x: T) if T = sum(P * Q for line(price: P, qty: Q))."


@pytest.fixture
def board(cli):
    def run(rules, *options, facts=LINES):
        return cli("board", "a.rules", "--facts", "f.jsonl", *options, a_rules=rules, f_jsonl=facts)

    return run


@pytest.mark.parametrize(
    ("term", "value"),
    [
        ("0.1 + 0.2", "0.3"),
        ("9007199254740993 * 10", "90071992547409930"),
        ("1 / 3 * 3", "1"),
        ('[type(1.5), type("1"), type(null), type([]), type(now)]', '["number","text","null","list","time"]'),
        ("round(2 / 3, 2)", "0.67"),
        ("[round(2.5, 0), round(-2.5, 0), round(1.005, 2), round(5, 2)]", "[3,-3,1.01,5.00]"),
        ("sum(P for line(price: P))", "0.3"),
        ("count(for line(qty: Q), Q > 0)", "2"),
        ("sum(Y for Y in [5, 5])", "10"),
        ("[sum(Q for line(qty: Q), Q > 9), count(for line(n: 9))]", "[0,0]"),
        ("max(Q for line(qty: Q)) - min(3, 1, 2)", "1"),
        ('[[1, 2][5], [1, 2][-1], len("é"), lower("É")]', '[null,2,1,"\\u00e9"]'),
        ('time("2027-03-01T00:30:00+01:00") - days(1)', '"2027-02-27T23:30:00Z"'),
        ('(now - time("2027-01-01")) / hours(1)', "36"),
    ],
)
def test_a_term_has_its_exact_value(board, term, value):
    assert board(f"v(x: X) if X = {term}.", "--json", "--now", "2027-01-02 12:00") == (
        0,
        f'{{"v":{{"x":{value}}}}}\n',
        "",
    )


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("v(x: T) if T = sum(P / Q for line(price: P, qty: Q)).", "divided by zero"),
        ("v(x: T) if T = sum(lower(P) for line(price: P)).", "is needed here"),
        ("v(x: T) if T = sum(P.x for line(price: P)).", "cannot take 0.1"),
        ("v(x: X) if X = 1 / 3.", "pass it through round"),
        ("v(x: T) if T = sum(Q for line(n: 1), line(qty: Q)).", "has two terms"),
        (f"v(x: T) if T = sum(Q * {'9' * 400} for line(qty: Q)).", "400 digits"),
        ("v(x: 2). v(x: X * X) if v(x: X), X < 0. w(x: 2). w(x: X * X) if w(x: X).", "the rule for 'w' (line 1)"),
    ],
)
def test_what_cannot_be_exact_is_loud_and_gives_no_total(board, rules, words):
    status, output, errors = board(rules, "--json")

    assert (status, words in errors) == (1, True), errors
    assert output == "" or "w(x" in rules


@pytest.mark.parametrize(
    ("rules", "place", "words"),
    [
        ("v(x: X) if line(n: N).", "1:6", "Nothing gives X a value"),
        ("v(x: 1) if\n  not line(n: N).", "2:15", "Nothing gives N a value"),
        ("v(x: N) if lines(n: N).", "1:12", "Did you mean 'line'?"),
        ("v(x: N) if line(prize: N).", "1:24", "Did you mean 'price'?"),
        ('v(x: X) if X = 1 + "a".', "1:18", "cannot take a number and text"),
        ("a() if not b().\nb() if a().", "1:12", "depends on itself through 'not'"),
        ("a(x: N) if N = count(for a()).", "1:26", "or an aggregate"),
        ("v(x: N) if line(n: N)", "1:21", "Add a full stop"),
        ("v(x: N) :- line(n: N).", "1:9", "if"),
        ("v(x: N) if line(N).", "1:12", "name its fields"),
        ("line(n: 9, price: 1, qty: 1).", "1:1", "no rule may derive it"),
        (f"v(x: {'[' * 5000}1{']' * 5000}).", "1:", "nested more than"),
    ],
    ids=lambda value: value[:30],
)
def test_a_rule_with_no_meaning_is_refused_with_its_place_and_repair(board, rules, place, words):
    status, output, errors = board(rules)

    assert (status, output, errors.startswith(f"a.rules:{place}"), words in errors) == (1, "", True, True), errors


@pytest.mark.parametrize(
    "rules",
    [
        "up(x: 0).\nup(x: X + 1) if up(x: X).",
        "n(x: X) if X in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9].\nup(x: [A, B, C, D, E, F, G]) if "
        + ", ".join(f"n(x: {name})" for name in "ABCDEFG")
        + ".",
        'up(x: "a").\nup(x: concat(X, X)) if up(x: X).',
    ],
    ids=["endless", "exploding", "growing"],
)
def test_a_rule_that_never_stops_hits_a_limit_and_names_itself(board, rules):
    status, _, errors = board(rules)

    assert (status, "In the rule for 'up' (line 2)" in errors, "limit of" in errors) == (1, True, True), errors


def test_why_prints_a_tree_down_to_the_facts_and_why_not_names_the_premise(board):
    rules = f"{TOTAL}\nlarge() if total(x: T), T > 1."

    tree = board(rules, "--why", "large()")[1].splitlines()

    assert [*tree[:5], tree[-1]] == [
        "✗ large()  [line 2]",
        "├─ ✓ total(x: 0.3)  [line 1]",
        "│  └─ ✓ T = sum(P * Q for line(price: P, qty: Q))  [it is 0.3]",
        "│     ├─ ✓ row 1",
        "│     │  ├─ ✓ line(n: 1, price: 0.1, qty: 1)  [from input; f.jsonl:1]",
        "└─ ✗ T > 1  [T = 0.3]",
    ]
    assert json.loads(board(rules, "--why", "total(x: 0.30)", "--json")[1])["truth"] == "true"


def test_files_as_windows_saves_them_give_the_same_result(board):
    def windows(text):
        return ("\ufeff" + text + "\n\n").replace("\n", "\r\n")

    assert board(windows(f"# Crème\n\t{TOTAL}"), facts=windows(f"\n{LINES}")) == (0, "total(x: 0.3)\n", "")


@pytest.mark.parametrize(
    ("line", "words"),
    [("{'line': {}}", "f.jsonl:4: column 2"), ('{"n": 1}', "f.jsonl:4: this is not a fact"), ("[" * 9999, "nested")],
    ids=["quotes", "flat", "deep"],
)
def test_a_bad_line_of_facts_is_named(board, line, words):
    status, _, errors = board(TOTAL, facts=LINES + line)

    assert (status, words in errors) == (1, True), errors


def test_a_repeated_fact_counts_once_and_says_so(board):
    assert board(TOTAL, facts=LINES + LINES.splitlines()[0])[1:] == (
        "total(x: 0.3)\n",
        "f.jsonl:4: warning: This is the same fact as line 1. To count both, give them a field that differs.\n",
    )
