"""How the operator's allow-list, RULITH_AGENT_ALLOWED_TOOLS, is read. Workers obey it, and the engine warns by it."""

from engine.protocol.wire import ToolBinding


def addresses_of(binding: ToolBinding) -> set[str]:
    """An operator who lists addresses has allowed only those, so the token's address must be among them too."""
    return {binding.url, binding.oauth.token_url} if binding.oauth else {binding.url}


def is_allowed(binding: ToolBinding, allowed: list[str]) -> bool:
    """The list may name a server, one of its tools, or its addresses."""
    return binding.server in allowed or binding.ref in allowed or addresses_of(binding).issubset(allowed)
