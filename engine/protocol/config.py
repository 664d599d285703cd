"""Every setting, with its type, default and range. docs/running.md says what each is for.

`settings.log_level` is the variable RULITH_LOG_LEVEL, or ABADA_LOG_LEVEL when that is unset. A setting is read when it
is first used, and then kept, so a bad value stops only the processes that need it.
"""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")

_HOUR_MS = 3_600_000
_YES, _NO = ("true", "1", "yes", "on"), ("false", "0", "no", "off")
_APIS = ("auto", "chat", "responses", "anthropic", "gemini")


class BadSetting(Exception):
    pass


class _Group:
    """Settings whose variables share a prefix."""

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix

    def is_given(self, name: str) -> bool:
        return bool(_lookup(self.prefix + name.upper()))

    def check(self) -> None:
        """Read them all now, so that a bad one is one clear line at the start."""
        # Kubernetes sets RULITH_PORT to a URL in every pod beside a service called rulith. Only `web` has to mind.
        ignored = {"port"} if (_lookup("PORT") or "").startswith("tcp://") else set()
        for name in sorted(set(dir(self)) - ignored):
            if isinstance(value := getattr(self, name), _Group):
                value.check()


def _lookup(variable: str) -> str | None:
    value = os.environ.get(f"RULITH_{variable}", os.environ.get(f"ABADA_{variable}"))
    return None if value is None else value.strip()


class _Setting(Generic[T]):
    """Like `cached_property`. `parse` gets None for an unset variable, and raises ValueError with what it wants."""

    def __init__(self, parse: Callable[[str | None], T]) -> None:
        self.parse = parse

    def __set_name__(self, owner: type[_Group], name: str) -> None:
        self.name = name

    def __get__(self, group: _Group, owner: type[_Group]) -> T:
        variable = group.prefix + self.name.upper()
        given = _lookup(variable)
        try:
            value = vars(group)[self.name] = self.parse(given)
        except ValueError as wanted:
            raise BadSetting(f"RULITH_{variable} is {given!r}. Set it to {wanted}.") from None
        return value


def _text(default: str = "") -> _Setting[str]:
    return _Setting(lambda given: given or default)


def _path() -> _Setting[Path | None]:
    return _Setting(lambda given: Path(given).expanduser().absolute() if given else None)


def _split(text: str) -> tuple[str, ...]:
    return tuple(each.strip() for each in text.split(",") if each.strip())


def _names() -> _Setting[tuple[str, ...]]:
    return _Setting(lambda given: _split(given or ""))


def _names_if_set() -> _Setting[tuple[str, ...] | None]:
    """For a list with a default that its user works out. Set but empty means an empty list, not that default."""
    return _Setting(lambda given: None if given is None else _split(given))


def _integer(default: int, lowest: int, highest: int) -> _Setting[int]:
    def parse(given: str | None) -> int:
        text = given or str(default)
        if not (text.isdecimal() and len(text) < 20 and lowest <= int(text) <= highest):
            raise ValueError(f"a whole number from {lowest} to {highest}")
        return int(text)

    return _Setting(parse)


def _one_of(given: str, allowed: tuple[str, ...]) -> str:
    if given.lower() not in allowed:
        raise ValueError(f"one of: {', '.join(allowed)}")
    return given.lower()


def _choice(default: str, *others: str) -> _Setting[str]:
    return _Setting(lambda given: _one_of(given or default, (default, *others)))


def _flag(default: bool) -> _Setting[bool]:
    return _Setting(lambda given: _one_of(given, _YES + _NO) in _YES if given else default)


class WorkerSettings(_Group):
    worker_id = _text()
    max_tasks = _integer(16, 1, 2000)
    lock_duration_ms = _integer(30_000, 1000, _HOUR_MS)
    poll_interval_ms = _integer(1000, 100, 60_000)
    startup_retry_ms = _integer(300_000, 0, _HOUR_MS)
    stop_grace_ms = _integer(30_000, 0, _HOUR_MS)
    one_core = _flag(False)


