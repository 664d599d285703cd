"""Nothing typed is lost, and nothing happens twice: every form, and a Task's form in particular. In Chromium."""

import pytest
from django.conf import settings
from playwright.sync_api import expect

from engine.access.models import AuditEntry
from tests.console.scenes import crowded, task_path
from tests.console.test_pages import SECTIONS
from tests.console.test_two_people import press, visit
from tests.console.visitor import ADMIN, REVIEWER, link_for
from tests.support.documents import human

pytestmark = pytest.mark.thorough

FORMS = "main form[method=post]:not([data-saves-itself])"
TEXTS = """form => [...form.elements].filter(each => !each.readOnly
    && each.matches("textarea, input:is([type=text], [type=url], [type=number], :not([type]))"))"""
TYPE = f"""(form, text) => ({TEXTS})(form).map(each => {{
    each.value = text; each.dispatchEvent(new Event("input", {{bubbles: true}})); return each.name }})"""
READ = f"form => ({TEXTS})(form).map(each => each.value)"
# The Console refuses any form that holds a NUL.
SEND_REFUSED = """form => {
    form.append(Object.assign(document.createElement("input"), {type: "hidden", name: "nul", value: "\\0"}));
    form.noValidate = true;
    form.requestSubmit([...form.elements].find(each => each.name === "do" && each.type === "submit")) }"""


def test_every_form_keeps_its_text_through_a_refusal_a_reload_back_and_a_new_sign_in(world, tab):
    pages, walked, posts = [*crowded(world), *SECTIONS, "/settings/providers/add/"], set(), []
    tab.goto(world.url + link_for(*ADMIN))
    tab.on("request", lambda request: request.method == "POST" and request.is_navigation_request() and posts.append(1))
    acts = AuditEntry.objects.exclude(action__startswith="SIGN")
    before = acts.count()

    for path in pages:
        tab.goto(world.url + path)
        for form in tab.locator(FORMS).all():
            action = form.evaluate("form => form.querySelector('[name=do]')?.value")
            kind = (action, *form.evaluate(f"form => ({TEXTS})(form).map(each => each.name)"))
            if kind in walked or not kind[1:]:
                continue
            walked.add(kind)
            typed = ["1717"] * len(form.evaluate(TYPE, "1717"))

            with tab.expect_navigation():
                form.evaluate(SEND_REFUSED)
            expect(tab.get_by_role("alert").filter(has_text="NUL")).to_be_visible()
            assert form.evaluate(READ) == typed, ("refusal", kind)
            tab.reload()
            assert form.evaluate(READ) == typed, ("reload", kind)
            tab.goto(world.url + "/overview/")
            tab.go_back()
            assert form.evaluate(READ) == typed, ("back", kind)
            tab.context.clear_cookies(name=settings.SESSION_COOKIE_NAME)
            with tab.expect_navigation():
                form.evaluate(SEND_REFUSED)
            tab.goto(world.url + link_for(*ADMIN))
            assert form.evaluate(READ) == typed, ("sign-in", kind)

    actions = {action for action, *_ in walked}
    assert actions >= {"finish", "cancel", "answer", "set_variables", "stop", "grant", "create", "set_policy", "save"}
    assert (len(posts), acts.count()) == (2 * len(walked), before)


def test_what_was_saved_or_discarded_does_not_come_back(world, tab):
    visit(tab, world, ADMIN, "/settings/members/")
    tab.get_by_label("Project name").fill("Second")
    tab.get_by_label("Name", exact=True).fill("owner")
    tab.get_by_label("Owner:").check()
    press(tab, "Save")
    expect(tab.get_by_text("The roles of owner are saved")).to_be_visible()

    expect(tab.get_by_label("Name", exact=True)).to_have_value("")
    expect(tab.get_by_label("Project name")).to_have_value("Second")
    press(tab, "Discard it")
    expect(tab.get_by_label("Project name")).to_have_value("")


def test_an_untouched_form_changes_nothing_and_its_faults_say_what_to_write(world, tab):
    world.form(
        {"id": "tier", "type": "select", "options": ["gold"]},
        {"id": "at", "type": "datetime"},
        {"id": "amount", "type": "number", "label": "Amount"},
        {"id": "code", "type": "string", "label": "Code", "pattern": "[A-Z]{2}-[0-9]+", "placeholder": "AB-12"},
    )
    held = {"tier": "legacy", "at": "2027-01-31T09:00:00.250+01:00"}
    run = world.run(human(formKey="details"), **held)
    visit(tab, world, REVIEWER, task_path(run))
    tab.get_by_label("Amount").fill("12,50")
    tab.get_by_label("Code").fill("x")
    press(tab, "Complete")
    expect(tab.get_by_text("such as 1250 or 12.50")).to_be_visible()
    tab.get_by_label("Amount").fill("12.50")
    press(tab, "Complete")
    expect(tab.get_by_text("Write it like “AB-12”")).to_be_visible()
    assert "[A-Z]" not in tab.content()

    tab.get_by_label("Code").fill("")
    press(tab, "Complete")

    expect(tab.get_by_text("You completed")).to_be_visible()
    assert {name: run.variables[name] for name in held} == held


def test_a_large_file_is_refused_in_words_and_a_wrong_one_can_be_taken_back(world, tab, reviewer, tmp_path):
    world.form({"id": "scan", "type": "file", "label": "Scan"}, {"id": "n", "type": "number", "label": "Number"})
    run, large = world.run(human(formKey="details")), tmp_path / "large.pdf"
    with large.open("wb") as file:
        file.truncate(55_000_000)
    visit(tab, world, REVIEWER, task_path(run))
    tab.get_by_label("Scan").set_input_files(large)
    expect(tab.get_by_role("alert")).to_contain_text("large.pdf has 55 MB, and the limit is")
    unscripted = {"Accept": "text/html", "Content-Length": "70000000"}
    assert b"<h1>Nothing was saved" in reviewer.client.post(task_path(run), headers=unscripted).content

    tab.get_by_label("Number").fill("x")
    for _ in range(2):
        tab.get_by_label("Scan").set_input_files({"name": "wrong.txt", "mimeType": "text/plain", "buffer": b"Wrong."})
        with tab.expect_navigation():
            press(tab, "Complete")
    tab.reload()
    assert len(run.events("FILE_UPLOADED")) == 1
    tab.get_by_label("No file").check()
    tab.get_by_label("Number").fill("1")
    press(tab, "Complete")

    expect(tab.get_by_text("You completed")).to_be_visible()
    assert run.variables == {"n": 1}


@pytest.mark.parametrize(("outcome", "missing"), [("accept", 2), ("decline", 1), ("later", 0)])
def test_an_outcome_says_which_required_fields_it_needs(world, tab, outcome, missing):
    world.form({"id": "scan", "type": "file", "required": True}, {"id": "why", "type": "string", "required": True})
    done = {"next": "done"}
    run = world.run(
        human(formKey="details", outcomes={"accept": done, "decline": done, "later": done | {"form": "optional"}})
    )
    visit(tab, world, REVIEWER, task_path(run))

    with tab.expect_navigation():
        press(tab, outcome.capitalize())

    assert (tab.locator("p.fault").count(), len(run.tasks)) == (missing, min(missing, 1))
