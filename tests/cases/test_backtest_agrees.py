"""A backtest and a live Case, given the same calls and results, give the same verdicts."""

import json
from random import Random

import pytest

from tests.support.cases import EXAMPLES, then_follow
from tests.support.retail import FIRST, ORDERS, SECOND, Retail, cancel, read

CLAUSES = """constitution:
  - id: few-reads
    text: Look at an order no more than twice.
    action: get_order_details
    require: |
      get_order_details(order_id: O), count(for earlier(tool: "get_order_details", args: A), A.order_id == O) < 2
  - id: first-try
    text: No product once a cancellation was refused.
    action: get_product_details
    require: 'not refused(action: "cancel_pending_order")'
  - id: in-words
    text: The lookup answered in words.
    action: cancel_pending_order
    require: 'latest(tool: "find_user_id_by_email", result: U), type(U) == "text", customer(id: U)'
"""
CALLS = [
    FIRST,
    FIRST,
    SECOND,
    ("find_user_id_by_email", {"email": "nobody@"}),
    ("get_product_details", {"product_id": "1"}),
]
CALLS += [make(order) for order in ORDERS for make in (read, read, cancel)]
CALLS += [("cancel_pending_order", {"order_id": "#W1", "reason": "too dear"}), ("get_user_details", {})]


def live_verdict(told):
    if "The Constitution denies" in told:
        return "deny"
    return "evidence_missing" if "cannot be judged yet" in told else "refused" if "is refused" in told else "allow"


def transcript(calls, results):
    messages = []
    for (name, arguments), result in zip(calls, results, strict=True):
        function = {"name": name, "arguments": json.dumps(arguments)}
        messages += [{"role": "assistant", "tool_calls": [{"id": "a", "function": function}]}]
        messages += [{"role": "tool", "tool_call_id": "a", "content": result}]
    return json.dumps(messages)


@pytest.mark.thorough
@pytest.mark.parametrize("seed", [1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (3, 4))])
def test_on_random_conversations(world, cli, monkeypatch, seed):
    monkeypatch.setattr("engine.cases.settling.MAX_REPEATS", 99)
    monkeypatch.setattr("engine.cases.settling.MAX_REFUSALS", 99)
    retail, dice, seen, answered = Retail(world, ("constitution:\n", CLAUSES)), Random(seed), set(), []
    retail.shop.answers["get_product_details"] = retail.shop.answers["get_user_details"] = lambda call: "{}"
    for tool, answer in dict(retail.shop.answers).items():
        retail.shop.answers[tool] = lambda call, answer=answer: answered.append(answer(call)) or answered[-1]
    for _ in range(3):
        calls, retail.status = dice.choices(CALLS, k=16), dict.fromkeys(ORDERS, "pending")
        retail.script = then_follow(*calls, ("board_stop", {"reason": "That is all."}))
        retail.open({})
        retail.work()
        live = [live_verdict(told) for told in retail.told]
        results = [answered.pop(0) if verdict == "allow" else "Error: not sent" for verdict in live]
        logs = transcript(calls, [each if isinstance(each, str) else each.content[0].text for each in results])

        printed = cli(
            "backtest", retail.folder / "retail.capability.yaml", "--transcripts", "a.jsonl", "--json", a_jsonl=logs
        )

        rows = {
            row["call"]: row["verdict"] if row["eligible"] else "refused"
            for row in map(json.loads, printed[1].splitlines())
        }
        guarded = ("get_order_details", "get_product_details", "cancel_pending_order")
        assert rows == {at: live[at] for at, (name, _) in enumerate(calls) if name in guarded}
        seen |= set(rows.values())
    assert {"allow", "deny"} <= seen


def test_a_call_that_needs_an_auto_read_is_not_judged_and_says_so(cli):
    capability = (EXAMPLES / "refunds/refunds.capability.yaml").read_text()
    order = json.dumps({"rows": [{"name": "mug", "price": "9", "qty": 1, "delivered": "2027-01-01"}]})
    logs = transcript([("read_order", {"order": "B-1"}), ("refund", {"order": "B-1", "amount": 9})], [order, "{}"])
    files = {"c_yaml": capability, "a_jsonl": logs, "f_jsonl": '{"complaint": {"order": "B-1", "message": ""}}'}
    command = ["backtest", "c.yaml", "--transcripts", "a.jsonl", "--facts", "f.jsonl", "--now", "2027-01-02"]

    assert "Not judged: refund without the auto read read_payouts 1." in cli(*command, **files)[1]
    assert json.loads(cli(*command, "--json")[1])["verdict"] == "not_judged"


def test_a_missing_fact_that_only_a_write_returns_names_that_write(cli):
    capability = (
        (EXAMPLES / "refunds/refunds.capability.yaml")
        .read_text()
        .replace("effect: read\n    auto: true", "effect: write")
    )
    logs = transcript([("refund", {"order": "B-1", "amount": 9})], ["{}"])
    files = {"c_yaml": capability, "a_jsonl": logs, "f_jsonl": '{"complaint": {"order": "B-1", "message": ""}}'}

    printed = cli("backtest", "c.yaml", "--transcripts", "a.jsonl", "--facts", "f.jsonl", "--details", **files)[1]

    assert 'payout(order: "B-1"): it comes back from read_payouts' in printed
