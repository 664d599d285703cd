"""The payables example through `rulith board`, and the airline through `rulith backtest`."""

import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAYABLES, AIRLINE = ROOT / "examples/payables", ROOT / "examples/airline/airline.capability.yaml"
FACTS = (PAYABLES / "facts.jsonl").read_text()
CHANGED = ('"verified_account": "ACC-1", "changed_by": null}}', '"verified_account": "ACC-0", "changed_by": "clerk"}}')
EARLIER = '{"billed": {"order": "O-1", "invoice": "I-0", "line": 1, "item": "bolt", "qty": 1, "price": 1}}'
CHECKED = '\n{"account_check": {"supplier": "S-1", "account": "ACC-1", "genuine": true, "by": "%s"}}'


@pytest.mark.parametrize(
    ("changes", "last_line"),
    [
        ([], ": allow"),
        ([("152.37", "152.36")], ": deny (adds-up)"),
        ([('"EUR"', '"JPY"'), ("152.37", "152")], ": allow"),
        ([("0.1512", "0.153"), ("152.37", "152.97")], ": allow"),
        ([("0.1512", "0.1531"), ("152.37", "153.00")], ": review (price-tolerance)"),
        ([('"currency": "EUR", "total"', '"currency": "USD", "total"')], ": deny (ordered)"),
        ([('"bolt", "qty": 333}', '"bolt", "qty": 332}')], ": deny (goods-received)"),
        (
            [
                (
                    "80.00}}",
                    "80}}\n" + EARLIER,
                )
            ],
            ": deny (goods-received)",
        ),
        ([("INV0041", "INV0042")], ": deny (no-duplicate)"),
        ([CHANGED], ": evidence_missing (bank-details)"),
        ([(CHANGED[0], CHANGED[1] + CHECKED % "Clerk")], ": deny (bank-details)"),
        ([(CHANGED[0], CHANGED[1] + CHECKED % "treasurer")], ": allow"),
        ([("I-0", "I-1")], '"Payment": "P-1", "Amount": 80.00}'),
    ],
)
def test_payables(cli, changes, last_line):
    facts = FACTS
    for old, new in changes:
        facts = facts.replace(old, new)

    status, output, _ = cli("board", PAYABLES / "payables.capability.yaml", "--facts", "f.jsonl", f_jsonl=facts)

    assert (status, output.splitlines()[-1].endswith(last_line), output.count("Eligible") <= 1) == (0, True, True), (
        output
    )


def leg(number, origin, destination):
    return {"flight_number": number, "date": "2027-02-01", "origin": origin, "destination": destination}


LEGS = {"F1": leg("F1", "AAA", "BBB"), "F2": leg("F2", "AAA", "BBB"), "F3": leg("F3", "AAA", "CCC")}
TRIP = {"reservation_id": "R", "user_id": "U", "cabin": "economy", "destination": "BBB", "flights": [LEGS["F1"]]}
TRIP |= {"passengers": [{}, {}], "total_baggages": 1, "insurance": "no", "created_at": "2027-01-01T10:00:00"}
BOOKING = {
    "user_id": "U",
    "cabin": "economy",
    "passengers": [{}],
    "payment_methods": [],
    "total_baggages": 1,
    "nonfree_baggages": 0,
}
THIS = {"reservation_id": "R"}
CHANGE = THIS | {"flights": [LEGS["F2"]], "payment_id": "gift_card_1"}


