from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.protocol import exact

numbers = st.integers() | st.decimals(allow_nan=False, allow_infinity=False, places=4)
texts = st.text(st.characters() | st.sampled_from(["\x00", "\ud800", "\u202e"]))
values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
    max_leaves=8,
)


@given(values)
def test_any_value_survives_a_round_trip_with_its_digits(value):
    text = exact.dumps(value)
    assert text.isascii()
    assert exact.dumps(exact.parse(text)) == text
    assert exact.digest(exact.parse(exact.readable(value).encode())) == exact.digest(exact.parse(text))


def test_digits_are_kept_as_written():
    assert (
        exact.dumps(exact.parse("[9007199254740993, 19.90, 12345678901234567.89]"))
        == "[9007199254740993,19.90,12345678901234567.89]"
    )


def test_the_digest_ignores_key_order_and_nothing_else():
    assert exact.digest({"a": 1, "b": 2}) == exact.digest({"b": 2, "a": 1})
    assert exact.digest({"a": Decimal("1.0")}) != exact.digest({"a": Decimal("1.00")})


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ('{"a": 1, "a": 2}', "appears twice"),
        ('{"a": NaN}', "line 1, column 7"),
        ('{\n "a": 1,\n}', "line 2"),
        ("[" * 65 + "]" * 65, "nested more than 64"),
        ("[" * 100_000, "nested more than 64"),
        ("1e999999", "more than 400 digits"),
        ("9" * 5000, "more than 400 digits"),
        ('{"a": "é"}'.encode("latin-1"), "not UTF-8"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_ambiguous_or_oversized_json_is_refused_with_its_cause(source, cause):
    with pytest.raises(exact.InvalidJson, match=cause):
        exact.parse(source)
