"""Setting, adding and deleting values anywhere in a YAML text, by path. No comment is lost by that.

`editing` changes the characters. This module decides how a value is written, makes the parents that it lacks, and
puts back the comments that stood inside whatever was replaced.
"""

import re
from collections import Counter
from functools import lru_cache
from itertools import dropwhile
from typing import Any

from engine.protocol import exact
from engine.protocol.documents import editing, yaml_text
from engine.protocol.documents.problems import Path, Unreadable
from engine.protocol.documents.writing import inline
from engine.protocol.errors import InvalidRequest
from engine.protocol.exact import Json

# One edit reads the same few texts many times. The trees are shared, so nothing here changes one.
_tree = lru_cache(maxsize=8)(yaml_text.read)


def value(source: str, path: Path = ()) -> Any:
    """A copy of what stands at `path`, or None if nothing does."""
    try:
        found = _tree(source).value
    except Unreadable as fault:
        raise InvalidRequest(f"Correct line {fault.problem.line} of the text first. {fault.problem.cause}") from None
    for step in path:
        if not isinstance(found, list if isinstance(step, int) else dict):
            return None
        found = dict(entries(found)).get(step)
    return exact.loads(exact.dumps(found))


def entries(holder: Any) -> list[tuple[Any, Any]]:
    """The keys of a mapping or the positions of a list, each with its value. Anything else has none."""
    if isinstance(holder, dict):
        return list(holder.items())
    return list(enumerate(holder)) if isinstance(holder, list) else []


def assign(source: str, path: Path, new: Any) -> str:
    """A position in a list must be the one after its last, unless `new` is a name."""
    parent, last = path[:-1], path[-1]
    holder = value(source, parent)
    if not entries(holder):
        return assign(source, parent, [new] if isinstance(last, int) else {last: new})
    if isinstance(last, str):
        return _with_comments_of(source, editing.put(source, parent, last, _written(new)))
    if last == len(holder):
        return insert(source, path, new)
    return editing.replace(source, path, new)


def insert(source: str, path: Path, new: Any) -> str:
    """Add an item to a list, so that it stands at `path`."""
    parent, position = path[:-1], int(path[-1])
    if position == 0:
        return assign(source, parent, [new, *(value(source, parent) or [])])
    return editing.insert(source, parent, position - 1, inline(new))


def delete(source: str, path: Path) -> str:
    """A list or a mapping goes with its last member."""
    parent, last = path[:-1], path[-1]
    members = dict(entries(value(source, parent)))
    if last not in members:
        return source
    if len(members) == 1 and parent:
        return delete(source, parent)
    if isinstance(last, str):
        return _with_comments_of(source, editing.remove(source, parent, last))
    wanted = value(source)
    del editing.value_at(wanted, parent)[last]
    return _with_comments_of(source, _required_to_mean(wanted, _without_item(source, path)))


def rename_key(source: str, path: Path, name: str) -> str:
    wanted, start = value(source), _offset(source, path)
    holder = editing.value_at(wanted, path[:-1])
    if name in holder:
        raise InvalidRequest(f"There is already one called '{name}'. Choose another name.")
    holder[name] = holder.pop(path[-1])
    rest = re.sub(r"""\A("[^"]*"|'[^']*'|[^:]*)""", "", source[start:])
    return _required_to_mean(wanted, source[:start] + inline(name) + rest)


def carry_over(source: str, before: Json, after: Json, path: Path = ()) -> str:
    """Make in `source` the changes that lead from `before` to `after`, and leave the rest of its text as it is.

    `source` may be a later version than `before`. The items of a list of mappings are told apart by their `id`.
    """
    present = value(source, path) or {}
    for name, wanted in after.items():
        was, now = before.get(name), present.get(name)
        if wanted in (was, now):
            continue
        if now and isinstance(now, dict) and isinstance(wanted, dict):
            source = carry_over(source, was or {}, wanted, (*path, name))
        elif _has_ids(now or was):
            source = _carry_over_items(source, was or [], wanted, (*path, name))
        else:
            source = assign(source, (*path, name), wanted)
    for name in before.keys() - after.keys():
        source = _delete_with_its_comment(source, (*path, name))
    return source


