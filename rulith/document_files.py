"""Finding documents on disk, and reading them in the order in which they are deployed."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from engine.protocol import config, exact

if TYPE_CHECKING:
    from engine.definitions.documents import Document


def under(folder: Path, wanted: Callable[[Path], bool]) -> list[Path]:
    """In order, and without what is hidden, such as .venv."""
    found = (file for file in sorted(folder.rglob("*")) if wanted(file.absolute()) and file.is_file())
    return [file for file in found if not any(part.startswith(".") for part in file.relative_to(folder).parts)]


def is_test(file: Path) -> bool:
    return file.name.lower().endswith((".test.yaml", ".test.yml"))


def _is_document(file: Path) -> bool:
    """Most JSON files beside a process are its inputs, so only those named as forms count."""
    name = file.name.lower()
    if is_test(file):
        return False
    return name.endswith((".yaml", ".yml", ".form.json")) or (name.endswith(".json") and file.parent.name == "forms")


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        shown = under(path, _is_document)
        if not shown:
            raise config.BadSetting(
                f"{path}: this folder has no document. A test finds its own beside it, or through 'uses'."
            )
        yield from shown


def read(paths: Iterable[Path]) -> dict[Path, "Document"]:
    """Each document, with those that others refer to first."""
    from engine.definitions import documents
    from engine.protocol.documents.problems import Problem

    found = {}
    for path in _files(paths):
        try:
            with path.open("rb") as file:
                found[path] = documents.read(file.read(exact.MAX_BYTES + 1), path.name)
        except OSError as error:
            found[path] = documents.Document(problems=[Problem(1, 1, f"{error.strerror}.", "Check the path.")])
    return documents.in_deploy_order(found)
