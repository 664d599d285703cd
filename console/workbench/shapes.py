"""From the class that checks a part of a document to the fields of its form."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from console.workbench import comparisons, fields, words
from console.workbench.fields import Field, Group, Options, Place
from engine.apl import flow_edits
from engine.protocol import exact
from engine.protocol.documents import rewriting
from engine.protocol.documents.problems import Path
from engine.protocol.documents.shapes import Shape
from engine.protocol.exact import Json

_SCHEMA_TYPES = {str: "string", bool: "boolean", list: "array", dict: "object"}
_LEADING_TO_A_NODE = {pattern[-1] for pattern in [*flow_edits.EXITS, flow_edits.REVIEWER]}
_BRANCHES = {"rules": "branch", "outcomes": "outcome", "routes": "route", "events": "event"}


@cache
def _schema(kind: type[Shape]) -> Json:
    return kind.model_json_schema()


def _fits(value: Any, schema: Json) -> bool:
    if type(value) in exact.NUMBERS:
        return schema.get("type") in ("integer", "number")
    return value is None or schema.get("type") == _SCHEMA_TYPES[type(value)]


@dataclass(frozen=True)
class Builder:
    source: str
    kind: type[Shape]
    known: dict[str, Options]  # By a field's name, what it can refer to.
    variables: dict[str, str]  # Each one's declared type.
    position: int | None = None  # Of the node that the form is for, if it is for one.

    def whole(self, place: Place, left_out: Collection[str]) -> Group:
        return self._mapping(place, _schema(self.kind), left_out)

    def _resolved(self, schema: Json, value: Any) -> Json:
        """Of the shapes that a value may have, the one that it has. For a missing value that is the simplest."""
        if "$ref" in schema:
            return dict(_schema(self.kind)["$defs"][schema["$ref"].rpartition("/")[2]])
        if "anyOf" not in schema:
            return schema
        variants = [self._resolved(each, value) for each in schema["anyOf"] if each.get("type") != "null"]
        return max(variants, key=lambda each: (_fits(value, each), each.get("type") == "string"))

    def _mapping(self, place: Place, schema: Json, left_out: Collection[str] = (), *, optional: bool = False) -> Group:
        """In an `optional` mapping every field can be emptied, since that is how the mapping is removed."""
        group, is_clause = Group(place, [], []), schema.get("title") == "ClauseShape"
        for name, inner in schema["properties"].items():
            if name in left_out or "const" in inner:
                continue
            is_required = name in schema.get("required", [])
            here = place.at(name, is_required=is_required and not optional)
            if is_clause and name == "require" and isinstance(here.value, str):
                limits = comparisons.thresholds(here)
                group.members += limits
                (group.more if limits else group.members).append(fields.text(here))
            elif is_clause and name == "else":
                group.members.append(comparisons.otherwise(here))
            elif name == "rules" and self.position is None:  # They would push the clauses out of sight.
                group.more.append(self._member(here, inner))
            else:
                is_usual = is_required or optional or here.value is not None or name in words.USUAL
                (group.members if is_usual else group.more).append(self._member(here, inner))
        if len(group.more) == 1 and isinstance(group.more[0], Field):  # Folding it away would save no room.
            group.members.append(group.more.pop())
        return group

    def _member(self, place: Place, schema: Json) -> Field | Group:
        schema = self._resolved(schema, place.value)
        kind = schema.get("type", "string" if isinstance(place.value, str) else "")
        if kind == "array":
            return self._list(place, self._resolved(schema.get("items", {}), {}))
        if not _fits(place.value, {"type": kind}):
            return fields.yaml(place, self.source)
        match kind:
            case "string":
                return self._text(place, schema)
            case "integer" | "number":
                return fields.number(place)
            case "boolean":
                return fields.switch(place, schema.get("default", False))
            case "object" if "properties" in schema:
                return self._mapping(place, schema, optional=not place.is_required)
            case "object":
                return self._named_rows(place, schema)
        return fields.yaml(place, self.source)

    def _text(self, place: Place, schema: Json) -> Field:
        if self.position is not None and place.key in _LEADING_TO_A_NODE:
            return fields.choice(place, self.known["next"], "Nowhere")
        if "enum" in schema:
            options = {each: each.replace("_", " ") for each in schema["enum"]}
            return fields.choice(place, options, f"Default: {schema['default']}" if schema.get("default") else "")
        if place.key in self.known:
            return fields.choice(place, self.known[place.key], "The Default model" if place.key == "model" else "None")
        return fields.text(place)

    def _list(self, place: Place, item: Json) -> Field | Group:
        items = fields.listed(place.value)
        are_names = all(isinstance(each, str) and "," not in each for each in items)
        if place.key in self.known and (are_names or place.key == "tools"):
            return fields.ticks(place, self.known[place.key])
        if are_names and (item.get("type") == "string" or place.key == "options"):
            return fields.names(place)
        are_mappings = isinstance(place.value, list | None) and all(isinstance(each, dict) for each in items)
        if not are_mappings or "properties" not in item:
            return fields.yaml(place, self.source)
        if item.get("title") == "Rule":
            return self._branches(place)
        rows = [self._mapping(row, item) for row in place.rows()]
        if place.key == "events":
            return self._ways_out(place, rows)
        noun, row = self._new_row(place)
        if not noun:
            return fields.yaml(place, self.source)
        return _collection(place, rows, noun, (*place.path, len(rows)), row)

    def _new_row(self, place: Place) -> tuple[str, Json]:
        """What one row of this list is called, and how a new one begins. A list that has neither is shown as YAML."""
        taken = [each.get("id") or each.get("name") for each in place.value or []]
        action = next(iter(self.known.get("action", {})), "an_action")
        about = {"text": "Say what it is for.", "action": action}
        match place.key:
            case "variables":
                return "variable", {"name": flow_edits.unused("variable", taken, "_"), "type": "string"}
            case "fields":
                return "field", {"id": flow_edits.unused("field", taken, "_"), "type": "string"}
            case "constitution":
                rule = f"{action}(amount: A), A <= 100"
                return "clause", {"id": flow_edits.unused("clause", taken), **about, "require": rule}
            case "limits":
                return "limit", {"id": flow_edits.unused("limit", taken), **about, "every": "day", "max": 100}
        return "", {}

    def _named_rows(self, place: Place, schema: Json) -> Field | Group:
        """A mapping whose keys are its author's, such as a task's outcomes or a node's inputs."""
        inner = next(iter(schema.get("patternProperties", {}).values()), schema.get("additionalProperties"))
        item = self._resolved(inner, {}) if isinstance(inner, dict) else {}
        is_text = item.get("type") == "string"
        if not (is_text or "properties" in item) or not all(_fits(row.value, item) for row in place.rows()):
            return fields.yaml(place, self.source)
        rows = []
        for row in place.rows():
            value = replace(row, name=f"{row.name}.value", label="Value", is_required=True)
            rows.append(Group(row, [fields.text(value)], []) if is_text else self._mapping(row, item))
            rows[-1].members.insert(0, fields.key(row))
        if self.position is not None and place.key in _BRANCHES:
            return self._ways_out(place, rows)
        if not is_text and place.key != "tools":
            return fields.yaml(place, self.source)
        noun = "row" if is_text else "tool"
        name = flow_edits.unused("name", place.value or {}, "_")
        return _collection(place, rows, noun, (*place.path, name), name if is_text else {"policy": "read"})

    def _branches(self, place: Place) -> Group:
        """The rules of a condition. There is always a row for the default, even while there is no such rule."""
        rows, default = [], place.at(len(place.rows())).at("else")
        for rule in place.rows():
            if isinstance(rule.value.get("if"), str):
                test = comparisons.branch_test(rule.at("if"), self.variables)
                rows.append(
                    Group(rule, [test, self._member(rule.at("then", is_required=True), {"type": "string"})], [])
                )
            elif "else" in rule.value:
                default = rule.at("then", is_required=True) if "then" in rule.value else rule.at("else")
        group = self._ways_out(place.called("Branches"), rows)
        group.members.append(self._member(default.called("Otherwise, go to"), {"type": "string"}))
        return group

    def _ways_out(self, place: Place, rows: list[Group]) -> Group:
        assert self.position is not None
        for row in rows:
            row.remove = partial(flow_edits.delete_branch, position=self.position, branch=row.place.path[-2:])
        add = partial(flow_edits.add_branch, position=self.position, field=place.key)
        return _numbered(Group(place, [*rows], [], add, noun=_BRANCHES[place.key]))


def _collection(place: Place, rows: list[Group], noun: str, new_path: Path, new_row: Any) -> Group:
    for row in rows:
        row.remove = partial(rewriting.delete, path=row.place.path)
    if place.is_required and len(rows) == 1:  # The collection must stay, even when it is empty.
        rows[0].remove = partial(rewriting.assign, path=place.path, new=type(place.value)())
    return _numbered(Group(place, [*rows], [], partial(rewriting.assign, path=new_path, new=new_row), noun=noun))


def _numbered(collection: Group) -> Group:
    for number, row in enumerate(collection.members, 1):
        row.place = row.place.called(f"{collection.noun.capitalize()} {number}")
    return collection
