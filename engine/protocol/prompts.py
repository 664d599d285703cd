"""Placeholders in an agent's prompt, which the engine checks and the worker renders."""

import re

PLACEHOLDER = re.compile(r"\$\{([^}]{0,4096})\}")


def placeholders(prompt: str) -> list[str]:
    return list(dict.fromkeys(found.strip() for found in PLACEHOLDER.findall(prompt)))
