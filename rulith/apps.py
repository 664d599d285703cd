"""Wires the layers together: where a lower one must reach up, this tells it whom to call."""

from django.apps import AppConfig, apps
from django.db.models.signals import post_migrate, pre_migrate


class Wiring(AppConfig):
    name = "rulith"

    def ready(self) -> None:
        from engine.cases import controls as case_controls
        from engine.cases import driver as case_driver
        from engine.cases import settling as case_settling
        from engine.db import sealing, time_limits
        from engine.definitions import hooks as definition_hooks
        from engine.evidence import archive
        from engine.gate import controls, relays
        from engine.processes import controls as process_controls
        from engine.processes import driver as process_driver
        from engine.protocol.documents.kinds import CASE, LISTING, PROCESS, SESSION
        from engine.providers import hooks as provider_hooks
        from engine.runs import hooks, unit
        from engine.sessions import controls as session_controls
        from engine.sessions import driver as session_driver
        from engine.sessions import settling as session_settling
        from rulith import tool_listing
        from workers.agent import provider_checks

        hooks.drivers |= {PROCESS: process_driver, CASE: case_driver, SESSION: session_driver, LISTING: session_driver}
        controls.by_driver |= {PROCESS: process_controls, CASE: case_controls}
        controls.by_driver |= {SESSION: session_controls, LISTING: session_controls}
        unit.settlers |= {PROCESS: relays.settle, CASE: case_settling.settle, SESSION: session_settling.settle}
        provider_hooks.client, hooks.sweep_ended = provider_checks, archive.sweep
        definition_hooks.list_tools, definition_hooks.also_allowed = tool_listing.list_tools, tool_listing.also_allowed
        access = apps.get_app_config("access")  # The signals are sent for each app, and one will do.
        pre_migrate.connect(lambda **_: time_limits.lift(), access, weak=False)
        post_migrate.connect(lambda **_: sealing.make_secrets(), access, weak=False)
        post_migrate.connect(lambda **_: time_limits.restore(), access, weak=False)
