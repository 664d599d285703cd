"""A project's documents. A deployed version is never changed, and the highest one of a key is live."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeVar
from uuid import UUID

from django.db import models
from django.db.models import QuerySet

from engine.access.models import Principal, Project
from engine.db import clock, configuration, prepared
from engine.db.models import Row
from engine.protocol.documents.checking import Checker, load
from engine.protocol.errors import NotFound
from engine.protocol.suggest import did_you_mean

D = TypeVar("D")


class Version(Row):
    """A deployed document of any kind."""

    project = models.ForeignKey(Project, models.CASCADE, db_index=False)
    kind = models.TextField()
    key = models.TextField()
    version = models.IntegerField()
    name = models.TextField()
    description = models.TextField()
    source = models.TextField()
    frozen = models.JSONField()  # The id of each version that it refers to, by kind and key.
    warnings = models.JSONField()
    note = models.TextField(default="")  # Why it was rolled back to.
    deployed_by = models.TextField()
    created_at = models.DateTimeField()

    class Meta:
        app_label = "access"  # Its table and its migrations.
        constraints = [models.UniqueConstraint(fields=["project", "kind", "key", "version"], name="one_version")]


class Draft(Row):
    """A document that is being written, by a person or by a model. Nothing runs it."""

    class State(models.TextChoices):
        DRAFT = "DRAFT"
        WRITING = "WRITING"
        ADOPTED = "ADOPTED"
        REJECTED = "REJECTED"

    project = models.ForeignKey(Project, models.CASCADE)
    state = models.TextField(choices=State, default=State.DRAFT)
    title = models.TextField()
    source = models.TextField()
    base = models.ForeignKey(Version, models.CASCADE, null=True, db_index=False)  # The live version that it began from.
    revision = models.IntegerField(default=1)
    changed_by = models.TextField()
    changed_at = models.DateTimeField()
    # Of one that a model writes.
    request = models.TextField(default="")
    run_id = models.UUIDField(null=True)
    test_results = models.JSONField(null=True)  # Each saved test's name, and whether it passed.

    class Meta:
        app_label = "access"


def every(project_id: UUID, kind: str, key: str) -> QuerySet[Version]:
    """Newest first."""
    return Version.objects.filter(project_id=project_id, kind=kind, key=key).order_by("-version")


def live(project_id: UUID, kind: str) -> QuerySet[Version]:
    return Version.objects.filter(project_id=project_id, kind=kind).order_by("key", "-version").distinct("key")


_live_id = prepared.query(lambda *name: every(*name).values_list("id")[:1])


@configuration.cached(Version)
def live_id(project_id: UUID, kind: str, key: str) -> UUID:
    for (version_id,) in _live_id(project_id, kind, key):
        return version_id
    hint = did_you_mean(key, live(project_id, kind).values_list("key", flat=True), "Deploy it first.")
    raise NotFound(f"There is no {kind.replace('-', ' ')} '{key[:200]}'. {hint}")


def live_version(project_id: UUID, kind: str, key: str) -> Version:
    return Version.objects.get(id=live_id(project_id, kind, key))


class Uses:
    """One reading of which live documents use which, and of those that use a version that is no longer live."""

    def __init__(self, project_id: UUID) -> None:
        latest = Version.objects.filter(project_id=project_id).order_by("kind", "key", "-version")
        rows = latest.distinct("kind", "key").only("project_id", "kind", "key", "version", "frozen")
        self.live = {(row.kind, row.key): row for row in rows}

    def of(self, version: Version) -> list[Version]:
        """The live version of each document that this one names."""
        return [self.live[kind, key] for kind, keys in version.frozen.items() for key in keys]

    def all_of(self, version: Version) -> set[Version]:
        """The same, with those that they name in turn."""
        found, pending = set[Version](), self.of(version)
        while pending:
            if (used := pending.pop()) not in found:
                found.add(used)
                pending += self.of(used)
        return found

    def users_of(self, version: Version) -> list[Version]:
        return [each for each in self.live.values() if version.key in each.frozen.get(version.kind, {})]

    def replaced_under(self, version: Version) -> list[Version]:
        """The live version of each document of which this one has frozen an earlier version."""
        return [used for used in self.of(version) if version.frozen[used.kind][used.key] != str(used.id)]

    def is_behind(self, version: Version) -> bool:
        return any(self.replaced_under(each) for each in (version, *self.all_of(version)))


@lru_cache(maxsize=2048)
def _loaded(version_id: UUID, check: Callable[[Checker], Any]) -> tuple[Version, Any]:
    version = Version.objects.get(id=version_id)
    return version, load(version.source, check)


def loaded(version_id: UUID | str, check: Callable[[Checker], D | None]) -> tuple[Version, D]:
    return _loaded(UUID(str(version_id)), check)


class Live(Mapping[str, Any]):
    """The live definitions of one kind, read only when asked for. It remembers which were."""

    def __init__(self, project_id: UUID, kind: str, read: Callable[[UUID], tuple[Version, Any]]) -> None:
        self._ids, self._read = dict(live(project_id, kind).values_list("key", "id")), read
        self.used: dict[str, str] = {}

    def __getitem__(self, key: str) -> Any:
        self.used[key] = str(self._ids[key])
        return self._read(self._ids[key])[1]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)


def store(actor: Principal, new: Version) -> tuple[Version, bool]:
    """The live version, and whether it is `new`. Needs the project's lock."""
    latest = every(new.project_id, new.kind, new.key).first()
    if latest and (latest.source, latest.frozen) == (new.source, new.frozen):
        latest.warnings = new.warnings  # Not saved. Settings may have changed, and the deployer needs today's.
        return latest, False
    new.version, new.deployed_by, new.created_at = latest.version + 1 if latest else 1, actor.name, clock.now()
    new.save(force_insert=True)
    return new, True
