"""From a binding to the server that this worker reaches for it, within what its operator allows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from urllib.parse import urlsplit

from engine.protocol import config, exact
from engine.protocol.allowed_tools import is_allowed
from engine.protocol.config import BadSetting
from engine.protocol.errors import NotFound
from engine.protocol.exact import Json
from engine.protocol.wire import STDIO, ToolBinding, ToolDefinition
from workers.agent.faults import CONFIGURATION, CONTRACT_MISMATCH, TOOL_NOT_ALLOWED, Final, Unavailable
from workers.agent.options import AgentOptions
from workers.client_credentials import ClientCredentials
from workers.held import Held
from workers.mcp.client import McpClient
from workers.mcp.exchange import NoResult
from workers.mcp.results import ToolResult
from workers.mcp.servers import Endpoint, Program
from workers.network import Network


class ToolServers:
    """Those of one Job. Each secret that they use is added to `secrets`."""

    def __init__(self, held: Held, options: AgentOptions, secrets: set[str]) -> None:
        self.held, self.options, self.secrets = held, options, secrets
        self._clients: dict[str, McpClient] = {}
        self._listed: dict[str, dict[str, Json]] = {}

    def require_allowed(self, binding: ToolBinding) -> None:
        if not is_allowed(binding, self.options.allowed_tools):
            message = f"This worker may not reach {binding.ref}. Add '{binding.server}' to RULITH_AGENT_ALLOWED_TOOLS."
            raise Final(message, TOOL_NOT_ALLOWED)

    def listed(self, binding: ToolBinding, max_age: float = 0) -> dict[str, Json]:
        """The tools of the binding's server. They are listed once for the Job, unless `forget` is called."""
        if binding.server not in self._listed:
            try:
                with self._client(binding) as client:
                    self._listed[binding.server] = client.describe_tools(max_age)
            except NoResult as fault:
                message = f"The tools of '{binding.server}' could not be listed: {fault}.{fault.last_words}"
                if fault.misconfigured:
                    raise Final(message, CONFIGURATION) from fault
                if fault.status in (401, 403):
                    raise Final(f"{message} Check its tool credential.", CONFIGURATION) from fault
                raise Unavailable(message, "TOOL_UNAVAILABLE", fault.retry_after) from fault
        return self._listed[binding.server]

    def forget(self, binding: ToolBinding) -> None:
        self._listed.pop(binding.server, None)

    def definition(self, binding: ToolBinding, max_age: float = 0) -> ToolDefinition:
        tool = self.listed(binding, max_age).get(binding.tool)
        if tool is None:
            raise Final(f"The server '{binding.server}' has no tool '{binding.tool}'.", CONTRACT_MISMATCH)
        if binding.input_schema_sha256 and binding.input_schema_sha256 != (digest := exact.digest(tool["inputSchema"])):
            raise Final(
                f"The input schema of {binding.ref} has the SHA-256 {digest}, not the one pinned.", CONTRACT_MISMATCH
            )
        return ToolDefinition.model_validate(tool)

    def call(self, binding: ToolBinding, arguments: Json, key: str | None, writes: bool) -> ToolResult:
        with self._client(binding) as client:
            return client.call(binding.tool, arguments, writes=writes, key=key)

    @contextmanager
    def _client(self, binding: ToolBinding) -> Iterator[McpClient]:
        if binding.server not in self._clients:
            server = resolve(binding, self.options, partial(self._credential, binding))
            self._clients[binding.server] = _shared_client(server, config.settings.agent.tool_timeout_ms / 1000)
        client = self._clients[binding.server]
        try:
            yield client
        finally:  # Only afterwards, since an access token may be renewed on the way.
            self.secrets.update(client.server.secrets)

    def _credential(self, binding: ToolBinding, name: str) -> str:
        try:
            secret = self.held.ask(lambda: self.held.engine.tool_credential(self.held.lease, binding.server, name))
        except NotFound as missing:
            raise Final(missing.message, CONFIGURATION) from None
        self.secrets.add(secret)
        return secret


_shared_client = lru_cache(maxsize=256)(McpClient)  # So that one listing can serve several Jobs.


def resolve(binding: ToolBinding, options: AgentOptions, secret_of: Callable[[str], str]) -> Endpoint | Program:
    if binding.transport == STDIO:
        try:
            return options.mcp_config.program(binding.server)
        except BadSetting as fault:
            raise Final(str(fault), CONFIGURATION) from None
    headers = binding.headers | {header: secret_of(name) for header, name in binding.header_credentials.items()}
    if binding.credential:
        headers["Authorization"] = f"Bearer {secret_of(binding.credential)}"
    oauth = None
    if client := binding.oauth:
        asks = (("scope", client.scope), ("audience", client.audience), ("resource", client.resource))
        network = network_for(options, binding.server, client.token_url)
        oauth = _shared_credentials(client.token_url, client.client_id, secret_of(client.credential), asks, network)
    return Endpoint(binding.url, tuple(headers.items()), oauth, network_for(options, binding.server, binding.url))


def network_for(options: AgentOptions, server: str, url: str) -> Network:
    is_direct = (
        server in config.settings.agent.tool_no_proxy or urlsplit(url).hostname in config.settings.agent.tool_no_proxy
    )
    return replace(options.tool_network, proxy=None) if is_direct else options.tool_network


@lru_cache(maxsize=256)
def _shared_credentials(
    url: str, client_id: str, secret: str, asks: tuple[tuple[str, str | None], ...], network: Network
) -> ClientCredentials:
    """So that one token serves every Job."""
    return ClientCredentials(url, client_id, secret, dict(asks), network)
