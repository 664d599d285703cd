"""What this package needs of the Agent Worker's code and of the starter. `rulith.apps` puts it here."""

from typing import Protocol

from engine.protocol.exact import Json
from engine.protocol.wire import ToolBinding


class ListTools(Protocol):
    def __call__(self, binding: ToolBinding, secrets: dict[str, str]) -> dict[str, Json]:
        """The tools of the binding's server, by name. `secrets` are by credential. It raises `InvalidRequest`."""


class AlsoAllowed(Protocol):
    def __call__(self) -> list[str]:
        """What this installation's workers may reach without its being in their allow-list."""


list_tools: ListTools
also_allowed: AlsoAllowed = list
