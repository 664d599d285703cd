from playwright.sync_api import expect

from tests.console.scenes import awaiting_approval, unknown_outcome
from tests.console.visitor import Visitor, link_for
from tests.support.documents import process, task
from tests.support.world import Instance

SUPPORT = ("helpdesk", "rulith-support")


def act(visitor, run, action, **more):
    return visitor.post("/admin/runs/", "", action=action, _selected_action=run.id, index=0, **more)


def test_support_finds_a_run_by_its_business_key_and_retries_its_incident(world, tab):
    world.deploy(process(task()))
    run = Instance(
        world.api, world.api.post("/processes/flow/start?businessKey=A-17", {"iban": "PRIVATE"})["processInstanceId"]
    )
    world.claim().fail(error_message="PRIVATE", retries=0)
    other = world.start()

    tab.goto(world.url + link_for(*SUPPORT))
    tab.locator("#searchbar").fill("A-17")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("link", name=other.id)).to_have_count(0)
    tab.get_by_role("link", name=run.id).click()
    expect(tab.get_by_role("cell", name="WORK_FAILED")).to_be_visible()
    assert "PRIVATE" not in tab.content()
    tab.get_by_role("button", name="Retry the open incidents").click()
    expect(tab.get_by_text(f"{run.id} is retried.")).to_be_visible()

    assert (run.incidents, run.job["status"], run.history[-1]["actor"]) == ([], "OPEN", "helpdesk")


def test_support_suspends_and_cancels_and_can_neither_read_nor_edit_nor_approve(world):
    run, _ = awaiting_approval(world)
    support = Visitor(*SUPPORT)
    page = support.post(f"/admin/runs/{run.id}/", "", status="COMPLETED")
    assert ("shop/refund" in page, "49.90" in page, "A-17" in page, run.status) == (True, False, False, "RUNNING")
    assert run.id in support.get(f"/admin/runs/?q={run.id[-8:]}")
    assert support.get("/admin/runs/?sealed_key__startswith=a").status == 400

    both = world.client("both", "rulith-support", "rulith-task-user", "finance")
    assert both.refusal("POST", f"/tasks/{run.tasks[0]['id']}/decision", {"outcome": "approve"})["status"] == 403
    act(support, run, "suspend")
    assert ("Say why" in act(support, run, "cancel"), run.status) == (True, "SUSPENDED")
    act(support, run, "cancel", note="Asked by the customer.")
    assert run.status == "CANCELLED"


def test_support_cannot_say_whether_a_write_happened(world):
    run, _ = unknown_outcome(world)
    act(Visitor(*SUPPORT), run, "retry")
    path = f"{run.path}/incidents/{run.incidents[0]['id']}/retry"
    assert world.client(*SUPPORT).refusal("POST", path, {"toolOutcome": "NOT_PERFORMED"})["status"] == 403
    assert len(run.incidents) == 1
