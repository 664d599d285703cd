"""Settings: a project's members, API tokens, and the audit log."""

from django import forms as fields
from django.http import HttpResponse

from console import forms
from console.pages import Request, done, once, page, show
from console.paging import paged
from console.projects import CHOSEN
from engine.access import audit, identities, oidc, projects, tokens
from engine.access.models import Member, Role
from engine.access.permissions import SCOPES, May, allowed, group_name

PEOPLE_SHOWN = 25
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
    has_no_tasks = Role.REVIEWER in given["roles"] and not groups
    note = " With no task group, they get only the tasks of groups that they are in." if has_no_tasks else ""
    return done(request, f"The roles of {given['name']} are saved.{note}", request.path)


def _member_form(request: Request) -> MemberForm:
    kind, name = request.GET.get("kind", ""), request.GET.get("edit", "")
    member = _member(request, kind, name) if name else None
    shown = member and {"kind": kind, "name": name, "roles": member.roles, "task_groups": ", ".join(member.task_groups)}
    return MemberForm(forms.posted(request, "grant"), initial=shown)


def _remove(request: Request) -> HttpResponse:
    wanted = forms.message(projects.Membership, person=request.POST.get("person"), group=request.POST.get("group"))
    projects.set_member(request.user, request.project_id, wanted)
    return done(request, f"{wanted.person or wanted.group} is no longer a member.")


def _create_project(request: Request) -> HttpResponse:
    project = projects.create(request.user, request.POST.get("title", ""))
    request.session[CHOSEN] = str(project.id)
    return done(request, f"You are now in the new project {project.name}. Add its members.")


def _give_groups(request: Request) -> HttpResponse:
    name = request.POST.get("person", "")
    identities.give_groups(request.user, name, forms.names(request.POST.get("groups", "")))
    return done(request, f"The groups of {name} are saved.")


@page(May.MANAGE, grant=_grant, remove=_remove, create=_create_project, give_groups=_give_groups)
def members(request: Request) -> HttpResponse:
    listed = paged(request, projects.members(request.user, request.project_id), 100)
    provider, people = oidc.provider(), None
    if provider and allowed(request.user, May.CONFIGURE):
        found = identities.people(request.user, request.GET.get("person", ""))[:PEOPLE_SHOWN]
        people = [(each, identities.all_groups(provider, each)) for each in found]
    form = _member_form(request)
    return show(request, "members", listed=listed, form=form, people=people, people_shown=PEOPLE_SHOWN)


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
        request, "tokens", listed=paged(request, tokens.api_tokens(request.user), 100), form=form, issued=issued
    )


@page(May.MANAGE)
def audit_log(request: Request) -> HttpResponse:
    by, action = request.GET.get("by", ""), request.GET.get("action", "")
    return show(
        request,
        "audit",
        listed=paged(request, audit.entries(request.user, request.project_id, by=by, action=action), 100),
    )
