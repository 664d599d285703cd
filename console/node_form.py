"""The form for one node of a process, or one part of a Capability. Its fields come from the class that checks them."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from django.http import QueryDict

from console.outline import SECTIONS
from engine.apl import palette
from engine.apl.nodes import NODE_TYPES
from engine.board.shapes import ActionShape, CaseShape, FactShape, SourceShape
from engine.protocol import exact
from engine.protocol.documents import editing
from engine.protocol.documents.governance import ClauseShape
from engine.protocol.documents.problems import Path
from engine.protocol.documents.shapes import Shape
from engine.protocol.errors import NotFound

_PARTS: dict[str, type[Shape]] = {
    "source": SourceShape,
    "fact": FactShape,
    "action": ActionShape,
    "clause": ClauseShape,
    "goal": CaseShape,
}
_LEADING_TO_A_NODE = {"next", "on_low_confidence", "on_invalid_output"}
_USUAL = {"id", "description", "next", "model", "prompt", "tools", "assignees", "outcomes", "service", "rules"}
_LONG = {"prompt", "script", "when", "returns", "require"}


@dataclass(frozen=True)
class Field:
    name: str
    value: str  # As text if `is_text`, and otherwise as YAML.
    is_text: bool
    is_usual: bool
    rows: int
    choices: list[str] | None = None
    chosen: list[str] | None = None  # Where several can be.


@cache
def _schema(kind: type[Shape]) -> exact.Json:
    return kind.model_json_schema()


def _ref(use: Any) -> str:
    return str(use.get("ref") if isinstance(use, dict) else use)


class NodeForm:
    def __init__(self, source: str, node: str, available: exact.Json) -> None:
        self.source, self.node, self.available = source, node, available
        self.path, self.kind, self.ids = self._find()
        self.raw = editing.value_at(editing.read(source, "The document"), self.path)
        self.type = self.raw.get("type") if self.ids else node.partition(":")[0]

    def _find(self) -> tuple[Path, type[Shape], list[str]]:
        part, _, name = self.node.partition(":")
        if name and part in _PARTS:
            document = editing.read(self.source, "The document")
            held = document.get(SECTIONS[part]) if isinstance(document, dict) else None
            for key, each in (
                held.items() if isinstance(held, dict) else enumerate(held if isinstance(held, list) else [])
            ):
                if isinstance(each, dict) and each and name == (each.get("id") if part == "clause" else key):
                    return (SECTIONS[part], key), _PARTS[part], []
        else:
            for at, each in enumerate(nodes := palette.listed(self.source)):
                if each.get("id") == self.node and str(each.get("type")) in NODE_TYPES:
                    return (*palette.NODES, at), NODE_TYPES[each["type"]], [str(one.get("id")) for one in nodes]
        raise NotFound(f"The text no longer has '{self.node}', or its type is not known.")

    def fields(self) -> list[Field]:
        left_out = ("type", "ui", *(("next", "loop") if self.type == "end" else ())) if self.ids else ()
        return [
            self._field(name, each) for name, each in _schema(self.kind)["properties"].items() if name not in left_out
        ]

    def _field(self, name: str, schema: exact.Json) -> Field:
        value = self.raw.get(name)
        is_text = {each.get("type") for each in schema.get("anyOf", [schema])} - {"null"} == {"string"} and isinstance(
            value, str | None
        )
        text = "" if value is None else value if is_text else editing.text_of(self.source, (*self.path, name))
        is_usual = name in _USUAL or value is not None or name in _schema(self.kind).get("required", [])
        rows = min(12, max(text.count("\n") + 1, 3 if name in _LONG else 1))
        if name == "tools" and isinstance(value, list | None):
            chosen = [_ref(use) for use in value or []]
            return Field(name, text, False, True, 1, list(dict.fromkeys([*self.available["tools"], *chosen])), chosen)
        known = {
            "model": self.available["models"],
            "process": self.available["processes"],
            "agent": list(self.available["agents"]),
        }
        choices = self.ids if name in _LEADING_TO_A_NODE else known.get(name, schema.get("enum"))
        return Field(
            name,
            text,
            is_text,
            is_usual,
            rows,
            list(dict.fromkeys(["", *choices, text])) if is_text and choices is not None else None,
        )

    def apply(self, posted: QueryDict) -> tuple[str, str]:
        """The new text, in which only the changed fields are written anew, and the node's id in it."""
        source, new_id = self.source, posted.get("field-id", "").strip()
        for field in self.fields():
            typed = posted.get(f"field-{field.name}", field.value).replace("\r\n", "\n")
            if field.chosen is not None and set(wanted := posted.getlist("field-tools")) != set(field.chosen):
                uses = {_ref(use): use for use in self.raw.get("tools") or []}
                typed = exact.readable([uses.get(ref, ref) for ref in wanted]) if wanted else ""
            elif field.chosen is not None or typed.strip() == field.value.strip():
                continue
            if typed.strip():
                source = editing.put(
                    source, self.path, field.name, editing.as_yaml(typed.strip()) if field.is_text else typed.strip()
                )
            else:
                source = editing.remove(source, self.path, field.name)
        if self.ids and new_id not in ("", self.node):
            return palette.rename(source, self.node, new_id), new_id
        return source, f"clause:{new_id}" if self.type == "clause" and new_id else self.node
