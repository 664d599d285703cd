"""Taking the values of sensitive variables out of a payload, wherever they stand in it."""

import re
from collections.abc import Collection
from typing import Any

from engine.protocol import exact

MASK = "[redacted]"
SHORTEST = 4  # A shorter value is found only as a whole word, or it would take the rest of the text with it.


def texts_in(value: Any) -> set[str]:
    if isinstance(value, dict | list):
        return {text for each in (value.values() if isinstance(value, dict) else value) for text in texts_in(each)}
    return {str(value)} - {""} if isinstance(value, str) or type(value) in exact.NUMBERS else set()


def redact(payload: Any, texts: Collection[str]) -> Any:
    if not texts:
        return payload
    # A prompt or a tool's result often holds JSON as text, and the value is then escaped.
    forms = {form for text in texts for form in (text, exact.dumps(text)[1:-1], exact.readable(text)[1:-1])}
    patterns = (
        re.escape(form) if len(form) >= SHORTEST else rf"(?<!\w){re.escape(form)}(?!\w)"
        for form in sorted(forms, key=len, reverse=True)
    )
    found = re.compile("|".join(patterns), re.IGNORECASE)

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            names = (name if (new := masked(name)) == name else f"{new} {at}" for at, name in enumerate(value, 1))
            return dict(zip(names, map(masked, value.values()), strict=True))
        if isinstance(value, list):
            return [masked(each) for each in value]
        if isinstance(value, str):
            return found.sub(MASK, value)
        return MASK if type(value) in exact.NUMBERS and str(value) in forms else value

    return masked(payload)
