"""Finding Runs. Every filter is a parameter of the address, so a search can be bookmarked and shared."""

import re
from datetime import UTC, datetime, time, timedelta
from uuid import UUID

from django import forms
from django.db.models import Q, QuerySet
from django.db.models.lookups import Exact
from django.http import QueryDict

from engine.protocol.documents.kinds import CASE, PROCESS, SESSION
from engine.runs import starts
from engine.runs.models import LIVE, Incident, Run, Status
from engine.runs.models.run import SHORT_ID

ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def by_id(text: str) -> Q:
    return Q(id=text) if ID.fullmatch(text.lower()) else Q(Exact(SHORT_ID, text.lower())) if len(text) == 8 else Q()


def _day(label: str) -> forms.DateField:
    wrong = {"invalid": "Write the date as 2027-01-31."}
    return forms.DateField(
        label=label,
        required=False,
        input_formats=["%Y-%m-%d"],
        error_messages=wrong,
        widget=forms.DateInput({"type": "date"}),
    )


class Search(forms.Form):
    key = forms.CharField(label="Business key or id", required=False, max_length=255, widget=forms.SearchInput)
    process = forms.CharField(required=False, max_length=255, widget=forms.Select)
    version = forms.IntegerField(label="Version", required=False, min_value=1, max_value=10**9)
    since, until = _day("From (UTC)"), _day("To")

    def __init__(self, data: QueryDict, project_id: UUID, driver: str) -> None:
        super().__init__(data, label_suffix="")
        self.project_id, self.drivers = project_id, [driver] if driver else [PROCESS, CASE, SESSION]
        if driver == SESSION:
            self.fields["key"].label = "Name or id"
        stuck = Incident.objects.filter(project_id=project_id, resolved_at=None).values("run")
        self.states = {"all": Q(), "live": Q(status__in=LIVE), "incident": Q(id__in=stuck)} | {
            each.lower(): Q(status=each) for each in Status.values
        }
        asked = data.get("status", "").strip().lower() or "all"
        self.state = "active" if asked == "running" else asked  # That is the API's word for it.

    def clean(self) -> None:
        if self.state not in self.states:
            raise forms.ValidationError(f"There is no status '{self.state[:40]}'. Choose one of the tabs.")

    @property
    def in_words(self) -> list[str]:
        """The filters that are set."""
        chosen = [f"{field.label}: {field.value()}" for field in self if field.value()]
        return chosen if self.state == "all" else [f"Status: {self.state}", *chosen]

    def narrow(self, runs: QuerySet[Run], state: str | None = None) -> QuerySet[Run]:
        """A filter that cannot be read matches nothing, so that no bulk action takes it for 'all'."""
        if not self.is_valid():
            return runs.none()
        given = self.cleaned_data
        runs = runs.filter(self.states[state or self.state], project_id=self.project_id, driver__in=self.drivers)
        if text := given["key"]:
            runs = runs.filter(starts.with_business_key(self.project_id, text) | by_id(text))
        since, until = (day and datetime.combine(day, time(), UTC) for day in (given["since"], given["until"]))
        wanted = {
            "definition_key": given["process"],
            "definition_version": given["version"],
            "started_at__gte": since,
            "started_at__lte": until and until + timedelta(days=1, microseconds=-1),
        }
        return runs.filter(**{name: value for name, value in wanted.items() if value})
