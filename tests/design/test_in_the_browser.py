"""Building in Chromium, with the canvas and the forms."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from tests.console.visitor import ADMIN, Visitor, link_for
from tests.design.editor import edit
from tests.support.cases import MUG, Example
from tests.support.documents import human, process, task
from tests.support.world import Instance

pytestmark = pytest.mark.thorough


class Designer:
    def __init__(self, world, tab, address="/designer/new/"):
        self.world, self.tab = world, tab
        self.form = tab.get_by_role("form", name="Settings")
        self.problems = tab.get_by_role("region", name="Problems")
        tab.goto(world.url + link_for(*ADMIN))
        tab.goto(world.url + address)

    def press(self, name):
        self.tab.get_by_role("button", name=name, exact=True).click()

    def shows(self, subject):
        expect(self.form.get_by_role("heading")).to_contain_text(subject)

    def add(self, kind, expected_id):
        self.press(kind)
        self.shows(f"{kind} {expected_id}")

    def drawn(self, name):
        return self.tab.locator(f'[data-node="{name}"]')

    def choose(self, name):
        self.drawn(name).click()
        self.shows(name.partition("/")[0].rpartition(":")[2])

    def field(self, label, row=None):
        within = self.form.get_by_role("group", name=row, exact=True) if row else self.form
        return within.get_by_label(label, exact=True)

    def declare(self, number, name, kind):
        self.press("Add variable")
        self.field("Name", f"Variable {number}").fill(name)
        self.field("Type", f"Variable {number}").select_option(kind)

    def branch(self, number, variable, comparison, value):
        self.field("If", f"Branch {number}").fill(variable)
        self.field("Comparison", f"Branch {number}").select_option(label=comparison)
        self.field("Value", f"Branch {number}").fill(value)

    def has_flow(self, flow, count=1):
        expect(self.tab.locator(f'[data-flow="{flow}"]')).to_have_count(count)

    def deploy_and_start(self, **variables):
        expect(self.problems).to_contain_text("No problems.")
        for name, value in variables.items():
            self.tab.get_by_role("region", name="Variables for Deploy").get_by_label(name).fill(value)
        self.press("Deploy & Start")
        expect(self.tab.get_by_text("Deployed version 1, and started it.")).to_be_visible()
        return Instance(self.world.api, self.tab.url.split("/")[-2])


def test_a_process_that_reviews_only_large_claims(world, tab):
    designer = Designer(world, tab)
    designer.field("Name").fill("Expense claims")
    designer.field("Key").fill("claims")
    designer.declare(1, "amount", "number")
    designer.add("Condition", "choose")
    designer.branch(1, "amount", "is more than", "100")
    designer.add("Human task", "review")
    designer.field("Description").fill("Finance looks at the claim and its receipts")
    designer.press("Add outcome")
    designer.field("Name", "Outcome 1").fill("pay")
    designer.choose("review/outcomes/pay/next")
    designer.add("Worker job", "work")
    designer.choose("choose/rules/1/else")
    designer.press("Join to…")
    expect(tab.get_by_text("Choose the node that it should lead to.")).to_be_visible()
    designer.drawn("work").click()
    designer.has_flow("choose work")
    assert Axe().run(tab).response["violations"] == []

    large, small = designer.deploy_and_start(amount="100.01"), world.start("claims", amount=100)

    assert (large.at, small.at) == ("review", "work")
    large.decide("pay")
    for _ in range(2):
        world.claim().complete()
    assert (large.path_taken, large.status) == (["choose", "review", "work", "done"], "COMPLETED")


def test_a_process_with_three_branches_built_with_second_thoughts(world, tab):
    world.model()
    designer = Designer(world, tab)
    designer.declare(1, "topic", "string")
    designer.add("Condition", "choose")
    designer.branch(1, "topic", "is", "billing")
    designer.press("Add branch")
    designer.branch(2, "topic", "is", "outage")
    designer.add("Agent", "think")
    designer.field("Prompt").fill("Answer about ${topic}.")
    designer.choose("choose/rules/1/then")
    designer.add("Human task", "review")
    designer.add("Timer", "wait")
    designer.add("Parallel", "fork")
    expect(designer.drawn("fork")).to_be_in_viewport(ratio=1)

    designer.press("Undo")
    expect(designer.drawn("fork")).to_have_count(0)
    designer.choose("wait")
    designer.press("Delete")
    designer.has_flow("review done")
    designer.press("Undo")
    designer.has_flow("review wait")
    designer.press("Redo")
    designer.has_flow("review done")
    designer.choose("think")
    designer.drawn("think").locator(".port").drag_to(designer.drawn("review"))
    designer.has_flow("think review")

    billing = designer.deploy_and_start(topic="billing")
    outage, other = (world.start("new_process", topic=topic) for topic in ("outage", "17"))

    world.work()
    assert (billing.path_taken, billing.variables["think_answer"]) == (["choose", "think", "review"], "Done.")
    assert (outage.path_taken, other.path_taken) == (["choose", "review"], ["choose", "done"])


def test_a_lowered_threshold_holds_the_next_case(world, tab):
    shop = Example(world, "refunds")
    designer = Designer(world, tab, "/designer/new/?kind=capability&key=refunds@1")
    expect(tab.get_by_role("checkbox", name="Agent refund-clerk")).to_be_checked()
    designer.choose("clause:large-refund")
    designer.field("Repaid amount + refund amount is at most").fill("10")
    designer.press("Deploy")  # At once, while the number is only in the form.
    expect(tab.get_by_text("Updated agent refund-clerk, now version 2.")).to_be_visible()

    case = shop.open(MUG)
    shop.work()
    assert (shop.amounts, len(case.tasks)) == ([], 1)


def test_typing_outlasts_a_refusal_going_back_and_an_expired_sign_in(world, tab):
    world.deploy(process(human(), task()))
    designer = Designer(world, tab, "/designer/new/?kind=process&key=flow")
    designer.choose("review")
    designer.field("Id").fill("work")
    designer.drawn("work").click()
    expect(tab.get_by_text("Correct the marked field first")).to_be_visible()
    expect(designer.form).to_contain_text("The id 'work' is in use.")
    designer.press("Undo")
    expect(designer.field("Id")).to_have_value("review")

    designer.form.get_by_text("More fields").click()
    designer.field("Escalate to").fill("leg")
    expect(designer.problems).to_contain_text("Nothing says when to escalate.")
    tab.keyboard.type("al")  # The answer has left the caret where it was.
    designer.choose("work")
    with tab.expect_navigation():
        designer.press("Deploy")
    expect(tab.get_by_role("alert").first).to_contain_text("Nothing says when to escalate.")
    tab.get_by_role("link", name="Inbox").click()
    tab.go_back()
    designer.choose("review")
    expect(designer.field("Escalate to")).to_have_value("legal")

    Session.objects.all().delete()
    designer.field("Description").fill("Typed after the sign-in ended")
    expect(tab.get_by_text("Your sign-in has expired.")).to_be_visible()
    tab.on("dialog", lambda dialog: dialog.accept())
    designer = Designer(world, tab, tab.url.removeprefix(world.url))
    expect(designer.field("Description")).to_have_value("Typed after the sign-in ended")
    [draft] = world.api.get("/drafts")
    assert "Typed after the sign-in ended" in world.api.get(f"/drafts/{draft['id']}")["source"]


def test_discarding_after_a_clash_discards_only_one_s_own_text(world, tab):
    designer = Designer(world, tab)
    designer.field("Name").fill("Shared")
    expect(tab.get_by_text("Draft saved")).to_be_visible()
    colleague, shared = Visitor("colleague", "rulith-deployer"), tab.url.removeprefix(world.url)
    edit(colleague, process(key="theirs"), path=shared, unsaved="", revision=1)

    designer.field("Name").fill("Mine")
    expect(tab.get_by_text("colleague has changed that draft")).to_be_visible()
    tab.get_by_text("Discard", exact=True).click()
    designer.press("Discard the draft")
    expect(tab.get_by_text("The draft is discarded.")).to_be_visible()
    assert {each["title"]: each["state"] for each in world.api.get("/drafts")} == {
        "theirs": "DRAFT",
        "mine": "REJECTED",
    }


def test_the_text_is_checked_as_it_is_typed_and_all_of_it_shows_in_the_dark(world, tab):
    tab.emulate_media(color_scheme="dark")
    designer = Designer(world, tab)
    tab.locator("#editor").click()
    tab.keyboard.press("Control+End")
    tab.keyboard.type("oops")
    expect(tab.locator(".ace_gutter-cell.ace_error")).to_have_count(1)
    for _ in "oops":
        tab.keyboard.press("Backspace")
    expect(designer.problems).to_contain_text("No problems.")

    expect(tab.locator(".ace_line .ace_keyword").first).to_have_text(":")
    colours = tab.locator(".ace_line span").evaluate_all("all => all.map(each => getComputedStyle(each).color)")
    channels = [map(int, re.findall(r"\d+", colour)[:3]) for colour in colours]
    assert min(0.21 * red + 0.72 * green + 0.07 * blue for red, green, blue in channels) > 140  # Of 255.
