"""Adding a tool server by its address, and choosing its rules from a form, then or later.

With JavaScript these forms are posted in place, so that a refusal leaves a typed token where it is, and Back
never meets a page that was posted.
"""

from dataclasses import dataclass

from django import forms as fields
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from console import diffs, documents, forms
from console.pages import Request, page, show
from console.rules_form import MAX_ROWS, RulesForm, first_document
from engine import library
from engine.access.permissions import May
from engine.analysis import backtests
from engine.apl import discovery
from engine.apl.discovery import Listed
from engine.apl.tool_servers import check_tool_server
from engine.definitions import deploy, redeploy, tool_listing
from engine.library import Version
from engine.protocol.documents import rewriting, writing, yaml_text
from engine.protocol.documents.kinds import TOOL_SERVER
from engine.protocol.errors import Conflict, InvalidRequest, NotFound
from engine.protocol.exact import Json

LISTINGS, MAX_LISTINGS = "tool_listings", 5  # In the session. A listing holds no secret.
BACKTEST_DAYS = 30
MAX_CHANGED_TOOLS = 30  # Of a deployed server. Each change in place reads the whole text again.


class AddressForm(fields.Form):
    url = fields.CharField(
        label="Address",
        max_length=2048,
        widget=fields.TextInput({"placeholder": "https://payments.example.com/mcp", "inputmode": "url"}),
        help_text="Of an MCP server that speaks Streamable HTTP.",
    )
    name = fields.CharField(
        required=False,
        max_length=64,
        help_text="What agents and the allow-list call it. Blank takes it from the address.",
    )
    token = fields.CharField(
        required=False,
        max_length=8192,
        widget=fields.PasswordInput({"autocomplete": "new-password", "hx-preserve": "true"}),
        help_text="Sent as a bearer token. Stored encrypted as a tool credential, and never shown again.",
    )


def _go_to(request: Request, address: str) -> HttpResponse:
    return HttpResponseClientRedirect(address) if request.htmx else redirect(address)


def _show(request: Request, template: str, **context: object) -> HttpResponse:
    response = show(request, template, **context)
    if request.htmx:
        response.status_code = 200  # HTMX would drop a refused form.
    return response


def _remember(request: Request, name: str, found: Listed) -> None:
    earlier = request.session.get(LISTINGS, [])[-(MAX_LISTINGS - 1) :]
    request.session[LISTINGS] = [*earlier, [str(request.project_id), name, found.to_wire()]]


def _remembered(request: Request, name: str) -> Listed | None:
    wanted = [str(request.project_id), name]
    found = [listing for *which, listing in request.session.get(LISTINGS, []) if which == wanted]
    return Listed.model_validate(found[-1]) if found else None


def _connect(request: Request) -> HttpResponse:
    given = forms.cleaned(AddressForm(request.POST))
    name = given["name"] or discovery.name_from(given["url"])
    found = tool_listing.of_new_server(request.user, request.project_id, name, given["url"], given["token"])
    _remember(request, name, found)
    messages.success(request, "The server has listed its tools. Choose their rules, and deploy.")
    return _go_to(request, reverse("tool-server-rules", args=[name]))


@page(May.DEPLOY, connect=_connect)
def add(request: Request) -> HttpResponse:
    return _show(request, "add_tool_server", form=AddressForm(forms.posted(request, "connect")))


@dataclass(frozen=True)
class Editing:
    form: RulesForm
    began_from: Version | None  # None for a server that is being added.
    live: Version | None
    listing: Listed | None

    def source(self) -> str:
        """The changes go into the live text, so that they undo nothing that somebody has deployed meanwhile."""
        changed = self.form.changed_document()
        if not (self.began_from and self.live):
            return writing.fields(changed) + "\n"
        if (count := sum(row.is_changed for row in self.form.tools)) > MAX_CHANGED_TOOLS:
            raise InvalidRequest(
                f"This changes {count} tools, and the form changes up to {MAX_CHANGED_TOOLS} at a time. "
                "Deploy some of them first, or use Edit as text."
            )
        return rewriting.carry_over(self.live.source, self.form.document, changed)


def _editing(request: Request, key: str) -> Editing:
    versions, listing = library.every(request.project_id, TOOL_SERVER, key), _remembered(request, key)
    live, number = versions.first(), forms.posted_number(request, "began_from")
    began_from = live if number is None else versions.filter(version=number).first()
    if began_from:
        server = library.loaded(began_from.id, check_tool_server)[1]
        listing = listing if listing and listing.url == server.address else None
        document = yaml_text.read(began_from.source).value
        known = listing.tools if listing else tool_listing.as_pinned(request.project_id, server)
    elif listing:
        document, known = first_document(key, listing), listing.tools
    else:
        raise NotFound(f"There is no tool server '{key[:200]}'. Add it under Tool Servers.")
    return Editing(RulesForm(request.POST or None, document, known), began_from, live, listing)


def _list_tools(request: Request, key: str) -> HttpResponse:
    _remember(request, key, tool_listing.of_live_server(request.user, request.project_id, key))
    return _rules(request, key)


def _preview(request: Request, key: str) -> HttpResponse:
    return _rules(request, key, **_outcome(request, _editing(request, key).source(), key))


def _backtest(request: Request, key: str) -> HttpResponse:
    source = _editing(request, key).source()
    backtest = backtests.run(request.user, request.project_id, source, BACKTEST_DAYS)
    return _rules(request, key, backtest=backtest, days=BACKTEST_DAYS, **_outcome(request, source, key))


def _outcome(request: Request, source: str, key: str) -> Json:
    live = library.every(request.project_id, TOOL_SERVER, key).first()
    return {
        "problems": deploy.validate(request.user, request.project_id, source).problems,
        "diff": diffs.between(live.source if live else "", source),
    }


def _deploy(request: Request, key: str) -> HttpResponse:
    editing = _editing(request, key)
    source = editing.source()  # Before the transaction, since many changes to a long document take seconds.
    # A server that is being added never replaces one, since that may be at another address.
    seen = (forms.posted_number(request, "seen") or editing.began_from.version) if editing.began_from else 0
    try:
        with transaction.atomic():
            version, is_new = redeploy.replace(request.user, request.project_id, key, source, seen)
            of_dependants = documents.follow_up(request, version)
    except Conflict:
        remedy = "Its changes are shown below. Deploy again to put yours on top." if seen else "Change its rules."
        raise Conflict(f"Nothing was deployed, because somebody has deployed '{key}' meanwhile. {remedy}") from None
    said = f"Deployed {key}, version {version.version}." if is_new else "Nothing has changed."
    caveats = [f"By its policy, every call of {tool} still needs approval." for tool in editing.form.always_asking]
    messages.success(request, " ".join([said, *caveats, *of_dependants]))
    return _go_to(request, reverse(TOOL_SERVER, args=[key]))


def _rules(request: Request, key: str, **outcome: object) -> HttpResponse:
    editing = _editing(request, key)
    began_from, live = editing.began_from, editing.live
    return _show(
        request,
        "tool_rules",
        key=key,
        form=editing.form,
        listing=editing.listing,
        began_from=began_from,
        entry=documents.Entry(live, library.Uses(request.project_id)) if live else None,
        meanwhile=diffs.between(began_from.source, live.source) if began_from and live else None,
        max_rows=MAX_ROWS,
        **outcome,
    )


@page(
    May.DEPLOY,
    list_tools=_list_tools,
    add_threshold=_rules,
    add_limit=_rules,
    preview=_preview,
    backtest=_backtest,
    deploy=_deploy,
)
def rules(request: Request, key: str) -> HttpResponse:
    return _rules(request, key)
