"""A tool's or an Action's `title`: a sentence for its approvers, with arguments in braces."""

import re
from collections.abc import Collection
from typing import Annotated, Any

from engine.protocol import exact
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.shapes import Matching
from engine.protocol.suggest import did_you_mean

Title = Annotated[str, Matching(r"[^\x00-\x1f]{0,200}", "Use one line of up to 200 characters.")]

MAX_VALUE = 60  # Characters of one argument. A model must not be able to push the rest of the sentence out of sight.
_SLOT = re.compile(r"\{([^{}]+)\}")


def check(checker: Checker, title: str, arguments: Collection[str]) -> None:
    for name in (name for name in _SLOT.findall(title) if name not in arguments):
        remedy = did_you_mean(name, arguments, f"Name one of: {', '.join(arguments) or 'none'}.")
        checker.warn(f"The title names '{name}', which is no argument.", remedy)


def filled(title: str, arguments: Any) -> str:
    """Anything but one plain word stands in quotes, so that a model's text cannot pass for the owner's."""

    def value_of(slot: re.Match[str]) -> str:
        value = arguments.get(slot[1]) if isinstance(arguments, dict) else None
        if value is None:
            return f"(no {slot[1]})"
        text = value if isinstance(value, str) and re.fullmatch(r"[\w#@./+-]+", value) else exact.readable(value)
        return text if len(text) <= MAX_VALUE else f"{text[:MAX_VALUE]}…"

    return _SLOT.sub(value_of, title)
