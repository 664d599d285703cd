"""Reads the manifest and the vault, JSON or YAML, keeping the place of every value."""

from pathlib import Path

from engine.protocol.documents import yaml_text
from engine.protocol.documents.checking import Checker, Surroundings
from engine.protocol.documents.problems import Problem, Unreadable

MAX_FILE_BYTES = 1 << 20


def read(file: Path, problems: list[Problem], *, secret: bool = False) -> Checker | None:
    """The top of the document, or None if it cannot be read. Unknown fields are errors: one may be a mistyped fence."""
    try:
        with file.open("rb") as opened:
            content = opened.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise Unreadable(1, 1, "The file is larger than 1 MiB.", "Check the path, or split it between Workers.")
        text = yaml_text.decode(content)
    except OSError as error:
        problems.append(Problem(1, 1, f"{error.strerror}.", "Check the path."))
        return None
    except Unreadable as unreadable:
        problems.append(unreadable.problem)
        return None
    try:
        # JSON may be indented with tabs, which YAML refuses. It cannot hold one inside a string.
        tree = yaml_text.read(text.replace("\t", " ") if text.lstrip().startswith("{") else text)
    except Unreadable as unreadable:
        found = unreadable.problem  # Its cause may quote the text.
        cause = "This cannot be read as YAML or JSON." if secret else found.cause
        problems.append(Problem(found.line, found.column, cause, found.remedy))
        return None
    return Checker(tree, Surroundings(), unknown_fields="ERROR", problems=problems)
