"""The frame around every page: the sections that this person may use, and what needs their attention."""

from dataclasses import dataclass
from uuid import UUID

from django.urls import reverse

from console.paging import count
from engine.access import clock
from engine.access.models import Principal
from engine.access.permissions import May, allowed
from engine.protocol.exact import Json
from engine.providers import alerts
from engine.runs import tasks
from engine.runs.models import OPEN_TASK, Incident


@dataclass(frozen=True)
class Section:
    name: str  # Of its URL, and of its icon.
    label: str
    permission: May
    group: str = ""

    @property
    def address(self) -> str:
        return reverse(self.name)


SECTIONS = [
    Section("inbox", "Task Inbox", May.DO_TASKS),
    Section("overview", "Overview", May.OPERATE),
    Section("instances", "Instances", May.OPERATE),
    Section("cases", "Cases", May.OPERATE),
    Section("operations", "Operations", May.OPERATE),
    Section("processes", "Processes", May.READ_DEFINITIONS, "Build"),
    Section("agents", "Agents", May.READ_DEFINITIONS, "Build"),
    Section("tool-servers", "Tool Servers", May.READ_DEFINITIONS, "Build"),
    Section("designer", "Designer", May.DEPLOY, "Build"),
    Section("providers", "AI Providers", May.CONFIGURE, "Settings"),
    Section("prices", "Model Prices", May.CONFIGURE, "Settings"),
    Section("credentials", "Tool Credentials", May.CONFIGURE, "Settings"),
]


def sections(person: Principal) -> list[Section]:
    return [section for section in SECTIONS if allowed(person, section.permission)]


def context(person: Principal, project_id: UUID, path: str) -> Json:
    may = {permission.name: allowed(person, permission) for permission in May}
    counts = {}
    if allowed(person, May.DO_TASKS):
        counts["inbox"] = count(tasks.visible_to(person, project_id).filter(status__in=OPEN_TASK))
    if allowed(person, May.OPERATE):
        counts["operations"] = count(Incident.objects.filter(project_id=project_id, resolved_at=None))
    return {
        "person": person,
        "may": may,
        "now": clock.now(),
        "counts": counts,
        "navigation": [
            {
                "section": section,
                "group": section.group,
                "count": counts.get(section.name),
                "current": path.startswith(section.address),
            }
            for section in sections(person)
        ],
        "without_credit": alerts.without_credit() if allowed(person, May.CONFIGURE) else [],
    }
