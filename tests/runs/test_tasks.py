import pytest

from tests.support.documents import human, task

OUTCOMES = {"pay": {"next": "work"}, "refuse": {"next": "done", "comment": "required"}}


def test_a_task_is_seen_and_done_only_by_its_groups(world):
    run = world.run(human(description="Check it", formKey="check"), amount=5)
    outsider, member = (
        world.client("sales", "rulith-admin", "sales"),
        world.client("clerk", "abada-task-user", "finance"),
    )
    [listed] = member.get("/tasks")
    assert (listed["name"], listed["variables"], listed["formKey"]) == ("Check it", {"amount": 5}, "check")

    assert outsider.get("/tasks") == []
    assert outsider.refusal("GET", f"/tasks/{listed['id']}")["status"] == 404
    assert outsider.refusal("POST", f"/tasks/complete?taskId={listed['id']}", {})["status"] == 403

    member.post(f"/tasks/complete?taskId={listed['id']}", {"checked": True})
    assert (run.status, run.variables) == ("COMPLETED", {"amount": 5, "checked": True})
    assert "'clerk' has already finished" in world.api.refusal("POST", f"/tasks/{listed['id']}/complete")["message"]


def test_a_claimed_task_is_its_assignees_alone_until_released(world):
    run = world.run(human())
    clerk, query = world.client("clerk", "rulith-task-user", "finance"), f"?taskId={run.tasks[0]['id']}"

    clerk.post(f"/tasks/claim{query}")
    assert "'clerk' has claimed" in world.api.refusal("POST", f"/tasks/complete{query}")["message"]
    assert "Waiting for clerk" in run.waiting

    clerk.post(f"/tasks/unclaim{query}")
    assert world.api.post(f"/tasks/complete{query}")["status"] == "Completed"


def test_an_operator_releases_the_claim_of_somebody_who_has_left(world):
    run = world.run(human())
    gone, colleague = (world.client(name, "rulith-task-user", "finance") for name in ("gone", "colleague"))
    gone.post(f"/tasks/claim{(query := '?taskId=' + run.tasks[0]['id'])}")
    assert colleague.refusal("POST", f"/tasks/unclaim{query}")["status"] == 403

    world.client("operator", "rulith-operator").post(f"/tasks/unclaim{query}")

    assert colleague.post(f"/tasks/complete{query}")["status"] == "Completed"
    assert "TASK_RELEASED" in str(world.api.get("/audit"))


def test_a_decision_takes_its_route_and_keeps_its_comment_out_of_history(world):
    run = world.run(human(outcomes=OUTCOMES), task())
    run.decide("refuse", comment="  Too late.\r\nSorry. ")
    assert (run.status, run.variables) == (
        "COMPLETED",
        {"review_outcome": "refuse", "review_comment": "Too late.\nSorry."},
    )
    assert "Too late" not in str(run.history)


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("complete", {}, "one of: pay, refuse"),
        ("decision", {"outcome": "maybe"}, "one of: pay, refuse"),
        ("decision", {"outcome": "refuse", "comment": " "}, "needs a comment"),
        ("decision", {"outcome": "pay", "comment": "x" * 4001}, "Shorten it"),
        ("decision", {"outcome": "pay", "variables": {"review_outcome": "x"}}, "The engine sets review_outcome"),
    ],
)
def test_a_decision_that_breaks_a_rule_changes_nothing(world, path, body, words):
    run = world.run(human(outcomes=OUTCOMES), task())
    assert words in world.api.refusal("POST", f"/tasks/{run.tasks[0]['id']}/{path}", body)["message"]
    assert (run.at, len(run.tasks)) == ("review", 1)


def test_an_overdue_task_stays_open_and_gains_its_escalation_groups(world):
    run = world.run(human(sla_hours=4, escalate_to=["managers"]))
    manager = world.client("manager", "rulith-task-user", "managers")
    world.advance(4 * 3600 - 60)
    assert manager.get("/tasks") == []

    world.advance(60)

    [overdue] = manager.get("/tasks")
    assert overdue["escalatedAt"] >= overdue["dueAt"]
    assert len(run.events("TASK_SLA_BREACHED")) == 1


def test_a_failed_task_is_an_incident_whose_retry_asks_again(world):
    run = world.run(human())
    world.api.post(f"/tasks/fail?taskId={run.tasks[0]['id']}")
    assert (run.tasks, run.incidents[0]["type"]) == ([], "WORK_FAILED")

    run.retry()
    assert len(run.tasks) == 1


def test_a_task_cannot_be_done_while_suspended_or_after_a_timeout(world):
    run = world.run(human(on_timeout={"after": "P1D", "then": "done"}))
    path = f"/tasks/{run.tasks[0]['id']}/complete"
    run.suspend()
    world.advance(86_400)
    assert world.api.refusal("POST", path)["details"] == {"reason": "SUSPENDED"}

    run.suspend(False)
    world.advance(0)
    assert (run.status, world.api.refusal("POST", path)["status"]) == ("COMPLETED", 410)


def test_a_worker_never_decides_an_approval(world):
    world.model()
    world.shop()
    run = world.run({"id": "agent", "type": "agent", "tools": ["shop/refund"]})
    world.claim_agent().step(1, "PROPOSED", "shop/refund")

    both = world.client("both", "rulith-worker", "rulith-task-user", "finance")
    assert both.refusal("POST", f"/tasks/{run.tasks[0]['id']}/decision", {"outcome": "approve"})["status"] == 403
