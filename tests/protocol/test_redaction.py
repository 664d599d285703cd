from engine.protocol.redaction import redact


def test_a_sensitive_value_is_masked_as_a_key_too_and_no_member_is_lost():
    balances = {"DE8937040044": 5, "FR1420041010": 6, "total": 11}
    assert redact(balances, ["DE8937040044", "FR1420041010"]) == {"[redacted] 1": 5, "[redacted] 2": 6, "total": 11}
