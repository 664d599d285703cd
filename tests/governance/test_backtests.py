from engine.protocol import exact
from tests.support.cases import LAMP, MUG, Example


def test_stored_calls_are_tried_against_new_clauses_and_limits(world, refunds, client_cli):
    refunds.govern()
    refunds.run(10, 60, 70, 6000, 400)
    candidate = refunds.document(constitution=refunds.clauses, limits=[refunds.per_customer])

    said = client_cli("backtest", "shop.yaml", shop_yaml=candidate)[1].splitlines()
    assert said[-3:] == [
        "Under this version, 2 calls of refund would have been refused.",
        "Under this version, 2 calls of refund would have needed review.",
        "1 of 5 would have been treated as they were.",
    ]
    assert said[0].endswith('refund {"order_id": "A-17", "amount": 400}: allow, now deny (daily)')
    maintainer = world.client("maintainer", "rulith-deployer", "rulith-operator")
    assert "A-17" not in str(maintainer.post("/backtests", {"source": candidate}))
    assert len(refunds.paid) == 5

    world.advance(31 * 86_400)
    assert (
        "no longer kept" in exact.loads(client_cli("backtest", "shop.yaml", "--days", 40, "--json")[1])["findings"][-1]
    )


def test_a_case_is_tried_on_its_board_as_it_was_then(world):
    shop = Example(world, "refunds")
    cases = [shop.open(MUG), shop.open(LAMP)]
    shop.work()
    cases[1].decide()
    shop.work()
    source = (shop.folder / "refunds.capability.yaml").read_text()

    def changed(most):
        report = world.api.post("/backtests", {"source": source.replace("A <= 100", f"A <= {most}")})
        return [(each["processInstanceId"], each["would"]) for each in report["changed"]]

    assert [changed(most) for most in (100, 1, 149)] == [[], [(cases[0].id, "review")], [(cases[1].id, "allow")]]
