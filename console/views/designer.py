"""The Designer: the list of drafts, and the editor."""

from functools import partial
from uuid import UUID

from django.db import transaction
from django.http import HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.urls import reverse

from console import forms
from console.pages import Request, done, page, show
from console.paging import paged
from console.workbench import form, parts, words
from console.workbench.edits import Edit
from engine import library
from engine.access.permissions import May, allowed
from engine.analysis import backtests, saved_tests, waiting
from engine.apl.forms import FORM_KEY
from engine.apl.process import check_process
from engine.definitions import authoring, blanks, deploy, documents, drafts
from engine.library import Draft, Version
from engine.processes import driver
from engine.protocol import exact
from engine.protocol.documents.kinds import PROCESS
from engine.protocol.documents.shapes import Misshapen
from engine.protocol.errors import Conflict, InvalidRequest, NotFound, Refused
from engine.runs.models import Call, Job, Run
from engine.runs.payloads import Payloads


def _source(request: Request) -> str:
    return drafts.clean(request.POST.get("source", ""))


def _form_key(request: Request) -> str:
    """Empty unless the document is a form, whose key is typed beside its text."""
    if "form_key" not in request.POST:
        return ""
    try:
        return FORM_KEY.check(request.POST["form_key"].strip())
    except Misshapen:
        raise InvalidRequest("Give the form a key of up to 128 letters, digits, _ and -.") from None


def _kind(request: Request) -> str:
    if (kind := request.GET.get("kind", PROCESS)) not in documents.CHECKS:
        raise NotFound(f"The kinds of document are: {', '.join(documents.CHECKS)}.")
    return kind


def _base(request: Request, draft_id: UUID | None) -> Version | None:
    """The version that the text began from. The page sends it back, since another may be live by now."""
    if draft_id:
        return drafts.get(request.user, request.project_id, draft_id).base
    version_id = request.POST.get("base") or request.GET.get("from")
    if version_id is None and "key" in request.GET:
        version_id = str(library.live_id(request.project_id, _kind(request), exact.printable(request.GET["key"])))
    if version_id is None:
        return None
    base = Version.objects.filter(project=request.project_id, id=forms.as_id(version_id, "version")).first()
    if base is None:
        raise NotFound("This project has no such version.")
    return base


def _write(request: Request, draft_id: UUID | None = None) -> HttpResponse:
    wish = request.POST.get("wish", "")
    draft = authoring.ask(request.user, request.project_id, wish, _source(request), _base(request, draft_id))
    return done(request, "The model is writing a new draft.", reverse("draft", args=[draft.id]))


def _discard(request: Request, draft_id: UUID | None = None) -> HttpResponse:
    if draft_id is None:
        raise InvalidRequest("This names no draft. Reload the page, and try again.")
    drafts.reject(request.user, request.project_id, draft_id, forms.posted_number(request, "revision") or 0)
    return done(request, "The draft is discarded.", reverse("designer"))


def _delete_test(request: Request) -> HttpResponse:
    saved_tests.delete(request.user, request.project_id, forms.posted_id(request, "test"))
    return done(request, "The test is deleted.")


@page(May.DEPLOY, write=_write, delete_test=_delete_test)
def designer(request: Request) -> HttpResponse:
    listed = drafts.of(request.user, request.project_id).filter(state__in=drafts.OPEN).defer("source")
    tests = paged(request, saved_tests.of(request.project_id).defer("source"), 50, "tests")
    return show(request, "designer", listed=listed, tests=tests, no_authoring=authoring.why_unavailable())


@page(May.DEPLOY)
def saved_test(request: Request, test_id: UUID) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{test_id}.test.yaml"'}
    return HttpResponse(
        saved_tests.read(request.user, request.project_id, test_id), "application/yaml", headers=headers
    )


def _saved(request: Request, draft_id: UUID | None, source: str, *, copy: bool = False) -> Draft:
    if draft_id is None or copy:
        base = _base(request, draft_id)
        return drafts.create(request.user, request.project_id, source, base, title=_form_key(request))
    revision = forms.posted_number(request, "revision") or 0
    if "restored" in request.POST:  # The page was left while its last save was under way, and never learnt of that.
        stored = drafts.get(request.user, request.project_id, draft_id)
        revision += (stored.changed_by, stored.revision) == (request.user.name, revision + 1)
    return drafts.save(request.user, request.project_id, draft_id, revision, source, _form_key(request))


def _save(request: Request, draft_id: UUID | None = None, *, copy: bool = False) -> HttpResponse:
    draft = _saved(request, draft_id, _source(request), copy=copy)
    return done(request, "The draft is saved.", reverse("draft", args=[draft.id]))


def _deploy(request: Request, draft_id: UUID | None = None, *, start: bool = False) -> HttpResponse:
    """The draft is saved first, and stays saved if the rest is refused."""
    draft = _saved(request, draft_id, _source(request))
    try:
        return _adopt(request, draft, start)
    except Refused as refusal:
        request.refusal = refusal
        return _editor(request, draft.id, revision=draft.revision)


