"""The manifest: which Tools this Worker has, and the fence around each. It holds no secret."""

import re
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from engine.protocol.actions import TOOL_ID, SourceType
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.shapes import ArgumentName, Identifier, Matching, Name, Shape

MAX_TOOLS, MAX_PARAMS = 128, 64
SLOT = re.compile(r"\{([^{}?]+)\}")  # Where a template takes one.
# The original's fields that say what a result means. Here that is the Capability's business.
IGNORED = ("returns", "content", "tier", "handles", "artifactOutput")

ParamType = Annotated[
    str, Matching(r"(string|number|boolean|json)\??", "Use string, number, boolean or json, with ? if it is optional.")
]


class Part(Shape):
    model_config = ConfigDict(alias_generator=to_camel)


class Marker(Part):
    field: Name
    equals: Any


class Completion(Part):
    """What an http write must answer to count as done."""

    stage: Literal["terminal"] = "terminal"
    statuses: Annotated[list[Literal[200, 201, 204]], Field(min_length=1)] = [200, 201, 204]
    marker: Marker | None = Field(default=None, alias="json")


class Fence(Part):
    timeout_ms: Annotated[int, Field(ge=100, le=7 * 86_400_000)] = 30_000
    max_response_bytes: Annotated[int, Field(ge=1, le=1 << 20)] = 256 << 10
    review: bool = False
    # The fences from here on are allowed only for an Adapter that lists them as enforced.
    max_rows: Annotated[int, Field(ge=1, le=10_000)] | None = None
    min_rows: Annotated[int, Field(ge=0, le=10_000)] = 0
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"] | None = None
    completion: Completion | None = None


class Environment(Part):
    names: Annotated[list[Identifier], Field(alias="pass", max_length=64)] = []


class Entry(Part):
    adapter: Literal["http", "mcp", "db-query", "db-exec-fenced", "run", "files", "workspace", "calc"]
    source: Name
    entry: Annotated[str, Field(min_length=1, max_length=16_384)]
    kind: Literal["read", "write", "run"] | None = None
    params: Annotated[dict[ArgumentName, ParamType], Field(max_length=MAX_PARAMS)] = {}
    fence: Fence = Fence()
    source_types: list[SourceType] = []
    env: Environment | None = None

    @property
    def takes_its_servers_params(self) -> bool:
        return self.adapter == "mcp" and "params" not in self.model_fields_set


class Manifest(Part):
    format: Literal["rulith-worker-tools/1"]
    tools: Annotated[dict[str, dict[str, Any]], Field(min_length=1, max_length=MAX_TOOLS)]


def entries(top: Checker) -> dict[str, Entry]:
    """The entries that have the right shape, by Tool id."""
    manifest, found = top.shape(Manifest, top.tree.value), {}
    for tool_id, fields in manifest.tools.items() if manifest else ():
        at = top.at("tools", tool_id)
        if not re.fullmatch(TOOL_ID, tool_id):
            at.error("This is not a Tool id.", "Write a lowercase name and a version, such as shop.order@1.")
        for name in fields.keys() & IGNORED:
            at.at(name).warn(f"'{name}' is ignored: the Capability says what a result means.", "Remove it.")
        if entry := at.shape(Entry, {name: value for name, value in fields.items() if name not in IGNORED}):
            found[tool_id] = entry
    return found
