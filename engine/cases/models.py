from django.db import models
from django.db.models import Q

from engine.access.models import Principal, Project
from engine.db.models import Row
from engine.protocol.actions import ACTION_TOPIC
from engine.runs.models import Owned


class Agent(Row):
    """What lasts across an Agent's recipe versions. Its row is the lock on its slots."""

    project = models.ForeignKey(Project, models.CASCADE, db_index=False)
    key = models.TextField()
    max_concurrency = models.IntegerField(default=4)
    # Whether a Case that waits gives its slot up. An exclusive Connection overrides this.
    release_while_waiting = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="one_agent_per_key")]


class Connection(Row):
    """The route from some of an Agent's Sources to the Tool Workers that have its key."""

    agent = models.ForeignKey(Agent, models.CASCADE, db_index=False)
    name = models.TextField()
    principal = models.OneToOneField(Principal, models.PROTECT)
    sources = models.JSONField()
    issued_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)
    pinned = models.JSONField(null=True)  # Each Tool's digest and Source, by id. None until the first poll.
    drifted = models.JSONField(null=True)  # The same, of the last manifest that was refused.
    exclusive = models.BooleanField(default=False)
    holder_call_id = models.UUIDField(null=True)  # The last call that was let onto an exclusive one.
    fencing_number = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "name"], name="one_connection_per_name")]

    @property
    def topic(self) -> str:
        return f"{ACTION_TOPIC}:{self.id}"


class Case(Owned):
    """The driver's part of a Run, whose id it shares. `activity` is its case type."""

    class State(models.TextChoices):
        QUEUED = "QUEUED"
        ACTIVE = "ACTIVE"  # It holds a slot, unless it `has_released_slot`.
        PAUSED = "PAUSED"
        STOPPED = "STOPPED"
        ENDED = "ENDED"

    agent = models.ForeignKey(Agent, models.DO_NOTHING, db_constraint=False, db_index=False)
    state = models.TextField(choices=State, default=State.QUEUED)
    queued_at = models.DateTimeField()
    outcome = models.TextField(default="")
    stop_code = models.TextField(default="")
    bindings = models.JSONField(default=dict)  # The Connection of each Source, from its first use on.
    # From a `case` node: the `facts` that it wants back, and the stop codes that it `catches`.
    caller = models.JSONField(default=dict)
    revision = models.IntegerField(default=0)  # How many entries its log has.
    head = models.UUIDField(null=True)  # The id of the log's last entry.
    seen = models.IntegerField(default=0)  # The revision that the model was last shown.
    seen_at = models.DateTimeField(null=True)
    # Set until a turn begins that has the input in its prompt. Being in an answer of the same turn is not enough.
    has_unread_input = models.BooleanField(default=False)
    has_released_slot = models.BooleanField(default=False)
    is_outside = models.BooleanField(default=False)  # Its model calls through the gateway.
    reads = models.IntegerField(default=0)  # How many `auto` reads the engine has started.
    # The answer that the model will get, once the reads and Actions under way have ended.
    reply = models.BinaryField(null=True)
    awaits_input = models.BooleanField(default=False)
    answers = models.JSONField(default=list)  # Digests of the latest operations, each with its answer.
    refusals = models.IntegerField(default=0)  # In a row.

    class Meta:
        indexes = [
            models.Index(fields=["state", "agent", "queued_at"], condition=~Q(state="ENDED"), name="case_by_state")
        ]


class LogEntry(Owned):
    """One `engine.board.log` entry. A result is not copied here: it is read from its Call."""

    number = models.IntegerField()
    entry = models.BinaryField()
    call_id = models.UUIDField(null=True)
