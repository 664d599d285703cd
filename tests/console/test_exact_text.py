import html
import re
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.exact_text import as_html
from engine.protocol import exact

TEXT = st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from('"\\<>&:u\u202e'))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.decimals(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=8,
)


def seen(value):
    return html.unescape(re.sub(r"<[^>]*>", "", as_html(value)))


@given(VALUES)
def test_what_is_seen_reads_back_as_what_is_sent(value):
    assert exact.dumps(exact.loads(seen(value))) == exact.dumps(value)
    assert seen(value).replace("\n", "").isprintable()
    assert not re.search(r"<(?!/?(span|mark)\b)|&(?!#?\w+;)", as_html(value))


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (Decimal("49.90"), "49.90"),
        ("49.90", '"49.90"'),
        ("Zoë שלום", '"Zoë שלום"'),
        ("a\u202eb\u200bc\xa0d\u3164", r'"a\u202eb\u200bc\u00a0d\u3164"'),
        ("\U000e0041\U000e0100", r'"\udb40\udc41\udb40\udd00"'),
        ("\x00\x7f\ud800", r'"\u0000\u007f\ud800"'),
        (r"\u202e", r'"\\u202e"'),
    ],
)
def test_nothing_is_rounded_or_invisible(value, shown):
    assert seen(value) == shown
