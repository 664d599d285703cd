from django.test import Client

from tests.console.visitor import ADMIN, Visitor, link_for


def test_a_link_signs_in_once_and_lands_on_the_inbox(world):
    link, first, second = link_for(*ADMIN), Visitor(), Visitor()

    assert first.get(link).path == "/inbox/"

    refused = second.get(link)
    assert (refused.status, "already been used" in refused) == (410, True)
    assert second.get("/").path == "/sign-in/"
    assert first.get(link).path == "/inbox/"


def test_looking_at_a_link_does_not_use_it_up(world):
    link, visitor = link_for(*ADMIN), Visitor()
    visitor.client.head(link)
    assert "rulith sign-in" in visitor.get("/inbox/")
    assert visitor.get(link).path == "/inbox/"


def test_an_old_link_and_an_api_token_sign_nobody_in(world):
    link = link_for(*ADMIN)
    world.advance(25 * 3600)
    assert [Visitor().get(path).status for path in (link, f"/sign-in/{world.api.token}")] == [410, 410]


def test_only_a_post_signs_out(world):
    visitor = Visitor(*ADMIN)
    assert visitor.get("/sign-out/").status == 405
    assert visitor.get("/sign-in/").path == "/inbox/"

    visitor.post("/sign-out/", "")
    assert visitor.get("/inbox/").path == "/sign-in/"


def test_a_form_without_its_token_is_refused(world):
    client = Client(enforce_csrf_checks=True)
    client.get(link_for(*ADMIN))
    response = client.post("/sign-out/")
    assert (response.status_code, b"This form has expired" in response.content) == (403, True)
