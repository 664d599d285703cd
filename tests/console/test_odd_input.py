"""Values that no page expects, from another worker, a webhook or a hand-made form."""

from decimal import Decimal
from uuid import uuid4

from tests.console.visitor import Visitor
from tests.support.documents import SHOP_REFS, agent, human, process


def test_a_value_that_only_looks_like_a_file_is_shown_whole(world, admin):
    like_one = {"fileId": uuid4(), "name": "a", "contentType": "a/b", "sha256": "pay twice", "size": Decimal("1e400")}
    world.run(human(), attachment=like_one)

    assert "pay twice" in admin.get("/inbox/")


def test_another_workers_steps_are_shown_and_cannot_become_a_test(world, admin):
    world.model(), world.shop()
    run, claim = world.run(agent(tools=SHOP_REFS)), world.claim_agent()
    claim.step(1, "COMPLETED", result={"content": [{"type": "text", "text": "In blocks."}]})
    claim.complete(answer="Done.")

    assert "In blocks." in admin.get(f"/instances/{run.id}/calls/{run.steps[0]['id']}/")
    assert "Another worker" in world.api.refusal("POST", f"{run.path}/tests", {"name": "It"})["message"]


def test_only_who_can_answer_an_unknown_outcome_reads_its_arguments(world, operator):
    world.model(), world.shop()
    run = world.run(agent(tools=SHOP_REFS))
    world.claim_agent().step(1, "STARTED", "shop/notify")
    world.advance(61)
    viewer = Visitor("viewer", "auditors")
    world.api.put("/members", {"group": "auditors", "roles": ["VIEWER"]})

    for path in (f"/instances/{run.id}/", "/operations/"):
        pages = [each.get(path) for each in (operator, viewer)]
        assert [("Did this write happen" in page, "A-17" in page) for page in pages] == [(True, True), (True, False)]


def test_a_nul_in_a_form_is_refused(world, operator):
    assert operator.post("/operations/", "retry_all", type="a\x00").status == 400


def test_a_deployer_rolls_back_in_the_console(world):
    world.deploy(process(human())), world.deploy(process(human("other")))
    deployer = Visitor("deployer", "rulith-deployer")

    assert "Roll back to version 1" in deployer.get("/processes/flow/?version=1")
    assert deployer.post("/processes/flow/", "roll_back", number=1, latest=2, comment="Broken.").status == 200
    assert world.start().at == "review"
