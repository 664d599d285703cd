"""Settings: a project's members, API tokens, and the audit log."""

from django import forms as fields
from django.db.models import Q
from django.http import HttpResponse
from django.urls import reverse

from console import forms
from console.pages import Request, done, once, page, show, warn
from console.paging import paged
from console.projects import within
from console.search import ID
from engine.access import audit, identities, oidc, projects, tokens
from engine.access.models import Member, Role
from engine.access.permissions import SCOPES, May, allowed, group_name, group_warning
from engine.runs import starts
from engine.runs.models import Run

PEOPLE_SHOWN, RUNS_SEARCHED = 25, 1000
ROLES = {
    Role.VIEWER: "reads processes, instances and Cases",
    Role.REVIEWER: "decides the tasks of their groups",
    Role.OPERATOR: "reads, starts, retries, corrects and cancels",
    Role.MAINTAINER: "reads, deploys and saves tool credentials",
    Role.OWNER: "all of these, with members, Connections and policies",
}


class MemberForm(fields.Form):
    kind = fields.ChoiceField(label="Who", choices=[("person", "A person or token"), ("group", "Everyone in a group")])
    name = fields.CharField(help_text="An existing member gets the new roles in place of the old.")
    roles = fields.MultipleChoiceField(
        choices=[(role, f"{role.label}: {words}") for role, words in ROLES.items()],
        widget=fields.CheckboxSelectMultiple,
    )
    task_groups = fields.CharField(
        required=False,
        show_hidden_initial=True,
        help_text="Whose tasks a reviewer gets here, such as: finance, sales. Left alone, an existing member's stay.",
    )


def _member(request: Request, kind: str, name: str) -> Member | None:
    who = {"group": group_name(name)} if kind == "group" else {"principal__name": name}
    return projects.members(request.user, request.project_id).filter(**who).first() if name.isprintable() else None


def _grant(request: Request) -> HttpResponse:
    given = forms.cleaned(form := MemberForm(request.POST))
    existing, groups = _member(request, given["kind"], given["name"]), forms.names(given["task_groups"])
    if existing and "task_groups" not in form.changed_data:
        groups = existing.task_groups
    wanted = forms.message(
        projects.Membership, **{given["kind"]: given["name"]}, roles=given["roles"], task_groups=groups
    )
    projects.set_member(request.user, request.project_id, wanted)
    if Role.REVIEWER in given["roles"] and not groups:
        warn(
            request, "A Reviewer with no task group gets only the tasks of groups that they are in. Name one with Edit."
        )
    warn(request, group_warning([given["name"], *groups] if given["kind"] == "group" else groups))
    return done(request, f"The roles of {given['name']} are saved.", request.path)


def _member_form(request: Request) -> MemberForm:
    kind, name = request.GET.get("kind", ""), request.GET.get("edit", "")
    member = _member(request, kind, name) if name else None
    shown = (
        {"kind": kind, "name": name, "roles": member.roles, "task_groups": ", ".join(member.task_groups)}
        if member
        else {}
    )
    return MemberForm(forms.posted(request, "grant"), initial=shown)


def _remove(request: Request) -> HttpResponse:
    wanted = forms.message(projects.Membership, person=request.POST.get("person"), group=request.POST.get("group"))
    projects.set_member(request.user, request.project_id, wanted)
    return done(request, f"{wanted.person or wanted.group} is no longer a member.")


def _create_project(request: Request) -> HttpResponse:
    project = projects.create(request.user, request.POST.get("title", ""))
    return done(
        request, f"You are now in the new project {project.name}. Add its members.", within(request.path, project.id)
    )


def _give_groups(request: Request) -> HttpResponse:
    name = request.POST.get("person", "")
    identities.give_groups(request.user, name, groups := forms.names(request.POST.get("groups", "")))
    warn(request, group_warning(groups))
    return done(request, f"The groups of {name} are saved.")


