import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from console.views import run as instance
from console.views import runs as instances
from engine.protocol.errors import Refused
from engine.protocol.wire import AttemptMetadata, Completion
from tests.console.scenes import MARKUP, changed_tool, instance_path, unknown_outcome
from tests.support.documents import SHOP_REFS, agent, human, process, task
from tests.support.tool_server import text_result
from tests.support.vendors import call, say, turns


def answer(visitor, run, **fields):
    return visitor.post(instance_path(run), "answer", incident=run.incidents[0]["id"], **fields)


def queries(visitor, path):
    with CaptureQueriesContext(connection) as captured:
        visitor.get(path)
    return len(captured)


def test_the_list_filters_counts_and_pages_in_a_fixed_number_of_queries(world, operator, monkeypatch):
    monkeypatch.setattr(instances, "PAGE_SIZE", 3)
    stuck = world.run(task())
    world.claim().fail(retries=0)
    with_one = queries(operator, "/instances/")
    cancelled, *_ = (world.start() for _ in range(4))
    cancelled.cancel()

    assert queries(operator, "/instances/") == with_one > 0
    assert "All 5 Live 4 Incident 1 Active 4 Suspended 0 Completed 0 Failed 0 Cancelled 1" in operator.get(
        "/instances/"
    )
    for query, shown in [
        ("status=incident", [stuck]),
        ("status=cancelled", [cancelled]),
        ("page=2", [stuck, cancelled]),
    ]:
        page = operator.get(f"/instances/?{query}")
        assert [run for run in (stuck, cancelled) if run.id in page.html] == shown
    assert "Nothing matches" in operator.get("/instances/?process=other")


def test_an_operator_sees_why_it_waits_and_can_suspend_resume_correct_and_cancel(world, operator):
    run = world.run(task())
    path = instance_path(run)
    assert "Waiting for a worker: none is polling work." in operator.get(path)

    assert "Suspended by an operator" in operator.post(path, "suspend")
    assert "operator resumed it." in operator.post(path, "resume")
    assert "at least one" in operator.post(path, "set_variables")
    assert "limit 49.90" in operator.post(path, "set_variables", variables='{"limit": 49.90}')
    assert "Note A duplicate." in operator.post(path, "cancel", note="A duplicate.")
    assert (run.status, "has ended" in operator.post(path, "resume")) == ("CANCELLED", True)


def test_sensitive_variables_are_masked(world, admin):
    world.deploy(process(human(), variables=[{"name": "iban", "sensitive": True}]))
    run = world.start(iban="DE02120300000000202051")
    for page in (admin.get(instance_path(run)), admin.get("/inbox/")):
        assert ("iban •••••••• sensitive" in page, "DE02" in page.html) == (True, False)


def test_a_failed_job_shows_its_trace_and_takes_a_plain_retry(world, operator):
    run = world.run(task())
    world.claim().fail(error_message="Disk full.", error_details="File app.py, line 3", retries=0)
    incident = run.incidents[0]["id"]
    assert "File app.py, line 3" in operator.get(instance_path(run))
    assert "WORK_FAILED · No attempts are left. Disk full." in operator.get("/operations/")

    assert "The incident is resolved." in answer(operator, run)
    assert run.job["status"] == "OPEN"
    assert "already resolved" in operator.post(instance_path(run), "answer", incident=incident)
    assert "names no incident" in operator.post(instance_path(run), "answer", incident="x")


def test_a_failed_agent_takes_another_model_with_a_reason(world, operator):
    world.setenv("RULITH_AGENT_ALLOWED_MODELS", "gpt-6.1-terra,gpt-5")
    world.model()
    run = world.run(agent())
    world.claim_agent().fail(retries=0)

    refused = answer(operator, run, model="gpt-5")
    assert ("needs a reason" in refused, 'value="gpt-5" selected' in refused.html) == (True, True)
    assert answer(operator, run, model="gpt\x00", reason="Odd.").status == 400

    page = answer(operator, run, model="gpt-5", reason="It reads tables better.")
    assert ("operator chose another model: gpt-5 " in page, "It reads tables better." in page) == (True, True)


