from decimal import Decimal

import pytest

from engine.apl import scripts
from engine.apl.expressions import EvaluationFailed, evaluate, holds, variables_read

ORDER = {"order": {"total": Decimal("19.90"), "id": 2**70, "note": "ok\x00 not", "tags": ["a or b"]}, "n": 3}


@pytest.mark.parametrize(
    "source",
    [
        "${order.total > 19 and n eq 3}",
        "<![CDATA[ ${n ne 4 or missing} ]]>",
        "'a or b' in order.tags",
        "order.note != 'ok'",
        "!has(order.coupon)",
        "order.tags.exists(tag, tag.contains('or'))",
    ],
)
def test_conditions_that_hold(source):
    assert holds(source, ORDER) is True


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("missing > 1", "no variable missing"),
        ("order.coupon", "no variable order.coupon"),
        ("n", "not true or false"),
        ("n > 'a'", "overload"),
    ],
)
def test_a_condition_that_cannot_be_told_fails_rather_than_being_false(source, cause):
    with pytest.raises(EvaluationFailed, match=cause):
        holds(source, ORDER)


def test_values_that_pass_through_keep_their_digits():
    assert repr(evaluate("n > 1 ? [order.total, order.id] : []", ORDER)) == repr([Decimal("19.90"), 2**70])


def test_ids_that_share_a_double_stay_apart_and_in_order():
    ids = {"a": 2**70, "b": 2**70 + 1}
    assert evaluate("[b, a, a == b, a < b]", ids) == [2**70 + 1, 2**70, False, True]


def test_a_script_never_takes_one_long_id_for_another():
    first, second = 1234567890123456789, 1234567890123456790
    given = {"rows": [{"id": first, "ok": False}, {"id": second, "ok": True}], "payee": 2**53, "other": 2**53 + 1}
    changed, _ = scripts.run("rows = rows.filter(row => row.ok); payee = other", given)
    assert changed == {"rows": [{"id": second, "ok": True}], "payee": 2**53 + 1}


@pytest.mark.parametrize("path", ["package.id", "order.in", "eq.x"])
def test_a_plain_path_may_use_words_that_cel_reserves(path):
    head, tail = path.split(".")
    assert (evaluate(path, {head: {tail: 7}}), variables_read(path)) == (7, {head})


def test_a_name_that_is_no_expression_is_a_failure_and_not_a_crash():
    with pytest.raises(EvaluationFailed):
        evaluate("order id", {})


def test_loop_variables_are_not_process_variables():
    assert variables_read("items.all(item, item.price < limit)") == {"items", "limit"}
