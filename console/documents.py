"""What the pages of every kind of document share: the list, versions, rollback, and bringing one up to date.

A kind's list extends the template `documents.html`, and its page extends `document.html`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlencode
from uuid import UUID

from django import forms as fields
from django.db import transaction
from django.http import HttpResponse
from django.urls import reverse

from console import forms, reading
from console.pages import Request, View, done, show
from console.paging import paged
from engine import library
from engine.definitions import allow_list, deploy, redeploy
from engine.library import Version
from engine.protocol.documents.kinds import AGENT, CAPABILITY, FORM, PROCESS, TOOL_SERVER
from engine.protocol.exact import Json

PAGE_SIZE = 50


@dataclass(frozen=True)
class Kind:
    name: str  # Also that of the URL of one document's page.
    noun: str
    section: str  # The name of the URL of its list.
    heading: str

    @property
    def new_address(self) -> str:
        return f"{reverse('new-draft')}?{urlencode({'kind': self.name})}"


KINDS = {
    kind.name: kind
    for kind in (
        Kind(PROCESS, "process", "processes", "Processes"),
        Kind(AGENT, "Agent", "agents", "Agents"),
        Kind(CAPABILITY, "Capability", "capabilities", "Capabilities"),
        Kind(TOOL_SERVER, "tool server", "tool-servers", "Tool Servers"),
        Kind(FORM, "form", "forms", "Forms"),
    )
}


@dataclass(frozen=True)
class Entry:
    """A live document, as a list or another document's page names it."""

    version: Version
    uses: library.Uses

    @property
    def kind(self) -> Kind:
        return KINDS[self.version.kind]

    @property
    def address(self) -> str:
        return reverse(self.version.kind, args=[self.version.key])

    @property
    def edit_address(self) -> str:
        return f"{self.kind.new_address}&{urlencode({'key': self.version.key})}"

    @property
    def is_behind(self) -> bool:
        return self.uses.is_behind(self.version)

    @property
    def users(self) -> list["Entry"]:
        return [Entry(each, self.uses) for each in self.uses.users_of(self.version)]

    @property
    def dependants(self) -> list["Entry"]:
        """What a new version of this would leave behind."""
        others = (each for each in self.uses.live.values() if each != self.version)
        return [Entry(each, self.uses) for each in others if self.version in self.uses.all_of(each)]

    @property
    def newer_capabilities(self) -> list["Entry"]:
        """`refunds@2` is another document than `refunds@1`, so only an edit moves an Agent to it."""
        live = sorted((key for kind, key in self.uses.live if kind == CAPABILITY), key=_name_and_number)
        highest = {_name_and_number(key)[0]: key for key in live}
        named = self.version.frozen.get(CAPABILITY, {})
        newer = [key for each in named if (key := highest[_name_and_number(each)[0]]) not in named]
        return [Entry(self.uses.live[CAPABILITY, key], self.uses) for key in newer]

    @property
    def not_allowed(self) -> str:
        """As of now. What was said at the deploy may have been put right since."""
        return allow_list.warning(allow_list.tools_of_version(self.version))

    @property
    def warnings(self) -> list[Json]:
        return _lasting_warnings(self.version)


def _name_and_number(key: str) -> tuple[str, int]:
    name, _, number = key.partition("@")
    return name, int(number)


def _lasting_warnings(version: Version) -> list[Json]:
    return [warning for warning in version.warnings if warning["code"] != allow_list.CODE]


def live_entry(project_id: UUID, kind: str, key: str) -> Entry:
    return Entry(library.live_version(project_id, kind, key), library.Uses(project_id))


def show_list(
    request: Request, kind: str, details: Callable[[Version], object] = lambda version: None, **more: object
) -> HttpResponse:
    """`details` gives what a row shows in the columns that only this kind has."""
    listed = paged(request, library.live(request.project_id, kind).defer("source"), PAGE_SIZE)
    versions, uses = list(listed), library.Uses(request.project_id)
    rows = [(Entry(version, uses), details(version)) for version in versions]
    template = KINDS[kind].section.replace("-", "_")
    return show(request, template, kind=KINDS[kind], listed=listed, rows=rows, **more)


def context(request: Request, kind: str, key: str) -> Json:
    """For `document.html`. `version` is the one that the address asks for, and `latest` the live one."""
    history = reading.versions_of(request, kind, key)
    shown, uses = history["version"], library.Uses(request.project_id)
    replaced = uses.replaced_under(shown)
    frozen = Version.objects.filter(id__in=[shown.frozen[each.kind][each.key] for each in replaced])
    numbers = {(each.kind, each.key): each.version for each in frozen.only("kind", "key", "version")}
    return history | {
        "kind": KINDS[kind],
        "entry": Entry(history["latest"], uses),
        "is_live": shown == history["latest"],
        "warnings": _lasting_warnings(shown),
        "used": [(Entry(each, uses), numbers.get((each.kind, each.key))) for each in uses.of(shown)],
    }


class RollbackForm(fields.Form):
    number, latest, comment = fields.IntegerField(), fields.IntegerField(), fields.CharField(required=False)


def follow_up(request: Request, version: Version) -> list[str]:
    """Update the dependants if the form says so, and say what became of them. Call it in the deploy's transaction."""
    update = "update_dependants" in request.POST
    return deploy.follow_up(request.user, request.project_id, [version], update=update).summary


@transaction.atomic
def _roll_back(kind: str, request: Request, key: str) -> HttpResponse:
    given = forms.cleaned(RollbackForm(request.POST))
    version, _ = redeploy.roll_back(
        request.user, request.project_id, kind, key, given["number"], given["comment"], given["latest"]
    )
    said = f"Version {version.version} is live, with the text of version {given['number']}."
    return done(request, " ".join([said, *follow_up(request, version)]), request.path)


def _update(kind: str, request: Request, key: str) -> HttpResponse:
    updated = redeploy.update(request.user, request.project_id, kind, key)
    said = [f"Updated the {KINDS[each.kind].noun} {each.key}, now version {each.version}." for each in updated]
    if live_entry(request.project_id, kind, key).is_behind:
        said.append("Processes that call each other cannot all be up to date, since each freezes the other.")
    return done(request, " ".join(said) or "It is up to date already.", request.path)


def actions(kind: str) -> dict[str, View]:
    """For the `page` of one document."""
    return {"roll_back": partial(_roll_back, kind), "update": partial(_update, kind)}