@once
def _invite(request: Request) -> HttpResponse:
    name = request.POST.get("invited", "").strip()
    secret = tokens.create_sign_in(request.user, name, [], is_new=True)
    return _members(request, (name, request.build_absolute_uri(reverse("sign-in-link", args=[secret]))))


@page(May.MANAGE, grant=_grant, remove=_remove, create=_create_project, give_groups=_give_groups, invite=_invite)
def members(request: Request) -> HttpResponse:
    return _members(request, None)


def _members(request: Request, invited: tuple[str, str] | None) -> HttpResponse:
    listed = paged(request, projects.members(request.user, request.project_id), 100)
    provider, people = oidc.provider(), None
    if provider and allowed(request.user, May.CONFIGURE):
        found = identities.people(request.user, request.GET.get("person", ""))[:PEOPLE_SHOWN]
        people = [(each, identities.all_groups(provider, each)) for each in found]
    form = MemberForm(initial={"name": invited[0]}) if invited else _member_form(request)
    return show(
        request,
        "members",
        listed=listed,
        form=form,
        people=people,
        people_shown=PEOPLE_SHOWN,
        invited=invited,
        can_invite=tokens.local_accounts_are_on(),
    )


class TokenForm(fields.Form):
    name = fields.CharField(help_text="History shows it as the actor. An owner can make it a member of a project.")
    groups = fields.CharField(required=False, help_text="With commas between them, such as: rulith-worker.")
    scopes = fields.MultipleChoiceField(
        choices=[(scope, scope) for scope in SCOPES],
        required=False,
        widget=fields.CheckboxSelectMultiple,
        help_text="With none ticked, it may do all that its groups and roles allow.",
    )
    days = fields.IntegerField(label="Days until it expires", initial=tokens.DEFAULT_DAYS)


@once
def _create_token(request: Request) -> HttpResponse:
    given = forms.cleaned(TokenForm(request.POST))
    secret = tokens.create_token(
        request.user, given["name"], forms.names(given["groups"]), given["scopes"], given["days"]
    )
    warn(request, group_warning(forms.names(given["groups"])))
    return _tokens(request, TokenForm(), secret)  # No redirect, so that it is stored nowhere.


def _revoke(request: Request) -> HttpResponse:
    token = tokens.api_tokens(request.user).filter(id=forms.posted_id(request, "token")).first()
    if token:
        tokens.revoke_tokens(request.user, token.principal.name, token.id)
    return done(request, "The token is revoked.")


@page(May.CONFIGURE, create=_create_token, revoke=_revoke)
def api_tokens(request: Request) -> HttpResponse:
    return _tokens(request, TokenForm(forms.posted(request, "create")), None)


def _tokens(request: Request, form: TokenForm, issued: str | None) -> HttpResponse:
    return show(
        request,
        "tokens",
        listed=paged(request, tokens.api_tokens(request.user), 100),
        form=form,
        issued=issued,
        command_line=tokens.COMMAND_LINE,
    )


@page(May.MANAGE)
def audit_log(request: Request) -> HttpResponse:
    wanted = {name: request.GET.get(name, "") for name in ("by", "action", "about")}
    listed = paged(
        request,
        audit.entries(request.user, request.project_id, runs=_runs_called(request, wanted["about"]), **wanted),
        100,
    )
    runs = Run.objects.filter(
        project=request.project_id, id__in=[each.subject for each in listed if ID.fullmatch(each.subject)]
    )
    by_id = {str(run.id): run for run in runs.defer("variables")}
    return show(request, "audit", listed=listed, rows=[(each, by_id.get(each.subject)) for each in listed])


def _runs_called(request: Request, words: str) -> list[str]:
    """The newest that have this business key, or these words in their name."""
    if not words.strip():
        return []
    named = Q(definition_name__icontains=words.strip()) | starts.with_business_key(request.project_id, words)
    found = Run.objects.filter(named, project=request.project_id).order_by("-started_at")
    return [str(each) for each in found.values_list("id", flat=True)[:RUNS_SEARCHED]]
