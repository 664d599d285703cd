"""YAML 1.2 text to exact JSON values, remembering where each one stood.

Values are built from the parser's events, so that limits apply before anything is expanded and a
number never passes through a float.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from engine.protocol import exact
from engine.protocol.documents.problems import Path, Unreadable

MAX_VALUES = 50_000

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?[0-9]+")
_FRACTION = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_QUOTE_IT = "If this is text that holds ': ', '#', '{' or '[', put it in quotes. Otherwise check the indentation."


@dataclass
class Tree:
    value: Any = None
    places: dict[Path, tuple[int, int]] = field(default_factory=dict)
    mapping_paths: dict[int, Path] = field(default_factory=dict)  # By the id of each dict in `value`.
    source: str = ""
    spans: dict[Path, tuple[int, int]] = field(default_factory=dict)  # Where in `source` each scalar's text is.

    def place(self, path: Path) -> tuple[int, int]:
        """Where `path` stands or, if it is missing, its nearest parent."""
        while path and path not in self.places:
            path = path[:-1]
        return self.places.get(path, (1, 1))

    def locator(self, path: Path, text: str) -> Callable[[int], tuple[int, int]]:
        """Gives the place of each offset in the text at `path`.

        Quoting, indenting and folding only add characters and change blanks, so the others are found in order.
        """
        if path not in self.spans:  # It came through an alias.
            return lambda _: self.place(path)
        start, end = self.spans[path]
        positions, position = [], start
        for letter in text:
            found = -1 if letter.isspace() else self.source.find(letter, position, end)
            positions.append(max(found, position))
            position = max(found + 1, position)
        positions.append(position)
        starts = self._line_starts

        def locate(offset: int) -> tuple[int, int]:
            line = bisect_right(starts, positions[offset])
            return line, positions[offset] - starts[line - 1] + 1

        return locate

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.source))]


def decode(source: str | bytes) -> str:
    if len(source) > exact.MAX_BYTES:
        raise Unreadable(1, 1, "The document is larger than 10 MiB.", "Split it, or move data out of it.")
    if isinstance(source, str):
        return source.removeprefix("\ufeff")
    try:
        return source.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = source.count(b"\n", 0, error.start) + 1
        raise Unreadable(line, 1, "The file is not UTF-8 text.", "Save it as UTF-8.") from None


def read(text: str) -> Tree:
    if text.lstrip().startswith("<"):
        raise Unreadable(1, 1, "This is XML, and Rulith does not run BPMN.", "Write the process in APL (YAML).")
    try:
        return _Builder(text).document()
    except MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        cause = f"The text holds the control character U+{error.character:04X}."
        raise Unreadable(line, 1, cause, "Remove it, and save the file as UTF-8.") from None
    except (ValueError, OverflowError, AssertionError):  # ruamel, on a bad \U escape or %YAML line
        cause = "The YAML holds an escape or a directive that cannot be read."
        raise Unreadable(1, 1, cause, "Check each \\U escape, and remove any %YAML line.") from None


def _syntax_error(error: MarkedYAMLError, text: str) -> Unreadable:
    mark = error.problem_mark or error.context_mark
    if text[mark.index : mark.index + 1] == "\t":
        return Unreadable(*_place(mark), "YAML does not allow a tab here.", "Use spaces instead.")
    within = f" ({error.context} at line {error.context_mark.line + 1})" if error.context_mark else ""
    return Unreadable(*_place(mark), f"This is not valid YAML: {error.problem}{within}.", _QUOTE_IT)


def _place(mark: Any) -> tuple[int, int]:
    return mark.line + 1, mark.column + 1


def _refuse(event: events.Event, cause: str, remedy: str) -> Unreadable:
    return Unreadable(*_place(event.start_mark), cause, remedy)


class _Builder:
    def __init__(self, text: str) -> None:
        self.stream: Iterator[events.Event] = YAML(typ="safe", pure=True).parse(text)
        self.tree = Tree(source=text)
        self.anchors: dict[str, tuple[Any, int, int, int]] = {}
        # Counted as if every alias were written out.
        self.values = self.characters = self.deepest = 0

    def document(self) -> Tree:
        starts = (event for event in self.stream if isinstance(event, events.DocumentStartEvent))
        for _ in starts:
            root = next(self.stream)
            value = self.value(root, ())
            if value is not None and self.tree.value is not None:
                raise _refuse(root, "A second document starts here.", "Give each document its own file.")
            if value is not None:
                self.tree.value = value
        return self.tree

    def value(self, event: Any, path: Path) -> Any:
        self.tree.places.setdefault(path, _place(event.start_mark))
        if isinstance(event, events.AliasEvent):
            return self.alias(event, path)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise _refuse(event, f"The tag {event.tag} is not supported.", "Put text that starts with ! in quotes.")
        values, characters, deepest = self.values, self.characters, self.deepest
        self.deepest = 0
        self.count(event, 1, len(getattr(event, "value", "")), len(path))
        if isinstance(event, events.ScalarEvent):
            value = _scalar(event)
            self.tree.spans[path] = self.span(event)
        elif isinstance(event, events.SequenceStartEvent):
            value = [self.value(item, (*path, index)) for index, item in enumerate(self.children())]
        else:
            value = self.mapping(path)
        if event.anchor:
            size = (self.values - values, self.characters - characters, self.deepest - len(path))
            self.anchors[event.anchor] = (value, *size)
        self.deepest = max(self.deepest, deepest)
        return value

    def span(self, event: Any) -> tuple[int, int]:
        start, end = event.start_mark.index, event.end_mark.index
        if event.style in ("|", ">"):  # The first line may hold a comment.
            return max(self.tree.source.find("\n", start, end), start), end
        return start + bool(event.style), end

    def children(self) -> Iterator[events.Event]:
        while not isinstance(event := next(self.stream), events.CollectionEndEvent):
            yield event

    def mapping(self, path: Path) -> exact.Json:
        members: exact.Json = {}
        self.tree.mapping_paths[id(members)] = path
        for key in self.children():
            if not isinstance(key, events.ScalarEvent):
                raise _refuse(key, "A key must be plain text.", _QUOTE_IT)
            if key.value in members:
                first = self.tree.place((*path, key.value))[0]
                raise _refuse(key, f"'{key.value}' is already set on line {first}.", "Keep one of the two.")
            self.tree.places[*path, key.value] = _place(key.start_mark)
            self.count(key, 0, len(key.value), 0)
            members[key.value] = self.value(next(self.stream), (*path, key.value))
        merged = members.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                place = self.tree.place((*path, "<<"))
                raise Unreadable(*place, "'<<' can merge only mappings.", "Point it at a mapping's anchor.")
            members |= {key: value for key, value in defaults.items() if key not in members}
        return members

    def alias(self, event: events.AliasEvent, path: Path) -> Any:
        if event.anchor not in self.anchors:
            cause = f"*{event.anchor} refers to no finished anchor above it."
            raise _refuse(event, cause, "Define the anchor first, or put text that starts with * in quotes.")
        value, values, characters, height = self.anchors[event.anchor]
        self.count(event, values, characters, len(path) + height)
        return value

    def count(self, event: events.Event, values: int, characters: int, depth: int) -> None:
        self.values += values
        self.characters += characters
        self.deepest = max(self.deepest, depth)
        if depth > exact.MAX_DEPTH:
            raise _refuse(event, f"The document is nested more than {exact.MAX_DEPTH} levels deep.", "Flatten it.")
        if self.values > MAX_VALUES or self.characters > exact.MAX_BYTES:
            cause = f"With its aliases written out, the document passes {MAX_VALUES:,} values or 10 MiB."
            raise _refuse(event, cause, "Split it, or use fewer aliases.")


def _scalar(event: events.ScalarEvent) -> Any:
    # JSON writes an emoji as a pair of escapes, which YAML leaves as two halves.
    text: str = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    if text != exact.printable(text):
        raise _refuse(event, "This text holds NUL or half a surrogate pair.", "Write the character itself.")
    if event.style or event.tag:
        return text
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if not _FRACTION.fullmatch(text):
        return text
    try:
        number = exact.number(text)
    except exact.InvalidJson as error:
        raise _refuse(event, f"This cannot be read: {error}.", "Put it in quotes.") from None
    return int(number) if _INTEGER.fullmatch(text) else number
