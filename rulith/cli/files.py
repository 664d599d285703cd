"""Opening the files that a command is given, and printing what is wrong with them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from engine.protocol import exact
from engine.protocol.errors import InvalidRequest


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    try:
        file = path.expanduser().open("rb")
    except OSError as error:
        raise InvalidRequest(f"{path}: {error.strerror}. Check the path.") from None
    with file:
        yield file


def visible(line: str) -> str:
    """Text from a file or a model must not steer the terminal."""
    return line if line.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def say(line: str, file: TextIO | None = None) -> None:
    print(visible(line), file=file)


def print_problems(path: Path, problems: list[exact.Json], file: TextIO | None = None) -> None:
    for each in problems:
        place = f"{path}:{each['line']}:{each['column']}"
        say(f"{place}: {each['severity'].lower()}: {each['message']} {each['suggestedResolution']}", file)
