"""Changing one field of a YAML text in place. Every other character, comments included, stays as it is."""

import re
from collections.abc import Callable
from itertools import takewhile
from textwrap import dedent, indent
from typing import Any

from ruamel.yaml import YAML

from engine.protocol import exact
from engine.protocol.documents import writing, yaml_text
from engine.protocol.documents.problems import Path, Unreadable
from engine.protocol.errors import InvalidRequest

_PLAIN = re.compile(r"[A-Za-z_][\w .()/@?!-]*(?<! )")


def value_at(value: Any, path: Path) -> Any:
    for step in path:
        value = value[step]
    return value


def _node(source: str, path: Path) -> Any:
    node = YAML(typ="safe", pure=True).compose(source)
    try:
        for step in path:
            node = node.value[step] if isinstance(step, int) else {key.value: each for key, each in node.value}[step]
    except KeyError:  # It came through a merge.
        raise _beyond_a_form() from None
    return node


def _end(source: str, node: Any) -> int:
    """A block's own end lies past the comments that follow it, so take that of its last part."""
    if node.id == "scalar" or node.flow_style:
        return len(source[: node.end_mark.index].rstrip())
    return _end(source, node.value[-1] if node.id == "sequence" else node.value[-1][1])


def _line_end(source: str, at: int) -> int:
    return source.find("\n", at) if "\n" in source[at:] else len(source)


def text_of(source: str, path: Path) -> str:
    """A value as it is written."""
    node = _node(source, path)
    start, end = node.start_mark.index, _end(source, node)
    if node.id == "scalar" or node.flow_style:
        return source[start:end]
    lines = source[:start].split("\n")[:-1]
    comments = list(takewhile(lambda line: line.lstrip().startswith("#"), reversed(lines)))[::-1]
    return dedent("\n".join([*comments, " " * node.start_mark.column + source[start:end]]))


def _remarks(source: str, key: Any, value: Any) -> str:
    """The comments beside a field's first and last lines. They move to the new first line, where they stay comments."""
    end, first_end = _end(source, value), _line_end(source, key.end_mark.index)
    beside_key = re.fullmatch(r":(?: *[|>][-+\d]*)?( +#.*)", source[key.end_mark.index : first_end])
    return (beside_key[1] if beside_key and end > first_end else "") + source[end : _line_end(source, end)]


def as_yaml(text: str) -> str:
    if "\n" in text and text == text.lstrip() and text.replace("\n", "").isprintable():
        return "|\n" + text.rstrip()
    return writing.quoted(text)


def read(text: str, what: str) -> Any:
    try:
        return yaml_text.read(text.replace("\n", "\n  ") + "\n" if text.startswith("|") else text).value
    except Unreadable as fault:
        raise InvalidRequest(
            f"{what}, line {fault.problem.line}: {fault.problem.cause} {fault.problem.remedy}"
        ) from None


def _beyond_a_form() -> InvalidRequest:
    return InvalidRequest(
        "This part is written in a way that a form cannot change, say with an anchor. Change the text."
    )


def _checked(source: str, changed: str, change: Callable[[Any], object]) -> str:
    """The new text must mean just what was intended."""
    wanted = exact.loads(exact.dumps(read(source, "The document")))  # A copy in which nothing is shared.
    change(wanted)
    try:
        if exact.canonical(yaml_text.read(changed).value) == exact.canonical(wanted):
            return changed
    except Unreadable:
        pass
    raise _beyond_a_form()


def put(source: str, path: Path, name: str, text: str) -> str:
    """Set a field of the mapping at `path` to this YAML text."""
    source, value, mapping = source.rstrip("\n") + "\n", read(text, f"'{name}'"), _node(source, path)
    found = next(((key, each) for key, each in mapping.value if key.value == name), None)
    end = _end(source, found[1] if found else mapping.value[-1][1])
    if mapping.flow_style:
        one_line = "\n" not in text and " #" not in text and (text[0] in "[{\"'" or _PLAIN.fullmatch(text))
        pair = f"{name}: {text if one_line else exact.readable(value)}"
        changed = (
            source[: found[0].start_mark.index] + pair + source[end:]
            if found
            else f"{source[:end]}, {pair}{source[end:]}"
        )
    else:
        margin, stop = " " * mapping.value[0][0].start_mark.column, _line_end(source, end)
        is_block = isinstance(value, dict | list) and text[0] not in "[{"
        first, _, rest = ("\n" + text if is_block else text).partition("\n")
        pair = (
            f"{name}: {first}".rstrip()
            + (_remarks(source, *found) if found else "")
            + ("\n" + indent(rest, margin + "  ") if rest else "")
        )
        changed = (
            source[: found[0].start_mark.index] + pair + source[stop:]
            if found
            else f"{source[:stop]}\n{margin}{pair}{source[stop:]}"
        )
    return _checked(source, changed, lambda wanted: value_at(wanted, path).update({name: value}))


def remove(source: str, path: Path, name: str) -> str:
    source = source.rstrip("\n") + "\n"
    pairs = (mapping := _node(source, path)).value
    at = next((at for at, (key, _) in enumerate(pairs) if key.value == name), None)
    if at is None or len(pairs) == 1:
        raise _beyond_a_form()
    end = _end(source, pairs[at][1])
    if at == 0:
        start, end = pairs[0][0].start_mark.index, pairs[1][0].start_mark.index
    elif mapping.flow_style:
        start = _end(source, pairs[at - 1][1])
    else:
        start, end = source.rfind("\n", 0, pairs[at][0].start_mark.index), _line_end(source, end)
    return _checked(source, source[:start] + source[end:], lambda wanted: value_at(wanted, path).pop(name))


def replace(source: str, path: Path, word: str) -> str:
    """A name that stands anywhere, such as in a list."""
    node = _node(source, path)
    changed = source[: node.start_mark.index] + as_yaml(word) + source[node.end_mark.index :]
    return _checked(source, changed, lambda wanted: value_at(wanted, path[:-1]).__setitem__(path[-1], word))


def insert(source: str, path: Path, after: int, text: str) -> str:
    """Add an item to the list at `path`."""
    source, value, listed = source.rstrip("\n") + "\n", read(text, "The new item"), _node(source, path)
    end = _end(source, listed.value[after])
    if listed.flow_style:
        added = f", {exact.readable(value)}"
    else:
        margin, end = " " * listed.start_mark.column, _line_end(source, end)
        added = f"\n{margin}- {indent(text.strip(), margin + '  ').lstrip()}"
    return _checked(
        source, source[:end] + added + source[end:], lambda wanted: value_at(wanted, path).insert(after + 1, value)
    )
