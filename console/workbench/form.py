"""The form for whatever is chosen: a node, a part of a Capability, or else the document itself."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from console.outline import SECTIONS
from console.templatetags.console import model
from console.workbench import words
from console.workbench.fields import Field, Group, Options, Place
from console.workbench.shapes import Builder
from engine.apl import flow_edits
from engine.apl.forms import Form as FormShape
from engine.apl.nodes import NODE_TYPES
from engine.apl.process import Metadata
from engine.apl.tool_servers import ToolServer
from engine.board.agent import AgentShape
from engine.board.shapes import ActionShape, CapabilityShape, CaseShape, FactShape, SourceShape
from engine.definitions import documents
from engine.protocol.documents import rewriting
from engine.protocol.documents.governance import ClauseShape
from engine.protocol.documents.kinds import AGENT, CAPABILITY, FORM, PROCESS, TOOL_SERVER
from engine.protocol.documents.shapes import Shape
from engine.protocol.errors import InvalidRequest
from engine.protocol.exact import Json

_DOCUMENTS: dict[str, type[Shape]] = {
    PROCESS: Metadata,
    CAPABILITY: CapabilityShape,
    AGENT: AgentShape,
    TOOL_SERVER: ToolServer,
    FORM: FormShape,
}
_PARTS: dict[str, type[Shape]] = {
    "source": SourceShape,
    "fact": FactShape,
    "action": ActionShape,
    "clause": ClauseShape,
    "goal": CaseShape,
}
_WAITED_FOR = {"timer": "duration", "message-catch": "message", "signal": "signal"}


@dataclass(frozen=True)
class Form:
    chosen: str  # What it is for. That is less than was asked for, if the text no longer has that.
    type_name: str
    group: Group
    variables: list[str]

    @property
    def subject(self) -> str:
        return self.chosen.partition("/")[0].rpartition(":")[2]

    def member(self, name: str) -> Field | Group | None:
        return next((each for each in self.group.everything() if each.place.name == name), None)


def of(source: str, chosen: str, available: Json) -> Form | None:
    """None while the text cannot be read."""
    document = documents.read(source)
    if document.tree is None:
        return None
    root, known = Place((), rewriting.value(source)), _references(available)
    form = None
    if document.kind == PROCESS:
        with suppress(InvalidRequest):
            form = _of_node(source, root, chosen, available)
    elif actions := root.at("actions" if document.kind == CAPABILITY else "tools").value:
        known["action"] = _plain(actions if isinstance(actions, dict) else [])
    if document.kind == CAPABILITY:
        form = _of_part(source, root, chosen, known)
    return form or _of_document(source, root, document.kind, known)


def _plain(names: Any) -> Options:
    return {name: name for name in names}


def _references(available: Json) -> dict[str, Options]:
    return {
        "model": {name: model(name, markup=False) for name in available["models"]},
        "process": _plain(available["processes"]),
        "agent": _plain(available["agents"]),
        "formKey": _plain(available["forms"]),
        "capabilities": _plain(available["capabilities"]),
    }


def _of_document(source: str, root: Place, kind: str, known: dict[str, Options]) -> Form:
    place = Place(("metadata",), root.at("metadata").value) if kind == PROCESS else root
    # A Capability's other parts are chosen on the canvas.
    left_out = set(SECTIONS.values()) - {"constitution"} if kind == CAPABILITY else set()
    form = Form("", words.type_name(kind), Builder(source, _DOCUMENTS[kind], known, {}).whole(place, left_out), [])
    if kind == PROCESS and isinstance(key := form.member("key"), Field):
        key.hint = "What starts it. If this is empty, it is made from the name."
    return form


def _of_part(source: str, root: Place, chosen: str, known: dict[str, Options]) -> Form | None:
    part, _, name = chosen.partition(":")
    for row in root.at(SECTIONS[part]).rows() if part in _PARTS else []:
        if isinstance(row.value, dict) and name == (row.value.get("id") if part == "clause" else row.key):
            group = Builder(source, _PARTS[part], known, {}).whole(Place(row.path, row.value), ())
            return Form(chosen, words.type_name(part), group, [])
    return None


def _of_node(source: str, root: Place, chosen: str, available: Json) -> Form | None:
    nodes, node_id = flow_edits.listed(source), chosen.partition("/")[0]
    position, _ = flow_edits.find(nodes, node_id)
    node, kind = nodes[position], str(nodes[position].get("type"))
    if kind not in NODE_TYPES:
        return None
    try:
        flow_edits.find(nodes, chosen)
    except InvalidRequest:  # The flow is gone, and its node is still there.
        chosen = node_id
    targets = {str(each.get("id")): _name_of(each) for each in nodes if each.get("type") != "webhook"}
    known = _references(available) | {"next": targets, "branches": targets, "tools": _plain(available["tools"])}
    known["case"] = _plain(available["agents"].get(str(node.get("agent")), []))
    declared = [row.value for row in root.at("metadata").at("variables").rows() if isinstance(row.value, dict)]
    variables = {str(each.get("name")): str(each.get("type")) for each in declared}
    builder = Builder(source, NODE_TYPES[kind], known, variables, position)
    group = builder.whole(Place((*flow_edits.NODES, position), node), _left_out(node))
    answers = [str(each["result_variable"]) for each in nodes if "result_variable" in each]
    return Form(chosen, words.type_name(kind), group, [*variables, *answers])


def _name_of(node: Json) -> str:
    return f"{node['description']} ({node.get('id')})" if node.get("description") else str(node.get("id"))


def _left_out(node: Json) -> set[str]:
    """The fields that this node would be refused for. One that it has all the same is shown, to be emptied."""
    kind, names = node["type"], set[str]()
    if not flow_edits.takes_next(node):
        names.add("next")
    elif kind in ("parallel", "inclusive") and node.get("next"):
        names |= {"branches", "rules"}
    if not NODE_TYPES[kind].may_loop:
        names.add("loop")
    if kind in _WAITED_FOR:
        names |= set(_WAITED_FOR.values()) - {_WAITED_FOR[kind]}
    return (names - node.keys()) | {"type", "ui"}


def apply(source: str, chosen: str, available: Json, name: str, typed: list[str]) -> tuple[str, str]:
    """The text with what was typed in one field, and what is chosen in that text."""
    form = of(source, chosen, available)
    if form is None:
        raise InvalidRequest("The text cannot be read. Correct its problems first.")
    field = form.member(name)
    if form.chosen.partition("/")[0] != chosen.partition("/")[0] or not isinstance(field, Field):
        raise InvalidRequest("The text no longer has the part that you were typing in.")
    typed = [each.replace("\r\n", "\n") for each in typed]
    if [each.strip() for each in typed] == [each.strip() for each in field.values]:
        return source, chosen
    if name != "id" or not chosen:
        return field.write(source, typed), chosen
    new_id = "".join(typed).strip()
    if not chosen.startswith("clause:"):
        return flow_edits.rename(source, form.subject, new_id), new_id + chosen.removeprefix(form.subject)
    if _of_part(source, Place((), rewriting.value(source)), f"clause:{new_id}", {}):
        raise InvalidRequest(f"The id '{new_id}' is in use. Choose another.")
    return field.write(source, typed), f"clause:{new_id}"
