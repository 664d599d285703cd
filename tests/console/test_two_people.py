"""Pages in Chromium, while somebody else changes what they show."""

import pytest
from playwright.sync_api import expect

from tests.console.scenes import MARKUP, instance_path, task_path
from tests.console.visitor import ADMIN, OPERATOR, REVIEWER, link_for
from tests.support import documents
from tests.support.cases import LAMP, Example
from tests.support.documents import SHOP_REFS, agent, human
from tests.support.gateway import LARGE, Gateway
from tests.support.vendors import call, say, turns

pytestmark = pytest.mark.thorough


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).click()


def visit(tab, world, who, path):
    tab.goto(world.url + link_for(*who))
    tab.goto(world.url + path)


def unknown_outcomes(world, count, **options):
    world.model(turns(call(("shop__notify", {"order_id": "A-17", "card": "4111-1111"})), say("Done.")))
    shop = world.shop()
    world.deploy(documents.process(agent(tools=SHOP_REFS), **options))
    runs = []
    for _ in range(count):
        shop.drop_next("notify")
        runs.append(world.api.start(card="4111-1111"))
        world.work()
    return runs


def test_a_card_that_a_colleague_answers_stays_under_the_pointer_and_cannot_be_pressed(world, tab):
    first, *others = unknown_outcomes(world, 3)
    visit(tab, world, OPERATOR, "/operations/")
    button = tab.get_by_role("button", name="No, it did not happen").first
    button.hover()
    place = button.bounding_box()

    first.retry(toolOutcome="PERFORMED")
    world.api.post("/stops", {"kind": "project", "reason": "This adds a panel above."})

    expect(tab.locator("[data-gone]")).to_have_count(1)
    assert button.bounding_box() == place
    tab.mouse.down()
    tab.mouse.up()
    expect(button).to_be_disabled()
    assert [len(run.incidents) for run in others] == [1, 1]


def test_a_sensitive_value_of_an_unknown_write_is_for_evidence_readers(world, admin, operator):
    [run] = unknown_outcomes(world, 1, variables=[{"name": "card", "type": "string", "sensitive": True}])

    for path in ("/operations/", instance_path(run)):
        assert ["4111-1111" in each.get(path) for each in (admin, operator)] == [True, False]
        assert "A-17" in operator.get(path)


def test_an_opened_outcome_follows_the_case_and_its_approval_reads_as_a_sentence(world, tab, reviewer):
    shop = Example(world, "refunds")
    case = shop.open(LAMP)
    shop.work()
    card = reviewer.get(task_path(case))
    assert card.text.count("Refund 149.00 EUR for order B-2") == 2
    assert all(words in card for words in ("What read_order showed", "Name Price Qty B-2 lamp 149.00")), card
    visit(tab, world, ADMIN, f"/cases/{case.id}/")
    expect(tab.locator("#state")).to_contain_text("Finance approves once an order's refunds")
    outcome = tab.locator("details[data-name=refunded]")
    outcome.locator("summary").first.click()

    case.decide()
    shop.work()

    expect(outcome.locator("summary").first).to_contain_text("True")
    expect(outcome).to_have_attribute("open", "")


def test_a_models_text_in_a_title_stays_text_and_cannot_pass_for_the_owners(world, reviewer):
    gateway = Gateway(world)
    titled = {"policy": "write", "idempotency": "none", "title": "Refund {amount} EUR for {order_id}, {why}"}
    gateway.deploy(LARGE, tools={"refund": titled})
    gateway.caller().call("refund", hold=0, order_id=MARKUP, amount=150)

    page = reviewer.get("/inbox/")

    assert (f'Refund 150 EUR for "{MARKUP}", (no why)' in page, MARKUP in page.html) == (True, False)


@pytest.fixture
def counted(world):
    world.form({"id": "amount", "type": "number", "label": "Amount"})
    return world.run(
        human(
            formKey="details",
            requireDoubleSignOff=True,
            outcomes={"accept": {"next": "done"}, "decline": {"next": "done"}},
        )
    )


def test_claiming_keeps_what_was_typed_and_so_does_a_colleagues_claim(world, tab, counted):
    visit(tab, world, REVIEWER, task_path(counted))
    tab.get_by_label("Amount").fill("12.50")
    colleague, id = world.client("colleague", "rulith-task-user", "finance"), counted.tasks[0]["id"]
    colleague.post(f"/tasks/claim?taskId={id}")
    press(tab, "Accept")
    expect(tab.get_by_label("Amount")).to_have_value("12.50")
    colleague.post(f"/tasks/unclaim?taskId={id}")

    tab.goto(tab.url)
    tab.get_by_label("Amount").fill("13.50")
    press(tab, "Claim")
    press(tab, "Accept")

    expect(tab.get_by_text("You signed")).to_be_visible()
    assert str(counted.tasks[0]["answers"][0]["variables"]["amount"]) == "13.50"


