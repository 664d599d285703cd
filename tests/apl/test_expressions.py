from decimal import Decimal

import pytest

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


def test_a_number_whose_digits_cannot_be_restored_is_refused():
    with pytest.raises(EvaluationFailed, match="kept exactly"):
        evaluate("[a, b]", {"a": 2**70, "b": 2**70 + 1})


def test_loop_variables_are_not_process_variables():
    assert variables_read("items.all(item, item.price < limit)") == {"items", "limit"}
