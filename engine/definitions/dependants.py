"""What a deploy leaves behind: the documents and Runs that still use an earlier version of what was deployed.

A version freezes the versions that it refers to, and those have frozen theirs. So a process can be behind on a
Capability that it never names, by way of a child process, its `case` node and that node's Agent.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from uuid import UUID, uuid4

from django.db.models import Count, Q

from engine import library
from engine.apl.tool_servers import check_tool_server
from engine.definitions import documents
from engine.library import Version
from engine.protocol.documents.kinds import AGENT, CAPABILITY, CASE, PROCESS, SESSION, TOOL_SERVER
from engine.protocol.exact import Json
from engine.runs.models.run import LIVE, Run

_HOW_TO_UPDATE = (
    "New Runs of these use the earlier version. Deploy them again, or repeat this deploy with --update-dependants "
    "(updateDependants=true in the API, or tick them in the Console)."
)


@dataclass(frozen=True)
class Report:
    updated: list[Version]
    behind: list[Version]
    open_cases: int
    running_instances: int
    summary: list[str]  # The same in sentences, for the command line and the Console.

    def to_wire(self) -> Json:
        return {
            "updated": [_named(version) for version in self.updated],
            "behind": [_named(version) for version in self.behind],
            "openCases": self.open_cases,
            "runningInstances": self.running_instances,
            "summary": self.summary,
        }


def _named(version: Version) -> Json:
    return {"kind": version.kind, "key": version.key, "version": version.version}


def _outdated(project_id: UUID, deployed: list[Version]) -> set[str]:
    """The ids of the earlier versions of these documents, and of every version that uses one, however indirectly."""
    live_ids = {(version.kind, version.key): version.id for version in deployed}
    pending, users = [], defaultdict(list)
    for id, kind, key, frozen in Version.objects.filter(project=project_id).values_list("id", "kind", "key", "frozen"):
        if live_ids.get((kind, key), id) != id:
            pending.append(str(id))
        for used in frozen.values():
            for used_id in used.values():
                users[used_id].append(str(id))
    found = set()
    while pending:
        if (version_id := pending.pop()) not in found:
            found.add(version_id)
            pending += users[version_id]
    return found


def behind(project_id: UUID, deployed: list[Version]) -> list[Version]:
    """The live versions that still use an earlier version of these, in the order in which to deploy them again."""
    live = Q(id__in=library.live(project_id, AGENT).values("id")) | Q(
        id__in=library.live(project_id, PROCESS).values("id")
    )
    stale = Version.objects.filter(live, id__in=_outdated(project_id, deployed)).order_by("key")
    return list(documents.in_deploy_order({version: documents.read(version.source) for version in stale}))


def of(live: Version) -> list[Version]:
    """The live versions that a new version of this document would leave behind."""
    successor = Version(id=uuid4(), kind=live.kind, key=live.key)
    return [each for each in behind(live.project_id, [successor]) if each.id != live.id]


def report(project_id: UUID, deployed: list[Version], updated: list[Version], *, by_choice: bool = False) -> Report:
    """`by_choice` says that some dependants were left out of an update on purpose."""
    stale = behind(project_id, deployed)
    runs = Run.objects.filter(project=project_id, status__in=LIVE, definition_id__in=_outdated(project_id, deployed))
    counts = Counter(dict(runs.values_list("driver").annotate(Count("id"))))
    cases, instances = counts[CASE], counts[PROCESS]

    summary = [f"Updated {each.kind} {each.key}, now version {each.version}." for each in updated]
    summary += [f"Behind: {each.kind} {each.key}, version {each.version}." for each in stale]
    if stale and updated and not by_choice:
        summary.append("Processes that call each other cannot all be up to date, since each freezes the other.")
    elif stale:
        summary.append(_HOW_TO_UPDATE)
    if stale or instances:
        summary += [sentence for each in deployed if each.kind == TOOL_SERVER for sentence in _reach_of(each)]
    summary += _agents_on_a_lower_number(project_id, deployed)
    if cases:
        summary.append(f"{cases} open {'Case keeps its' if cases == 1 else 'Cases keep their'} earlier recipe.")
    if instances:
        keep = "instance keeps its" if instances == 1 else "instances keep their"
        summary.append(f"{instances} running {keep} earlier version.")
    if sessions := counts[SESSION]:
        summary.append(
            f"{sessions} open {'Session keeps its' if sessions == 1 else 'Sessions keep their'} earlier version, with "
            "whatever is stricter in this one. A caller gets all of this one in its next Session."
        )
    return Report(updated, stale, cases, instances, summary)


def _reach_of(server: Version) -> list[str]:
    """How much of a tool server's new version applies to the processes and Runs that have frozen an earlier one."""
    versions = library.every(server.project_id, TOOL_SERVER, server.key).values_list("id", flat=True)[:2]
    if len(versions) < 2:
        return []
    new, previous = (library.loaded(id, check_tool_server)[1].tools for id in versions)
    return [f"Whatever is stricter in {server.key} applies at once, also to what is behind."] + [
        f"What is behind can still call {server.key}/{tool}. To end that now: rulith stop tool {server.key}/{tool}"
        for tool in sorted(previous.keys() - new.keys())
    ]


def _agents_on_a_lower_number(project_id: UUID, deployed: list[Version]) -> list[str]:
    """`refunds@2` is another document than `refunds@1`, so only an Agent's author can move the Agent to it."""
    sentences = []
    for capability in (version for version in deployed if version.kind == CAPABILITY):
        name, _, number = capability.key.partition("@")
        for agent in library.live(project_id, AGENT):
            for key in agent.frozen[CAPABILITY]:
                used_name, _, used_number = key.partition("@")
                if used_name == name and int(used_number) < int(number):
                    sentences.append(f"The Agent {agent.key} names {key}. To use {capability.key}, edit the Agent.")
    return sentences
