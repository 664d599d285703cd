"""The connection to a cluster's broker, for the sweeper that publishes and the Celery workers that consume."""

import logging
import ssl
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery

from engine.protocol import config
from engine.protocol.config import BadSetting
from workers import tasks

log = logging.getLogger(__name__)

WORKER = "cluster-worker"  # The principal that a cluster's workers act as.
CA_REMEDY = "If a private authority signed it, set RULITH_BROKER_CA_FILE to that authority's PEM file."


def queue_of(topic: str) -> str:
    return f"rulith.{topic}"


def create_app() -> Celery:
    url = config.settings.broker_url
    if not url.startswith(("redis://", "rediss://", "amqp://", "amqps://")):
        raise BadSetting("RULITH_BROKER_URL must look like redis://host:6379/0 or amqp://user:password@host/.")
    url, tls_options = _split_tls_options(url)
    return tasks.create_app(
        broker_url=url,
        broker_use_ssl=_tls_settings(url, tls_options),
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        # A lost message needs no restoring, since the sweeper sends another. Kombu's attempt to restore one, when
        # Redis has gone between a delivery and its acknowledgement, ends the worker.
        broker_transport_options={"socket_timeout": 10, "socket_connect_timeout": 5, "ack_emulation": False},
        task_publish_retry=False,  # The sweeper's next round replaces a message that was not sent.
        worker_prefetch_multiplier=1,
        # Celery lowers the prefetch count after a reconnection, and the pool's threads then raise it again over
        # the main thread's AMQP socket, which makes the worker hang.
        worker_enable_prefetch_count_reduction=False,
    )


def _split_tls_options(url: str) -> tuple[str, dict[str, str]]:
    """Take the `ssl_` options out of a URL. If it had any, kombu would use them in place of all of ours."""
    address, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    tls = {name.removeprefix("ssl_"): options.pop(name) for name in list(options) if name.startswith("ssl_")}
    return f"{address}?{urlencode(options)}" if options else address, tls


def _tls_settings(url: str, from_url: dict[str, str]) -> dict[str, Any] | None:
    """Check the broker's certificate and its name. By default kombu checks neither for Redis, and no name for AMQP."""
    settings: dict[str, Any] = dict(from_url)
    if ca_file := config.settings.broker_ca_file:
        settings["ca_certs"] = ca_file
    # The options alone also turn TLS on, as they do in kombu.
    if not (from_url or url.startswith(("rediss://", "amqps://"))):
        if ca_file:
            raise BadSetting("RULITH_BROKER_CA_FILE is set, so RULITH_BROKER_URL must begin rediss:// or amqps://.")
        return None
    requirement = settings.pop("cert_reqs", "required").lower().removeprefix("cert_")
    if requirement not in ("required", "optional", "none"):  # For a client, TLS treats "optional" as "required".
        raise BadSetting("ssl_cert_reqs in RULITH_BROKER_URL must be required or none.")
    checks_name = settings.pop("check_hostname", "true").lower() != "false" and requirement != "none"
    if not checks_name:
        log.warning("RULITH_BROKER_URL turns certificate checks off, so anyone on the way can pose as the broker.")
    if "ca_certs" in settings:
        _require_certificates(settings["ca_certs"])
    settings["cert_reqs"] = ssl.CERT_NONE if requirement == "none" else ssl.CERT_REQUIRED
    if url.startswith("amqp"):
        host = urlsplit(url.partition(";")[0]).hostname or "localhost"
        return {"server_hostname": host} | settings if checks_name else settings
    return {f"ssl_{name}": value for name, value in settings.items()} | {"ssl_check_hostname": checks_name}


def _require_certificates(file: str) -> None:
    try:
        ssl.create_default_context(cafile=file)
    except OSError:
        raise BadSetting(
            f"No certificate can be read from {file}. Set RULITH_BROKER_CA_FILE to a readable PEM file."
        ) from None