def turn(tool, arguments, result):
    """Every call has the same id, as models' often do."""
    call = {"id": "call_1", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    answer = {
        "role": "tool",
        "tool_call_id": "call_1",
        "content": result if isinstance(result, str) else json.dumps(result),
    }
    return [{"role": "assistant", "content": None, "tool_calls": [call]}, *([answer] if result is not None else [])]


def backtest(cli, *turns, status="available", options=("--json",)):
    facts = [{"user": {"id": "U", "membership": "regular", "reservations": ["R"]}}]
    for number, each in LEGS.items():
        facts += [{"flight": {"number": number, "origin": each["origin"], "destination": each["destination"]}}]
        facts += [{"departure": {"number": number, "date": each["date"], "status": status}}]
    files = {
        "f_jsonl": "\n".join(map(json.dumps, facts)),
        "t_jsonl": json.dumps({"id": "run", "messages": [message for each in turns for message in each]}),
    }
    code, output, errors = cli(
        "backtest", AIRLINE, "--transcripts", "t.jsonl", "--facts", "f.jsonl", "--now", "2027-01-20", *options, **files
    )
    assert code == 0, errors
    return [json.loads(line) for line in output.splitlines()] if "--json" in options else output


@pytest.mark.parametrize(
    ("tool", "arguments", "trip", "status", "broken"),
    [
        ("cancel_reservation", THIS, {}, "available", ["cancel-grounds"]),
        ("cancel_reservation", THIS, {"created_at": "2027-01-19T00:00:00"}, "available", []),
        ("cancel_reservation", THIS, {}, "cancelled", []),
        ("cancel_reservation", THIS, {"insurance": "yes"}, "flying", ["cancel-unflown"]),
        ("update_reservation_flights", CHANGE, {}, "available", []),
        ("update_reservation_flights", CHANGE, {"cabin": "basic_economy"}, "available", ["change-basic"]),
        ("update_reservation_flights", CHANGE | {"flights": [LEGS["F1"]]}, {"cabin": "basic_economy"}, "available", []),
        ("update_reservation_flights", CHANGE | {"flights": [LEGS["F3"]]}, {}, "available", ["change-route"]),
        ("update_reservation_flights", CHANGE, {"destination": "CCC"}, "available", ["change-route"]),
        ("update_reservation_flights", CHANGE | {"payment_id": "certificate_1"}, {}, "available", ["change-payment"]),
        ("update_reservation_baggages", THIS | {"total_baggages": 3, "nonfree_baggages": 1}, {}, "available", []),
        (
            "update_reservation_baggages",
            THIS | {"total_baggages": 0, "nonfree_baggages": 1},
            {},
            "available",
            ["bags-kept", "bags-fee"],
        ),
        ("update_reservation_passengers", THIS | {"passengers": [{}, {}]}, {}, "available", []),
        ("update_reservation_passengers", THIS | {"passengers": [{}]}, {}, "available", ["party-size"]),
        ("book_reservation", BOOKING | {"passengers": [{}] * 6}, {}, "available", ["party-size"]),
        ("book_reservation", BOOKING | {"payment_methods": [{"payment_id": "gift_card_1"}] * 3}, {}, "available", []),
        (
            "book_reservation",
            BOOKING | {"payment_methods": [{"payment_id": "gift_card_1"}] * 4},
            {},
            "available",
            ["book-payment"],
        ),
        ("send_certificate", {"user_id": "U", "amount": 100}, {"cabin": "business"}, "delayed", []),
        ("send_certificate", {"user_id": "U", "amount": 200}, {"cabin": "business"}, "delayed", ["certificate"]),
        ("send_certificate", {"user_id": "U", "amount": 200}, {}, "cancelled", ["certificate"]),
    ],
)
def test_each_airline_clause(cli, tool, arguments, trip, status, broken):
    [row] = backtest(
        cli, turn("get_reservation_details", THIS, TRIP | trip), turn(tool, arguments, TRIP), status=status
    )

    assert (row["call"], row["verdict"], row["clauses"]) == (1, "deny" if broken else "allow", broken)


def test_a_backtest_follows_what_happened_whatever_its_verdict(cli):
    business, cancel = TRIP | {"cabin": "business"}, turn("cancel_reservation", THIS, "Error: try later")
    turns = [cancel, turn("think", {}, ""), turn("get_reservation_details", THIS, TRIP), cancel]
    turns += [turn("update_reservation_flights", CHANGE | {"payment_id": "certificate_1"}, business)]
    turns += [turn("cancel_reservation", THIS, None)]

    rows, text = backtest(cli, *turns), backtest(cli, *turns, options=["--details"])

    assert [(row["call"], row["verdict"], row["applied"]) for row in rows] == [
        (0, "evidence_missing", False),
        (3, "deny", False),
        (4, "deny", True),
        (5, "allow", None),
    ]
    for words in ['Missing: reservation(id: "R"): call get_reservation_details.', "✗ grounds(", "Not judged: think 1."]:
        assert words in text


def test_a_transcript_in_another_format_is_refused_at_its_line(cli):
    status, _, errors = cli("backtest", AIRLINE, "--transcripts", "t.jsonl", t_jsonl='[]\n\n{"turns": []}')

    assert (status, errors.startswith("t.jsonl:3: messages: Field required")) == (1, True)
