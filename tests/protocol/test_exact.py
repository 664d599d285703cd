import hashlib
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import simplejson
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.protocol import exact
from engine.protocol.wire import CallState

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


def as_released(value):
    """The canonical form of format 1, which stored digests and receipts rest on."""

    def as_text(each):
        is_time = isinstance(each, datetime)
        return each.isoformat(timespec="milliseconds").replace("+00:00", "Z") if is_time else str(each)

    text = simplejson.dumps(value, separators=(",", ":"), default=as_text, sort_keys=True, ensure_ascii=False)
    return text.encode(errors="surrogatepass")


finite = {"allow_nan": False, "allow_infinity": False}
stored = st.recursive(
    values
    | st.floats(**finite)
    | st.sampled_from([1e-5, 1.5e-7, 1e16, 1e-4, 2**63, 2**64, -(2**63) - 1, "\x7f\u2028", CallState.STARTED])
    | st.decimals(**finite)
    | st.uuids()
    | st.datetimes(timezones=st.just(UTC)),
    lambda inner: st.tuples(inner, inner) | st.dictionaries(texts | st.sampled_from(["\uffff", "😀", "é"]), inner),
    max_leaves=4,
)


@given(stored)
@settings(max_examples=500, derandomize=True)
def test_canonical_bytes_and_digests_are_those_of_the_released_format(value):
    assert exact.canonical(value) == as_released(value)
    assert exact.digest(value) == hashlib.sha256(as_released(value)).hexdigest()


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
