"""What operators and owners are shown, and can do, in Chromium."""

import csv

import pytest
from playwright.sync_api import expect

from tests.console.scenes import instance_path, task_path
from tests.console.test_two_people import press, unknown_outcomes, visit
from tests.console.visitor import ADMIN, OPERATOR, REVIEWER, link_for
from tests.support.cases import MUG, Case, Example
from tests.support.documents import agent, human, node, process
from tests.support.gateway import LARGE, Gateway
from tests.support.vendors import fault, say

pytestmark = pytest.mark.thorough


def test_an_approver_changes_an_amount_and_a_colleagues_older_page_approves_nothing(world, tab):
    gateway = Gateway(world)
    refund = {"policy": "write", "idempotency": "none", "editable": "amount", "title": "Refund {amount} EUR"}
    caller = gateway.serve(LARGE | {"else": {"review": ["finance"], "quorum": 2}}, tools={"refund": refund})
    path = task_path(gateway.session(caller.call("refund", hold=0, order_id="A-1", amount=150)))
    colleague = tab.context.browser.new_page()
    visit(colleague, world, ADMIN, path)
    colleague.get_by_role("button", name="Approve", exact=True).hover()
    visit(tab, world, REVIEWER, path)

    tab.get_by_text("Change it before you approve").click()
    tab.get_by_label("Amount").fill("12,50")
    press(tab, "Approve")
    expect(tab.get_by_role("alert")).to_contain_text("such as 1250 or 12.50")
    tab.get_by_label("Amount").fill("120.50")
    press(tab, "Claim")
    expect(tab.get_by_role("button", name="Release")).to_be_visible()
    expect(tab.get_by_label("Amount")).to_be_visible()
    press(tab, "Approve")
    expect(tab.get_by_text("Your changes are kept")).to_be_visible()
    expect(colleague.locator("#task")).to_have_attribute("data-paused", "")
    press(colleague, "Approve")

    expect(colleague.get_by_role("alert")).to_contain_text("reviewer has changed this call")
    expect(colleague.get_by_text("amount from 150 to 120.50")).to_be_visible()
    assert gateway.shop.effects == []
    press(colleague, "Approve")
    expect(colleague.get_by_text("You approved “Refund 120.50 EUR”")).to_be_visible()
    colleague.close()
    assert "amount is 120.50, not 150" in caller.call("refund", order_id="A-1", amount=150).text
    assert [str(each.arguments["amount"]) for each in gateway.shop.effects] == ["120.50"]


def test_in_an_outage_jobs_are_tried_now_or_given_another_model_many_at_once(world, tab):
    down = {"gpt-6.1-terra"}
    model = world.model(lambda asked: fault("overloaded") if asked.model in down else say("Done."))
    world.setenv("RULITH_AGENT_ALLOWED_MODELS", "gpt-6.1-terra,gpt-6.1-luna")
    first, *others = [world.run(agent(retry_backoff_ms=900_000)) for _ in range(4)]
    world.work()
    visit(tab, world, OPERATOR, instance_path(first))
    expect(tab.get_by_text("The job was put off for 15 min")).to_be_visible()
    press(tab, "Try now")
    expect(tab.get_by_text("1 job is being tried now")).to_be_visible()
    down.clear()
    world.work()
    down.add("gpt-6.1-terra")
    expect(tab.get_by_text("The job completed")).to_be_visible()
    expect(tab.get_by_text("Latest error")).to_have_count(0)

    job_id = world.api.get("/jobs")[0]["jobId"]
    assert world.api.post("/jobs/try-now", {"jobIds": [job_id]}) == {"tried": 1}
    world.work()
    tab.goto(world.url + "/operations/")
    tab.get_by_label("Use another model").select_option("gpt-6.1-luna")
    press(tab, "Try now")
    expect(tab.get_by_text("3 jobs are being tried now, with gpt-6.1-luna")).to_be_visible()
    world.work()

    assert {run.status for run in [first, *others]} == {"COMPLETED"}
    assert [each.model for each in model.asked].count("gpt-6.1-luna") == 3


def test_every_question_about_a_write_is_shown(world, tab):
    unknown_outcomes(world, 12)
    visit(tab, world, OPERATOR, "/operations/")

    expect(tab.get_by_role("heading", name="Did this write happen?")).to_have_count(12)
    tab.get_by_text("Stop…").click()
    expect(tab.get_by_label("What")).to_have_value("")


def test_the_canvas_follows_its_run_with_a_node_chosen_and_after_a_refused_form(world, tab):
    run = world.run(human("first"), human("second"))
    visit(tab, world, ADMIN, instance_path(run))
    tab.get_by_text("Set variables").click()
    tab.get_by_role("textbox", name="Variables").fill("{oops")
    press(tab, "Set")
    expect(tab.get_by_role("alert")).to_contain_text("not valid JSON")

    tab.locator("[data-node=second]").press("Enter")
    expect(tab.get_by_role("region", name="Inspector")).to_contain_text("belongs to second")
    world.api.post(f"/tasks/{run.tasks[0]['id']}/complete", {})

    expect(tab.locator(".node.here")).to_have_attribute("data-node", "second")
    expect(tab.locator("[data-node=second]")).to_be_focused()
    expect(tab.get_by_role("textbox", name="Variables")).to_have_value("{oops")


