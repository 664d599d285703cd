"""Wires the layers together: where a lower one must reach up, this tells it whom to call."""

from django.apps import AppConfig


class Wiring(AppConfig):
    name = "rulith"

    def ready(self) -> None:
        from engine.calls import kernel_hooks
        from engine.processes import driver
        from engine.providers import hooks as provider_hooks
        from engine.runs import hooks
        from workers.agent import provider_checks

        hooks.drivers[driver.NAME] = driver
        hooks.journal = kernel_hooks
        provider_hooks.client = provider_checks
