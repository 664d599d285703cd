"""The difference between two texts, for a page."""

from difflib import unified_diff

MAX_LINES = 5000  # difflib's time grows with the square of this.
_KINDS = {"+": "added", "-": "removed", "@": "place"}


def between(old: str, new: str) -> list[tuple[str, str]]:
    """Each line with its kind."""
    before, after = old.splitlines(), new.splitlines()
    if max(len(before), len(after)) > MAX_LINES:
        return [("place", f"Documents of over {MAX_LINES:,} lines are not compared.")]
    return [(_KINDS.get(line[0], ""), line) for line in list(unified_diff(before, after, lineterm=""))[2:]]
