"""The README and every guide, followed in the order of docs/README.md, as a newcomer would."""

import json
import shlex

import pytest

from tests.docs.reader import ROOT, Reader
from tests.support import mcp_servers, vendors
from tests.support.world import Client, Instance, wait_until

pytestmark = pytest.mark.thorough


def person(site, name, *groups):
    admin = Client(site.url, json.loads((site.home / "server.json").read_text())["token"])
    return Client(site.url, admin.post("/tokens", {"name": name, "groups": ["rulith-task-user", *groups]})["token"])


def admin(site):
    return person(site, "reader", "rulith-admin", "finance", "sales")


def approve_as(*people):
    [task] = wait_until(lambda: people[0].get("/tasks"))
    for each in people:
        each.post(f"/tasks/{task['id']}/decision", {"outcome": "approve"})


def wait_for_the_end(reader):
    run = Instance(admin(reader.site), reader.run_id)
    wait_until(lambda: run.status == "COMPLETED")
    wait_until(lambda: run.api.send("GET", f"{run.path}/receipt").is_success)


def readme(reader, page):
    site, note = reader.site, reader.folder / "notes/a.txt"
    # npx would download the newest file server. This runs the pinned one, on the folder that the page names.
    reader.install("npx", f'shift 2; exec {shlex.join(mcp_servers.filesystem())} "$@"')

    def approve():
        assert not note.exists()
        approve_as(admin(site))
        wait_until(lambda: site.refunds == ["49.90"])

    reader.follow(page, bold={"approve": approve}, left_out={"make test": "It runs the tests."})

    assert reader.printed.startswith("NOT done yet")
    wait_until(lambda: note.exists() and note.read_text() == "Hello")


def gateway(reader, page):
    before = reader.site.refunds

    reader.follow(page, bold={"approve": lambda: approve_as(admin(reader.site))})

    assert reader.site.refunds == [*before, "10.00"]


def process(reader, page):
    bold = {"approve": lambda: approve_as(admin(reader.site)), "completed": lambda: wait_for_the_end(reader)}

    reader.follow(page, bold=bold)

    assert Instance(admin(reader.site), reader.run_id).variables["reply"] == "Thank you, Bo."


def case(reader, page):
    before = reader.site.refunds

    reader.follow(page)

    assert reader.site.refunds == [*before, "12.90"]


def approvals(reader, page):
    site, before = reader.site, reader.site.refunds

    def approve():
        approve_as(person(site, "first", "finance"), person(site, "second", "finance"))
        run = Instance(admin(site), reader.run_id)
        wait_until(lambda: "Checking with the bank." in run.waiting)
        assert site.refunds == before

    reader.follow(page, bold={"approve": approve, "completed": lambda: wait_for_the_end(reader)})

    assert site.refunds == [*before, "119.99"]


def model(reader, page):
    answer = vendors.say('{"refunded": false, "reason": "Says the stand-in."}')
    with vendors.serve("openai", lambda asked: answer) as vendor:
        assert "https://api.openai.com/v1" in (ROOT / page).read_text()  # Or the page would reach the real one.
        reader.stand_ins |= {"https://api.openai.com/v1": vendor.url, "YOUR_KEY": "test-key"}

        reader.follow(page)

        assert (vendor.refused, "Says the stand-in." in reader.printed) == ([], True)


def production(reader, page):
    reader.follow(page)

    assert "https://rulith.example.com/sign-in/" in reader.site.output


def upgrade(reader, page):
    install = "(cd /path/to/rulith && git pull && make install)"
    left_out = {install: "It needs a newer release. tests/upgrade goes from each release to this."}

    reader.follow(page, bold={"ctrl-c": reader.stop_rulith}, left_out=left_out)


ON_THE_STARTER = [gateway, process, case, approvals, model]
IN_PRODUCTION = [production, upgrade]


def follow_each(reader, guides):
    for guide in guides:
        guide(reader, f"docs/guides/{guide.__name__}.md")
    reader.stop_rulith()


def test_every_guide_is_followed():
    followed = {f"{guide.__name__}.md" for guide in [*ON_THE_STARTER, *IN_PRODUCTION]}

    assert {page.name for page in (ROOT / "docs/guides").iterdir()} == followed


def test_the_readme_and_the_guides_on_the_starter_do_what_they_show(here):
    reader = Reader(here)

    readme(reader, "README.md")
    follow_each(reader, ON_THE_STARTER)


def test_going_to_production_and_upgrading_do_what_they_show(here):
    follow_each(Reader(here), IN_PRODUCTION)


def test_the_rule_language_prints_what_its_page_shows(here):
    Reader(here).follow("docs/rules.md")