def test_an_erased_case_says_nothing_against_its_outcome(world, tab):
    shop = Example(world, "refunds")
    case = Case(world.api, world.api.post(f"{shop.path}/cases/{shop.type}?businessKey=ada", MUG)["caseId"])
    shop.work()
    world.api.post("/erasures", {"businessKey": "ada"})
    visit(tab, world, ADMIN, f"/cases/{case.id}/")

    goal = tab.get_by_role("region", name="Goal")
    expect(tab.get_by_text("Its data was erased")).to_be_visible()
    expect(goal).to_contain_text("Accepted as refunded")
    expect(goal).not_to_contain_text("False")


def test_costs_say_what_they_leave_out_and_passes_are_numbered(world, tab):
    world.model(kind="openai-compatible")
    world.setenv("RULITH_AGENT_ALLOWED_MODELS", "home-made")
    looping = agent(model="home-made", loop={"max_iterations": 3})
    check = human("check", outcomes={"fine": {"next": "done"}, "again": {"next": "agent"}})
    world.deploy(process(looping, check, key="child"))
    parent = world.run(node("call", "call-process", process="child", outputs={"answer": "answer"}))
    world.work()
    [child] = parent.children
    child.decide("again")
    world.work()

    visit(tab, world, ADMIN, instance_path(parent))
    expect(tab.locator("#state")).to_contain_text("and in the Runs that it started, Unknown + 2 unpriced calls")
    tab.goto(world.url + instance_path(child))
    expect(tab.get_by_role("heading", name="Turns and calls of pass 2, attempt 1")).to_be_visible()
    tab.goto(world.url + "/overview/")
    expect(tab.locator(".figures")).to_contain_text("Unknown")
    tab.get_by_role("link", name="2 live runs").click()
    expect(tab.locator("tbody tr")).to_have_count(2)
    expect(tab.get_by_text("without its children")).to_be_visible()
    exported = csv.DictReader(tab.request.get(world.url + "/runs/?format=csv").text().splitlines())
    assert {row["definition"]: row["cost_usd"] for row in exported} == {"child": "", "flow": "0"}


def test_two_tabs_stay_in_their_projects_and_a_removed_members_page_stops(world, tab):
    world.run(human(), name="of the default project")
    other = world.api.post("/projects", {"name": "Other"})["id"]
    clerks = {"group": "clerks", "roles": ["OPERATOR"]}
    world.api.put("/members", clerks)
    world.api.put(f"/projects/{other}/members", clerks)
    visit(tab, world, ("clerk", "clerks"), "/operations/")
    second = tab.context.new_page()
    second.add_init_script("console.error = () => {}")  # htmx logs the refusal that this test is about.
    second.goto(world.url + "/operations/")
    second.get_by_label("Project").click()
    press(second, "Other")
    expect(second.get_by_label("Project")).to_have_text("Other")

    for each, rows in ((tab, 1), (second, 0), (tab, 1), (second, 0)):
        with each.expect_navigation():
            each.get_by_role("link", name="Instances").click()
        each.reload()
        expect(each.locator("tbody tr")).to_have_count(rows)
    world.api.put(f"/projects/{other}/members", clerks | {"roles": []})

    expect(second.get_by_text("This page has stopped updating")).to_be_visible()
    expect(second.locator("tbody tr")).to_have_count(0)


def test_a_tasks_link_is_remembered_while_signing_in_and_a_foreign_one_is_not(world, tab):
    _, wanted = world.run(human()), task_path(world.run(human()))
    for asked, reached in ((wanted, wanted), ("/sign-in/?next=//elsewhere.invalid/", "/inbox/")):
        tab.context.clear_cookies()
        tab.goto(world.url + asked)
        tab.goto(world.url + link_for(*REVIEWER))
        assert tab.url == world.url + reached


def test_a_person_is_invited_given_a_role_and_found_in_the_audit_log_on_a_phone(world, tab):
    run = world.run(human())
    visit(tab, world, ADMIN, "/settings/members/")
    tab.get_by_label("Person", exact=True).fill("newcomer")
    press(tab, "Make a sign-in link")
    link = tab.locator("#issued").inner_text()
    tab.get_by_label("Reviewer:").check()
    press(tab, "Save")
    expect(tab.get_by_text("A Reviewer with no task group")).to_be_visible()
    tab.get_by_role("link", name="Edit").click()
    tab.get_by_label("Task groups").fill("finance, rulith-operater")
    press(tab, "Save")
    expect(tab.get_by_text("Did you mean 'rulith-operator'?")).to_be_visible()

    newcomer = tab.context.browser.new_page()
    newcomer.goto(link)
    press(newcomer, "Complete")
    expect(newcomer.get_by_text("You completed")).to_be_visible()
    newcomer.close()

    tab.get_by_text("Remove…").click()
    press(tab, "Remove")
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.goto(world.url + "/settings/audit/?action=Roles+revoked&about=newcomer")
    expect(tab.locator("tbody").get_by_text("newcomer")).to_be_visible()
    tab.goto(world.url + "/settings/audit/?action=decided&about=flow")
    expect(tab.get_by_role("link", name=f"flow {run.id[-8:]}")).to_be_visible()


def test_the_command_line_adds_a_person_without_a_group_and_warns_of_a_slip(world):
    assert "--new" in world.rulith("sign-in", "plain").stderr
    assert "/sign-in/" in world.rulith("sign-in", "plain", "--new").stdout
    assert "Did you mean 'rulith-worker'?" in world.rulith("token", "create", "w", "--group", "rulith-wroker").stderr
