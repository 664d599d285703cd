"""Drafts: where they begin, how they are saved, and who can undo whose work."""

from tests.console.visitor import Visitor
from tests.design.editor import edit, text_in
from tests.support.documents import human, process
from tests.support.refunds import Refunds


def test_nobody_overwrites_another_persons_draft_or_version(world, admin):
    other = Visitor("colleague", "rulith-deployer")
    first = world.deploy(process(human()))["deploymentId"]
    mine, theirs = process(human("mine")), process(human("theirs"))
    page = admin.post(f"/designer/new/?from={first}", "save", source=mine)
    assert '+ "id": "mine",' in page

    other.post(page.path, "save", source=theirs, revision=1)
    refused = admin.post(page.path, "deploy", source=mine + "# more", revision=1)
    assert (refused.status, "colleague has changed this draft" in refused, "# more" in refused) == (409, True, True)
    copy = admin.post(page.path, "copy", source=mine, revision=1).path

    other.post(page.path, "deploy", source=theirs, revision=2)
    assert "colleague has deployed version 2" in admin.post(copy, "deploy", source=mine, revision=1)
    assert world.api.get("/processes/flow")["version"] == 2
    assert "Deployed flow, version 3." in admin.post(copy, "deploy", source=mine, revision=1, replacing=2)
    assert "There is none." in admin.get("/designer/")
    assert admin.get("/designer/new/?from=x").status == 400


def test_a_draft_is_backtested_before_it_is_deployed(world, admin):
    refunds = Refunds(world)
    refunds.govern()
    refunds.run(10, 60)
    page = admin.post("/designer/new/", "backtest", source=refunds.document(constitution=refunds.clauses))
    assert "1 call of refund would have needed review." in page
    [draft] = world.api.get("/drafts")
    assert f'action="/designer/{draft["id"]}/"' in page.html


def test_edit_opens_the_live_text_and_remembers_which_version_that_was(world, admin):
    first = world.deploy(process(human("first")))["deploymentId"]
    second = world.deploy(live := process(human("second")))["deploymentId"]
    page = admin.get(path := "/designer/new/?kind=process&key=flow")
    assert (text_in(page), f'name="base" value="{second}"' in page.html) == (live, True)
    assert "This began from version 1, and version 2 is live." in admin.get(f"/designer/new/?from={first}")
    assert "Did you mean" in admin.get("/designer/new/?kind=process&key=flew")

    world.deploy(process(human("third")))
    assert "has deployed version 3" in admin.post(path, "deploy", source=process(human("mine")), base=second)


def test_a_refused_deploy_leaves_its_text_in_a_draft(world, admin):
    broken = process(human(next="nowhere"))
    page = admin.post("/designer/new/", "deploy", source=broken)
    [draft] = world.api.get("/drafts")
    assert (page.status, text_in(admin.get(f"/designer/{draft['id']}/"))) == (400, broken)


def test_two_people_in_one_draft_neither_overwrite_nor_discard_each_other_s_work(world, admin):
    other, theirs, mine = Visitor("colleague", "rulith-deployer"), process(human("theirs")), process(human("mine"))
    assert edit(admin, mine, choose="mine")["saved"] is None
    shared = edit(admin, process(human()), unsaved="")["saved"]["address"]
    edit(other, theirs, path=shared, unsaved="", revision=1)

    refused = admin.post(shared, "discard", revision=1, source=mine)
    assert (refused.status, "so it is not discarded" in refused) == (409, True)
    assert "colleague has worked on it" in admin.get(shared)
    saved = edit(admin, mine, path=shared, unsaved="", revision=1)["saved"]
    assert saved["notice"] == "colleague has changed that draft, so your text is saved as a new one."
    assert text_in(admin.get(saved["address"])) == mine

    assert "The draft is discarded." in admin.post(saved["address"], "discard", revision=saved["revision"])
    assert (text_in(page := other.get(shared)), "Draft saved" in page) == (theirs, True)
