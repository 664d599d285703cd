"""The frame around every page: the sections that this person may use, and what needs their attention."""

from dataclasses import dataclass
from uuid import UUID

from django.urls import reverse

from console.paging import count
from engine.access.models import Principal
from engine.access.permissions import May, allowed, projects_of
from engine.db import clock
from engine.protocol.exact import Json
from engine.providers import alerts
from engine.runs import stops, tasks
from engine.runs.models import OPEN_TASK, Incident


@dataclass(frozen=True)
class Section:
    name: str  # Of its URL.
    label: str
    permission: May
    group: str = ""

    @property
    def address(self) -> str:
        return reverse(self.name)

    @property
    def icon(self) -> str:
        return self.name.partition(":")[0]


SECTIONS = [
    Section("inbox", "Task Inbox", May.READ_TASKS),
    Section("overview", "Overview", May.VIEW),
    Section("instances", "Instances", May.VIEW),
    Section("cases", "Cases", May.VIEW),
    Section("sessions", "Sessions", May.VIEW),
    Section("operations", "Operations", May.VIEW),
    Section("processes", "Processes", May.READ_DEFINITIONS, "Build"),
    Section("agents", "Agents", May.READ_DEFINITIONS, "Build"),
    Section("capabilities", "Capabilities", May.READ_DEFINITIONS, "Build"),
    Section("tool-servers", "Tool Servers", May.READ_DEFINITIONS, "Build"),
    Section("forms", "Forms", May.READ_DEFINITIONS, "Build"),
    Section("designer", "Designer", May.DEPLOY, "Build"),
    Section("insight", "Insight", May.VIEW, "Build"),
    Section("providers", "AI Providers", May.CONFIGURE, "Settings"),
    Section("prices", "Model Prices", May.CONFIGURE, "Settings"),
    Section("credentials", "Tool Credentials", May.SAVE_CREDENTIALS, "Settings"),
    Section("governance", "Governance", May.MANAGE, "Settings"),
    Section("members", "Members", May.MANAGE, "Settings"),
    Section("tokens", "API Tokens", May.CONFIGURE, "Settings"),
    Section("audit", "Audit Log", May.MANAGE, "Settings"),
    Section("admin:index", "Support", May.SUPPORT, "Settings"),
]


def sections(person: Principal, project_id: UUID) -> list[Section]:
    return [section for section in SECTIONS if allowed(person, section.permission, project_id)]


def context(person: Principal, project_id: UUID, path: str) -> Json:
    may = {permission.name: allowed(person, permission, project_id) for permission in May}
    counts = {}
    if may["READ_TASKS"]:
        counts["inbox"] = count(tasks.visible_to(person, project_id).filter(status__in=OPEN_TASK))
    if may["VIEW"]:
        counts["operations"] = count(Incident.objects.filter(project_id=project_id, resolved_at=None))
    return {
        "person": person,
        "may": may,
        "project_id": project_id,
        "projects": list(projects_of(person)),
        "now": clock.now(),
        "counts": counts,
        "navigation": [
            {
                "section": section,
                "group": section.group,
                "count": counts.get(section.name),
                "current": path.startswith(section.address),
            }
            for section in sections(person, project_id)
        ],
        "stops": list(stops.thrown(project_id)) if may["VIEW"] or may["READ_TASKS"] else [],
        "without_credit": alerts.without_credit() if allowed(person, May.CONFIGURE) else [],
    }
