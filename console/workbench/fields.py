"""The fields of the Designer's forms. Each shows one value of a document, and knows how to write it back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from console.workbench import words
from engine.protocol import exact
from engine.protocol.documents import editing, rewriting
from engine.protocol.documents.problems import Path
from engine.protocol.errors import InvalidRequest

Options = dict[str, str]  # Each value with its label.


@dataclass(frozen=True)
class Place:
    """A value of the document, which may be missing."""

    path: Path
    value: Any
    name: str = ""  # In the form. Rows go by position, so that a field keeps its name while its row is renamed.
    label: str = ""
    is_required: bool = False

    @property
    def key(self) -> str:
        return str(self.path[-1]) if self.path else ""

    def at(self, step: str | int, *, name: str | int | None = None, is_required: bool = False) -> "Place":
        value = dict(rewriting.entries(self.value)).get(step)
        inner = f"{self.name}.{step if name is None else name}".removeprefix(".")
        return Place((*self.path, step), value, inner, words.label(str(step)), is_required)

    def rows(self) -> list["Place"]:
        steps = [step for step, _ in rewriting.entries(self.value)]
        return [self.at(step, name=position) for position, step in enumerate(steps)]

    def called(self, label: str) -> "Place":
        return replace(self, label=label)

    def write(self, source: str, new: Any) -> str:
        """None leaves the value out."""
        if new is not None:
            return rewriting.assign(source, self.path, new)
        if self.is_required:
            raise InvalidRequest("This cannot be empty. Fill it in.")
        return rewriting.delete(source, self.path)


@dataclass
class Field:
    place: Place
    widget: str
    values: list[str]  # Of its inputs, or of those that are ticked.
    write: Callable[[str, list[str]], str]  # From the text and what was typed to the new text.
    options: Options | None = None
    hint: str = ""
    fault: str = ""


@dataclass
class Group:
    """Fields that belong together: a mapping, a collection, or one row of a collection."""

    place: Place
    members: list["Field | Group"]
    more: list["Field | Group"]  # Those that are seldom needed.
    add: Callable[[str], str] | None = None  # Gives the text with one more row.
    remove: Callable[[str], str] | None = None  # Gives the text without this row.
    noun: str = ""  # For one row.

    @property
    def can_remove(self) -> bool:
        return self.remove is not None  # A template would call the function itself.

    def everything(self) -> Iterator["Field | Group"]:
        for member in [*self.members, *self.more]:
            yield member
            if isinstance(member, Group):
                yield from member.everything()


def _single(place: Place, widget: str, shown: str, parse: Callable[[str], Any], **more: Any) -> Field:
    def write(source: str, typed: list[str]) -> str:
        text = "".join(typed).strip()
        return place.write(source, parse(text) if text else None)

    return Field(place, widget, [shown], write, **{"hint": words.HINTS.get(place.key, ""), **more})


def text(place: Place, hint: str = "") -> Field:
    shown = place.value or ""
    widget = "long" if place.key in words.LONG or "\n" in shown else "line"
    return _single(place, widget, shown, str, hint=hint or words.HINTS.get(place.key, ""))


def as_number(typed: str) -> Any:
    number = exact.json_or_text(typed)
    if type(number) not in exact.NUMBERS:
        raise InvalidRequest("Write a number, such as 1200 or 49.90.")
    return number


def number(place: Place) -> Field:
    return _single(place, "line", "" if place.value is None else exact.dumps(place.value), as_number)


def as_names(typed: str) -> list[str] | None:
    return [name.strip() for name in typed.split(",") if name.strip()] or None


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def names(place: Place) -> Field:
    return _single(place, "line", ", ".join(listed(place.value)), as_names)


def choice(place: Place, options: Options, blank: str = "") -> Field:
    shown = place.value or ""
    offered = ({} if place.is_required else {"": blank}) | options
    return _single(place, "choice", shown, str, options=offered | {shown: offered.get(shown, shown)})


def switch(place: Place, default: bool) -> Field:
    def write(source: str, typed: list[str]) -> str:
        return place.write(source, None if bool(typed) == default else bool(typed))

    is_on = default if place.value is None else place.value
    return Field(place, "switch", ["on"] if is_on else [], write)


def ticks(place: Place, options: Options) -> Field:
    """An item may be a mapping with its name in `ref`, as an agent's tool is. It is kept whole while it is ticked."""
    items = {str(each.get("ref") if isinstance(each, dict) else each): each for each in listed(place.value)}

    def write(source: str, typed: list[str]) -> str:
        kept = [item for name, item in items.items() if name in typed]
        return place.write(source, kept + [name for name in typed if name not in items] or None)

    return Field(place, "ticks", list(items), write, options | {name: name for name in items if name not in options})


def key(place: Place) -> Field:
    """The name under which a row stands in its mapping."""

    def write(source: str, typed: list[str]) -> str:
        if not (name := "".join(typed).strip()):
            raise InvalidRequest("This cannot be empty. Fill it in, or remove the row.")
        return rewriting.rename_key(source, place.path, name)

    return Field(replace(place, name=f"{place.name}.-", label="Name"), "line", [place.key], write)


def yaml(place: Place, source: str) -> Field:
    """For a value with no fixed shape, such as a JSON Schema, and for one that does not have the shape that it must."""

    def write(source: str, typed: list[str]) -> str:
        text = "".join(typed).strip()
        if text and rewriting.value(source, place.path[:-1]):  # As it was typed, with its own comments.
            return editing.put(source, place.path[:-1], place.key, text)
        return place.write(source, editing.read(text, place.label))

    try:
        shown = "" if place.value is None else editing.text_of(source, place.path)
    except InvalidRequest:  # It came through a merge, so it has no text of its own.
        shown = exact.readable(place.value)
    return Field(place, "yaml", [shown], write)