def _delete_with_its_comment(source: str, path: Path) -> str:
    """Left behind, the comment above it would seem to be about whatever comes next."""
    if value(source, path) is None:
        return source
    lines, own = source.split("\n"), _tree(source).place(path)[0] - 1
    first, margin = own, lines[own].removesuffix(lines[own].lstrip())
    while first and lines[first - 1].startswith(f"{margin}#"):
        first -= 1
    shorter = "\n".join(lines[:first] + lines[own:])
    return delete(shorter if _means(value(source), shorter) else source, path)


def _has_ids(held: Any) -> bool:
    return isinstance(held, list) and any(isinstance(each, dict) and "id" in each for each in held)


def _carry_over_items(source: str, before: list[Json], after: list[Json], path: Path) -> str:
    was, ids = {item["id"]: item for item in before}, [item["id"] for item in value(source, path) or []]
    for item in (item for item in after if item != was.get(item["id"])):
        if item["id"] in ids:
            source = carry_over(source, was.get(item["id"], {}), item, (*path, ids.index(item["id"])))
        else:
            source = insert(source, (*path, len(ids)), item)
            ids.append(item["id"])
    removed = was.keys() - {item["id"] for item in after}
    for at in reversed([at for at, id in enumerate(ids) if id in removed]):
        source = _delete_with_its_comment(source, (*path, at))
    return source


def _written(new: Any) -> str:
    """As a person would write it: long text as a block, and a line for each mapping in a collection."""
    if isinstance(new, str) and "\n" in new:
        return editing.as_yaml(new)
    if not any(isinstance(each, dict) for _, each in entries(new)):
        return inline(new)
    if isinstance(new, list):
        return "\n".join(f"- {inline(each)}" for each in new)
    return "\n".join(f"{inline(key)}: {inline(each)}" for key, each in new.items())


def _offset(source: str, path: Path) -> int:
    line, column = _tree(source).place(path)
    return sum(len(each) + 1 for each in source.split("\n")[: line - 1]) + column - 1


def _without_item(source: str, path: Path) -> str:
    start, item = _offset(source, path), editing.text_of(source, path)
    before = source[:start]
    if dash := re.search(r"^ *- +\Z", before, re.MULTILINE):
        own_lines = list(dropwhile(lambda line: line.lstrip().startswith("#"), item.split("\n")))
        return before[: dash.start()] + "\n".join(source[start:].split("\n")[len(own_lines) :])
    after = source[start + len(item) :]
    if comma := re.match(r"\s*,\s*", after):
        return before + after[comma.end() :]
    return re.sub(r",\s*\Z", "", before) + after


def _means(wanted: Any, text: str) -> bool:
    try:
        return exact.canonical(_tree(text).value) == exact.canonical(wanted)
    except Unreadable:
        return False


def _required_to_mean(wanted: Any, text: str) -> str:
    if not _means(wanted, text):
        raise InvalidRequest("This part is written in a way that only the text can change, say with an anchor.")
    return text


def _comments(source: str) -> Counter[str]:
    letters = list(source)
    for start, end in _tree(source).spans.values():  # A # inside a value begins no comment.
        letters[start:end] = source[start:end].replace("#", "_")
    masked = "".join(letters)
    return Counter(source[found.start() : found.end()].rstrip() for found in re.finditer(r"(?<!\S)#.*", masked))


def _with_comments_of(source: str, changed: str) -> str:
    """Each comment that the change has dropped gets a line of its own, where the change begins."""
    lost = list((_comments(source) - _comments(changed)).elements()) if "#" in source else []
    if not lost:
        return changed
    lines = changed.split("\n")
    pairs = enumerate(zip(source.split("\n"), lines, strict=False))
    at = next((at for at, (old, new) in pairs if old != new), len(lines) - 1)
    margin = lines[at].removesuffix(lines[at].lstrip())
    in_place = "\n".join([*lines[:at], *(margin + comment for comment in lost), *lines[at:]])
    if _means(value(changed), in_place):
        return in_place
    # There it would have become part of a text of several lines.
    return "\n".join([changed.rstrip("\n"), *lost, ""])
