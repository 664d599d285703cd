"""Settings: the project's policy, notifications and erasure."""

from django import forms as fields
from django.http import HttpResponse

from console import forms
from console.pages import Request, done, page, show
from engine.access.models import Project
from engine.access.permissions import May
from engine.evidence import archive
from engine.gate import policy
from engine.notify import webhooks
from engine.runs.models import Webhook

MODES = [("redacted", "Without the values of sensitive variables"), ("full", "Whole"), ("none", "Not at all")]


def _usd(label: str) -> fields.DecimalField:
    hint = "In UTC. A model call whose worst case does not fit waits until it does."
    return fields.DecimalField(
        label=label, required=False, min_value=0, max_digits=15, decimal_places=6, help_text=hint
    )


class PolicyForm(forms.Versioned):
    daily_usd, monthly_usd = _usd("Model spend per day, in USD"), _usd("Model spend per month, in USD")
    remind_every_seconds = fields.IntegerField(
        label="Remind of open tasks every (seconds)", required=False, min_value=10, help_text="86400 is a day."
    )
    evidence = fields.ChoiceField(label="Keep the requests and results of calls", choices=MODES)
    retention_days = fields.IntegerField(
        label="For this many days after a Run ends",
        min_value=1,
        max_value=3650,
        help_text="A stricter rule also cuts down what is stored now.",
    )
    erase_after_days = fields.IntegerField(
        label="Erase whole Runs after (days)",
        required=False,
        min_value=1,
        max_value=3650,
        help_text="Variables, facts and files, for good.",
    )


class ChannelForm(fields.Form):
    name = fields.CharField(help_text="An existing name gets the new address.")
    address = fields.CharField(
        widget=fields.PasswordInput({"autocomplete": "new-password"}),
        help_text="An Apprise URL, such as mailtos://user:password@example.com. It is never shown again.",
    )
    about = fields.MultipleChoiceField(
        choices=[("tasks", "Tasks: new, reminded and overdue"), ("incidents", "Incidents")],
        initial=["tasks"],
        widget=fields.CheckboxSelectMultiple,
    )
    groups = fields.CharField(required=False, help_text="Only the tasks of these groups, with commas between them.")


def _policy_form(request: Request, project: Project) -> PolicyForm:
    current = {
        name: f"{value.normalize():f}" if name.endswith("usd") and value is not None else value
        for name, value in policy.of(project)
    }
    return PolicyForm(request, "set_policy", current)


def _set_policy(request: Request) -> HttpResponse:
    given = forms.changes(_policy_form(request, Project.objects.get(id=request.project_id)))
    wanted = forms.message(policy.Policy, **given)
    wanted.model_fields_set.update(given)  # A blank field takes its limit away.
    policy.change(request.user, request.project_id, wanted)
    return done(request, "The policy is saved.")


def _notify(request: Request) -> HttpResponse:
    given = forms.cleaned(ChannelForm(request.POST))
    wanted = ("tasks" in given["about"], "incidents" in given["about"])
    webhooks.save_for_people(
        request.user, request.project_id, given["name"], given["address"], forms.names(given["groups"]), *wanted
    )
    return done(request, f"The notification {given['name']} is saved.")


def _silence(request: Request) -> HttpResponse:
    webhooks.delete(request.user, request.project_id, request.POST.get("name", ""))
    return done(request, "The notification is deleted.")


def _erase(request: Request) -> HttpResponse:
    count = len(archive.erase(request.user, request.project_id, request.POST.get("business_key", "")))
    return done(request, f"Erased {count} Run{'' if count == 1 else 's'}.")


@page(May.MANAGE, set_policy=_set_policy, notify=_notify, silence=_silence, erase=_erase)
def governance(request: Request) -> HttpResponse:
    project = Project.objects.get(id=request.project_id)
    return show(
        request,
        "governance",
        policy_form=_policy_form(request, project),
        channel_form=ChannelForm(forms.posted(request, "notify")),
        spent=policy.spent(project),
        channels=Webhook.objects.filter(project=project, audience__isnull=False).order_by("name"),
    )