def test_every_answer_is_kept_and_one_that_replaces_another_says_so(world, admin, counted):
    path, id = task_path(counted), counted.tasks[0]["id"]
    for name, amount in (("first", 100), ("second", 1000), ("third", 1000)):
        said = {"outcome": "accept", "comment": f"Says the {name}.", "variables": {"amount": amount}}
        world.client(name, "rulith-task-user", "finance").post(f"/tasks/{id}/decision", said)

    answers = world.api.get(f"/tasks/{id}")["answers"]
    assert [(each["by"], each["variables"]["amount"], each["replaces"]) for each in answers] == [
        ("first", 100, []),
        ("second", 1000, ["first"]),
        ("third", 1000, []),
    ]
    for page in (admin.get(path), admin.get(instance_path(counted))):
        assert all(words in page for words in ("Says the first.", "Says the third.", "replaces the answer of first"))


def test_a_claim_lapses_with_its_holders_role_and_an_operator_can_release_one(world, operator):
    run, holder = world.run(human()), world.client("holder")
    world.api.put("/members", {"person": "holder", "roles": ["REVIEWER"], "taskGroups": ["finance"]})
    id = run.tasks[0]["id"]
    holder.post(f"/tasks/claim?taskId={id}")
    assert "Release the claim" in operator.get(instance_path(run))
    operator.post(instance_path(run), "release", task=id)
    assert run.tasks[0]["assignee"] is None

    holder.post(f"/tasks/claim?taskId={id}")
    world.api.put("/members", {"person": "holder", "roles": []})
    world.api.post(f"/tasks/{id}/complete", {})

    assert run.status == "COMPLETED"


def test_saving_the_policy_undoes_nothing_that_a_colleague_has_saved(world, tab):
    visit(tab, world, ADMIN, "/settings/governance/")
    world.api.patch("/policy", {"dailyUsd": 5})
    tab.get_by_label("Remind of open tasks").fill("3600")
    press(tab, "Save the policy")
    expect(tab.get_by_label("Model spend per day")).to_have_value("5")

    world.api.patch("/policy", {"dailyUsd": 7})
    tab.get_by_label("Model spend per day").fill("9")
    press(tab, "Save the policy")
    expect(tab.get_by_role("alert")).to_contain_text("to 7 meanwhile")
    press(tab, "Save the policy")

    expect(tab.get_by_text("The policy is saved.")).to_be_visible()
    assert [world.api.get("/policy")[name] for name in ("dailyUsd", "remindEverySeconds")] == [9, 3600]


def test_new_roles_keep_a_members_task_groups_and_edit_can_clear_them(world, tab):
    world.api.put("/members", {"group": "clerks", "roles": ["REVIEWER"], "taskGroups": ["finance"]})
    visit(tab, world, ADMIN, "/settings/members/")
    tab.get_by_label("Who").select_option("group")
    tab.get_by_label("Name", exact=True).fill("clerks")
    tab.get_by_label("Maintainer:").check()
    press(tab, "Save")
    expect(tab.get_by_role("row", name="clerks")).to_contain_text("finance")

    tab.get_by_role("link", name="Edit").click()
    tab.get_by_label("Task groups").fill("")
    press(tab, "Save")

    expect(tab.get_by_role("row", name="clerks")).not_to_contain_text("finance")


def test_reloading_after_a_new_token_makes_no_second_one(world, tab, admin):
    visit(tab, world, ADMIN, "/settings/tokens/")
    tab.get_by_label("Name").fill("script")
    press(tab, "Create")
    expect(tab.locator("#issued")).to_be_visible()

    tab.reload()

    expect(tab.locator("#issued")).to_have_count(0)
    for _ in range(2):  # Without scripts, a reload posts the same bytes.
        again = admin.post("/settings/tokens/", "create", name="plain", days=1, csrfmiddlewaretoken="as rendered")

    assert "That was done already" in again
    assert [each["name"] for each in world.api.get("/tokens")] == ["owner", "plain", "script"]


def test_a_status_that_is_misspelt_matches_nothing_and_all_kinds_of_run_are_searched_at_once(world, admin):
    running, suspended = world.run(human()), world.run(human())
    suspended.suspend()
    case = Example(world, "refunds").open()

    assert [each.id in admin.get("/instances/?status=running").html for each in (running, suspended)] == [True, False]
    assert "Status: active" in admin.get("/instances/?status=running")
    misspelt = admin.get("/instances/?status=runing")
    assert ("There is no status 'runing'" in misspelt, "Cancel them" in misspelt) == (True, False)
    assert "/runs/?status=live" in admin.get("/overview/").html
    assert all(each.id in admin.get("/runs/?status=live").html for each in (running, suspended, case))
