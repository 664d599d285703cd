from decimal import Decimal

import pytest

from engine.protocol import exact

PARAMS = {"a": "number", "b": "number", "items": "json"}
ARGUMENTS = {"a": Decimal("0.1"), "b": 9007199254740993, "items": [Decimal("19.99"), 5, Decimal("0.01")]}


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("a + 0.2", "0.3"),
        ("b * b", "81129638414606699710187514626049"),
        ("1 / 3 * 3", "1"),
        ("round(2.675, 2)", "2.68"),
        ("round(-a * 25, 0)", "-3"),
        ("round(sum(items), 2)", "25.00"),
        ("max(items) - min(a, 1) + len(items)", "22.89"),
        ("floor(-a) + ceil(a) + abs(-2 ** -1)", "0.5"),
    ],
)
def test_results_are_exact(host, formula, value):
    host.install("calc", formula, {}, params=PARAMS)
    assert exact.dumps(host.act(ARGUMENTS).result) == f'{{"value":{value}}}'


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ("1 / 3", "Use round()"),
        ("b / (a - 0.1)", "divides by zero"),
        ("(b ** 100) ** 1000", "10,000 digits"),
        ("b ** 100", "too many digits"),
        ("2 ** a", "whole number"),
        ("items + 1", "other than a number"),
    ],
)
def test_what_has_no_exact_answer_fails_aloud(host, formula, said):
    host.install("calc", formula, {}, params=PARAMS)
    outcome = host.act(ARGUMENTS)
    assert (outcome.state, said in outcome.error) == ("TOOL_ERROR", True)


@pytest.mark.parametrize(
    "formula", ["open('x')", "a.real", "items[0]", "other", "1e3", "a +", "+".join("a" * 300)], ids=len
)
def test_a_formula_is_arithmetic_and_nothing_else(host, formula):
    assert host.refusal("calc", formula, {}, params=PARAMS)