def test_an_unknown_outcome_shows_the_call_and_needs_an_answer(world, operator):
    run, _ = unknown_outcome(world)
    page = operator.get(instance_path(run))
    assert ("Did this write happen?" in page, 'order_id "A-17"' in page) == (True, True)

    assert answer(operator, run).status == 400
    assert "according to operator" in answer(operator, run, tool_outcome="NOT_PERFORMED")
    assert run.steps[1]["state"] == "FAILED"


def test_a_late_answer_that_contradicts_the_operator_is_acknowledged(world, operator):
    world.model()
    world.shop()
    run = world.run(agent(tools=SHOP_REFS))
    slow = world.claim_agent()
    slow.step(1, "STARTED", "shop/notify")
    world.advance(120)
    answer(operator, run, tool_outcome="NOT_PERFORMED")
    with pytest.raises(Refused):
        slow.step(1, "COMPLETED", "shop/notify", result={"content": "sent"})

    assert "Acknowledge and go on" in operator.get(instance_path(run))
    answer(operator, run)
    assert run.incidents == []


def test_a_changed_tool_shows_both_texts_and_only_an_admin_accepts(world, operator, admin):
    run, _ = changed_tool(world)
    page = operator.get(instance_path(run))
    assert ('"Refund an order."' in page, '"Refund an order, in cents."' in page) == (True, True)

    assert answer(operator, run, accept_change="true").status == 403
    assert "Change accepted" in answer(admin, run, accept_change="true")


def test_a_failed_call_shows_as_failed_and_payloads_need_their_own_permission(world, operator, admin):
    world.model(turns(call(("shop__notify", {"order_id": "A-17"})), say("All done!")))
    world.shop().answers["notify"] = lambda received: text_result(f"card closed\x00{MARKUP}", is_error=True)
    run = world.run(agent(tools=SHOP_REFS))
    world.work()
    payloads = f"{instance_path(run)}calls/{run.steps[1]['id']}/"

    page = operator.get(instance_path(run))
    for words in ["TOOL_ERROR", "The call to shop/notify failed.", f"Cost ${run.cost}", "Provider OpenAI"]:
        assert words in page
    assert ("card closed" in page, operator.get(payloads).status) == (False, 403)
    assert payloads in admin.get(instance_path(run)).html
    assert f"card closed\\u0000{MARKUP}" in admin.get(payloads)


def test_attempt_metadata_names_the_fallback_the_threshold_and_a_scripted_model(world, operator):
    world.model()
    run = world.run(agent(confidence_threshold=70, on_low_confidence="done"))
    claim = world.claim_agent()
    claim.step(1, "COMPLETED", model="scripted-x", result={})
    metadata = AttemptMetadata(
        model="scripted-x", requested_model="gpt-6.1-terra", duration_ms=1500, confidence=40, prompt_tokens=7
    )
    claim.engine.report(claim.lease, Completion(variables={"answer": {"_confidence": 40}}, agent=metadata))

    page = operator.get(instance_path(run))

    for words in [
        "fallback for gpt-6.1-terra",
        "1.5 s",
        "7 in",
        "40 below a threshold of 70",
        "1 unpriced",
        "estimated",
    ]:
        assert words in page
    assert page.text.count("scripted-x") == page.text.count("scripted-x scripted, not an AI") == 3


def test_history_leaves_out_heartbeats_and_shows_its_newest_page_first(world, operator, monkeypatch):
    monkeypatch.setattr(instance, "EVENTS_PER_PAGE", 4)
    run = world.run(task())
    claim = world.claim()
    for _ in range(5):
        claim.heartbeat()
    claim.complete()

    newest, earlier = operator.get(instance_path(run)), operator.get(f"{instance_path(run)}?history=2")

    assert ("It completed." in newest, "4, counted from the newest" in newest) == (True, True)
    assert ("owner started version 1." in earlier, "owner started version 1." in newest) == (True, False)


def test_operations_shows_each_workers_health(world, operator):
    assert "No worker has asked for work" in operator.get("/operations/")
    world.claim()
    world.worker_api.refusal(
        "POST", "/external-tasks/fetch-and-lock", {"workerId": "stray", "topics": ["mail"], "lockDuration": 1000}
    )
    page = operator.get("/operations/")
    assert ("work Online" in page, "mail Error" in page, "is not registered for mail" in page) == (True, True, True)

    world.advance(120)
    assert "work Offline worker-1 as worker 2 min ago" in operator.get("/operations/")