class AgentSettings(WorkerSettings):
    enabled = _flag(True)
    one_core = _flag(True)
    models = _names()
    allowed_models = _names_if_set()
    allowed_tools = _names()
    mcp_config = _path()
    tool_ca_file = _path()
    tool_proxy = _text()
    tool_no_proxy = _names()
    tool_timeout_ms = _integer(30_000, 1000, 600_000)
    max_relays = _integer(64, 1, 2000)
    max_tool_result_bytes = _integer(65_536, 1024, 1 << 20)
    max_timeout_ms = _integer(120_000, 1000, _HOUR_MS)
    credentials_ttl_ms = _integer(60_000, 0, _HOUR_MS)
    structured_output = _choice("json_object", "json_schema", "off")
    oidc_token_url = _text()
    oidc_client_id = _text()
    oidc_client_secret = _text()
    oidc_scope = _text()
    oidc_audience = _text()


class ProviderSettings(_Group):
    api_key = _text()
    base_url = _text()
    native_url = _text()
    api = _choice(*_APIS)
    model = _text()


class OidcSettings(_Group):
    issuer = _text()
    client_id = _text("rulith")
    client_secret = _text()
    client_auth = _choice("post", "basic")
    audience = _text("rulith-api")
    scopes = _text()
    groups_claim = _names()
    group_map = _text("{}")
    admin_emails = _names()
    allowed_emails = _names()
    name_claim = _text("preferred_username")
    refresh_seconds = _integer(300, 10, 86_400)
    trust_scopes = _flag(False)


class Settings(_Group):
    # The installation.
    data_dir = _path()
    database_url = _text()
    database_connections = _integer(16, 1, 1000)
    database_timeout_seconds = _integer(20, 2, 3600)
    broker_url = _text()
    broker_ca_file = _text()
    secret_key = _text()
    encryption_key = _text()
    old_encryption_keys = _names_if_set()
    files_storage = _text()
    files_options = _text("{}")
    handlers = _names()
    log_level = _choice("warning", "info", "error")
    log_format = _choice("text", "json")

    # The web server.
    host = _text("127.0.0.1")
    port = _integer(5601, 1, 65535)
    public_url = _text()
    allowed_hosts = _names()
    api_rate_limit = _integer(1000, 1, 1_000_000)
    gateway_max_sessions = _integer(100_000, 1, 100_000_000)
    work_overdue_seconds = _integer(60, 1, 1_000_000)
    local_accounts = _flag(True)

    # What documents may do.
    scripts_enabled = _flag(False)
    tools_allow_insecure_http = _flag(False)
    call_max_depth = _integer(4, 1, 10)
    for_each_max_items = _integer(100, 1, 1000)
    for_each_max_parallel = _integer(20, 1, 50)
    files_max_file_bytes = _integer(10_000_000, 1, 10_000_000)
    files_max_task_bytes = _integer(50_000_000, 1, 1 << 30)

    # Models.
    llm_provider = _choice("openai-compatible", "openrouter", "deepseek", "anthropic", "openai", "gemini")
    model_discovery_enabled = _flag(True)
    price_catalog_enabled = _flag(True)
    price_catalog_url = _text("https://openrouter.ai/api/v1/models")

    # Commands and workers that reach the engine over HTTP.
    engine_url = _text()
    engine_token = _text()
    connection_key = _text()
    project = _text()

    @cached_property
    def agent(self) -> AgentSettings:
        return AgentSettings("AGENT_")

    @cached_property
    def task(self) -> WorkerSettings:
        return WorkerSettings("TASK_")

    @cached_property
    def tool(self) -> WorkerSettings:
        return WorkerSettings("TOOL_")

    @cached_property
    def oidc(self) -> OidcSettings:
        return OidcSettings("OIDC_")

    @cached_property
    def _providers(self) -> dict[str, ProviderSettings]:
        return {}

    def provider(self, prefix: str) -> ProviderSettings:
        """`LLM` for the main provider's, and `LLM_OPENAI` or the like for a vendor's."""
        if prefix not in self._providers:
            self._providers[prefix] = ProviderSettings(f"{prefix.upper().replace('-', '_')}_")
        return self._providers[prefix]

    def reload(self) -> None:
        """For code that has just changed this process's environment."""
        vars(self).clear()
        self.prefix = ""


settings = Settings()
