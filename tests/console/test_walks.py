"""Whole journeys in Chromium, and every page under axe."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.console.scenes import crowded, instance_path
from tests.console.test_browser import follow, press
from tests.console.test_pages import SECTIONS
from tests.console.visitor import ADMIN, REVIEWER, link_for
from tests.support import vendors
from tests.support.cases import Example
from tests.support.documents import agent, human, process, task


def test_deploy_and_start_watch_the_agent_and_inspect_it(world, tab):
    replies = iter([vendors.fault("overloaded"), vendors.say("Not JSON."), vendors.say('{"_confidence": 91}')])
    world.model(
        lambda asked: next(replies) if asked.model != "gpt-6.1-terra" else vendors.fault("overloaded"),
        "openai-compatible",
    )
    source = process(agent(fallback_models=["gemini-3.6-flash"], confidence_threshold=70), human())
    tab.goto(world.url + link_for(*ADMIN))
    follow(tab, "Designer")
    follow(tab, "New process")
    expect(tab.locator(".ace_editor")).to_be_visible()
    tab.evaluate("text => ace.edit('editor').setValue(text)", source)

    press(tab, "Deploy & Start")
    expect(tab.locator(".node.here")).to_have_attribute("data-node", "agent")
    expect(tab.get_by_text("Waiting for a worker")).to_be_visible()
    world.work()
    world.advance(5)
    world.work()

    expect(tab.locator(".node.here")).to_have_attribute("data-node", "review")
    expect(tab.locator(".flow.taken")).to_have_count(2)
    shown = tab.get_by_role("region", name="Inspector").inner_text()
    for words in [
        "gemini-3.6-flash",
        "As a fallback for\ngpt-6.1-terra",
        "Provider\nOpenAI-compatible",
        "Latency",
        "100 in, 20 out",
        "91 against a threshold of 70",
    ]:
        assert words in shown
    tab.locator("[data-node=review]").click()
    expect(tab.get_by_role("region", name="Inspector")).to_contain_text("a task for finance")
    assert tab.url.endswith("?node=review")
    follow(tab, "Operations")
    expect(tab.get_by_role("row", name="abada:agent")).to_contain_text("Online")


def test_a_failed_job_opens_its_details_and_a_refresh_disturbs_nothing(world, tab):
    run = world.run(*(task(f"step{at}") for at in range(12)))
    world.claim(worker_id="w-7").fail(error_message="Boom", error_details="Traceback: line 9", retries=1)
    tab.context.grant_permissions(["clipboard-read", "clipboard-write"])
    tab.goto(world.url + link_for(*ADMIN))
    tab.goto(world.url + instance_path(run))
    press(tab, "Job failed on attempt 1.")
    tab.get_by_role("dialog").get_by_role("button", name="Copy details").click()
    copied = tab.evaluate("navigator.clipboard.readText()")
    assert all(words in copied for words in ["Attempt:    1", "w-7", "Job status: OPEN", "Traceback: line 9"]), copied
    tab.keyboard.press("Escape")

    press(tab, "Zoom in")
    tab.locator(".viewport").evaluate("viewport => viewport.scrollTo(300, 0)")
    tab.locator("#state dd").first.select_text()
    view = """() => [
        document.querySelector('.viewport').scrollLeft,
        document.querySelector('.graph').getBoundingClientRect().width,
        String(getSelection())]"""
    before = tab.evaluate(view)
    world.claim().complete()

    expect(tab.locator(".node.here")).to_have_attribute("data-node", "step1")
    assert (tab.evaluate(view), before[0], "version 1" in before[2]) == (before, 300, True)


def test_a_case_is_opened_approved_by_keyboard_and_explained(world, tab):
    shop = Example(world, "refunds")
    tab.goto(world.url + link_for(*ADMIN))
    follow(tab, "Agents")
    follow(tab, "refund-clerk")
    tab.get_by_label("order", exact=True).fill("B-2")
    tab.get_by_label("message").fill("The lamp is cracked.")
    press(tab, "Open")
    expect(tab.get_by_role("region", name="Goal")).to_contain_text('payout(order: "B-2"): call read_payouts')
    shop.work()
    world.run(human(description="Another task"))

    inbox = tab.context.browser.new_page()
    inbox.goto(world.url + link_for(*REVIEWER))
    for key, heading in [("j", "Another task"), ("k", "Refund 149.00 EUR for order B-2")]:
        inbox.keyboard.press(key)
        expect(inbox.get_by_role("heading", name=heading, exact=True)).to_be_visible()
        inbox.wait_for_load_state()
    shown = inbox.get_by_role("region", name="Task", exact=True).inner_text()
    assert all(
        words in shown
        for words in ["149.00", "Finance approves once", "Delivered", 'confirms it:\n\nbroken(item: "lamp"']
    ), shown
    inbox.keyboard.press("a")
    inbox.keyboard.press("Enter")
    expect(inbox.get_by_role("heading", name="Another task")).to_be_visible()
    inbox.close()
    shop.work()

    expect(tab.get_by_role("region", name="Goal")).to_contain_text("Accepted as refunded")
    expect(tab.get_by_role("table", name="Order", exact=True)).to_contain_text("B-2")
    follow(tab, "Proof of this loss")
    expect(tab.get_by_role("main")).to_contain_text("only the agent's claim")
    assert shop.amounts == ["149.00"]


@pytest.mark.parametrize("every", [4, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.thorough
def test_pages_are_accessible_fit_a_phone_and_keep_markup_as_text(world, tab, every):
    paths, axe, faults = [*crowded(world), *SECTIONS], Axe(), []
    tab.goto(world.url + link_for(*ADMIN))
    for path in paths[::every]:
        tab.goto(world.url + path)
        # The second pass can differ only in colour and in what scrolls.
        for scheme, width, options in [
            ("light", 1280, {}),
            ("dark", 390, {"runOnly": ["color-contrast", "scrollable-region-focusable"]}),
        ]:
            tab.emulate_media(color_scheme=scheme)
            tab.set_viewport_size({"width": width, "height": 800})
            found = axe.run(tab, options={"resultTypes": ["violations"], **options}).response["violations"]
            faults += [
                (path, scheme, each["id"], each["nodes"][0]["html"][:150])
                for each in found
                if each["impact"] in ("serious", "critical")
            ]
        if tab.evaluate("document.documentElement.scrollWidth > 390 || document.querySelector('main img')"):
            faults.append((path, "too wide, or markup ran"))
    assert faults == []
