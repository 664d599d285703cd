"""How this layer reaches a provider: through the workers' client, which `rulith.apps` puts here."""

from typing import Protocol

from engine.protocol.providers import Provider


class Client(Protocol):
    """Both raise `ProviderTestFailed`, with the key removed from the message."""

    def try_model(self, provider: Provider, model: str) -> None: ...

    def list_models(self, provider: Provider) -> list[str]: ...


client: Client
