"""Values as HTML in which what is seen is what is sent: every digit, every quote, and nothing invisible."""

import re
from typing import Any

from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from engine.protocol import exact

# Letters and marks that draw nothing. `str.isprintable` knows the controls, the formats and the odd spaces.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_NOT_PLAIN = re.compile(r"[^ -~\n]")
_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(:)?|[\w.+-]+')
_ESCAPE = re.compile(r"\\u[0-9a-f]{4}|\\[bfnrt\\]")


def visible(text: str) -> str:
    """Each invisible or direction-changing character as its JSON escape."""
    return _NOT_PLAIN.sub(lambda found: _shown(found[0]), text)


def _shown(character: str) -> str:
    if character.isprintable() and not _BLANK.match(character):
        return character
    units = character.encode("utf-16-be", "surrogatepass").hex()
    return "".join(f"\\u{units[at : at + 4]}" for at in range(0, len(units), 4))


def as_html(value: Any) -> SafeString:
    """Indented JSON. Only its punctuation lies outside the tokens, and each token is escaped."""
    return mark_safe(_TOKEN.sub(_token, visible(exact.readable(value, 2))))


def _token(found: re.Match[str]) -> str:
    if not found[1]:
        return f'<span class="json-literal">{found[0]}</span>'
    text = _ESCAPE.sub(r"<mark>\g<0></mark>", escape(found[1]))
    return f'<span class="json-key">{text}</span>:' if found[2] else f'<span class="json-string">{text}</span>'


def lines_against(value: Any, other: Any) -> list[tuple[SafeString, bool]]:
    """Each line of `value`, and whether `other` lacks it."""
    theirs = set(as_html(other).split("\n"))
    return [(mark_safe(line), line not in theirs) for line in as_html(value).split("\n")]