@transaction.atomic
def _adopt(request: Request, draft: Draft, start: bool) -> HttpResponse:
    replacing, unticked = forms.posted_number(request, "replacing"), parts.unticked_dependants(request)
    version = drafts.adopt(request.user, request.project_id, draft.id, draft.revision, replacing)
    summary = deploy.follow_up(request.user, request.project_id, [version], update=True, except_for=unticked).summary
    confirmation = f"Deployed {version.key}, version {version.version}."
    address = reverse(version.kind, args=[version.key])
    if start and version.kind == PROCESS:
        declared = parts.start_form(request, library.loaded(version.id, check_process)[1])
        variables = declared.variables() if declared and "variables" not in request.POST else None
        run = driver.start(request.user, request.project_id, version.key, variables or forms.posted_variables(request))
        confirmation = f"Deployed version {version.version}, and started it."
        may_view = allowed(request.user, May.VIEW, request.project_id)
        address = reverse("instance", args=[run.id]) if may_view else reverse("designer")
    return done(request, " ".join([confirmation, *summary]), address)


def _backtest(request: Request, draft_id: UUID | None = None) -> HttpResponse:
    draft, backtest = _saved(request, draft_id, _source(request)), None
    try:
        backtest = backtests.run(request.user, request.project_id, draft.source, 30)
    except Refused as refusal:
        request.refusal = refusal
    return _editor(request, draft.id, revision=draft.revision, backtest=backtest)


def _autosave(request: Request, draft_id: UUID | None, source: str) -> exact.Json:
    """Where somebody else has changed or closed the draft, the text goes on in a new one, and both are kept."""
    notice = ""
    try:
        draft = _saved(request, draft_id, source)
    except Conflict:
        assert draft_id is not None
        theirs = drafts.get(request.user, request.project_id, draft_id)
        deed = "changed" if theirs.state in drafts.OPEN else theirs.state.lower()
        notice = f"{theirs.changed_by} has {deed} that draft, so your text is saved as a new one."
        draft = _saved(request, draft_id, source, copy=True)
    return {"address": reverse("draft", args=[draft.id]), "revision": draft.revision, "notice": notice}


def _edit(request: Request, draft_id: UUID | None = None) -> HttpResponse:
    """For designer.js: make a change from the form or the canvas, save the text, and answer with the page's parts."""
    base = _base(request, draft_id)  # Refuses a draft that is gone.
    edit = Edit(request.POST.get("source", ""), request.POST.get("node", ""), authoring.available(request.project_id))
    saved = None
    try:
        edit.source = sent = _source(request)
        if base and base.kind == PROCESS and not edit.chosen and "name" in request.POST.getlist("changed"):
            edit.keep_key(base.key)
        edit.make(request.POST)
        if "unsaved" in request.POST or edit.source != sent:
            saved = _autosave(request, draft_id, edit.source)
    except InvalidRequest as refusal:
        edit.refusal = f"The draft is not saved. {refusal.message}"
    shown = edit.next_form(request.POST)
    seen = parts.of(request, edit.source, request.POST.get("form_key", ""), edit.chosen) | {"form": shown}
    rendered = {id: render_to_string(f"console/{name}.html", seen, request) for id, name in parts.TEMPLATES.items()}
    outcome = {"source": edit.source, "node": edit.chosen, "refusal": edit.refusal, "faults": list(edit.faults)}
    return JsonResponse({**outcome, "saved": saved, "key": seen["key"], "marks": seen["marks"], "parts": rendered})


def _what_the_model_did(draft: Draft | None) -> exact.Json:
    run = Run.objects.filter(id=draft.run_id).first() if draft and draft.run_id else None
    if run is None:
        return {}
    failed = Job.objects.filter(run=run, error__isnull=False).exclude(state="COMPLETED").last()
    return {
        "run": run,
        "waits": waiting.waits(run),
        "failure": Payloads(run).open(failed.error) if failed else None,
        "turns": list(Call.objects.filter(run=run, state="COMPLETED").values_list("model", flat=True)),
    }


def _editor(request: Request, draft_id: UUID | None, **more: object) -> HttpResponse:
    draft, base = drafts.get(request.user, request.project_id, draft_id) if draft_id else None, _base(request, draft_id)
    if draft:
        key, source = draft.title, draft.source
    else:
        key, source = (base.key, base.source) if base else blanks.of(request.project_id, _kind(request))
    key, source = request.POST.get("form_key", key), request.POST.get("source", source)[: drafts.MAX_CHARACTERS]
    seen, available = parts.of(request, source, key), authoring.available(request.project_id)
    is_outdated = request.refusal and request.refusal.status == 409 and "revision" not in more
    context = {
        "draft": draft,
        "base": base,
        "address": reverse("draft", args=[draft.id]) if draft else request.get_full_path(),
        "revision": request.POST.get("revision", draft.revision if draft else ""),
        "is_closed": is_outdated or (draft and draft.state not in drafts.OPEN),
        "source": source,
        "form_key": key,
        "kind_name": words.type_name(seen["kind"]),
        "form": form.of(source, "", available),
        "palette": parts.palette_entries(available, seen["key"]),
        "has_capabilities": bool(available["capabilities"]),
        "no_authoring": authoring.why_unavailable(),
    }
    return show(request, "editor", **seen | context | _what_the_model_did(draft) | more)


@page(
    May.DEPLOY,
    edit=_edit,
    save=_save,
    copy=partial(_save, copy=True),
    deploy=_deploy,
    start=partial(_deploy, start=True),
    backtest=_backtest,
    write=_write,
    discard=_discard,
)
def editor(request: Request, draft_id: UUID | None = None) -> HttpResponse:
    return _editor(request, draft_id)
