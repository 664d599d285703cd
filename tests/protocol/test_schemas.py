from decimal import Decimal

import pytest

from engine.protocol.schemas import violation

DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


@pytest.mark.parametrize(
    ("schema", "value", "broken"),
    [
        ({"pattern": r"^\p{L}+(?<year>\d{4})$"}, "é2027", None),
        ({"pattern": r"^(?!x)"}, "x", "pattern"),
        ({"pattern": r"^(a|aa)+$"}, "a" * 200 + "!", "pattern"),
        ({"pattern": "("}, "x", "$schema"),
        ({"required": ["a"], "$ref": "#/required"}, {}, "$schema"),
        ({"uniqueItems": True}, [{"a": 1}, {"a": Decimal("1.0")}], "uniqueItems"),
        ({"uniqueItems": True}, [1, True, [1], *({"a": at} for at in range(20_000))], None),
        (DRAFT_7 | {"type": "integer"}, Decimal("5.0"), None),
    ],
    ids=lambda each: str(each)[:30],
)
def test_any_schema_gives_a_verdict(schema, value, broken):
    assert getattr(violation(schema, value), "validator", None) == broken
