"""A review clause, and what voids its approval."""

from decimal import Decimal

import pytest

from engine.runs.models import Job
from tests.support.cases import LAMP, Example


@pytest.fixture
def case(shop):
    case = shop.open(LAMP)
    shop.work()
    return case


def test_the_approver_sees_the_call_the_clause_its_proof_and_the_claims_and_nothing_is_leased(shop, case):
    approval = case.tasks[0]["toolApproval"]

    assert (approval["toolRef"], approval["arguments"]) == ("refund", {"order": "B-2", "amount": Decimal("149.00")})
    assert (approval["grounds"]["clause"], approval["grounds"]["claims"]) == (
        "large-refund",
        ['broken(item: "lamp", qty: 1)'],
    )
    assert approval["grounds"]["proof"]["because"][-1]["says"] == "Before + A <= 100"
    assert (Job.objects.exclude(due_at=None).count(), shop.posts) == (0, [])

    case.decide()
    shop.work()

    assert (case.outcome, shop.amounts) == ("refunded", ["149.00"])
    assert [step["toolRef"] for step in case.steps].count("shop.order@1") == 2


def test_a_rejection_becomes_a_fact(shop, case):
    case.decide("reject", comment="Ask for a photo.")
    shop.work()

    assert (case.about()["result"], shop.posts) == ({"Reason": "Ask for a photo."}, [])


@pytest.mark.parametrize(
    ("change", "because"),
    [
        ("UPDATE items SET price = '139.00' WHERE name = 'lamp'", "no longer offers these arguments"),
        ("UPDATE items SET qty = 7 WHERE name = 'lamp'", "a fact that it rested on has changed"),
        ("UPDATE orders SET delivered = '2020-01-01'", "its verdict has changed"),
        ("DELETE FROM items WHERE order_id = 'B-2'", "no longer offers these arguments"),
        (90 * 86400, "its verdict has changed"),
    ],
)
def test_data_that_changes_while_an_approval_waits_voids_it(shop, case, change, because):
    shop.sql(change) if isinstance(change, str) else shop.world.advance(change)

    case.decide()
    shop.work()

    assert (shop.posts, any("approval is void" in told and because in told for told in shop.told)) == ([], True)


def test_each_review_clause_needs_its_own_approval(world):
    second = "  - {id: lamps, text: Lamps., action: refund, require: 'false', else: {review: [legal]}}\n"
    shop = Example(world, "refunds", ("constitution:\n", f"constitution:\n{second}"))
    lawyer, case = world.client("lawyer", "rulith-task-user", "legal"), shop.open(LAMP)
    shop.work()

    case.decide()
    shop.work()
    assert shop.posts == []
    lawyer.post(f"/tasks/{lawyer.get('/tasks')[0]['id']}/decision", {"outcome": "approve"})
    shop.work()

    assert shop.amounts == ["149.00"]
