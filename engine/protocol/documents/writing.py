"""Values as YAML that a person would have written, and carrying a change of values over into an existing text."""

import re
from contextlib import suppress
from copy import deepcopy
from decimal import Decimal
from textwrap import indent
from typing import Any

from engine.protocol import exact
from engine.protocol.documents import editing, yaml_text
from engine.protocol.documents.problems import Path, Unreadable
from engine.protocol.exact import Json


def quoted(text: str) -> str:
    """In quotation marks only where it might be read as anything but this text."""
    is_plain = re.fullmatch(r"[A-Za-z_][\w.-]*|https?://[\w.:/-]*[\w/]", text, re.ASCII)
    is_a_word = text.lower() in ("true", "false", "null", "yes", "no", "on", "off", "y", "n")
    if is_plain and not is_a_word:
        return text
    return exact.readable(text) if text.isprintable() else exact.dumps(text)


def inline(value: Any) -> str:
    match value:
        case dict():
            return "{ " + ", ".join(f"{quoted(name)}: {inline(each)}" for name, each in value.items()) + " }"
        case list():
            return f"[{', '.join(map(inline, value))}]"
        case str():
            return quoted(value)
        case Decimal():
            return f"{value:f}"
    return exact.dumps(value)


def fields(mapping: Json) -> str:
    """One field a line. A field that holds only mappings gives each of them lines of its own."""
    return "\n".join(
        f"{quoted(name)}:\n{indent(_written(value), '  ')}" if _is_nested(value) else f"{quoted(name)}: {inline(value)}"
        for name, value in mapping.items()
    )


def _is_nested(value: Any) -> bool:
    members = list(value.values()) if isinstance(value, dict) else value
    return isinstance(members, list) and bool(members) and all(isinstance(each, dict) for each in members)


def _written(value: Any) -> str:
    if not _is_nested(value):
        return inline(value)
    if isinstance(value, dict):
        return fields(value)
    return "\n".join(f"- {indent(fields(item), '  ').lstrip()}" for item in value)


def carry_over(source: str, before: Json, after: Json) -> str:
    """Make in `source` the changes that lead from `before` to `after`, and leave the rest of its text as it is.

    `source` may be a later version than `before`. The items of a list of mappings are told apart by their `id`.
    """
    return _change_mapping(source, (), yaml_text.read(source).value, before, after)


def _change_mapping(source: str, path: Path, present: Json, before: Json, after: Json) -> str:
    for name, wanted in after.items():
        was, now = before.get(name), present.get(name)
        if wanted in (was, now):
            continue
        if now and isinstance(now, dict) and isinstance(wanted, dict):
            source = _change_mapping(source, (*path, name), now, was or {}, wanted)
        elif isinstance(now, list) and _is_nested(now):
            source = _change_list(source, (*path, name), now, was or [], wanted)
        elif isinstance(was, list) and _is_nested(was):  # The later version has dropped the whole list.
            mine = [item for item in wanted if item not in was]
            source = editing.put(source, path, name, _written(mine)) if mine else source
        else:
            source = editing.put(source, path, name, _written(wanted))
    for name in (name for name in before if name not in after and name in present):
        source = _without_lines(source, (*path, name)) or editing.remove(source, path, name)
    return source


def _change_list(source: str, path: Path, present: list[Json], before: list[Json], after: list[Json]) -> str:
    was, ids = {item["id"]: item for item in before}, [item["id"] for item in present]
    for item in (item for item in after if item != was.get(item["id"])):
        if item["id"] in ids:
            at = ids.index(item["id"])
            source = _change_mapping(source, (*path, at), present[at], was.get(item["id"], {}), item)
        else:
            source = editing.insert(source, path, len(ids) - 1, fields(item))
            ids.append(item["id"])
    removed = was.keys() - {item["id"] for item in after}
    if removed.issuperset(ids):
        return _without_lines(source, path) or editing.remove(source, path[:-1], str(path[-1]))
    for at in reversed([at for at, id in enumerate(ids) if id in removed]):
        source = _without_lines(source, (*path, at)) or _without_inline_item(source, path, at)
    return source


def _without_inline_item(source: str, path: Path, at: int) -> str:
    kept = [editing.text_of(source, (*path, each)) for each in range(_length(source, path)) if each != at]
    return editing.put(source, path[:-1], str(path[-1]), f"[{', '.join(kept)}]")


def _length(source: str, path: Path) -> int:
    return len(editing.value_at(yaml_text.read(source).value, path))


def _without_lines(source: str, path: Path) -> str | None:
    """Take out a field or an item with the comment above it. None unless it has its lines to itself."""
    tree, lines = yaml_text.read(source), source.split("\n")
    first = last = tree.place(path)[0] - 1
    margin = re.split(r"\S", lines[first], maxsplit=1)[0]
    for at in range(first + 1, len(lines)):
        if lines[at].strip() and not lines[at].startswith(f"{margin} "):
            break
        last = at if lines[at].strip() else last
    while first > 0 and lines[first - 1].startswith(f"{margin}#"):
        first -= 1
    changed, wanted = "\n".join(lines[:first] + lines[last + 1 :]), deepcopy(tree.value)
    del editing.value_at(wanted, path[:-1])[path[-1]]
    with suppress(Unreadable):
        if yaml_text.read(changed).value == wanted:
            return changed
    return None
