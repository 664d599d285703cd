"""Unrelated Capabilities, worked to acceptance by one agent."""

from decimal import Decimal

from tests.support.cases import EXAMPLES, MUG, VASE, Example


def test_refunds(either):
    shop = Example(either, "refunds")
    case, late = shop.open(), shop.open(VASE)

    shop.work()

    assert (case.outcome, case.about()["result"]["Total"], shop.amounts) == ("refunded", Decimal("12.90"), ["12.90"])
    assert (late.outcome, late.about()["result"]) == (
        "declined",
        {"Reason": "Damage is refunded for 60 days after delivery."},
    )
    # Four turns. The two automatic reads of the payouts cost none.
    assert [step["toolRef"] for step in case.steps if step["kind"] != "MODEL_CALL"] == [
        *("payments.payouts@1", "read_order", "shop.order@1", "board_state"),
        *("refund", "payments.refund@1", "payments.payouts@1", "board_finish"),
    ]
    assert (sum(step["kind"] == "MODEL_CALL" for step in case.steps), case.cost > 0) == (4, True)
    assert len({str(asked.tools) for asked in shop.model.asked}) == 1
    assert case.facts("complaint") == [MUG]


def test_a_calculation_is_accepted_only_once_it_has_been_read_back(world):
    meters = Example(world, "metering")
    month = {"meter": "M-1", "month": "2027-01"}
    meters.sql("CREATE TRIGGER skim AFTER INSERT ON statements BEGIN UPDATE statements SET amount = '29.53'; END")
    skimmed = meters.open(month)
    meters.work()
    assert (skimmed.outcome, skimmed.stop_code) == (None, "GAVE_UP")

    meters.sql("DROP TRIGGER skim; UPDATE readings SET month = '2027-02'")
    case = meters.open(month | {"month": "2027-02"})
    meters.work()

    assert (case.outcome, meters.sql("SELECT amount FROM statements WHERE month = '2027-02'")) == (
        "billed",
        [("29.54",)],
    )


def test_payables_pays_once_holds_a_duplicate_and_asks_a_second_person(world):
    books, treasurer = Example(world, "payables"), world.client("treasurer", "rulith-task-user", "treasury")
    first = books.open({"invoice": "I-1"})
    books.work()
    twin, changed = books.open({"invoice": "I-2"}), books.open({"invoice": "I-3"})
    books.work()
    [task] = treasurer.get("/tasks")
    assert (first.outcome, twin.outcome, books.amounts) == ("paid", "held", ["50.35"])
    assert task["question"]["about"] == {"supplier": "S-2", "account": "ACC-9"}
    assert treasurer.refusal("POST", f"/tasks/{task['id']}/complete", {"genuine": "yes"})["code"] == "FORM_INVALID"

    treasurer.post(f"/tasks/{task['id']}/complete", {"genuine": True, "account": "ACC-0"})
    books.work()

    assert (changed.outcome, books.amounts) == ("paid", ["50.35", "963"])
    assert changed.facts("account_check") == [
        {"supplier": "S-2", "account": "ACC-9", "genuine": True, "by": "treasurer"}
    ]


def test_the_starters_agent_is_the_refunds_example():
    """A wheel has no examples, so it carries a copy."""
    copies = list((EXAMPLES.parent / "rulith/starter/case").iterdir())
    assert [file.read_text() for file in copies] == [(EXAMPLES / "refunds" / file.name).read_text() for file in copies]
