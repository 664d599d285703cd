"""What holds for every page: permissions, the content policy, error pages, and text staying text."""

import re
from uuid import uuid4

from django.test import Client

from console import shell
from tests.console.scenes import MARKUP, instance_path, task_path
from tests.console.visitor import ADMIN, Visitor, link_for
from tests.support import documents

OPERATING = ["/overview/", "/instances/", "/cases/", "/sessions/", "/operations/"]
OPERATING += ["/processes/", "/agents/", "/capabilities/", "/tool-servers/", "/forms/"]
SETTINGS = ["/settings/providers/", "/settings/prices/", "/settings/credentials/", "/settings/governance/"]
SETTINGS += ["/settings/members/", "/settings/tokens/", "/settings/audit/"]
SECTIONS = ["/inbox/", *OPERATING, "/designer/", "/insight/", *SETTINGS]


def navigation(page):
    return re.findall(r'<a href="([^"]+)"', re.search(r'<nav id="navigation".*?</nav>', page.html, re.DOTALL)[0])


def test_each_person_is_offered_exactly_the_sections_that_open_for_them(admin, reviewer, operator):
    for visitor, own in [
        (admin, [*SECTIONS, "/admin/"]),
        (reviewer, ["/inbox/"]),
        (operator, [*OPERATING, "/insight/"]),
    ]:
        home = visitor.get("/")
        assert (home.path, navigation(home)) == (own[0], own)
        assert {path: visitor.get(path).status for path in SECTIONS} == {
            path: 200 if path in own else 403 for path in SECTIONS
        }


def test_someone_with_no_permission_is_told_so_and_can_sign_out(world):
    page = Visitor("guest", "finance").get("/")
    assert (page.status, "no role in any project" in page, "Sign out" in page) == (403, True, True)


def test_deeper_pages_and_their_forms_are_guarded_too(world, reviewer, operator):
    run, stranger = world.run(documents.human()), Visitor()
    forms = {
        instance_path(run): "cancel",
        "/processes/flow/": "start",
        "/settings/providers/": "set_default",
        "/settings/providers/add/": "save",
        "/settings/providers/openai/edit/": "save",
        "/settings/prices/": "add",
        "/settings/credentials/": "save",
    }
    for path, do in forms.items():
        assert (reviewer.get(path).status, reviewer.post(path, do).status) == (403, 403)
        if path != instance_path(run):
            assert operator.post(path, do).status == 403
    for path in [*SECTIONS, *forms, task_path(run)]:
        assert stranger.get(path).path == "/sign-in/"
    assert stranger.post(task_path(run), "finish").path == "/sign-in/"
    assert operator.post(task_path(run), "finish").status == 403
    assert [instance["status"] for instance in world.api.get("/instances")] == ["RUNNING"]


def test_pages_carry_a_strict_policy_and_the_api_docs_do_not(admin):
    for page in [*map(admin.get, [*SECTIONS, "/nowhere"]), Visitor().get("/sign-in/")]:
        assert "default-src 'none'; script-src 'self'; style-src 'self'" in page.headers["Content-Security-Policy"]
        assert not re.search(r"<style|\sstyle=|\son\w+=|<script(?![^>]*src=)", page.html)
    docs = admin.get("/api/docs")
    assert (docs.status, "Content-Security-Policy" in docs.headers) == (200, False)


def test_what_does_not_exist_gets_a_page_that_says_so(world, admin):
    run = world.run(documents.human())
    missing = ["/nowhere", f"/inbox/{uuid4()}/", f"/instances/{uuid4()}/", f"{instance_path(run)}calls/{uuid4()}/"]
    for path in [*missing, "/processes/flaw/", "/processes/flow/?version=9", "/settings/providers/none/edit/"]:
        page = admin.get(path)
        assert (page.status, "Not found" in page) == (404, True)
    assert "no such action" in admin.post(instance_path(run), "explode")
    assert admin.get("/instances/?status=odd&page=x").status == 200


def test_a_crash_gets_a_page_that_needs_no_database(world, monkeypatch):
    client = Client(raise_request_exception=False)
    client.get(link_for(*ADMIN))
    monkeypatch.setattr(shell, "context", None)
    response = client.get("/inbox/")
    assert (response.status_code, b"Something went wrong" in response.content) == (500, True)


def test_a_refresh_neither_follows_a_sign_out_nor_uses_up_a_confirmation(world, admin):
    run, refresh = world.run(documents.human()), {"headers": {"HX-Request": "true"}}
    assert Visitor().get("/inbox/", **refresh).status == 401

    admin.client.post(instance_path(run), {"do": "suspend"})
    assert "Nothing new starts" not in admin.get("/inbox/", **refresh)
    assert "Nothing new starts" in admin.get(instance_path(run))


def test_hostile_text_stays_text_on_every_page(world, admin):
    hostile = f'{MARKUP} `"\x00\ud800'
    declared = [{"name": "note", "type": "string", "description": MARKUP}]
    nodes = documents.task(description=MARKUP), documents.human(description=MARKUP)
    world.deploy(documents.process(*nodes, name=MARKUP, description=MARKUP, variables=declared))
    world.deploy(documents.tool_server("https://shop.test/mcp", description=MARKUP))
    waiting = world.start(note=hostile)
    world.claim(worker_id=MARKUP).complete(**{hostile: {hostile: [hostile]}, "items": 1})
    failed = world.start()
    world.claim(worker_id=MARKUP).fail(error_message=hostile, error_details=hostile, retries=0)
    cancelled = world.start()
    world.api.delete(cancelled.path, {"reason": hostile})

    for path in [
        "/inbox/",
        "/instances/",
        "/operations/",
        "/processes/",
        "/tool-servers/",
        "/processes/flow/",
        *map(instance_path, [waiting, failed, cancelled]),
    ]:
        page = admin.get(path)
        assert (page.status, "<img src=x" in page.html, "&lt;img src=x" in page.html) == (200, False, True), path
        assert "\x00" not in page.html
